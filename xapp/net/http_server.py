"""The HTTP server of both programs: it rejects cross-site requests and bounds sizes and waits."""

import asyncio
import ipaddress
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import BaseModel, ValidationError

from xapp.net.address import Address, make_listen_error
from xapp.validation import describe_validation_error

MAX_BODY_BYTES = 1 << 18
MAX_HTTP_CONNECTIONS = 128
BODY_TIMEOUT_S = 5.0

_CONSTRAINT_ERRORS = frozenset(
    ("missing", "greater_than_equal", "less_than_equal", "literal_error")
)


def _is_allowed_host(host: str, names: Collection[str] | None) -> bool:
    """A DNS rebinding request has the attacking site's name as its host, never an address."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return names is None or host == "localhost" or host in names
    return True


def _is_cross_site(request: web.Request, names: Collection[str] | None) -> bool:
    try:
        host = request.url.host or ""
    except ValueError:
        return True
    own_origin = f"http://{request.host}"
    return (
        not _is_allowed_host(host, names) or request.headers.get("Origin", own_origin) != own_origin
    )


def _create_guard(names: Collection[str] | None, faults: Counter[str]) -> Middleware:
    @web.middleware
    async def guard_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        if _is_cross_site(request, names):
            faults["foreign_request"] += 1
            raise web.HTTPForbidden(text="the Host or Origin header names another site\n")
        try:
            return await handler(request)
        except web.HTTPClientError:
            faults["refused_request"] += 1
            raise

    return guard_request


async def read_json[Body: BaseModel](
    request: web.Request,
    model: type[Body],
    constraint_error: type[web.HTTPClientError] = web.HTTPBadRequest,
) -> Body:
    """The request's body. Raises 400 for JSON that `model` does not allow.

    A missing field, or a value outside its range or choices, raises `constraint_error`. The RIC's
    generated servers distinguish these from a body that they cannot decode.
    """
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="expected Content-Type: application/json\n")
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            return model.model_validate_json(await request.read())
    except TimeoutError, ConnectionError, web.RequestPayloadError:
        raise web.HTTPBadRequest(text="the request body is incomplete\n") from None
    except ValidationError as error:
        if error.errors()[0]["type"] == "json_invalid":
            raise web.HTTPBadRequest(text=f"{error.errors()[0]['msg']}\n") from None
        if any(fault["type"] not in _CONSTRAINT_ERRORS for fault in error.errors()):
            constraint_error = web.HTTPBadRequest
        raise constraint_error(text=f"{describe_validation_error(error)}\n") from None


@asynccontextmanager
async def serve_http(
    routes: Iterable[web.AbstractRouteDef],
    address: Address,
    faults: Counter[str],
    names: Collection[str] | None = (),
) -> AsyncIterator[int]:
    """Serve `routes` and yield the port. `names` are the allowed host names, None for any."""
    app = web.Application(
        middlewares=[_create_guard(names, faults)], client_max_size=MAX_BODY_BYTES
    )
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, auto_decompress=False)
    await runner.setup()

    def accept_connection() -> asyncio.Protocol:
        server = runner.server
        assert server is not None
        # Close the oldest, so that idle connections cannot lock out the probes.
        for oldest in server.connections[: 1 - MAX_HTTP_CONNECTIONS]:
            if oldest.transport:
                oldest.transport.abort()
        return server()

    try:
        listener = await asyncio.get_running_loop().create_server(accept_connection, *address)
    except OSError as error:
        await runner.cleanup()
        raise make_listen_error("HTTP", address, error) from None
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        listener.close()
        await runner.cleanup()
