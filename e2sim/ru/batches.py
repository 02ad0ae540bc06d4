"""The batches that an O-RU gives to its E2 agent and takes from it, in physical units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import Records
from xapp.radio.measurements import MAX_PATHS

SOUNDING_RESULT = np.dtype(
    [
        ("time_s", "f8"),
        ("ue", "i8"),  # the UE id, from 1
        ("attach", "i8"),  # 0 to 255; changes when the id is given to another user
        ("path_count", "i8"),  # 0 (noise alone) to MAX_PATHS
        # Of each path, strongest first, and NaN past `path_count`:
        ("aoa_deg", "f8", (MAX_PATHS,)),
        ("elevation_deg", "f8", (MAX_PATHS,)),
        ("snr_db", "f8", (MAX_PATHS,)),  # per element
        # The O-RU's line through the strongest path at `time_s`, or 0 if there is no path:
        ("wlr_deg", "f8"),
        ("wlr_rate_dps", "f8"),
        ("wlr_mse_deg2", "f8"),
        # What the current beam achieved, or NaN if the UE had none:
        ("beam_snr_db", "f8"),
        ("beam_sinr_db", "f8"),
        ("scan", "i8"),  # a Scan
        ("confidence", "f8"),  # 0 to 1
    ]
)

BEAM_CONTROL = np.dtype(
    [
        ("ue", "i8"),
        ("attach", "i8"),
        ("basis_s", "f8"),  # the time of the newest sounding that the forecast used
        ("horizon_s", "f8"),
        ("life_s", "f8"),  # the control expires at basis_s + life_s
        # At time t the angle is aoa + rate·τ + accel·τ²/2, with τ = t - (basis_s + horizon_s):
        ("aoa_deg", "f8"),
        ("rate_dps", "f8"),
        ("accel_dps2", "f8"),
        ("sigma_deg", "f8"),
        ("correctable", "i8"),  # 1 if newer soundings may correct the trajectory
        # The same trajectory for the vertical cone angle:
        ("elevation_deg", "f8"),
        ("elevation_rate_dps", "f8"),
        ("elevation_accel_dps2", "f8"),
        ("elevation_sigma_deg", "f8"),
        ("next_sounding_s", "f8"),  # when to sound the UE next; 0 or NaN for no request
        ("full_scan", "i8"),  # 1 makes the UE's next scan a full scan
    ]
)


@dataclass(frozen=True, slots=True)
class Soundings:
    """The results of soundings, one row for each UE and time, oldest first."""

    records: Records
    """SOUNDING_RESULT records."""
    has_elevation: bool = False
    """Whether `elevation_deg` is defined."""

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        records = np.concatenate([np.empty(0, SOUNDING_RESULT), *(b.records for b in batches)])
        return cls(records, any(batch.has_elevation for batch in batches))

    def __len__(self) -> int:
        return len(self.records)


@dataclass(frozen=True, slots=True)
class BeamControls:
    """Range-checked beam trajectories, one a row."""

    records: Records
    """BEAM_CONTROL records."""
    has_elevation: bool = False
    """Whether the `elevation_*` fields are defined."""

    @classmethod
    def from_arrays(cls, **fields: ArrayLike) -> Self:
        """Build a batch from BEAM_CONTROL's fields, broadcast together. Absent fields are 0."""
        records = np.zeros(np.broadcast(0, *fields.values()).size, BEAM_CONTROL)
        for name, values in fields.items():
            records[name] = values
        return cls(records, has_elevation="elevation_deg" in fields)

    def __len__(self) -> int:
        return len(self.records)
