"""Import and validation of a user's forecaster class."""

import importlib
import inspect
import sys
import traceback
from pathlib import Path

from xapp.errors import InputError
from xapp.prediction.names import ImportSpec

_PER_UE_METHODS = ("update", "predict")
_BATCHED_METHODS = ("update_tracks", "forecast_angles", "remove_ues")


def load_forecaster_class(spec: ImportSpec) -> type:
    """Import `module:Class` from the working directory or from Python's path."""
    module_name, _, class_name = spec.partition(":")
    # The directory stays on the path for the module's later imports, and for worker processes.
    # It is appended, so that a file in it cannot replace one of our dependencies.
    if (directory := str(Path.cwd())) not in sys.path:
        sys.path.append(directory)
    if module_name not in sys.modules:
        importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise InputError(f"{spec}: {_describe_import_error(module_name, error)}") from error
    forecaster_class = getattr(module, class_name, None)
    if not isinstance(forecaster_class, type):
        origin = getattr(module, "__file__", None) or module_name
        raise InputError(f"{spec}: {origin} defines no class {class_name}")
    validate_forecaster_class(forecaster_class)
    return forecaster_class


def validate_forecaster_class(forecaster_class: type) -> None:
    """Raise an `InputError` unless the class has either interface and needs no arguments."""
    name = format_class_name(forecaster_class)
    if not (is_batched(forecaster_class) or _has_methods(forecaster_class, _PER_UE_METHODS)):
        raise InputError(
            f"{name} must define either {' and '.join(_PER_UE_METHODS)}, "
            f"or {', '.join(_BATCHED_METHODS)}"
        )
    try:
        inspect.signature(forecaster_class).bind()
    except TypeError as error:
        raise InputError(f"{name} must be constructible with no arguments: {error}") from None
    except ValueError:
        pass  # an extension type may have no signature


def is_batched(forecaster_class: type) -> bool:
    """Return whether one instance of the class serves all UEs."""
    return _has_methods(forecaster_class, _BATCHED_METHODS)


def format_class_name(forecaster_class: type) -> str:
    return f"{forecaster_class.__module__}:{forecaster_class.__qualname__}"


def _has_methods(forecaster_class: type, names: tuple[str, ...]) -> bool:
    return all(callable(getattr(forecaster_class, name, None)) for name in names)


def _describe_import_error(module_name: str, error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
        return f"no module {module_name} in {Path.cwd()} or on Python's path"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = "" if isinstance(error, SyntaxError) else f" ({frame.filename}, line {frame.lineno})"
    return f"importing {module_name} raised {type(error).__name__}: {error}{location}"
