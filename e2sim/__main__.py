"""The `e2sim` command."""

from e2sim import commands
from xapp.cli import run_cli


def main() -> None:
    run_cli("e2sim", "A simulated radio, E2 node and RIC for beam-xapp.", commands)


if __name__ == "__main__":
    main()
