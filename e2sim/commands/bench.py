"""`e2sim bench`."""

import importlib.util
import json
from contextlib import nullcontext
from pathlib import Path

import click

from e2sim.analysis.bench import DOA_PY_GROUPS, GROUPS
from xapp.cli import OUTPUT_PATH
from xapp.errors import InputError
from xapp.files.output import write_atomically

_JSON_KEYS = ("ours", "peer", "unit", "speedup", "what")


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(GROUPS))
@click.option("--json", "json_path", type=OUTPUT_PATH, help="Write the rows here.")
def command(groups: tuple[str, ...], json_path: Path | None) -> None:
    """Time each interface against its peer. By default, all groups run."""
    from threadpoolctl import threadpool_limits

    groups, results = _select_runnable_groups(groups), {}
    with write_atomically(json_path) if json_path else nullcontext() as temporary_path:
        click.echo(f"{'':22}{'ours':>12}{'peer':>12}  {'':14}{'speedup':>8}")
        for group in groups:
            module = importlib.import_module(f"e2sim.analysis.bench.{group}")
            with threadpool_limits(1):
                rows = module.run_benchmarks()
            for name, row in rows.items():
                values = f"{_format_number(row.ours):>12}{_format_number(row.peer):>12}"
                click.echo(f"{name:22}{values}  {row.unit:14}{_format_number(row.speedup):>8}")
                if row.details:
                    details = (
                        f"{key} {_format_number(value)}" for key, value in row.details.items()
                    )
                    click.secho(f"  {', '.join(details)}", dim=True)
                results[name] = {key: getattr(row, key) for key in _JSON_KEYS} | dict(row.details)
        if temporary_path:
            temporary_path.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")


def _select_runnable_groups(requested: tuple[str, ...]) -> tuple[str, ...]:
    if importlib.util.find_spec("doa_py"):
        return requested or GROUPS
    message = (
        f"{' and '.join(DOA_PY_GROUPS)} need doa_py, from the extra `bench`: pip install doa_py"
    )
    if set(requested) & set(DOA_PY_GROUPS):
        raise InputError(message)
    if not requested:
        click.echo(f"Skipping groups: {message}", err=True)
    return requested or tuple(group for group in GROUPS if group not in DOA_PY_GROUPS)


def _format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
