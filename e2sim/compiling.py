"""A notice on standard error when numba compiles a kernel."""

import sys

from numba.core import event

NOTICE = "compiling kernels, which only a first run has to do"


class _CompilationListener(event.Listener):  # type: ignore[misc]
    has_printed = False

    def on_start(self, compilation: object) -> None:
        if not self.has_printed:
            self.has_printed = True
            print(NOTICE, file=sys.stderr, flush=True)

    def on_end(self, compilation: object) -> None:
        pass


def announce_compiling() -> None:
    """Write `NOTICE` to standard error at the first kernel cache miss."""
    event.register("numba:compile", _CompilationListener())
