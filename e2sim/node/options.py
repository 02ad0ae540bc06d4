"""The scene options that the commands share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

lazy from e2sim.scene.scenario import Scenario, load_scenario

MAX_NODES = 64


_SCENARIO_KEYS = {
    "seconds": "seconds",
    "ues": "ues",
    "antennas": "array.antennas",
    "trace": "trace",
    "paths": "paths",
    "delay_ms": "delays.ric_ms",
    "seed": "seed",
    "e2sm": "e2sm",
}
_OPTIONS = (
    click.argument("scenario", required=False),
    click.option("--seconds", type=float, help="How long to run."),
    click.option("--ues", type=int, help="UEs in each cell."),
    click.option("--antennas", type=int, help="Elements of the array."),
    click.option(
        "--trace",
        type=click.Path(path_type=Path),
        metavar="FILE.csv",
        help="Take the UEs' motion from a reports CSV.",
    ),
    click.option(
        "--paths",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Take the UEs' channels from a paths file, as .npz or CSV.",
    ),
    click.option("--delay-ms", type=float, help="Delay to add to the control loop."),
    click.option("--e2sm", type=click.Choice(["beam", "rc"]), help="The node's service model."),
    click.option("--seed", type=int, help="Fixes the routes, the channel and the noise."),
)
nodes_option = click.option(
    "--nodes", type=click.IntRange(1, MAX_NODES), default=1, help="E2 nodes, each with a cell."
)


def add_scene_options[Command: Callable[..., None]](command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def load_scenario_from_options(scene: Mapping[str, Any]) -> Scenario:
    """The scenario that the parsed options describe. Raises `InputError`."""
    overrides = {key: scene[option] for option, key in _SCENARIO_KEYS.items()}
    return load_scenario(scene["scenario"], overrides)


def format_scene_arguments(scene: Mapping[str, Any]) -> list[str]:
    """The end of a command line that describes the same scenario."""
    given = [option for option in _SCENARIO_KEYS if scene[option] is not None]
    options = [f"--{option.replace('_', '-')}={scene[option]}" for option in given]
    return options if scene["scenario"] is None else [*options, "--", scene["scenario"]]
