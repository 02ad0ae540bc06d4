"""A record of every slot and sounding of a run."""

from collections import defaultdict

import numpy as np

from e2sim.ru.arms import Arm
from e2sim.ru.batches import Soundings
from e2sim.ru.link import LayerSchedule
from e2sim.scene.scene import SlotBatch
from xapp.arrays import FloatArray, IntArray, Records

SLOT = np.dtype(
    [
        ("time_s", "f8"),
        ("ue", "u4"),
        ("attach", "u1"),
        ("true_deg", "f8"),
        ("steered_deg", "f8"),
        ("true_elevation_deg", "f4"),
        ("steered_elevation_deg", "f4"),
        ("rsrp_loss_db", "f4"),  # NaN in the slots that a large cell skips
        ("source", "i1"),  # a SteeringSource
        ("tapered", "?"),
        # NaN where the UE was not served, or the arm's link is not evaluated:
        ("snr_db", "f4"),
        ("sinr_db", "f4"),
        ("throughput_mbps", "f4"),
    ]
)
"""One UE in one slot, under one arm."""


class SlotHistory:
    """Its memory grows with the run, so a cell keeps one only on request."""

    def __init__(self, bandwidth_mhz: float) -> None:
        self._bandwidth_mhz = bandwidth_mhz
        self._batches: defaultdict[Arm, list[Records]] = defaultdict(list)
        self.soundings: list[Soundings] = []
        """The batches that the arm `xapp` reported."""

    def slots(self, arm: Arm = "xapp") -> Records:
        """SLOT records, in order of time and then of UE."""
        return np.concatenate([np.empty(0, SLOT), *(rows.ravel() for rows in self._batches[arm])])

    def add_aims(
        self, arm: Arm, slots: SlotBatch, attach: IntArray, aims: Records, loss_db: FloatArray
    ) -> None:
        rows = np.empty(aims.shape, SLOT)
        rows["time_s"], rows["ue"] = slots.time_s[:, None], slots.ue_indices + 1
        rows["attach"] = attach[slots.ue_indices]
        rows["true_deg"], rows["steered_deg"] = slots.paths.true_deg, aims["aoa_deg"]
        rows["true_elevation_deg"] = slots.paths.true_elevation_deg
        rows["steered_elevation_deg"], rows["rsrp_loss_db"] = aims["elevation_deg"], loss_db
        rows["source"], rows["tapered"] = aims["source"], aims["tapered"]
        rows["snr_db"] = rows["sinr_db"] = rows["throughput_mbps"] = np.nan
        self._batches[arm].append(rows)

    def add_links(self, arm: Arm, schedule: LayerSchedule, links: Records) -> None:
        """Complete the slots last added, with one LINK record for each served UE of `schedule`."""
        rows = self._batches[arm][-1]
        index = schedule.row[schedule.served], schedule.column[schedule.served]
        rows["snr_db"][index] = 10 * np.log10(links["snr"])
        rows["sinr_db"][index] = 10 * np.log10(links["sinr"])
        rows["throughput_mbps"][index] = self._bandwidth_mhz * links["bits_per_hz"]
