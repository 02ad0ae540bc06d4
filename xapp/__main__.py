"""The `beam-xapp` command."""

from xapp import commands
from xapp.cli import run_cli


def main() -> None:
    run_cli("beam-xapp", "Forecast angles of arrival and steer beams over E2.", commands)


if __name__ == "__main__":
    main()
