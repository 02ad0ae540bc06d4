"""Runs `e2sim` or `beam-xapp` as a child that exits with its parent, even after SIGKILL.

Usage: python -m e2sim.demo.child PARENT_PID PACKAGE ARGUMENT...
"""

import importlib
import os
import signal
import sys
import threading
import time

lazy from e2sim.compiling import announce_compiling

TERMINATION_TIMEOUT_S = 3.0
_POLL_PERIOD_S = 0.25


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_POLL_PERIOD_S)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(TERMINATION_TIMEOUT_S)
    os._exit(1)


def main() -> None:
    _, parent_pid, package, *arguments = sys.argv
    threading.Thread(target=_exit_with_parent, args=(int(parent_pid),), daemon=True).start()
    if package == "xapp":  # a node prints this notice itself, and the RIC has no kernels
        announce_compiling()
    sys.argv = [package, *arguments]
    importlib.import_module(f"{package}.__main__").main()


if __name__ == "__main__":
    main()
