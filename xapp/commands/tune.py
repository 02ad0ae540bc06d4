"""`beam-xapp tune`."""

from contextlib import nullcontext
from pathlib import Path

import click
lazy from rich.console import Console
lazy from rich.progress import track

from xapp.cli import OUTPUT_PATH
from xapp.commands.column_option import column_option
from xapp.files.output import write_atomically
from xapp.prediction.names import DEFAULT_METHOD, Method
lazy from xapp.prediction.paper.tuning import CrossValidation, generate_candidates
lazy from xapp.prediction.settings import ForecastSettings
lazy from xapp.tables.forecasts import check_horizon
lazy from xapp.tables.reports import read_reports

MAX_CANDIDATES = 10_000


@click.command()
@click.argument("reports_csv", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--horizon-ms", type=float, required=True, help="How far ahead to forecast.")
@click.option(
    "--candidates",
    "candidate_count",
    type=click.IntRange(1, MAX_CANDIDATES),
    default=150,
    help="How many settings to try beside the defaults.",
)
@click.option(
    "--method",
    type=click.Choice(["paper"]),
    help=f"Select `paper` even where `{DEFAULT_METHOD}` is more accurate.",
)
@column_option
@click.option("--out", type=OUTPUT_PATH, help="[default: standard output]")
def command(
    reports_csv: Path,
    horizon_ms: float,
    candidate_count: int,
    method: Method | None,
    renames: dict[str, str],
    out: Path | None,
) -> None:
    """Fit the `paper` method's parameters to a reports CSV, as JSON for `--settings`."""
    check_horizon(horizon_ms)
    with write_atomically(out) if out else nullcontext() as temporary_path:
        reports = read_reports(reports_csv, horizon_ms, renames)
        validation = CrossValidation(reports.measurements, horizon_ms / 1000, str(reports_csv))
        candidates = generate_candidates(candidate_count)
        result = validation.select_settings(
            track(candidates, "Tuning", console=Console(stderr=True))
        )
        selected = method or ("paper" if result.beats_default_method else DEFAULT_METHOD)
        text = ForecastSettings(method=selected, paper=result.settings).model_dump_json(
            indent=2, include={"method", "paper"}
        )
        if temporary_path:
            temporary_path.write_text(text + "\n", encoding="utf-8")
        else:
            click.echo(text)
    folds = "UEs" if validation.holds_out_ues else "time segments (too few UEs to hold some out)"
    hint = "" if selected == "paper" else "; `--method paper` selects the other"
    click.echo(
        f"Mean error on held-out {folds}: {result.tuned_error_deg:.3f}° with `paper` tuned, "
        f"{result.untuned_error_deg:.3f}° untuned, and {result.default_method_error_deg:.3f}° with "
        f"`{DEFAULT_METHOD}`. The settings select `{selected}`{hint}.",
        err=True,
    )
