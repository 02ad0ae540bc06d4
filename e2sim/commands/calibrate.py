"""`e2sim calibrate`."""

from pathlib import Path

import click

from e2sim.captures.options import CaptureOptions, add_capture_options
from xapp.files.output import write_atomically
lazy from e2sim.captures.calibrator import calibrate_array
lazy from e2sim.captures.reading import open_capture


@click.command()
@add_capture_options
@click.option("--angle", type=float, required=True, help="The source's angle, in degrees.")
@click.option("--elevation", default=0.0, help="The source's elevation on a panel, in degrees.")
def command(
    capture_path: Path, out: Path, options: CaptureOptions, angle: float, elevation: float
) -> None:
    """Find each channel's phase and gain from a capture of one source at a known angle."""
    with (
        write_atomically(out) as temporary_path,
        open_capture(capture_path, options, angle) as capture,
    ):
        calibration, summary = calibrate_array(capture, options, angle, elevation)
        temporary_path.write_text(calibration.encode_json(), encoding="utf-8")
    click.echo(summary, err=True)
