"""The content of a paths file: one row for each propagation path of each snapshot."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from xapp.arrays import BoolArray, ComplexArray, FloatArray, IntArray
from xapp.errors import InputError
from xapp.files.output import write_atomically

VERSION = 1


@dataclass(frozen=True, slots=True)
class PathTable:
    """Columns of equal length. Rows that share `time_s` and `ue` are one snapshot."""

    time_s: FloatArray
    ue: NDArray[Any]
    """Numbers or text."""
    gain: ComplexArray
    """The complex amplitude at the carrier. A snapshot with only zero gains is an outage."""
    delay_s: FloatArray
    azimuth_deg: FloatArray
    """From broadside, in the array's frame."""
    elevation_deg: FloatArray
    doppler_hz: FloatArray
    """Zero in every row means unknown."""
    carrier_hz: float

    @classmethod
    def concatenate(cls, tables: Iterable[Self]) -> Self:
        """Join tables of one carrier frequency."""
        parts = list(tables)
        carriers_hz = sorted({part.carrier_hz for part in parts})
        if len(carriers_hz) != 1:
            raise InputError(f"expected tables of one carrier_hz, got {carriers_hz}")
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS
        }
        return cls(**columns, carrier_hz=carriers_hz[0])

    def select_rows(self, rows: IntArray | BoolArray) -> Self:
        columns = {name: getattr(self, name)[rows] for name in COLUMNS}
        return type(self)(**columns, carrier_hz=self.carrier_hz)

    def save_npz(self, path: Path | str) -> None:
        """Write a paths file, for `--paths`."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        with write_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(file, version=VERSION, **arrays)


COLUMNS = tuple(field.name for field in fields(PathTable) if field.name != "carrier_hz")
