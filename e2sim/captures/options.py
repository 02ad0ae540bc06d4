"""The options that `estimate` and `calibrate` share."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import click

from xapp.cli import OUTPUT_PATH

DEFAULT_FRAME_SAMPLES = 1024
DEFAULT_SPACING = 0.5

FRAMES, ANTENNAS, SAMPLES, IQ = "frames", "antennas", "samples", "iq"
_AXIS_NAMES = {
    "frame": FRAMES,
    "packet": FRAMES,
    "antenna": ANTENNAS,
    "channel": ANTENNAS,
    "sample": SAMPLES,
    "subcarrier": SAMPLES,
    "iq": IQ,
}


class ArrayShape(NamedTuple):
    rows: int
    columns: int
    polarisations: int = 1

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}x{self.polarisations}"


@dataclass(frozen=True, slots=True)
class CaptureOptions:
    """How to read a capture. None selects the file's value or the default."""

    spacing: float | None = None
    shape: ArrayShape | None = None
    reverse: bool = False
    variable: str | None = None
    axes: tuple[str, ...] | None = None
    frame_samples: int | None = None
    remove_dc: bool | None = None


def _parse_shape(text: str) -> ArrayShape:
    sizes = [size.strip() for size in re.split("[xX×*,]", text)]
    if len(sizes) not in (2, 3) or not all(size.isdecimal() for size in sizes):
        raise ValueError(f"expected ROWSxCOLUMNS[xPOLARISATIONS], such as 4x8x2, got {text!r}")
    return ArrayShape(*map(int, sizes))


def _parse_axes(text: str) -> tuple[str, ...]:
    axes = tuple(
        _AXIS_NAMES.get(word.removesuffix("s"), "") for word in re.findall(r"\w+", text.lower())
    )
    unique_axes = [axis for axis in axes if axis != SAMPLES or FRAMES not in axes]
    if "" in axes or ANTENNAS not in axes or len(set(unique_axes)) < len(unique_axes):
        raise ValueError(
            f"expected {ANTENNAS} and any of {FRAMES}, {SAMPLES} and {IQ}, separated by commas, "
            f"got {text!r}; only {SAMPLES} may repeat, if there is a {FRAMES} axis"
        )
    return axes


_OPTIONS = (
    click.argument(
        "capture_path",
        metavar="CAPTURE",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
    ),
    click.option("--out", type=OUTPUT_PATH, required=True, help="The file to write."),
    click.option(
        "--spacing",
        type=float,
        help=f"Between antennas, in wavelengths.  [default: the file's, else {DEFAULT_SPACING}]",
    ),
    click.option(
        "--shape",
        type=_parse_shape,
        metavar="ROWSxCOLUMNS[xPOLARISATIONS]",
        help="A planar or dual-polarised array.  [default: the file's, else one row]",
    ),
    click.option("--reverse", is_flag=True, help="Reverse the columns, if angles are mirrored."),
    click.option(
        "--variable",
        help="The array to read from an .npz, .mat or HDF5 file.  "
        "[default: snapshots, else the only complex array]",
    ),
    click.option(
        "--axes",
        type=_parse_axes,
        metavar="NAMES",
        help=f"The order of the array's axes; {IQ} names an axis of real and imaginary parts.  "
        f"[default: {FRAMES},{ANTENNAS},{SAMPLES}]",
    ),
    click.option(
        "--frame-samples",
        type=click.IntRange(min=1),
        help=f"Samples per frame of a continuous recording.  [default: {DEFAULT_FRAME_SAMPLES}]",
    ),
    click.option(
        "--remove-dc/--keep-dc",
        default=None,
        help="Always or never subtract each channel's mean in each frame.  "
        "[default: if the mean is a DC offset]",
    ),
)


def add_capture_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a command, which then receives `capture_path`, `out` and `options`."""

    @functools.wraps(function)
    def call_with_options(**arguments: Any) -> Any:
        values = {field.name: arguments.pop(field.name) for field in fields(CaptureOptions)}
        return function(options=CaptureOptions(**values), **arguments)

    command: Callable[..., Any] = call_with_options
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
