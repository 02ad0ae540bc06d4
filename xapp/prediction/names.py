"""The names of forecasting methods. This module loads no numba, so that `--help` is fast."""

from typing import Literal, Self, get_args

from xapp.errors import InputError

Method = Literal["adaptive", "paper", "baseline", "hold", "lr", "wlr", "svr", "imm"]
"""A built-in method. A policy or a recording can name only these."""
METHODS: tuple[Method, ...] = get_args(Method)
DEFAULT_METHOD: Method = "adaptive"
SITE_METHOD: Method = "adaptive"
"""The method whose forecasts the site model corrects."""


class ImportSpec(str):
    """`module:Class`, which names a user's forecaster. No other type of string is ever imported.

    Only the command line, the settings and the Python API may construct one.
    """

    __slots__ = ()

    def __new__(cls, text: str) -> Self:
        module, _, class_name = text.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), class_name)):
            raise InputError(f"expected one of {', '.join(METHODS)}, or module:Class")
        if module.endswith(".py"):
            raise InputError(f"expected a module name, as in {module[:-3]}:{class_name}")
        return super().__new__(cls, text)


type MethodChoice = Method | ImportSpec


def parse_method(text: str) -> MethodChoice:
    """Parse a built-in name, in any letter case, or `module:Class`. This imports nothing."""
    name = text.strip()
    return next((method for method in METHODS if method == name.lower()), None) or ImportSpec(name)
