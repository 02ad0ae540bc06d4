"""`beam-xapp replay`."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
lazy from tempfile import TemporaryFile

import click

from xapp.cli import OUTPUT_PATH
from xapp.commands.method_option import METHOD
from xapp.files.output import find_descriptor, write_atomically
from xapp.prediction.names import MethodChoice
lazy from xapp.control.settings import apply_overrides
lazy from xapp.recording.export import Exporter
lazy from xapp.recording.reader import Recording
lazy from xapp.recording.replay import ReplayResult, replay_recording


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--method", type=METHOD, help="[default: as recorded]")
@click.option(
    "--settings", type=click.Path(path_type=Path), help="A JSON file, such as `tune` writes."
)
@click.option("--export", type=OUTPUT_PATH, help="Write the reports as a CSV.")
def command(
    file: Path, method: MethodChoice | None, settings: Path | None, export: Path | None
) -> None:
    """Feed a recording through the controller, and compare the controls."""
    with ExitStack() as stack:
        recording = Recording(stack.enter_context(file.open("rb")), str(file))
        replay_settings = apply_overrides(recording.settings, settings, method)
        exporter = None
        if export:
            temporary_path = stack.enter_context(write_atomically(export))
            exporter = Exporter(stack.enter_context(TemporaryFile()))
        result = replay_recording(
            recording, replay_settings, exporter.add_report if exporter else None
        )
        if exporter:
            exporter.write_csv(stack.enter_context(temporary_path.open("wb")))
    lines = list(_format_summary(recording, replay_settings.method, result))
    if (
        recording.custom_method
        and not method
        and replay_settings.method == recording.settings.method
    ):
        lines.append(
            f"The recorded method is {recording.custom_method!r}. A recording never imports code; "
            "name it with --method to run it."
        )
    if exporter:
        lines.append(f"Wrote {exporter.row_count:,} rows to {export}.")
    click.echo("\n".join(lines), err=export is not None and find_descriptor(export) == 1)


def _format_summary(
    recording: Recording, method: MethodChoice, result: ReplayResult
) -> Iterator[str]:
    stats = result.stats
    control_count = stats.controls + stats.timed_controls
    yield f"Replayed {stats.reports:,} reports with {method}: {control_count:,} controls."
    if recording.truncated_after:
        yield f"The recording is truncated after packet {recording.truncated_after}."
    if recording.lost_count:
        yield f"The recording lacks {recording.lost_count:,} PDUs: its write queue was full."
    if stats.dropped:
        yield "Not answered: " + ", ".join(f"{n:,} {reason}" for reason, n in stats.dropped.items())
    if stats.forecaster_faults:
        yield f"The forecaster failed {stats.forecaster_faults:,} times."
    nearest, strongest = stats.forecast_error_deg, stats.strongest_path_error_deg
    if count := sum(nearest.counts):
        yield f"Forecasts lay {nearest.total / count:.3f}° from the next sounding, on average."
        yield f"The mean error against its strongest path was {strongest.total / count:.3f}°."
    if top_k := stats.beam_accuracy.compute_top_k():
        accuracies = ", ".join(f"top-{k} {100 * share:.1f}%" for k, share in enumerate(top_k, 1))
        yield f"Accuracy of the forecast beams at the next report: {accuracies}."
    if count := result.uncompared_control_count:
        yield f"The {count:,} controls of E2SM-RC depend on timers, and are not compared."
    if result.difference:
        yield f"The controls first differ from those recorded at {result.difference}."
    elif result.recorded_control_count or not (top_k or count):
        yield f"All {result.recorded_control_count:,} recorded controls match, byte for byte."
