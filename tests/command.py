"""The real command lines, run in this process."""

import contextlib
import io
import sys
from typing import NamedTuple
from unittest import mock


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def run(main, *arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["program", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as end:
            status = end.code or 0
    out.seek(0)
    return Ran(status, out.read(), err.getvalue())
