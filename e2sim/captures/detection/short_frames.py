"""Detection in frames of a few snapshots, from the evidence of neighbouring frames.

One snapshot of noise on a small array often resembles a plane wave, so no frame is significant
alone. Each gets a p-value from its phases, and the block is tested as a whole.
"""

import numpy as np

from e2sim.captures.detection.beamformer import (
    Beamformer,
    compute_power,
    get_beamformer,
    normalise_amplitudes,
)
from xapp.arrays import BoolArray, ComplexArray, FloatArray

_COST_PER_FRAME = 1.6
"""A frame adds evidence if -ln(p) exceeds this. The mean for noise is 1."""
_MIN_EVIDENCE = 10.0
"""Noise reaches this in fewer than 1 in 1,000 blocks."""
_FALSE_DISCOVERY_RATE = 0.05
_NEGLIGIBLE_NOISE_FRACTION = 0.2


def _compute_p_values(misfit: FloatArray, sorted_null: FloatArray) -> FloatArray:
    return (np.searchsorted(sorted_null, misfit + 1e-6) + 1) / (len(sorted_null) + 1)


def _compute_change(phasors: ComplexArray) -> FloatArray:
    """One minus the squared correlation of each row with the previous one."""
    previous = np.roll(phasors, 1, axis=0)
    overlap = np.vecdot(np.abs(previous), np.abs(phasors))
    change: FloatArray = (
        1 - compute_power(np.vecdot(previous, phasors)) / np.maximum(overlap, 1) ** 2
    )
    return np.where(overlap > 1.5, change, 1.0)


def _test_frames(phasors: ComplexArray, beamformer: Beamformer) -> FloatArray:
    """The p-value that a frame's phases are a plane wave, or repeat those of the previous frame."""
    live_count = np.count_nonzero(phasors, axis=1)
    live_fraction = np.maximum(live_count, 1) / beamformer.element_count
    misfit = 1 - (1 - beamformer.compute_misfit(phasors[:, None])) / live_fraction
    change = _compute_change(phasors) if len(phasors) > 1 else np.ones(1)
    change[change < 1e-9] = 1  # a duplicated frame is no evidence
    p_values = np.ones(len(phasors))
    for count in np.unique(live_count[live_count > 1]).tolist():
        is_reduced_line = beamformer.axis_count == 1 and count < beamformer.element_count
        null = get_beamformer(1, count) if is_reduced_line else beamformer
        null_change = np.sort(_compute_change(normalise_amplitudes(null.noise_snapshots[:, 0])))
        frames = live_count == count
        p_min = np.minimum(
            _compute_p_values(misfit[frames], null.random_phase_misfits),
            _compute_p_values(change[frames], null_change),
        )
        p_values[frames] = 1 - (1 - p_min) ** 2
    return p_values


def detect_short_frames(
    snapshots: ComplexArray, scale: FloatArray, beamformer: Beamformer
) -> BoolArray:
    """The frames that hold a source. `snapshots` is frames × snapshots × elements.

    Only the strongest snapshot of a frame is tested, so the p-values hold for coloured noise. The
    candidates are the strongest frames, as many as maximise the evidence. If noise remains among
    them, the adaptive Benjamini-Hochberg procedure selects the detections.
    """
    strongest = compute_power(snapshots).sum(axis=2).argmax(axis=1)
    p_values = _test_frames(
        normalise_amplitudes(snapshots[np.arange(len(snapshots)), strongest]), beamformer
    )
    order = np.argsort(-scale, kind="stable")
    evidence = np.cumsum(-np.log(p_values[order]) - _COST_PER_FRAME)
    is_detected = np.zeros(len(snapshots), bool)
    if evidence.max() < _MIN_EVIDENCE:
        return is_detected
    # Frames of nearly the same power belong to the same population.
    candidates = np.flatnonzero(scale >= 0.7 * scale[order[evidence.argmax()]])
    p_values = p_values[candidates]
    noise_fraction = 2 * np.mean(p_values > 0.5)
    max_p = 1.0
    if noise_fraction > _NEGLIGIBLE_NOISE_FRACTION:
        ascending = np.sort(p_values)
        limits = _FALSE_DISCOVERY_RATE * np.arange(1, len(ascending) + 1) / len(ascending)
        max_p = float(ascending[ascending * noise_fraction <= limits].max(initial=0))
    is_detected[candidates] = p_values <= max_p
    return is_detected
