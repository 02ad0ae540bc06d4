"""The decorators that compile numerical kernels."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from xapp.kernel_cache import KernelCache
from xapp.kernel_linking import KernelDispatcher

# Reordering and fused operations, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_COMMON_OPTIONS: dict[str, object] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}


def _enable_field_attributes(value: Any) -> Any:
    """Return a view of a structured array or record whose fields are attributes, as in numba."""
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return value.view((np.record, value.dtype))
    return value


def _wrap_for_interpreter[Function: Callable[..., Any]](function: Function) -> Function:
    @functools.wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        return function(*map(_enable_field_attributes, arguments))

    return cast(Function, call_kernel)


def _create_dispatcher[Function: Callable[..., Any]](
    function: Function, **options: object
) -> Function:
    if numba.config.DISABLE_JIT:
        return _wrap_for_interpreter(function)
    options = _COMMON_OPTIONS | options | {"nopython": True, "boundscheck": None}
    dispatcher = KernelDispatcher(function, targetoptions=options)
    dispatcher._cache = KernelCache(dispatcher)
    return cast(Function, dispatcher)


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` at its first call, and cache the machine code for later runs."""
    return _create_dispatcher(function)


def jit_no_alloc[Function: Callable[..., Any]](function: Function) -> Function:
    """`jit` for a kernel that allocates no array, compiled without reference counting."""
    return _create_dispatcher(function, _nrt=False)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """`jit_no_alloc`, inlined into each caller so that SIMD arguments stay in registers."""
    return _create_dispatcher(function, _nrt=False, forceinline=True)
