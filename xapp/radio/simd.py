"""SIMD vectors of sixteen float32 or float64 lanes, for kernels.

LLVM's loop vectoriser does little for loops as short as an array's antennas or a bank's filters.
These functions emit its portable vector type instead, which becomes AVX-512, AVX2 or NEON. `+`,
`-`, `*` and `/` work lane by lane, and a scalar operand is broadcast. Nothing checks bounds:
callers pad their arrays to whole vectors.

With NUMBA_DISABLE_JIT=1, each function is its NumPy equivalent instead.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

type Lanes = Any
"""A SIMD vector. It exists only inside kernels."""
type _Function = Callable[..., Any]

_INDEX = ir.IntType(32)
_FAST_MATH = ("contract", "arcp", "nsz")


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        super().__init__(f"Lanes({element})")
        self.element = element

    @property
    def llvm_type(self) -> Any:
        is_single = self.element == types.float32
        return ir.VectorType(ir.FloatType() if is_single else ir.DoubleType(), LANES)


register_model(_LanesType)(
    lambda manager, lanes_type: models.PrimitiveModel(manager, lanes_type, lanes_type.llvm_type)
)
_FLOAT32_LANES, _FLOAT64_LANES = _LanesType(types.float32), _LanesType(types.float64)


class _NumpyLanes(np.ndarray[Any, Any]):
    """An array with value semantics: augmented assignment creates a new one, as in a kernel."""

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return NotImplemented

    __isub__ = __imul__ = __itruediv__ = __iadd__


def _slice_lanes(array: Any, *index: int) -> Any:
    start = np.ravel_multi_index((*index, *[0] * (array.ndim - len(index))), array.shape)
    return array.reshape(-1, copy=False)[start : start + LANES].view(_NumpyLanes)


def _infer_lanes_type(*argument_types: Any) -> Any:
    """Return the type of the first vector argument, or that of a vector in the first array."""
    for argument_type in argument_types:
        if isinstance(argument_type, _LanesType):
            return argument_type
        if isinstance(argument_type, types.Array):
            return _FLOAT32_LANES if argument_type.dtype == types.float32 else _FLOAT64_LANES
    return None


def _define_intrinsic(
    emit: _Function, numpy_function: _Function, infer_result: _Function = _infer_lanes_type
) -> _Function:
    """Define a function whose code `emit(context, builder, argument_types, *values)` generates."""

    def define(typing_context: Any, *arguments: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            return emit(context, builder, arguments, *cgutils.unpack_tuple(builder, packed[0]))

        return infer_result(*arguments)(types.StarArgTuple.from_types(arguments)), generate_code

    function: _Function = numpy_function if config.DISABLE_JIT else intrinsic(define)
    return function


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, *index: Any) -> Any:
    if array_type.dtype not in (types.float32, types.float64):
        raise TypeError(f"expected an array of float32 or float64, got {array_type}")
    indices = [*index, *[context.get_constant(types.intp, 0)] * (array_type.ndim - len(index))]
    array = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def _emit_shuffle(builder: Any, lanes: Any, order: list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    return builder.shuffle_vector(lanes, lanes, indices)


def _emit_broadcast(
    context: Any, builder: Any, lanes_type: Any, value_type: Any, value: Any
) -> Any:
    if value_type == lanes_type:
        return value
    scalar = context.cast(builder, value, value_type, lanes_type.element)
    undefined = ir.Constant(lanes_type.llvm_type, ir.Undefined)
    return _emit_shuffle(builder, builder.insert_element(undefined, scalar, _INDEX(0)), [0] * LANES)


def _emit_load(context: Any, builder: Any, argument_types: Any, *values: Any) -> Any:
    address = _emit_address(context, builder, argument_types[0], *values)
    pointer_type = _infer_lanes_type(*argument_types).llvm_type.as_pointer()
    return builder.load(builder.bitcast(address, pointer_type), align=4)


def _emit_store(context: Any, builder: Any, argument_types: Any, *values: Any) -> Any:
    lanes_type = _infer_lanes_type(*argument_types)
    lanes = _emit_broadcast(context, builder, lanes_type, argument_types[-1], values[-1])
    address = _emit_address(context, builder, argument_types[0], *values[:-1])
    builder.store(lanes, builder.bitcast(address, lanes.type.as_pointer()), align=4)
    return context.get_dummy_value()


def _emit_load_splat(context: Any, builder: Any, argument_types: Any, *values: Any) -> Any:
    array_type = argument_types[0]
    scalar = builder.load(_emit_address(context, builder, array_type, *values))
    return _emit_broadcast(
        context, builder, _infer_lanes_type(array_type), array_type.dtype, scalar
    )


def _emit_splat(context: Any, builder: Any, argument_types: Any, value: Any) -> Any:
    return _emit_broadcast(context, builder, _FLOAT32_LANES, argument_types[0], value)


def _create_binary_emitter(combine: _Function) -> _Function:
    def emit(context: Any, builder: Any, argument_types: Any, *values: Any) -> Any:
        left, right = (
            _emit_broadcast(context, builder, _infer_lanes_type(*argument_types), *operand)
            for operand in zip(argument_types, values, strict=True)
        )
        return combine(builder, left, right)

    return emit


def _define_reduction(combine: _Function, ufunc: np.ufunc) -> _Function:
    def emit(context: Any, builder: Any, argument_types: Any, lanes: Any) -> Any:
        for half in (8, 4, 2, 1):
            low = _emit_shuffle(builder, lanes, list(range(half)))
            lanes = combine(
                builder, low, _emit_shuffle(builder, lanes, list(range(half, 2 * half)))
            )
        return builder.extract_element(lanes, _INDEX(0))

    return _define_intrinsic(
        emit, lambda lanes: ufunc.reduce(np.asarray(lanes)), lambda lanes_type: lanes_type.element
    )


def _define_unary(name: str) -> _Function:
    """Define the lane-wise function that has this name in both LLVM and NumPy."""

    def emit(context: Any, builder: Any, argument_types: Any, lanes: Any) -> Any:
        full_name = f"llvm.{name}.v{LANES}f{argument_types[0].element.bitwidth}"
        signature = ir.FunctionType(lanes.type, [lanes.type])
        function = cgutils.get_or_insert_function(builder.module, signature, full_name)
        return builder.call(function, [lanes])

    return _define_intrinsic(emit, getattr(np, name))


def _define_permutation(index_xor_mask: int) -> _Function:
    order = [lane ^ index_xor_mask for lane in range(LANES)]
    return _define_intrinsic(
        lambda context, builder, argument_types, lanes: _emit_shuffle(builder, lanes, order),
        lambda lanes: lanes[order],
    )


def _create_arithmetic(instruction: str) -> _Function:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FAST_MATH)


def _create_select(comparison: str) -> _Function:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


load = _define_intrinsic(_emit_load, lambda *arguments: _slice_lanes(*arguments).copy())
"""`load(array, *index)`: consecutive elements of a C-ordered array. Omitted indices are 0."""
store = _define_intrinsic(
    _emit_store,
    lambda *arguments: np.copyto(_slice_lanes(*arguments[:-1]), arguments[-1]),
    lambda *argument_types: types.none,
)
"""`store(array, *index, lanes)`."""
load_splat = _define_intrinsic(
    _emit_load_splat, lambda *arguments: _slice_lanes(*arguments)[:1].repeat(LANES)
)
"""`load_splat(array, *index)`: one element in every lane."""
splat = _define_intrinsic(
    _emit_splat,
    lambda value: np.full(LANES, value, np.float32).view(_NumpyLanes),
    lambda value_type: _FLOAT32_LANES,
)
"""`splat(scalar)`: the scalar in every lane, as float32."""
reduce_sum = _define_reduction(_create_arithmetic("fadd"), np.add)
reduce_min = _define_reduction(_create_select("<"), np.minimum)
maximum = _define_intrinsic(_create_binary_emitter(_create_select(">")), np.fmax)
minimum = _define_intrinsic(_create_binary_emitter(_create_select("<")), np.fmin)
rint = _define_unary("rint")
sqrt = _define_unary("sqrt")
fabs = _define_unary("fabs")
swap_real_imag = _define_permutation(1)
"""Eight complex numbers, each with its real and imaginary parts exchanged."""
reverse_complex = _define_permutation(LANES - 2)
"""Eight complex numbers in reverse order."""


def _define_operator(function: _Function, instruction: str) -> None:
    emit = _create_binary_emitter(_create_arithmetic(instruction))

    def infer_result(left: Any, right: Any) -> Any:
        return next((operand for operand in (left, right) if isinstance(operand, _LanesType)), None)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(context, builder, signature.args, *values)

    type_callable(function)(lambda context: infer_result)
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(function, *pair)(generate_code)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)
