"""NumPy .npy and .npz files. Arrays are read as raw numbers, so nothing is unpickled."""

import functools
import math
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from e2sim.captures.capture import check_unpacked_size
from e2sim.captures.formats.arrays import DEFAULT_VARIABLE, StoredArray, slice_axis, wrap_array


def _open_member(path: Path, stream: IO[bytes]) -> StoredArray:
    """Parse the .npy header at the start of `stream`."""
    is_version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    outermost_axis = len(shape) - 1 if is_fortran else 0

    def read_values(block_shape: tuple[int, ...]) -> NDArray[Any]:
        check_unpacked_size(path, math.prod(shape) * dtype.itemsize)
        byte_count = math.prod(block_shape) * dtype.itemsize
        if len(data := stream.read(byte_count)) < byte_count:
            raise EOFError("an array is truncated")
        return np.frombuffer(data, dtype).reshape(block_shape, order="F" if is_fortran else "C")

    read_whole = functools.cache(lambda: read_values(shape))

    def read_slice(axis: int, start: int, stop: int) -> NDArray[Any]:
        if axis != outermost_axis or not shape:  # the slice is not contiguous in the file
            return slice_axis(read_whole(), axis, start, stop)
        return read_values((*shape[:axis], stop - start, *shape[axis + 1 :]))

    return StoredArray(shape, dtype, read_slice)


def open_npz(path: Path, resources: ExitStack) -> dict[str, StoredArray]:
    archive = resources.enter_context(zipfile.ZipFile(path))
    return {
        name.removesuffix(".npy"): _open_member(path, resources.enter_context(archive.open(name)))
        for name in archive.namelist()
        if name.endswith(".npy") and not name.startswith("__MACOSX/")
    }


def open_npy(path: Path, resources: ExitStack) -> dict[str, StoredArray]:
    return {DEFAULT_VARIABLE: wrap_array(npy.open_memmap(path, "r"))}
