"""The shutdown sequence, which leaves no subscription, route or registration in the RIC."""

import asyncio
import time
from collections.abc import Awaitable

from xapp.app.application import Application
from xapp.net.rest_client import ServiceError
from xapp.ric.log import logger

STEP_TIMEOUT_S = 2.0
HANDOVER_DELAY_S = 1.0
"""How long the deletions may delay the handover of the nodes to other shards."""


async def shut_down(application: Application) -> None:
    """Delete the subscriptions, wait for the removal of their routes, then deregister.

    rtmgr refuses to remove a route of a deregistered xApp. The stale route would take another
    xApp's indications once submgr reuses its id.
    """
    application.is_ready = False
    await application.cancel_tasks("deletions", "heartbeats")
    subscriptions, queues = application.subscriptions, list(application.dispatcher.queues.values())
    for queue in queues:
        application.dispatcher.release_node(queue.node)
        application.dispatcher.close_queue(queue.node)
    # After a name conflict, the SDL keys and the registration belong to the other instance.
    owns_name = not application.name_conflict.done()
    deadline_s = time.monotonic() + application.timers.shutdown_timeout_s
    deletion = asyncio.create_task(subscriptions.delete_all())
    if owns_name:
        await _run_step("write checkpoints", application.checkpoints.save_nodes(queues))
        nodes = [queue.node for queue in queues]
        await _run_step("write site models", application.site_store.save_nodes(nodes))
    await asyncio.wait([deletion], timeout=HANDOVER_DELAY_S)
    await application.cancel_tasks("deletions")
    if owns_name:
        remaining_ids = subscriptions.get_subscription_ids()
        await _run_step("leave the shard group", application.shards.leave_group(remaining_ids))
    while not deletion.done() and time.monotonic() < deadline_s:
        await asyncio.wait([deletion], timeout=HANDOVER_DELAY_S)
        if not (deletion.done() or await application.registration.can_deregister()):
            break
    deletion.cancel()
    if remaining_count := len(subscriptions.get_subscription_ids()):
        logger.warning("submgr did not confirm the deletion of %d subscriptions", remaining_count)
    if owns_name:
        await _run_step("deregister", application.registration.deregister_self())


async def _run_step(action: str, step: Awaitable[None]) -> None:
    try:
        await asyncio.wait_for(step, STEP_TIMEOUT_S)
    except TimeoutError:
        logger.warning("could not %s within %g s", action, STEP_TIMEOUT_S)
    except ServiceError as error:
        logger.warning("could not %s: %s", action, error)
