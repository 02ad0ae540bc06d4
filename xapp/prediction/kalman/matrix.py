"""Small vectors and matrices whose elements are SIMD lanes, held in tuples to stay in registers."""

from xapp.arrays import FloatArray
from xapp.jit import jit_inline
from xapp.prediction.kalman.motion_models import ACCEL, ANGLE, JERK, RATE, ROAD, STATE_SIZE
from xapp.radio.simd import Lanes, load, maximum, minimum

PACKED_SIZE = STATE_SIZE * (STATE_SIZE + 1) // 2

type Kinematics = tuple[Lanes, Lanes, Lanes, Lanes]
"""The angle and its three derivatives."""
type StateVector = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]
type Jacobian = tuple[Kinematics, Kinematics, Kinematics, Kinematics]
"""The columns RATE to ROAD of a transition matrix F. Its column ANGLE is (1, 0, 0, 0, 0)."""


@jit_inline
def get_packed_index(i: int, j: int) -> int:
    """Return the index of P[i, j] in a symmetric matrix stored as its lower triangle, by rows."""
    return max(i, j) * (max(i, j) + 1) // 2 + min(i, j)


@jit_inline
def load_vector(x: FloatArray) -> StateVector:
    return load(x, ANGLE), load(x, RATE), load(x, ACCEL), load(x, JERK), load(x, ROAD)


@jit_inline
def load_column(p: FloatArray, j: int) -> StateVector:
    """Return column `j` of a packed symmetric matrix."""
    return (
        load(p, get_packed_index(ANGLE, j)),
        load(p, get_packed_index(RATE, j)),
        load(p, get_packed_index(ACCEL, j)),
        load(p, get_packed_index(JERK, j)),
        load(p, get_packed_index(ROAD, j)),
    )


@jit_inline
def multiply_jacobian(f: Jacobian, v: StateVector) -> Kinematics:
    """Return F·v without its element ROAD, which equals that of v."""
    a, b, c, d = f
    return (
        a[0] * v[RATE] + b[0] * v[ACCEL] + c[0] * v[JERK] + d[0] * v[ROAD] + v[ANGLE],
        a[1] * v[RATE] + b[1] * v[ACCEL] + c[1] * v[JERK] + d[1] * v[ROAD],
        a[2] * v[RATE] + b[2] * v[ACCEL] + c[2] * v[JERK] + d[2] * v[ROAD],
        a[3] * v[RATE] + b[3] * v[ACCEL] + c[3] * v[JERK] + d[3] * v[ROAD],
    )


@jit_inline
def clip_magnitude(value: Lanes, limit: float) -> Lanes:
    return minimum(maximum(value, -limit), limit)
