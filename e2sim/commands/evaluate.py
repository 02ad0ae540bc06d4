"""`e2sim evaluate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from e2sim.node.options import add_scene_options, load_scenario_from_options
from xapp.commands.method_option import METHOD
from xapp.prediction.names import MethodChoice
lazy from e2sim.analysis.evaluate import evaluation, plan, setups, workers
lazy from e2sim.scene.sources import describe_input_file
lazy from xapp.control.settings import ControlSettings, apply_overrides

MAX_SEEDS = 1000
MAX_WORKERS = 256


@click.command()
@click.option(
    "--out",
    "output_path",
    type=click.Path(path_type=Path),
    required=True,
    metavar="DIR",
    help="The directory for index.html, results.csv and the figures.",
)
@click.option("--overwrite", is_flag=True, help="Replace a different experiment in --out.")
@add_scene_options
@click.option(
    "--seeds",
    "seed_count",
    type=click.IntRange(1, MAX_SEEDS),
    help="Runs of each case, counting up from --seed.  [default: 8; fewer for a long input file]",
)
@click.option(
    "--method",
    "methods",
    type=METHOD,
    multiple=True,
    help="A method to compare, built-in or module:Class; may be repeated.  "
    "[default: all built-in methods; in sweeps, adaptive and paper]",
)
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    metavar="KEY=A,B,...",
    help="Vary snr, antennas, interval, speed, window, snapshots, users, delay, or any key of "
    "the scenario; may be repeated.",
)
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Fix a value, with the keys of --sweep; may be repeated.",
)
@click.option(
    "--settings",
    "settings_path",
    type=click.Path(path_type=Path),
    help="The xApp's settings, as JSON.",
)
@click.option(
    "--workers",
    "worker_count",
    type=click.IntRange(1, MAX_WORKERS),
    help="Processes.  [default: one for each core]",
)
def command(
    output_path: Path,
    overwrite: bool,
    seed_count: int | None,
    methods: tuple[MethodChoice, ...],
    sweeps: tuple[str, ...],
    overrides: tuple[str, ...],
    settings_path: Path | None,
    worker_count: int | None,
    **scene: Any,
) -> None:
    """Compare the methods in virtual time, and write a report with figures.

    SCENARIO is the name of a bundled scenario, or a TOML file. With none, this reproduces the
    paper's experiments, unless an option changes or sweeps the scene: then the scene is `demo`.
    """
    settings = apply_overrides(ControlSettings(), settings_path, None)
    selection = plan.MethodSelection(methods, settings.method)
    scene_overrides = []
    for name, value in map(setups.parse_override, overrides):
        if name.startswith(setups.XAPP_PREFIX):
            settings = setups.override_setting(settings, name, value)
        else:
            scene_overrides.append((name, value))
    if setup := _build_custom_setup(scene, scene_overrides, settings, has_sweeps=bool(sweeps)):
        if description := describe_input_file(setup.scenario):
            click.echo(description, err=True)
        parsed_sweeps = [setups.parse_sweep(text) for text in sweeps]
        evaluation_plan = plan.build_scenario_plan(setup, parsed_sweeps, selection, seed_count)
    else:
        seed, seconds = scene["seed"], scene["seconds"]
        evaluation_plan = plan.build_paper_plan(settings, selection, seed_count, seed, seconds)
    worker_count = worker_count or workers.count_usable_cores()
    data = evaluation.run_evaluation(evaluation_plan, output_path, worker_count, overwrite)
    for scene_name in evaluation_plan.scenes:
        click.echo(f"{scene_name!r}: {data.describe_conclusion(scene_name)}")
    click.echo(f"The report is {click.format_filename(output_path / evaluation.PAGE_NAME)}")


def _build_custom_setup(
    scene: Mapping[str, Any],
    overrides: Sequence[tuple[str, object]],
    settings: ControlSettings,
    has_sweeps: bool,
) -> setups.RunSetup | None:
    """The setup that the options select, or None if they select the paper's experiments."""
    given_options = {option for option, value in scene.items() if value is not None}
    is_modified = overrides or given_options - {"scenario", "seconds", "seed"}
    if not (has_sweeps or is_modified or "scenario" in given_options):
        return None
    setup = setups.RunSetup(load_scenario_from_options(scene), settings)
    if is_modified:
        setup = setup.apply_override("description", "")  # the text predates the overrides
    for name, value in overrides:
        setup = setup.apply_override(name, value)
    return setup
