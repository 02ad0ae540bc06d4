"""`beam-xapp deregister`."""

lazy import asyncio

import click

lazy from xapp.app.removal import remove_instances
lazy from xapp.settings import load_configuration


@click.command()
@click.argument("name")
@click.option(
    "--wait-s",
    type=click.FloatRange(0, 600),
    default=0.0,
    help="First wait this long for stopping instances to deregister themselves.",
)
def command(name: str, wait_s: float) -> None:
    """Remove a crashed xApp from the RIC: first its subscriptions, then its registration.

    NAME is an instance, or an xApp with all its shards. The addresses of the RIC and of Redis come
    from the same variables as for `run`.
    """
    removed = asyncio.run(remove_instances(load_configuration(), name, wait_s))
    click.echo(f"deregistered {', '.join(removed)}" if removed else f"{name} is not registered")
