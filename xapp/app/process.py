"""The xApp process: binds the ports, runs until it is signalled, and shuts down."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from xapp.app.application import Application
from xapp.app.arrival_clock import ArrivalClock
from xapp.app.http import build_routes
from xapp.app.shutdown import shut_down
from xapp.errors import InputError
from xapp.net.address import Address, is_loopback
from xapp.net.http_server import serve_http
from xapp.recording import Recorder
from xapp.ric.identity import InstanceIdentity
from xapp.ric.log import enable_mdc_logging, logger
from xapp.ric.rmr.router import AsyncioRouter, RmrOptions, Router
from xapp.settings import Configuration, find_unknown_variables
lazy from xapp.ric.rmr.native import NativeRouter


def run_xapp(configuration: Configuration, recording_path: Path | None = None) -> None:
    """Run until SIGTERM or Ctrl-C. Raises `InputError`, for example on a name conflict."""
    with enable_mdc_logging(configuration.settings.instance, configuration.settings.log_level):
        asyncio.run(_run_until_signalled(configuration, recording_path))


async def _run_until_signalled(configuration: Configuration, recording_path: Path | None) -> None:
    is_signalled = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, is_signalled.set)
    async with start_application(configuration, recording_path) as application:
        for name in find_unknown_variables():
            logger.warning("%s is not a setting, and is ignored", name)
        application.name_conflict.add_done_callback(lambda _: is_signalled.set())
        await is_signalled.wait()
        logger.info("stopping")
    if application.name_conflict.done():
        raise application.name_conflict.result()


@asynccontextmanager
async def start_application(
    configuration: Configuration, recording_path: Path | None = None
) -> AsyncIterator[Application]:
    """Run an xApp for the duration of the block."""
    settings = configuration.settings
    arrival_clock = ArrivalClock(has_reader_thread=settings.rmr_backend == "native")
    router = _create_router(configuration, arrival_clock)
    async with AsyncExitStack() as stack:
        application = Application(configuration, router, arrival_clock)
        stack.push_async_callback(application.close)
        stack.push_async_callback(router.close)
        await router.start(application.dispatcher.on_message)
        # A pod has many host names. On loopback, an unknown name indicates DNS rebinding.
        host_names = [settings.callback_host.lower()] if is_loopback(settings.bind) else None
        http_address = Address(settings.bind, settings.http_port)
        http_port = await stack.enter_async_context(
            serve_http(build_routes(application), http_address, application.http_faults, host_names)
        )
        if recording_path:  # after binding, so that a failed start creates no file
            recorder = application.dispatcher.recorder = Recorder(recording_path, settings)
            stack.callback(recorder.close)
            if recorder.path != recording_path:
                logger.warning(
                    "%s holds another recording; recording to %s", recording_path, recorder.path
                )
        identity = InstanceIdentity(
            settings.instance,
            application.run_id,
            Address(settings.callback_host, http_port),
            Address(settings.rmr_host, router.port),
            router.route_port,
        )
        logger.info("listening: HTTP at %s, RMR at %s", identity.http, identity.rmr)
        application.start(identity)
        stack.push_async_callback(shut_down, application)
        yield application


def _create_router(configuration: Configuration, arrival_clock: ArrivalClock) -> Router:
    settings = configuration.settings
    options = RmrOptions(
        settings.bind,
        settings.rmr_host,
        settings.rmr_port,
        settings.route_port,
        configuration.seed_routes,
        configuration.route_manager,
        configuration.static_routes,
    )
    if settings.rmr_backend == "asyncio":
        return AsyncioRouter(options, arrival_clock.estimate_arrival_s)
    try:
        return NativeRouter(options, arrival_clock.estimate_arrival_s)
    except OSError as error:  # the lazy import loads the library
        raise InputError(
            f"the native RMR back end needs its library on LD_LIBRARY_PATH: {error}"
        ) from None
