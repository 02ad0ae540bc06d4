"""What both command lines share: subcommand discovery, file checks, signals and error output."""

import atexit
import gc
import importlib
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import click

from xapp.errors import InputError
from xapp.files.registry import register_inputs, register_outputs

_BATCH_GC_THRESHOLD = 500_000  # net allocations of containers between collections

OUTPUT_PATH = click.Path(path_type=Path, readable=False)
"""The type of every option that names an output file. Any other `Path` parameter is an input."""


class _Subcommand(click.Command):
    """Runs a command with its files registered, so that no output replaces an input."""

    def invoke(self, ctx: click.Context) -> Any:
        inputs, outputs = [], {}
        for parameter in self.params:
            if isinstance(value := ctx.params.get(parameter.name or ""), Path):
                if parameter.type is OUTPUT_PATH:
                    outputs[parameter.opts[0]] = value
                else:
                    inputs.append(value)
        with register_outputs(outputs):
            register_inputs(*inputs)
            return super().invoke(ctx)


class _CommandGroup(click.Group):
    """A subcommand for each one-word module of a package. Only the selected one is imported."""

    package: ModuleType

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(self.package.__path__)
        return [module.name for module in modules if "_" not in module.name]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        # For an unknown name, click suggests the nearest of `self.commands`.
        for name in [cmd_name] if cmd_name in names else names:
            source = importlib.import_module(f"{self.package.__name__}.{name}").command
            self.commands[name] = _Subcommand(
                name, callback=source.callback, params=source.params, help=source.help
            )
        return self.commands.get(cmd_name)


def run_cli(name: str, summary: str, commands: ModuleType) -> None:
    """Run the command line whose subcommands are the `command`s of the modules in `commands`.

    Those modules import their implementation lazily, so that `--help` is fast.
    """
    atexit.register(gc.freeze)  # the final collections would traverse all of numba's objects
    group = _CommandGroup(name, help=summary, context_settings={"show_default": True})
    group.package = commands
    click.version_option(package_name="beam-xapp")(group)
    try:
        with _exit_on_termination():
            sys.exit(group.main(prog_name=name, standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _exit_with_error(name, error.format_message(), error.exit_code)
    except InputError as error:
        _exit_with_error(name, str(error), 1)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _exit_with_error(name, message, 1)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Collect rarely in a batch command, whose imports allocate much and free almost nothing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_BATCH_GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def _exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that temporary files are removed."""
    numbers = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) == signal.SIG_DFL  # under `nohup`, SIGHUP stays ignored
    ]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _exit_with_error(name: str, message: str, status: int) -> NoReturn:
    click.echo(f"{name}: {' '.join(message.split())}", err=True)
    sys.exit(status)
