"""Names for the array types that the packages pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type ComplexArray = NDArray[np.complexfloating[Any, Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]

type Records = NDArray[Any]
"""A structured array. The docstring of whatever takes it names the dtype."""

type Record = Any
"""One element of a structured array. Kernels read its fields as attributes."""
