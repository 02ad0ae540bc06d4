"""The `--column` option of the commands that read a reports CSV."""

import click


def _parse_renames(
    context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    renames = {}
    for pair in pairs:
        name, _, heading = pair.partition("=")
        if not (name and heading):
            raise click.BadParameter(f"expected NAME=HEADING, as in aoa_deg=bearing, got {pair!r}")
        renames[name] = heading
    return renames


column_option = click.option(
    "--column",
    "renames",
    multiple=True,
    metavar="NAME=HEADING",
    callback=_parse_renames,
    help="Read a column from another heading, as in time_ms=stamp; may be repeated.",
)
