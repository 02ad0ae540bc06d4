"""`e2sim ric`."""

from typing import Any

import click

from e2sim.ric.options import RicOptions
lazy from e2sim.ric.server import serve_ric
lazy from e2sim.service import log_to_stderr, run_until_stopped

_DEFAULTS = RicOptions()
_PORT = click.IntRange(0, 65535)


@click.command()
@click.option("--bind", default=_DEFAULTS.bind, metavar="ADDRESS", help="The address to listen on.")
@click.option(
    "--name",
    "names",
    multiple=True,
    metavar="HOST",
    help="A host name by which others reach this RIC. The first goes into route tables.",
)
@click.option("--http-port", type=_PORT, default=_DEFAULTS.http_port, help="For every REST call.")
@click.option("--rmr-port", type=_PORT, default=_DEFAULTS.rmr_port, help="For xApps' messages.")
@click.option("--e2-port", type=_PORT, default=_DEFAULTS.e2_port, help="For E2 nodes.")
@click.option("--sctp", is_flag=True, help="Accept E2 over SCTP instead of TCP.")
@click.option(
    "--strict",
    is_flag=True,
    help="Also reproduce the delays and races of the O-RAN SC release M services.",
)
@click.option(
    "--timer-scale",
    type=click.FloatRange(0.01, 10),
    default=_DEFAULTS.timer_scale,
    help="Multiplies the services' timeouts and retry delays.",
)
@click.option(
    "--cleanup-s",
    type=click.FloatRange(0, 60),
    help="Reject a node for this long after it disconnects.  [default: 0, or 10 with --strict]",
)
@click.option(
    "--push-period-s",
    type=click.IntRange(1, 3600),
    default=_DEFAULTS.push_period_s,
    help="How often the whole route table is pushed again.",
)
def command(**options: Any) -> None:
    """Run a local Near-RT RIC, for nodes and xApps to connect to."""
    log_to_stderr()
    run_until_stopped(serve_ric(RicOptions(**options)))
