"""The input and output files of the running command, so that no output replaces an input."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.machinery import all_suffixes
from pathlib import Path

from xapp.errors import InputError

_OUTPUTS: ContextVar[tuple[Path, ...]] = ContextVar("outputs", default=())


@contextmanager
def register_outputs(outputs: dict[str, Path]) -> Iterator[None]:
    """Within the block, refuse any input that is one of `outputs`, which maps options to paths."""
    options: dict[Path, str] = {}
    for option, path in outputs.items():
        first_option = options.setdefault(path.resolve(), option)
        if first_option != option and (path.is_file() or not path.exists()):
            raise InputError(f"{first_option} and {option} both name {path}")
    token = _OUTPUTS.set(tuple(outputs.values()))
    try:
        yield
    finally:
        _OUTPUTS.reset(token)


def register_inputs(*paths: Path | str) -> None:
    """Raise `InputError` if the running command would write to one of `paths`.

    Path options and `read_text` call this. Call it for a file that is found and opened otherwise.
    """
    for output in filter(Path.is_file, _OUTPUTS.get()):
        output_stat = output.stat()
        for path in paths:
            with suppress(OSError):
                if os.path.samestat(output_stat, Path(path).stat()):
                    raise InputError(f"cannot write {output}: it is the input file {path}")


def register_imported_modules() -> None:
    """Treat the source of every imported module, such as a user's forecaster, as an input."""
    if any(path.resolve().suffix in all_suffixes() for path in _OUTPUTS.get()):
        namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
        register_inputs(*(names["__file__"] for names in namespaces if names.get("__file__")))
