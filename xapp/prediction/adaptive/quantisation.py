"""Classification of angles that repeat exactly.

A quantised angle repeats while the UE stays within one step, and each repeat is a measurement. A
continuous-valued angle repeats only when a logger holds its last value, which measures nothing.
`parameters` is the `quantisation` section of the parameter file.
"""

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_inline, jit_no_alloc

QUANTISATION = np.dtype(
    [
        ("last_deg", np.float64),
        ("last_change_deg", np.float64),
        ("step_deg", np.float64),  # the smallest recent change; 0 before the first
        ("repeat_count", np.float64),  # since the last change
        ("mean_repeat_count", np.float64),
        ("staircase_score", np.float64),  # 1 after repeats that end in one step; then it decays
        ("mean_change_deg", np.float64),
        ("lattice_deg", np.float64),  # a candidate for a common divisor of the changes
        ("lattice_count", np.int64),  # consecutive changes that it divides
    ],
    align=True,
)

_STEP_GROWTH = 1.02  # per change, so that the estimate can rise
_MAX_CHANGE_STEPS = 2.5  # from a faster motion, a UE cannot stop within one sample
_MAX_STEP_DEG = 8.0  # a larger step is a jump
_LATTICE_TOLERANCE = 1e-3  # in steps
_MAX_LATTICE_STEPS = 8.5  # a finer lattice is only the rounding of the numbers
_MIN_LATTICE_COUNT = 3
_MIN_STAIRCASE_SCORE = 0.3
_STAIRCASE_DECAY = 0.95  # per change
_MEAN_STEP = 0.2


@jit_inline
def _update_lattice(state: Record, size_deg: float) -> bool:
    """Test a change against the lattice. Return whether it confirms that the lattice has steps."""
    difference_deg = abs(size_deg - state.last_change_deg)
    has_difference = difference_deg > _LATTICE_TOLERANCE * size_deg
    steps = size_deg / (state.lattice_deg or size_deg)
    is_multiple = abs(steps - np.rint(steps)) < _LATTICE_TOLERANCE
    if state.lattice_deg and is_multiple and 0.5 < steps < _MAX_LATTICE_STEPS:
        state.lattice_count += 1
    else:
        state.lattice_count = 0
        state.lattice_deg = min(difference_deg, size_deg) if has_difference else size_deg
    if state.lattice_count < _MIN_LATTICE_COUNT:
        return False
    state.step_deg = state.lattice_deg
    return bool(has_difference)


@jit_no_alloc
def update_quantisation(state: Record, angle_deg: float) -> None:
    """Update a QUANTISATION with the strongest peak of any sounding but the first."""
    size_deg, state.last_deg = abs(angle_deg - state.last_deg), angle_deg
    if size_deg == 0.0:
        state.repeat_count += 1.0
        return
    state.step_deg = min(_STEP_GROWTH * state.step_deg or size_deg, size_deg)
    is_stair = _update_lattice(state, size_deg)
    clipped_deg = min(size_deg, 3.0 * _MAX_CHANGE_STEPS * state.step_deg)
    state.mean_change_deg += _MEAN_STEP * (clipped_deg - state.mean_change_deg)
    # A logger's hold ends with the accumulated motion, which is larger than one step.
    is_stair |= state.repeat_count > 0 and size_deg < 1.5 * state.step_deg
    state.staircase_score = 1.0 if is_stair else _STAIRCASE_DECAY * state.staircase_score
    state.mean_repeat_count += _MEAN_STEP * (state.repeat_count - state.mean_repeat_count)
    state.last_change_deg, state.repeat_count = size_deg, 0.0


@jit_inline
def is_repeat_plausible(state: Record) -> bool:
    """Return whether a repeat on this axis counts as a measurement."""
    has_steps = state.staircase_score > _MIN_STAIRCASE_SCORE
    has_steps |= state.lattice_count >= _MIN_LATTICE_COUNT
    return bool(has_steps and state.mean_change_deg < _MAX_CHANGE_STEPS * state.step_deg)


@jit_inline
def compute_quantisation_variances(state: Record, parameters: Record) -> tuple[float, float]:
    """Return the variance to add to a sample, and the part that averaging does not remove."""
    if state.staircase_score <= _MIN_STAIRCASE_SCORE or state.step_deg > _MAX_STEP_DEG:
        return 0.0, 0.0
    variance = state.step_deg**2 / 12.0
    # The errors within one step are correlated, so the repeats share one sample's information.
    repeat_count = max(state.mean_repeat_count, state.repeat_count)
    inflation = parameters.variance_gain + parameters.repeat_gain * min(repeat_count, 100.0)
    return variance * inflation, variance * repeat_count / (repeat_count + parameters.bias_repeats)
