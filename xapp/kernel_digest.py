"""A digest of everything that a kernel's machine code depends on.

numba freezes the globals that a kernel names: callees, constants, dtypes and enums. The digest
follows those objects, not import statements, so a re-export cannot hide a changed callee.
"""

import enum
import functools
import hashlib
import opcode
import sys
from collections.abc import Iterator
from inspect import CO_HAS_DOCSTRING
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]


@functools.cache
def compute_kernel_digest(dispatcher: Dispatcher) -> str:
    """SHA-256 over a kernel's bytecode, options and the values that it references, recursively."""
    function = dispatcher.py_func
    codes = list(_list_code_objects(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    global_names = {name for code in codes for name in _list_global_names(code)}
    references = {name: function.__globals__.get(name) for name in global_names}
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    inputs = (
        function.__module__,
        function.__qualname__,
        function.__code__,
        function.__defaults__,
        dispatcher.targetoptions,
        references,
        closure,
    )
    return hashlib.sha256(_describe_value(inputs, names).encode()).hexdigest()


def _list_code_objects(code: CodeType) -> Iterator[CodeType]:
    """`code` and the functions nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_code_objects(constant)


def _list_global_names(code: CodeType) -> Iterator[str]:
    """The operands of LOAD_GLOBAL. `dis.get_instructions` is too slow for start-up."""
    prefix = 0
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            yield code.co_names[(prefix | argument) >> 1]
        prefix = (prefix | argument) << 8 if operation == opcode.EXTENDED_ARG else 0


def _describe_value(value: Any, names: list[str]) -> str:
    """Text that is equal in every process for equal values. `names` selects module attributes."""
    match value:
        case str() | int() | float() | bytes() | None:  # most values, so they are tested first
            return repr(value)
        case Dispatcher():
            return compute_kernel_digest(value)
        case CodeType():
            constants = (
                value.co_consts[1:] if value.co_flags & CO_HAS_DOCSTRING else value.co_consts
            )
            return _describe_value(
                (value.co_code, value.co_names, value.co_argcount, constants), names
            )
        case tuple() | list():
            items = ",".join(_describe_value(item, names) for item in value)
            return f"{getattr(value, '_fields', '')}({items})"
        case set() | frozenset():
            return repr(sorted(_describe_value(item, names) for item in value))
        case dict():
            return _describe_value(sorted(value.items()), names)
        case np.ndarray():
            return f"{value.dtype!r}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        case ModuleType():
            return _describe_module(value, names)
        case enum.EnumType():
            return repr(value.__members__)
        case FunctionType() | type():
            return f"{value.__qualname__}:{_hash_module_source(value.__module__)}"
        case _ if hasattr(value, "_defn"):  # a numba intrinsic
            return f"{value!r}:{_hash_module_source(value._defn.__module__)}"
    return repr(value)


def _describe_module(module: ModuleType, names: list[str]) -> str:
    """A library by its name, and any other module by its attributes among `names`."""
    package = module.__name__.partition(".")[0]
    if package in sys.stdlib_module_names or package in ("numpy", "numba"):
        return module.__name__
    return "".join(
        f"{name}={_describe_value(attribute, [other for other in names if other != name])}"
        for name in names
        if (attribute := getattr(module, name, None)) is not None
    )


@functools.cache
def _hash_module_source(name: str) -> str:
    path = getattr(sys.modules.get(name), "__file__", None)
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else name
