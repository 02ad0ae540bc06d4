"""When each UE is sounded."""

import numpy as np

from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import SlotBatch
from xapp.arrays import BoolArray, IntArray, Records

MAX_ACCESS_SLOTS = 160
"""A new UE waits at most this long for its first sounding."""
NEVER = np.iinfo(np.int64).max


class SoundingSchedule:
    """Sounds each UE at a fixed period, from the first access opportunity after it arrives."""

    def __init__(self, scenario: Scenario, ue_count: int) -> None:
        self.period_slots = scenario.sounding.period_ms
        self._access_slots = min(self.period_slots, MAX_ACCESS_SLOTS)
        self._next_slots = np.full(ue_count, NEVER)
        self._last_slots = np.full(ue_count, -1)
        self._earliest_slot = NEVER  # a lower bound on `_next_slots`

    def reset_ue(self, ue_index: int, is_present: bool, slot: int) -> None:
        """A user arrived at `ue_index`, or left it, at the start of `slot`."""
        self._next_slots[ue_index] = slot + -slot % self._access_slots if is_present else NEVER
        self._last_slots[ue_index] = -1

    def get_next_opportunity(self, slot: int) -> int:
        """The first slot from `slot` on that may end with a sounding, even of a future UE."""
        return min(slot + -slot % self._access_slots, self._earliest_slot)

    def monitor_beams(self, slots: SlotBatch, aims: Records, tracks: Records) -> None:
        """Inspect the beams in a batch that ends with an opportunity."""

    def apply_requests(self, ue_indices: IntArray, tracks: Records, slot: int) -> None:
        """Take the new controls of these UEs, before `slot`."""

    def find_due_ues(self, slot: int) -> BoolArray:
        """Whether each UE index is to be sounded in `slot`."""
        return self._next_slots <= slot

    def find_sounded_ues(self, slot: int) -> IntArray:
        """The indices of the UEs whose latest sounding was in `slot`."""
        return np.flatnonzero(self._last_slots == slot)

    def finish_opportunity(self, ue_indices: IntArray, tracks: Records, slot: int) -> IntArray:
        """Schedule the UEs just sounded. Return the slots since their last sounding, or 0."""
        last_slots = self._last_slots[ue_indices]
        self._last_slots[ue_indices] = slot
        self._schedule_ues(ue_indices, tracks, slot)
        self._earliest_slot = int(self._next_slots.min(initial=NEVER))
        return np.where(last_slots < 0, 0, slot - last_slots)

    def _schedule_ues(self, ue_indices: IntArray, tracks: Records, slot: int) -> None:
        self._next_slots[ue_indices] = slot + self.period_slots
