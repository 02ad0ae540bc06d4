"""Atomic writes of output files."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
lazy from tempfile import NamedTemporaryFile

from xapp.errors import InputError
from xapp.files.registry import register_imported_modules


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block succeeds.

    Enter the block before long work, so that an unwritable `path` is refused at once. A pipe or a
    device is written directly. /dev/stdout and /dev/fd/N keep the offset and the append mode of
    their descriptor.
    """
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a directory")
    if path.exists() and not path.is_file():
        yield path
        return
    descriptor = find_descriptor(path)
    writer = _replace_file(path) if descriptor is None else _copy_to_descriptor(descriptor)
    with writer as temporary_path:
        yield temporary_path
        register_imported_modules()


def find_descriptor(path: Path) -> int | None:
    """The open file descriptor that `path` names, such as 1 for /dev/stdout, or None."""
    descriptor_directory = Path("/dev/fd").resolve()
    while path.exists():
        if path.parent.resolve() == descriptor_directory:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def _replace_file(path: Path) -> Iterator[Path]:
    target = path.resolve()
    temporary_path = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        try:
            temporary_path.touch()
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        if target.exists():
            shutil.copymode(target, temporary_path)
        yield temporary_path
        temporary_path.replace(target)
    finally:
        if temporary_path.exists():  # `unlink` can fail for another reason, as `touch` did
            temporary_path.unlink()


@contextmanager
def _copy_to_descriptor(descriptor: int) -> Iterator[Path]:
    """Opening /dev/fd/N again would truncate its file, so write through the descriptor itself."""
    with NamedTemporaryFile() as spool:
        yield Path(spool.name)
        sys.stdout.flush()
        with open(descriptor, "wb", closefd=False) as target:
            shutil.copyfileobj(spool, target)
