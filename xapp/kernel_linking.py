"""Compilation of a kernel that another kernel calls.

numba optimises each function, emits its machine code and builds its Python wrapper, and then
optimises and emits it again within every caller. Here a callee stays LLVM IR, so the module
optimiser and the code generator run once, on the kernel that Python calls.
"""

from typing import Any

from numba.core import codegen, compiler, registry, typing


class _IrLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library that is only linked into others. The method names are numba's."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelDispatcher(registry.CPUDispatcher):  # type: ignore[misc]
    """numba calls `get_call_template` and `get_overload` only for a call from compiled code."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._callees: dict[tuple[Any, ...], Any] = {}

    def get_call_template(self, args: Any, kwargs: Any) -> tuple[Any, Any, Any, dict[str, Any]]:
        python_signature, args = self._compiler.fold_argument_types(args, kwargs)
        if (argument_types := tuple(args)) not in self._callees:
            self._callees[argument_types] = self._lower_callee(argument_types)
        signatures = [self._callees[argument_types].signature]
        template = typing.make_concrete_template(self.__name__, self.__name__, signatures)
        return template, python_signature, args, {}

    def get_overload(self, argument_types: Any) -> Any:
        """The key of the implementation in the target context."""
        return self._callees[tuple(argument_types)].fndesc

    def _lower_callee(self, argument_types: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = _IrLibrary(self.targetctx.codegen(), self.__name__)
        contexts = self.typingctx, self.targetctx
        result = compiler.compile_extra(
            *contexts, self.py_func, argument_types, None, flags, {}, library
        )
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [library])
        return result
