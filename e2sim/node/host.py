"""One process's nodes, from warm-up to the end of their scene."""

import asyncio
import gc
import math
import secrets
from collections.abc import Mapping

from e2sim.cell import Cell, load_cell_kernels
from e2sim.e2ap.transport import E2Url
from e2sim.node.agent import Agent
from e2sim.node.beam_encoder import load_encoder_kernels
from e2sim.node.realtime import RealTimeNode
from e2sim.node.setup_schedule import SetupSchedule
from e2sim.node.watch import StatusChannel
from e2sim.scene.scenario import Scenario


def create_agents(scenario: Scenario, ids: range) -> list[Agent]:
    """Load the kernels, and create an agent with its own cell for each id."""
    load_cell_kernels(scenario)
    load_encoder_kernels(has_elevation=scenario.array.geometry.rows > 1)
    return [Agent(Cell(scenario, node_id - 1), node_id, secrets.randbits(64)) for node_id in ids]


async def run_nodes(
    agents: Mapping[int, Agent],
    url: E2Url,
    schedule: SetupSchedule,
    seconds: float | None,
    await_subscription: bool,
    status: bool,
) -> None:
    """`agents` is indexed by node id."""
    gc.freeze()  # otherwise a full collection traverses numba's objects and delays a sounding
    nodes = [
        RealTimeNode(
            agent,
            url,
            agent.cell.scenario.loop_delay_s,
            seconds or math.inf,
            await_subscription,
            schedule,
            node_id,
        )
        for node_id, agent in agents.items()
    ]
    runs = [asyncio.create_task(node.run()) for node in nodes]
    tasks = [*runs, asyncio.create_task(StatusChannel(nodes).run())] if status else runs
    try:
        await asyncio.gather(*runs)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
