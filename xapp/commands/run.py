"""`beam-xapp run`."""

from pathlib import Path

import click

from xapp.cli import OUTPUT_PATH
from xapp.commands.method_option import METHOD
from xapp.files.registry import register_inputs
from xapp.prediction.loading import load_forecaster_class
from xapp.prediction.names import DEFAULT_METHOD, ImportSpec, MethodChoice
lazy from xapp.app.process import run_xapp
lazy from xapp.settings import load_configuration


@click.command()
@click.option("--method", type=METHOD, help=f"[default: {DEFAULT_METHOD}]")
@click.option(
    "--settings", type=click.Path(path_type=Path), help="A JSON file, such as `tune` writes."
)
@click.option("--record", type=OUTPUT_PATH, help="Write the E2AP traffic as a pcap.")
def command(method: MethodChoice | None, settings: Path | None, record: Path | None) -> None:
    """Run the xApp against a RIC, until SIGTERM or Ctrl-C.

    By default it connects to `e2sim ric` on this machine. Any setting can also come from a
    BEAM_XAPP_* variable, such as BEAM_XAPP_RIC_URL or BEAM_XAPP_HTTP_PORT.
    """
    configuration = load_configuration(settings, method)
    if isinstance(configuration.settings.method, ImportSpec):
        load_forecaster_class(configuration.settings.method)  # report an error before binding
    if configuration.seed_routes:
        register_inputs(configuration.seed_routes)
    run_xapp(configuration, record)
