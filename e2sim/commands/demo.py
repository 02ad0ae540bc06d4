"""`e2sim demo`."""

import contextlib
import json
import time
from pathlib import Path
from typing import Any
lazy import asyncio

import click

from e2sim.node.options import (
    add_scene_options,
    format_scene_arguments,
    load_scenario_from_options,
    nodes_option,
)
from xapp.cli import OUTPUT_PATH
from xapp.commands.method_option import METHOD
from xapp.files.output import write_atomically
from xapp.files.registry import register_imported_modules
from xapp.prediction.names import DEFAULT_METHOD, MethodChoice
lazy from e2sim.demo.session import DemoOptions, run_demo
lazy from e2sim.service import log_to_stderr
lazy from xapp.recording.destination import find_unused_path


@click.command()
@add_scene_options
@nodes_option
@click.option("--method", type=METHOD, default=DEFAULT_METHOD, help="The xApp's forecaster.")
@click.option(
    "--json", "json_path", type=OUTPUT_PATH, metavar="FILE", help="Write the results here."
)
@click.option(
    "--record", type=OUTPUT_PATH, metavar="FILE", help="Write the E2AP traffic as a pcap."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port of the live page; 0 selects a free port.",
)
def command(
    nodes: int,
    method: MethodChoice,
    json_path: Path | None,
    record: Path | None,
    port: int,
    **scene: Any,
) -> None:
    """Close the loop on this machine: a RIC, a node and the xApp, with a live page.

    SCENARIO is the name of a bundled scenario, or a TOML file.
    """
    start_time_s = time.monotonic()
    register_imported_modules()
    scenario = load_scenario_from_options(scene)
    log_to_stderr()
    if record and (unused_path := find_unused_path(record)) != record:
        click.echo(f"{record} holds an earlier recording; recording to {unused_path}")
        record = unused_path
    arguments = format_scene_arguments(scene | {"seconds": scenario.seconds})
    options = DemoOptions(scenario, arguments, nodes, method, record, port, start_time_s)
    with write_atomically(json_path) if json_path else contextlib.nullcontext() as temporary_path:
        try:
            results = asyncio.run(run_demo(options))
        except asyncio.CancelledError:
            raise click.Abort from None
        if temporary_path:
            temporary_path.write_text(json.dumps(results, indent=2) + "\n")
