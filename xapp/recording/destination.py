"""Opening the file of a new recording without replacing an earlier one."""

import errno
import fcntl
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from xapp.errors import InputError
from xapp.files.output import find_descriptor


def find_unused_path(path: Path) -> Path:
    """Return the path that `open_destination` would select now."""
    return next(candidate for candidate in _generate_paths(path) if not _has_content(candidate))


def open_destination(path: Path) -> tuple[Path, BinaryIO | None]:
    """Open the first of `a.pcap`, `a.1.pcap`, ... that is empty and that no process records to.

    The file is None for a FIFO, which `open_fifo` opens. Raises `InputError`.
    """
    try:
        if (descriptor := find_descriptor(path)) is not None:
            return path, os.fdopen(os.dup(descriptor), "wb")
        if path.is_fifo():
            return path, None
        if path.exists() and not path.is_file():
            return path, path.open("wb")
        for candidate in itertools.filterfalse(_has_content, _generate_paths(path)):
            file = candidate.open("ab")
            if _try_lock(file) and not _has_content(candidate):
                break
            file.close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return candidate, file


def open_fifo(path: Path) -> BinaryIO | None:
    """Open a FIFO without blocking. Returns None while it has no reader."""
    try:
        file = os.fdopen(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb")
    except OSError as error:
        if error.errno == errno.ENXIO:
            return None
        raise
    if not _try_lock(file):
        file.close()
        raise OSError(errno.EBUSY, "another process records to this FIFO")
    os.set_blocking(file.fileno(), True)
    return file


def _generate_paths(path: Path) -> Iterator[Path]:
    yield path
    for number in itertools.count(1):
        yield path.with_name(f"{path.stem}.{number}{path.suffix}")


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
