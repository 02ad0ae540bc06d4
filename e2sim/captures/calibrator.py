"""Measuring each channel's phase and gain from a capture of one source in a known direction."""

from dataclasses import replace

import numpy as np

from e2sim.captures.calibration import Calibration
from e2sim.captures.capture import Capture
from e2sim.captures.dc_offset import is_common_mode
from e2sim.captures.detection.beamformer import compute_covariance
from e2sim.captures.detection.noise import estimate_independent_fraction
from e2sim.captures.options import CaptureOptions
from e2sim.captures.preprocessing import Preprocessor, compute_channel_order
from e2sim.captures.reading import describe_geometry, resolve_geometry
from e2sim.ru.music.subspace import compute_eigenvalue_threshold
from xapp.arrays import ComplexArray
from xapp.errors import InputError
from xapp.radio.geometry import ArrayGeometry

_MAX_GAIN_DEVIATION_DB = 20.0
_MAX_SECOND_EIGENVALUE_RATIO = 1 / 3
_MAX_CARRIER_AMPLITUDE_RATIO = 1.6
"""A constant with amplitudes that differ by more than this (4 dB) is a DC offset."""


def _contains_source(covariance: ComplexArray, independent_count: float) -> bool:
    """The channels are equalised first, so that the noisiest is not accepted as a source."""
    amplitude = np.sqrt(np.maximum(covariance.diagonal().real, 1e-30))
    eigenvalues = np.linalg.eigvalsh(covariance / np.outer(amplitude, amplitude))
    threshold = compute_eigenvalue_threshold(float(len(covariance)), 2 * independent_count)
    return bool(eigenvalues[-1] > threshold * max(eigenvalues[:-1].mean(), 1e-12))


def _measure_errors(
    capture: Capture,
    preprocessor: Preprocessor,
    geometry: ArrayGeometry,
    direction_deg: tuple[float, float],
) -> ComplexArray:
    """The principal eigenvector of the capture, after dividing by the expected response."""
    covariance, dc_covariance = np.zeros((2, *[capture.channel_count] * 2), np.complex128)
    independent_count = 0.0
    for block in preprocessor.read_blocks():
        array = replace(geometry, spacing=geometry.spacing * block.spacing_ratio)
        expected = np.tile(array.compute_response(*direction_deg), geometry.polarisations)
        # Clipping distorts the gains, so use the unclipped snapshots if enough remain.
        is_used = ~block.is_clipped | (block.is_clipped.mean(axis=1, keepdims=True) > 0.9)
        covariance += compute_covariance(block.snapshots[is_used] / expected)
        count = block.valid_count.sum() - np.count_nonzero(~is_used)
        independent_count += count * estimate_independent_fraction(block.snapshots)
        if block.removed_dc is not None and not is_common_mode(block.removed_dc.sum(axis=0)):
            dc_covariance += compute_covariance(block.removed_dc / expected)
    if independent_count < 2:
        raise InputError(f"{capture.path}: no source is detectable in fewer than 2 nonzero samples")
    if not _contains_source(covariance, independent_count):
        amplitude = np.sqrt(dc_covariance.diagonal().real)
        if not amplitude.max() < _MAX_CARRIER_AMPLITUDE_RATIO * amplitude.min():
            message = f"{capture.path}: no source is detectable above the noise."
            raise InputError(" ".join([message, *preprocessor.notes]))
        covariance = dc_covariance
        preprocessor.notes[:] = ["The source was taken to be a carrier at the centre frequency."]
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    second, first = eigenvalues[-2:] - eigenvalues[0]
    if second > _MAX_SECOND_EIGENVALUE_RATIO * first:
        raise InputError(
            f"{capture.path}: expected one stationary source, but there are several, "
            "or it moves, or the phases drift"
        )
    errors: ComplexArray = eigenvectors[:, -1]
    return errors


def calibrate_array(
    capture: Capture, options: CaptureOptions, angle_deg: float, elevation_deg: float
) -> tuple[Calibration, str]:
    """The calibration and a summary."""
    geometry, notes = resolve_geometry(capture, options)
    if not abs(angle_deg) + abs(elevation_deg) <= 90:
        raise InputError(
            "--angle must be from -90° to 90°, and |--angle| + |--elevation| at most 90°, "
            f"got {angle_deg:g}° and {elevation_deg:g}°"
        )
    if elevation_deg and geometry.rows == 1:
        raise InputError("--elevation needs a --shape with more than one row")
    preprocessor = Preprocessor(capture, geometry, options, is_calibrated=False)
    errors = _measure_errors(capture, preprocessor, geometry, (angle_deg, elevation_deg))
    errors = errors[np.argsort(compute_channel_order(capture, geometry, options.reverse))]
    gain_db = 20 * np.log10(np.maximum(np.abs(errors), 1e-12))
    gain_db -= np.median(gain_db)
    if abs(gain_db[worst := np.abs(gain_db).argmax()]) > _MAX_GAIN_DEVIATION_DB:
        raise InputError(
            f"{capture.path}: channel {worst} receives the source at {gain_db[worst]:+.0f} dB "
            "relative to the median; check its antenna, cable and polarisation"
        )
    calibration = Calibration(
        version=1 if geometry.channel_count == geometry.columns else 2,
        angle_deg=angle_deg,
        elevation_deg=elevation_deg,
        rows=geometry.rows,
        polarisations=geometry.polarisations,
        spacing=geometry.spacing,
        reverse=options.reverse,
        phase_deg=np.angle(errors / errors[0], deg=True).round(4).tolist(),
        gain_db=gain_db.round(4).tolist(),
    )
    summary = (
        f"Calibrated {describe_geometry(geometry)}; "
        f"the largest phase offset is {max(calibration.phase_deg, key=abs):.1f}°."
    )
    return calibration, " ".join([summary, *notes, *preprocessor.notes])
