"""The paths in each frame of a capture, as rows of a reports CSV."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from e2sim.captures.calibration import Calibration
from e2sim.captures.capture import Capture
from e2sim.captures.detection.detector import PathDetector
from e2sim.captures.options import CaptureOptions
from e2sim.captures.preprocessing import FrameBlock, Preprocessor, compute_channel_order
from e2sim.captures.reading import describe_geometry, resolve_geometry
from e2sim.captures.transposition import LOW_CONFIDENCE, check_axis_order
from e2sim.ru.music.angles import convert_to_estimates, resolve_sector
from xapp.arrays import Records
from xapp.errors import InputError
from xapp.radio.geometry import ArrayGeometry
from xapp.radio.measurements import MAX_PATHS
from xapp.tables.write import encode_csv


def _check_source_count(source_count: int, element_count: int) -> None:
    if source_count >= element_count:
        raise InputError(
            f"--sources {source_count} needs more than {element_count} antennas: "
            f"MUSIC finds at most {element_count - 1} sources with them"
        )
    if not 1 <= source_count <= MAX_PATHS:
        raise InputError(f"--sources must be from 1 to {MAX_PATHS}, got {source_count}")


def _clamp_to_visible_region(tracks: Records, geometry: ArrayGeometry, spacing: float) -> None:
    """Move each strongest path whose sine exceeds 1 to endfire, and lower its confidence.

    Phase errors cause such paths on arrays with less than half a wavelength of spacing.
    """
    frequency = tracks["frequency"][..., 0]
    magnitude = np.maximum(np.linalg.norm(frequency, axis=1), spacing)
    frequency *= (spacing / magnitude)[:, None]
    tracks["confidence"] *= (1 - 2 * geometry.columns * (magnitude - spacing)).clip(0)


def _create_table(
    block: FrameBlock, estimates: Records, max_paths: int, ue: str, has_elevation: bool
) -> pl.DataFrame:
    frame, path = np.nonzero(np.arange(max_paths) < estimates["paths"][:, None])
    angle_names = ["aoa_deg", "elevation_deg"][: 1 + has_elevation]
    return pl.DataFrame(
        {
            "time_s": block.time_s[frame],
            "ue": pl.repeat(ue, len(frame), eager=True),
            # Adding 0.0 turns -0.0 into 0.0.
            **{name: estimates[name][frame, path].round(4) + 0.0 for name in angle_names},
            "snr_db": estimates["snr_db"][frame, path].round(2) + 0.0,
            "frame": block.first_frame + frame,
            "confidence": estimates["confidence"][frame].round(3),
        }
    )


def write_bearings(
    capture: Capture,
    options: CaptureOptions,
    out: Path,
    *,
    calibration: Calibration | None,
    sector_deg: tuple[float, float] | None,
    source_count: int | None,
    ue: str,
    report_progress: Callable[[int], None],
) -> str:
    """Write the CSV block by block, and return a summary. Progress is counted in frames."""
    geometry, notes = resolve_geometry(
        capture, options, calibration.geometry if calibration else None
    )
    min_deg, max_deg = resolve_sector(geometry.spacing, sector_deg)
    if source_count is not None:
        _check_source_count(source_count, geometry.element_count)
    if not ue.strip():
        raise InputError("--ue must not be empty")
    correction = calibration.compute_correction(geometry, options.reverse) if calibration else None
    preprocessor = Preprocessor(capture, geometry, options, correction)
    detector = PathDetector(geometry)
    may_be_transposed = capture.has_assumed_axes and not (calibration or options.shape)
    detected_count = low_confidence_count = 0
    with out.open("wb") as file:
        for block in preprocessor.read_blocks():
            tracks = detector.detect_paths(
                block.snapshots, block.scale, block.valid_count, block.is_clipped
            )
            if may_be_transposed and block.first_frame == 0:
                notes += check_axis_order(capture, block, tracks)
            spacing = geometry.spacing * block.spacing_ratio
            _clamp_to_visible_region(tracks, geometry, spacing)
            estimates = convert_to_estimates(tracks, spacing, resolve_sector(spacing, sector_deg))
            table = _create_table(
                block, estimates, source_count or MAX_PATHS, ue, geometry.rows > 1
            )
            file.write(encode_csv(table, header=block.first_frame == 0))
            confidence = estimates["confidence"][estimates["paths"] > 0]
            detected_count += len(confidence)
            low_confidence_count += int(np.sum(confidence < LOW_CONFIDENCE))
            report_progress(len(estimates))
    notes += preprocessor.notes
    order = compute_channel_order(capture, geometry, options.reverse)
    if len(dead := order[2 * detector.dead_frame_counts > detected_count]):
        notes.append(
            f"Channels with no signal were left out: {', '.join(map(str, np.sort(dead)))}."
        )
    if 2 * low_confidence_count > detected_count:
        notes.append(
            "Most frames have low confidence: the signal is weak, or the array needs calibrating."
        )
    summary = (
        f"Found paths in {detected_count:,} of {capture.frame_count:,} frames, with "
        f"{describe_geometry(geometry)}, from {min_deg:.1f}° to {max_deg:.1f}°."
    )
    return " ".join([summary, *notes])
