"""Opening a capture of any format, and resolving the geometry of its array."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from e2sim.captures.capture import Capture
from e2sim.captures.formats.arrays import create_array_capture, translate_errors
from e2sim.captures.formats.matlab_hdf5 import open_hdf5, open_mat
from e2sim.captures.formats.numpy_files import open_npy, open_npz
from e2sim.captures.options import DEFAULT_SPACING, ArrayShape, CaptureOptions
from e2sim.ru.music.angles import resolve_sector
from e2sim.ru.music.estimator import validate_geometry
from xapp.errors import InputError
from xapp.radio.geometry import ArrayGeometry
lazy from e2sim.captures.formats.sigmf_frames import open_sigmf

_ARRAY_READERS = {
    ".npz": open_npz,
    ".npy": open_npy,
    ".mat": open_mat,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), open_hdf5),
}


@contextmanager
def open_capture(
    path: Path, options: CaptureOptions, calibration_angle_deg: float | None = None
) -> Iterator[Capture]:
    """Open `path` by its suffix. The samples are read as the capture's `blocks` are consumed.

    `calibration_angle_deg` selects a SigMF recording's calibration segments at that angle.
    """
    with ExitStack() as resources:
        if open_arrays := _ARRAY_READERS.get(path.suffix.lower()):
            with translate_errors(path, f"{path.suffix} file"):
                capture = create_array_capture(path, open_arrays(path, resources), options)
        elif any(suffix.lower().startswith(".sigmf") for suffix in path.suffixes[-3:]):
            with translate_errors(path, "SigMF recording"):
                capture = open_sigmf(path, options, resources, calibration_angle_deg)
        else:
            raise InputError(
                f"{path}: expected a capture that ends in {', '.join(_ARRAY_READERS)}, "
                ".sigmf-meta, .sigmf or .sigmf-collection"
            )
        yield capture


def resolve_geometry(
    capture: Capture, options: CaptureOptions, fallback: ArrayGeometry | None = None
) -> tuple[ArrayGeometry, list[str]]:
    """The array at the first frame, with the notes for the summary.

    The options take priority, then the file, then `fallback`, which is a calibration's array.
    """
    notes = list(capture.notes)
    spacings = options.spacing, capture.spacing, fallback.spacing if fallback else None
    if (spacing := next((value for value in spacings if value is not None), None)) is None:
        spacing = DEFAULT_SPACING
        notes.append("The spacing is assumed; give --spacing if it differs.")
    resolve_sector(spacing, None)
    shape = options.shape or capture.shape or ArrayShape(1, capture.channel_count)
    if (
        not (options.shape or capture.shape)
        and fallback
        and fallback.channel_count == shape.columns
    ):
        shape = ArrayShape(fallback.rows, fallback.columns, fallback.polarisations)
    geometry = ArrayGeometry(shape.columns, shape.rows, shape.polarisations, spacing)
    if geometry.channel_count != capture.channel_count:
        raise InputError(
            f"--shape {shape} has {geometry.channel_count} channels, "
            f"but {capture.path} has {capture.channel_count}"
        )
    validate_geometry(geometry)
    return geometry, notes


def describe_geometry(geometry: ArrayGeometry) -> str:
    shape = ArrayShape(geometry.rows, geometry.columns, geometry.polarisations)
    array = (
        f"{shape.columns} antennas"
        if geometry.channel_count == shape.columns
        else f"a {shape} panel"
    )
    return f"{array} at {geometry.spacing:g} wavelengths"
