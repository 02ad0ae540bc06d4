"""The batch of forecasts that every forecaster returns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import BoolArray, FloatArray, Records

FORECAST = np.dtype(
    [
        ("aoa_deg", np.float64),
        ("rate_dps", np.float64),
        ("accel_dps2", np.float64),
        ("sigma_deg", np.float64),
        ("elevation_deg", np.float64),
        ("elevation_rate_dps", np.float64),
        ("elevation_accel_dps2", np.float64),
        ("elevation_sigma_deg", np.float64),
        ("filtered_deg", np.float64),
        ("filtered_rate_dps", np.float64),
    ],
    align=True,
)
"""The storage of one row of `Forecasts`, so that a kernel takes a batch as one argument."""


@dataclass(frozen=True, slots=True)
class Forecasts:
    """One trajectory a row: angle + rate·τ + accel·τ²/2 at τ seconds after the forecast time.

    A row whose `aoa_deg` is NaN holds no forecast, and its other fields are undefined.
    """

    records: Records
    """FORECAST records."""
    has_elevation: bool = False
    """Whether the `elevation_*` fields are defined."""

    @classmethod
    def from_arrays(
        cls,
        aoa_deg: ArrayLike,
        sigma_deg: ArrayLike,
        elevation_deg: ArrayLike | None = None,
        elevation_sigma_deg: ArrayLike | None = None,
    ) -> Self:
        """Build a batch with zero rates. `elevation_sigma_deg` defaults to `sigma_deg`."""
        records = np.zeros(np.size(aoa_deg), FORECAST)
        records["aoa_deg"], records["sigma_deg"] = aoa_deg, sigma_deg
        if elevation_deg is not None:
            records["elevation_deg"] = elevation_deg
            records["elevation_sigma_deg"] = (
                sigma_deg if elevation_sigma_deg is None else elevation_sigma_deg
            )
        return cls(records, has_elevation=elevation_deg is not None)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def is_valid(self) -> BoolArray:
        """False for a UE without a track, and where a user's forecaster failed."""
        return ~np.isnan(self.aoa_deg)

    @property
    def aoa_deg(self) -> FloatArray:
        """The horizontal cone angle."""
        return self.records["aoa_deg"]

    @property
    def rate_dps(self) -> FloatArray:
        return self.records["rate_dps"]

    @property
    def accel_dps2(self) -> FloatArray:
        return self.records["accel_dps2"]

    @property
    def sigma_deg(self) -> FloatArray:
        """The standard deviation of `aoa_deg`."""
        return self.records["sigma_deg"]

    @property
    def filtered_deg(self) -> FloatArray:
        """The estimate of `aoa_deg` at the newest sounding. NaN from a user's forecaster."""
        return self.records["filtered_deg"]

    @property
    def filtered_rate_dps(self) -> FloatArray:
        """The estimate of `rate_dps` at the newest sounding. NaN from a user's forecaster."""
        return self.records["filtered_rate_dps"]

    @property
    def elevation_deg(self) -> FloatArray | None:
        """The vertical cone angle, or None for a line array."""
        return self.records["elevation_deg"] if self.has_elevation else None

    @property
    def elevation_rate_dps(self) -> FloatArray | None:
        return self.records["elevation_rate_dps"] if self.has_elevation else None

    @property
    def elevation_accel_dps2(self) -> FloatArray | None:
        return self.records["elevation_accel_dps2"] if self.has_elevation else None

    @property
    def elevation_sigma_deg(self) -> FloatArray | None:
        return self.records["elevation_sigma_deg"] if self.has_elevation else None
