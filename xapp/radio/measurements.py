"""The batch of soundings that every forecaster takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import FloatArray, IntArray, Records

MAX_PATHS = 4

MEASUREMENT = np.dtype(
    [
        ("ue_index", np.int32),
        ("path_count", np.int32),
        ("time_s", np.float64),
        ("aoa_deg", np.float64, (MAX_PATHS,)),
        ("elevation_deg", np.float64, (MAX_PATHS,)),
        ("snr_db", np.float64, (MAX_PATHS,)),
        # The nominal error of the strongest path's two angles at broadside. 0 leaves it to the SNR.
        ("sigma_deg", np.float64, (2,)),
        ("wlr_deg", np.float64),
        ("wlr_rate_dps", np.float64),
        ("wlr_mse_deg2", np.float64),
    ],
    align=True,
)
"""The storage of one row of `Measurements`, so that a kernel takes a batch as one argument."""


@dataclass(frozen=True, slots=True)
class Measurements:
    """Validated soundings, one a row. The rows of one UE have strictly increasing times.

    Per-path arrays have the shape (rows, MAX_PATHS), strongest path first. Only the first
    `path_count` entries of a row are defined.
    """

    records: Records
    """MEASUREMENT records."""
    has_elevation: bool = False
    """Whether `elevation_deg` is defined."""
    has_wlr: bool = False
    """Whether the `wlr_*` fields hold the O-RU's line through the strongest path, at `time_s`."""

    @classmethod
    def from_arrays(
        cls,
        ue_index: ArrayLike,
        time_s: ArrayLike,
        aoa_deg: ArrayLike,
        snr_db: ArrayLike | None = None,
        elevation_deg: ArrayLike | None = None,
    ) -> Self:
        """Build a batch from angles of shape (rows,) or (rows, paths), padded with trailing NaN."""
        angles = np.asarray(aoa_deg, np.float64)
        angles = angles[:, None] if angles.ndim == 1 else angles
        records = np.zeros(len(angles), MEASUREMENT)
        records["ue_index"], records["time_s"] = ue_index, time_s
        records["path_count"] = np.isfinite(angles).sum(axis=1)
        per_path = {"aoa_deg": angles, "snr_db": snr_db, "elevation_deg": elevation_deg}
        for name, values in per_path.items():
            records[name] = np.nan
            if values is not None:
                records[name][:, : angles.shape[1]] = np.reshape(values, angles.shape)
        return cls(records, has_elevation=elevation_deg is not None)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def ue_index(self) -> IntArray:
        """A small non-negative integer for each UE. It is reused after `remove_ues`."""
        return self.records["ue_index"]

    @property
    def time_s(self) -> FloatArray:
        return self.records["time_s"]

    @property
    def path_count(self) -> IntArray:
        """1 to MAX_PATHS."""
        return self.records["path_count"]

    @property
    def aoa_deg(self) -> FloatArray:
        """The horizontal cone angle of each path."""
        return self.records["aoa_deg"]

    @property
    def elevation_deg(self) -> FloatArray | None:
        """The vertical cone angle of each path, or None from a line array."""
        return self.records["elevation_deg"] if self.has_elevation else None

    @property
    def snr_db(self) -> FloatArray:
        """The per-element SNR of each path, or NaN where it is unknown."""
        return self.records["snr_db"]
