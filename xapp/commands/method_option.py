"""The type of the `--method` option."""

from typing import Any

import click

from xapp.errors import InputError
from xapp.prediction.loading import load_forecaster_class
from xapp.prediction.names import METHODS, ImportSpec, MethodChoice, parse_method


class MethodParamType(click.Choice[str]):
    """A built-in method, or `module:Class`, which is imported at once to report errors early."""

    name = "method"

    def __init__(self) -> None:
        super().__init__([*METHODS, "module:Class"])

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> MethodChoice:
        try:
            method = parse_method(value)
        except InputError as error:
            self.fail(f"{error}, got {value!r}", param, ctx)
        if isinstance(method, ImportSpec):
            try:
                load_forecaster_class(method)
            except InputError as error:
                self.fail(str(error), param, ctx)
        return method


METHOD = MethodParamType()
