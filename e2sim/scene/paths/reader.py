"""Reading a paths file, as .npz or CSV."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from e2sim.scene.paths.snapshots import Snapshots, group_snapshots
from e2sim.scene.paths.table import VERSION, PathTable
from xapp.errors import InputError
from xapp.files.registry import register_inputs
lazy from xapp.tables.csv_reader import read_table
lazy from xapp.tables.table import TableFormat

MAX_NPZ_BYTES = 1 << 30
"""After decompression."""

_REAL_COLUMNS = ("time_s", "delay_s", "azimuth_deg", "elevation_deg")
_MAX_MAGNITUDES = {
    "time_s": 1e11,
    "gain": 1e12,
    "delay_s": 0.01,
    "azimuth_deg": 360,
    "elevation_deg": 90,
    "doppler_hz": 1e6,
}
_CARRIER_RANGE_HZ = (1e8, 1e12)
_NPZ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError, TokenError)

type _Columns = dict[str, NDArray[Any]]


def read_snapshots(path: Path, ue_limit: int | None = None) -> Snapshots:
    """The snapshots of the first `ue_limit` UEs of a paths file."""
    return group_snapshots(read_path_table(path), str(path), ue_limit)


def read_path_table(path: Path) -> PathTable:
    """Read and validate a paths file, or raise an `InputError` that names the column at fault."""
    register_inputs(path)
    columns = _read_npz(path) if path.suffix.lower() == ".npz" else _read_csv(path)
    row_count = columns["time_s"].size
    if row_count == 0:
        raise InputError(f"{path}: no paths")
    carrier_hz = _get_carrier_hz(columns.pop("carrier_hz"), path)
    columns.setdefault("doppler_hz", np.zeros(row_count))
    for name, values in columns.items():
        if values.shape != (row_count,):
            raise InputError(
                f"{path}: {name} must have the shape ({row_count},), got {values.shape}"
            )
    for name, limit in _MAX_MAGNITUDES.items():
        values = columns[name]
        if values.dtype.kind not in ("fiuc" if name == "gain" else "fiu"):
            raise InputError(f"{path}: {name} must hold numbers, got {values.dtype}")
        if len(invalid := values[~(abs(values) <= limit)]):
            raise InputError(f"{path}: {name} must be within ±{limit:g}, got {invalid[0]}")
        columns[name] = values.astype(np.complex128 if name == "gain" else np.float64)
    return PathTable(**columns, carrier_hz=carrier_hz)


def _get_carrier_hz(values: NDArray[Any], path: Path) -> float:
    distinct, (low_hz, high_hz) = np.unique(values), _CARRIER_RANGE_HZ
    if (
        len(distinct) != 1
        or distinct.dtype.kind not in "fiu"
        or not low_hz <= distinct[0] <= high_hz
    ):
        raise InputError(
            f"{path}: carrier_hz must be one value from {low_hz:g} to {high_hz:g}, "
            f"got {distinct[:3].tolist()}"
        )
    return float(distinct[0])


def _read_npz(path: Path) -> _Columns:
    required = ("ue", "gain", *_REAL_COLUMNS, "carrier_hz")
    try:
        with zipfile.ZipFile(path) as zip_file:
            size = sum(member.file_size for member in zip_file.infolist())
        if size > MAX_NPZ_BYTES:
            raise InputError(f"{path}: {size:,} bytes exceed the limit of {MAX_NPZ_BYTES:,}")
        with np.load(path) as archive:
            if (version := archive.get("version", np.array(VERSION)).tolist()) != VERSION:
                raise InputError(f"{path}: paths file version {version}; we read {VERSION}")
            if missing := [name for name in required if name not in archive]:
                found = ", ".join(archive.files[:12])
                raise InputError(
                    f"{path}: not a paths file: no {', '.join(missing)}; found {found}"
                )
            return {name: archive[name] for name in (*required, "doppler_hz") if name in archive}
    except InputError:
        raise
    except _NPZ_ERRORS as error:
        raise InputError(f"{path}: not a readable .npz file: {error}") from None


def _read_csv(path: Path) -> _Columns:
    required = ("ue", "gain_re", "gain_im", *_REAL_COLUMNS)
    table = read_table(path, TableFormat("a paths CSV", (*required, "carrier_hz"), ("doppler_hz",)))
    table.require_values(*required)
    columns = {name: table.rows[name].to_numpy() for name in required}
    columns["gain"] = columns.pop("gain_re") + 1j * columns.pop("gain_im")
    columns["ue"] = columns["ue"].astype(str)
    columns["carrier_hz"] = table.rows["carrier_hz"].drop_nulls().to_numpy()  # one row suffices
    if "doppler_hz" in table:
        columns["doppler_hz"] = table.rows["doppler_hz"].fill_null(0).to_numpy()
    return columns
