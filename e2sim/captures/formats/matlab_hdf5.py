"""MATLAB .mat files through SciPy, and HDF5 files, including MATLAB 7.3, through pyfive."""

import functools
import io
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyfive
lazy from scipy.io import loadmat, whosmat
lazy from scipy.io.matlab import matfile_version

from e2sim.captures.capture import check_unpacked_size
from e2sim.captures.formats.arrays import DEFAULT_VARIABLE, StoredArray, slice_axis, wrap_array
from xapp.errors import InputError

_NUMERIC_CLASSES = ("double", "single", "int", "uint")
_MAX_GROUPS = 10_000
_MAX_CACHED_BYTES = 256 << 20
"""A chunked dataset up to this size is read whole, so that no chunk is decompressed twice."""


class _ReaderWithoutDescriptor(io.BufferedReader):
    """Makes pyfive read through this object.

    Given a descriptor, pyfive reopens the file and then ignores the offset of a user block, which
    every MATLAB 7.3 file has.
    """

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def _wrap_dataset(path: Path, dataset: Any) -> StoredArray:
    """MATLAB stores its axes in reverse order. They are presented as MATLAB shows them."""
    is_matlab, shape = "MATLAB_class" in dataset.attrs, tuple(dataset.shape)
    byte_count = math.prod(shape) * dataset.dtype.itemsize
    read_whole = functools.cache(lambda: np.asarray(dataset[...]))

    def read_slice(axis: int, start: int, stop: int) -> NDArray[Any]:
        if byte_count > path.stat().st_size:
            check_unpacked_size(path, byte_count)
        is_cached = not shape or (dataset.chunks and byte_count <= _MAX_CACHED_BYTES)
        source = read_whole() if is_cached else dataset
        if is_matlab:
            return slice_axis(source, len(shape) - 1 - axis, start, stop).T
        return slice_axis(source, axis, start, stop)

    return StoredArray(shape[::-1] if is_matlab else shape, np.dtype(dataset.dtype), read_slice)


def open_hdf5(path: Path, resources: ExitStack) -> dict[str, StoredArray]:
    """Each dataset that pyfive can read, under its path in the file."""
    file = resources.enter_context(pyfive.File(str(path)))
    if file.userblock_size:
        file = pyfive.File(resources.enter_context(_ReaderWithoutDescriptor(io.FileIO(path))))
    arrays, unreadable_names = {}, []
    groups = [("", file)]
    for prefix, group in groups:
        if len(groups) > _MAX_GROUPS:
            raise InputError(f"{path}: more than the limit of {_MAX_GROUPS:,} groups, or a cycle")
        for key in (key for key in group if not key.startswith("#")):  # MATLAB's #refs#
            try:
                if isinstance(node := group[key], pyfive.Dataset):
                    arrays[prefix + key] = _wrap_dataset(path, node)
                elif isinstance(node, pyfive.Group):
                    groups.append((f"{prefix}{key}/", node))
            except Exception:  # pyfive raises assertions on the features that it lacks
                unreadable_names.append(prefix + key)
    if unreadable_names and (
        DEFAULT_VARIABLE in unreadable_names
        or not any(array.shape[1:] for array in arrays.values())
    ):
        raise InputError(
            f"{path}: not a readable {path.suffix} file: {unreadable_names[:8]} are damaged or use "
            "an unsupported HDF5 feature, such as the chunk indexes of libver='latest'"
        )
    return arrays


def open_mat(path: Path, resources: ExitStack) -> dict[str, StoredArray]:
    if matfile_version(path)[0] == 2:
        return open_hdf5(path, resources)
    shapes = {
        name: shape for name, shape, kind in whosmat(path) if kind.startswith(_NUMERIC_CLASSES)
    }
    # The headers do not record which arrays are complex, so assume complex128.
    check_unpacked_size(path, 16 * sum(map(math.prod, shapes.values())))
    variables = loadmat(path, variable_names=list(shapes))
    return {name: wrap_array(variables[name]) for name in shapes}
