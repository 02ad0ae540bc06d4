"""Removes instances that crashed and will not return. While registered, they can block rtmgr."""

import asyncio
import time
from collections import Counter
from contextlib import AsyncExitStack

from xapp.app.deletions import DeletionQueue, PendingDeletion
from xapp.app.shards import Heartbeat, read_heartbeat
from xapp.errors import InputError
from xapp.net.address import Address
from xapp.net.rest_client import RestClient, ServiceError
from xapp.ric.appmgr import AppmgrClient, RegisteredInstance
from xapp.ric.identity import InstanceIdentity, probe_run_id
from xapp.ric.log import logger
from xapp.ric.sdl import SdlClient
from xapp.ric.submgr import SubmgrClient
from xapp.settings import Configuration


async def remove_instances(configuration: Configuration, name: str, wait_s: float) -> list[str]:
    """Remove the instances whose own or application's name is `name`, and return their names.

    Raises `InputError` if one of them is running, or if appmgr fails.
    """
    settings = configuration.settings
    unbound = Address(settings.bind, 0)
    identity = InstanceIdentity(name, "", unbound, unbound, 0)
    async with AsyncExitStack() as stack:
        appmgr_client, submgr_client = clients = [
            RestClient(service, settings.get_service_url(service), Counter())
            for service in ("appmgr", "submgr")
        ]
        for client in clients:
            stack.push_async_callback(client.close)
        appmgr = AppmgrClient(appmgr_client, configuration.descriptor, identity)
        try:
            deadline_s = time.monotonic() + wait_s
            instances = await _find_instances(appmgr, name)
            while instances and time.monotonic() < deadline_s:
                await asyncio.sleep(configuration.timers.node_poll_s)
                instances = await _find_instances(appmgr, name)
            for each in instances:
                if await probe_run_id(each.rmr, settings.bind, settings.rmr_host) is not None:
                    raise InputError(f"{each.instance} is running at {each.rmr}; stop it instead")
            heartbeats = await _read_heartbeats(configuration, instances)
            await _delete_subscriptions(
                configuration, SubmgrClient(submgr_client, identity), heartbeats
            )
            for each in instances:
                await appmgr.deregister_instance(each.app_name, each.instance)
        except ServiceError as error:
            raise InputError(str(error)) from None
    return [each.instance for each in instances]


async def _find_instances(appmgr: AppmgrClient, name: str) -> list[RegisteredInstance]:
    return [
        each for each in await appmgr.list_instances() if name in (each.app_name, each.instance)
    ]


async def _read_heartbeats(
    configuration: Configuration, instances: list[RegisteredInstance]
) -> list[Heartbeat]:
    """Only an instance's last heartbeat records the REST ids of its subscriptions."""
    heartbeats = []
    for each in instances:
        heartbeat = None
        if configuration.redis:
            sdl = SdlClient(configuration.redis, configuration.settings.sdl_namespace, Counter())
            try:
                heartbeat = await read_heartbeat(sdl, each.instance)
            except ServiceError as error:
                logger.warning("%s", error)
            finally:
                await sdl.close()
        if heartbeat:
            heartbeats.append(heartbeat)
        else:
            logger.warning("SDL has no record of %s, so its subscriptions stay", each.instance)
    return heartbeats


async def _delete_subscriptions(
    configuration: Configuration, submgr: SubmgrClient, heartbeats: list[Heartbeat]
) -> None:
    deletions = DeletionQueue(submgr, configuration.timers, Counter(), lambda node: ())
    deletions.add_deletions(
        {
            subscription_id: PendingDeletion(node, heartbeat.subscriber)
            for heartbeat in heartbeats
            for subscription_id, node in heartbeat.subscriptions.items()
        }
    )
    task = asyncio.create_task(deletions.run())
    try:
        async with asyncio.timeout(configuration.timers.shutdown_timeout_s):
            await deletions.wait_for_deletions(list(deletions.pending))
    except TimeoutError:
        logger.warning("submgr did not delete %d subscriptions", len(deletions.pending))
    finally:
        task.cancel()
