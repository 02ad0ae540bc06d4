"""`beam-xapp predict`."""

from contextlib import nullcontext
from pathlib import Path

import click

from xapp.cli import OUTPUT_PATH, defer_garbage_collection
from xapp.commands.column_option import column_option
from xapp.commands.method_option import METHOD
from xapp.errors import InputError
from xapp.files.output import write_atomically
from xapp.prediction.names import DEFAULT_METHOD, METHODS, SITE_METHOD, MethodChoice
lazy from xapp.control.settings import ControlSettings, apply_overrides
lazy from xapp.prediction.site.offline import SiteModels
lazy from xapp.radio.forecasts import Forecasts
lazy from xapp.tables.beam_truth import BeamScorer
lazy from xapp.tables.beams import BEAM_REPORTS_FORMAT, LabelledGrid, build_beam_reports, read_grid
lazy from xapp.tables.csv_reader import read_table
lazy from xapp.tables.forecasts import build_forecast_table, check_horizon, forecast_reports
lazy from xapp.tables.reports import REPORTS_FORMAT, Reports, build_reports
lazy from xapp.tables.truth import AngleScorer, format_figures
lazy from xapp.tables.write import write_csv

_INPUT_PATH = click.Path(exists=True, dir_okay=False, path_type=Path)
_ANGLE_DECIMALS = 6


@click.command()
@click.argument("reports_csv", type=_INPUT_PATH)
@click.option("--horizon-ms", type=float, required=True, help="How far ahead to forecast.")
@click.option("--method", type=METHOD, help=f"[default: {DEFAULT_METHOD}]")
@click.option("--settings", type=click.Path(path_type=Path), help="A file that `tune` wrote.")
@column_option
@click.option(
    "--beams",
    "grid_csv",
    type=_INPUT_PATH,
    help="A CSV of each beam's direction, for beam reports. Adds the likeliest beams.",
)
@click.option(
    "--truth",
    type=_INPUT_PATH,
    help="A CSV of true angles or beam powers. Prints each method's error figures.",
)
@click.option("--site-model", "site_path", type=_INPUT_PATH, help="Start from a saved site model.")
@click.option("--save-site-model", type=OUTPUT_PATH, help="For the site model after the last row.")
@click.option("--no-site-model", is_flag=True, help="Forecast each UE from its own reports only.")
@click.option("--out", type=OUTPUT_PATH, help="For the forecasts.  [default: standard output]")
@defer_garbage_collection()
def command(
    reports_csv: Path,
    horizon_ms: float,
    method: MethodChoice | None,
    settings: Path | None,
    renames: dict[str, str],
    grid_csv: Path | None,
    truth: Path | None,
    site_path: Path | None,
    save_site_model: Path | None,
    no_site_model: bool,
    out: Path | None,
) -> None:
    """Forecast the angles in a reports CSV.

    Its columns are time_s, ue and aoa_deg, and optionally snr_db, elevation_deg and cell.
    With --beams, beam and rsrp_dbm may take the place of the angles and snr_db.
    """
    check_horizon(horizon_ms)
    selected = apply_overrides(ControlSettings(), settings, method)
    site_models = _open_site_models(selected, site_path, save_site_model, no_site_model)
    with (
        write_atomically(out) if out else nullcontext() as temporary_path,
        write_atomically(save_site_model) if save_site_model else nullcontext() as model_path,
    ):
        beams = read_grid(grid_csv) if grid_csv else None
        reports = _read_reports(reports_csv, horizon_ms, beams, renames, require_renames=True)
        scorer = None
        if truth:
            true_reports = _read_reports(truth, horizon_ms, beams, renames, require_renames=False)
            scorer = _create_scorer(reports, true_reports, horizon_ms, beams)
        forecasts = forecast_reports(
            reports, horizon_ms, selected.method, selected.paper, site_models
        )
        if site_models and model_path:
            model_path.write_bytes(site_models.encode())
        _report_failures(forecasts, selected.method)
        if out or not scorer:
            table = build_forecast_table(reports, forecasts, beams).drop("row")
            angles = [column for column in table if column.name.endswith("_deg")]
            table = table.with_columns(column.round(_ANGLE_DECIMALS) for column in angles)
            write_csv(table, temporary_path)
    if scorer:
        figures = {str(selected.method): scorer.compute_figures(forecasts)}
        for other in METHODS:
            if other != selected.method:
                forecasts = forecast_reports(
                    reports, horizon_ms, other, selected.paper, site_models
                )
                figures[other] = scorer.compute_figures(forecasts)
        click.echo(scorer.summary, err=True)
        click.echo(format_figures(figures | scorer.compute_baselines()))


def _read_reports(
    path: Path,
    horizon_ms: float,
    beams: LabelledGrid | None,
    renames: dict[str, str],
    require_renames: bool,
) -> Reports:
    if beams is None:
        return build_reports(read_table(path, REPORTS_FORMAT, renames, require_renames), horizon_ms)
    table = read_table(path, BEAM_REPORTS_FORMAT, renames, require_renames)
    return build_beam_reports(table, beams, horizon_ms)


def _create_scorer(
    reports: Reports, truth: Reports, horizon_ms: float, beams: LabelledGrid | None
) -> AngleScorer | BeamScorer:
    if beams is None or truth.beam_powers is None:
        return AngleScorer(reports, truth, horizon_ms)
    return BeamScorer(reports, truth, horizon_ms, beams.grid)


def _open_site_models(
    settings: ControlSettings, source: Path | None, target: Path | None, is_disabled: bool
) -> SiteModels | None:
    is_enabled = settings.site_model and not is_disabled
    if (source or target) and settings.method != SITE_METHOD:
        raise InputError(
            f"--site-model and --save-site-model need the method {SITE_METHOD}, "
            f"got {settings.method}"
        )
    if (source or target) and not is_enabled:
        raise InputError("cannot use a site model file, because the site model is switched off")
    if source:
        return SiteModels.load(source, use_svr=settings.site_svr)
    return SiteModels(use_svr=settings.site_svr, is_retained=bool(target)) if is_enabled else None


def _report_failures(forecasts: Forecasts, method: MethodChoice) -> None:
    """Count the rows for which a user's class failed. Its traceback has already been logged."""
    failed_count = len(forecasts) - int(forecasts.is_valid.sum())
    if failed_count == len(forecasts):
        raise InputError(f"{method} failed for all {failed_count:,} soundings")
    if failed_count:
        message = f"{method} failed for {failed_count:,} of {len(forecasts):,} soundings"
        click.echo(f"{message}; their forecasts are empty.", err=True)
