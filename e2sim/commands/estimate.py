"""`e2sim estimate`."""

import sys
from pathlib import Path

import click

from e2sim.captures.options import CaptureOptions, add_capture_options
from xapp.files.output import write_atomically
lazy from e2sim.captures.bearings import write_bearings
lazy from e2sim.captures.calibration import read_calibration
lazy from e2sim.captures.reading import open_capture


@click.command()
@add_capture_options
@click.option(
    "--calibration", type=click.Path(path_type=Path), help="A file that `calibrate` wrote."
)
@click.option(
    "--sector",
    type=(float, float),
    metavar="FROM TO",
    help="The angles to search, in degrees.  [default: all about broadside that do not alias]",
)
@click.option("--sources", type=int, help="The most paths to report in a frame.  [default: 4]")
@click.option("--ue", default="0", help="The label for the `ue` column.")
def command(
    capture_path: Path,
    out: Path,
    options: CaptureOptions,
    calibration: Path | None,
    sector: tuple[float, float] | None,
    sources: int | None,
    ue: str,
) -> None:
    """Find the angles of arrival in a SigMF, NumPy, MATLAB or HDF5 capture; write a reports CSV."""
    with (
        write_atomically(out) as temporary_path,
        open_capture(capture_path, options) as capture,
        click.progressbar(
            length=capture.frame_count,
            label="Estimating (the first run compiles)",
            file=sys.stderr,
            hidden=not sys.stderr.isatty(),
        ) as progress_bar,
    ):
        summary = write_bearings(
            capture,
            options,
            temporary_path,
            calibration=read_calibration(calibration) if calibration else None,
            sector_deg=sector,
            source_count=sources,
            ue=ue,
            report_progress=progress_bar.update,
        )
    click.echo(summary, err=True)
