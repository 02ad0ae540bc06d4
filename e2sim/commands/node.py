"""`e2sim node`."""

import time
from typing import Any

import click

from e2sim.node.options import (
    MAX_NODES,
    add_scene_options,
    load_scenario_from_options,
    nodes_option,
)
from xapp.ric.addresses import LOOPBACK, RIC_E2_PORT
lazy from e2sim.compiling import announce_compiling
lazy from e2sim.e2ap.transport import E2Url
lazy from e2sim.node.host import create_agents, run_nodes
lazy from e2sim.node.scores import format_scores
lazy from e2sim.node.setup_schedule import SetupSchedule, compute_default_holdoff_s
lazy from e2sim.service import log_to_stderr, run_until_stopped


@click.command()
@add_scene_options
@nodes_option
@click.option(
    "--e2",
    default=f"tcp://{LOOPBACK}:{RIC_E2_PORT}",
    metavar="URL",
    help="The RIC: tcp://HOST:PORT for the local one, sctp://HOST:PORT for a real one.",
)
@click.option(
    "--id",
    "first_id",
    type=click.IntRange(1, 2**32 - MAX_NODES),
    default=1,
    help="The gNB id, from which the RIC names the node. Further nodes count up from it.",
)
@click.option(
    "--holdoff-s",
    type=click.FloatRange(0, 600),
    help="Send E2 Setup only this long after a start or a reconnection, because e2mgr rejects a "
    "node for 10 s after it disconnects.  [default: 10.5 + 0.1 per node for sctp://, else 0]",
)
@click.option("--await-xapp", is_flag=True, help="Hold the scene until an xApp subscribes.")
@click.option("--status", is_flag=True, help="Write JSON status lines, and read commands.")
def command(
    e2: str,
    first_id: int,
    nodes: int,
    holdoff_s: float | None,
    await_xapp: bool,
    status: bool,
    **scene: Any,
) -> None:
    """Run a simulated E2 node in real time, until it is stopped or --seconds have passed.

    It then prints each arm's scores. SCENARIO is the name of a bundled scenario, or a TOML file.
    """
    url = E2Url.parse(e2)
    url.open_socket().close()  # a kernel without SCTP is reported before the slow start
    is_sctp = url.scheme == "sctp"
    if holdoff_s is None:
        holdoff_s = compute_default_holdoff_s(nodes) if is_sctp else 0.0
    schedule = SetupSchedule(holdoff_s, is_sctp or holdoff_s > 0, time.monotonic())
    scenario = load_scenario_from_options(scene)
    log_to_stderr()
    announce_compiling()
    ids = range(first_id, first_id + nodes)
    agents = create_agents(scenario, ids)
    agents_by_id = dict(zip(ids, agents, strict=True))
    run_until_stopped(run_nodes(agents_by_id, url, schedule, scene["seconds"], await_xapp, status))
    for agent in agents:  # with --status, standard output holds only JSON lines
        click.echo(format_scores(agent.name, agent.cell.summary()), err=status)
