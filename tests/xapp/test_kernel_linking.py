import numpy as np
import pytest

from xapp.jit import jit, jit_no_alloc

pytestmark = pytest.mark.slow


@jit_no_alloc
def scale_value(value, factor=2):
    if value < 0:
        raise ValueError("value is negative")
    return value * factor


@jit
def scale_values(values):
    return np.array([scale_value(values[0]), scale_value(int(values[1]), factor=3)])


def test_a_callee_is_linked_without_machine_code_of_its_own():
    assert scale_values(np.array([1.5, 2.5])).tolist() == [3, 6]
    assert scale_value.signatures == []
    with pytest.raises(ValueError, match="value is negative"):
        scale_values(np.array([-1.0, 0.0]))
    assert scale_value(4.0) == 8  # Python can still call it
