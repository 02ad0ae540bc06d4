"""A cell's radio environment, in slots: a channel model and the array that receives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from e2sim.scene.channel_model import Paths
from e2sim.scene.element import apply_element_pattern
from e2sim.scene.receiver import ArrayReceiver
from e2sim.scene.scenario import Scenario
from e2sim.scene.settings import SLOT_S, TIME_TOLERANCE_S
from e2sim.scene.sources import create_channel_model
from xapp.arrays import FloatArray, IntArray


@dataclass(frozen=True, slots=True)
class SlotBatch:
    """Consecutive slots of some UEs."""

    first_slot: int
    time_s: FloatArray
    ue_indices: IntArray
    paths: Paths
    """Of shape (slots, UEs)."""


class Scene:
    """Depends only on the scenario and the cell's index, never on how beams are steered."""

    def __init__(self, scenario: Scenario, cell_index: int) -> None:
        self.channel = create_channel_model(scenario, cell_index)
        self.receiver = ArrayReceiver(scenario, cell_index)
        self._has_element_pattern = scenario.array.element != "isotropic"
        self.present_indices: IntArray = np.empty(0, np.int64)
        self.next_change_slot: float = 0
        """The next slot that must begin with `update_ues`, or infinity."""

    def update_ues(self, slot: int) -> Sequence[int]:
        """Advance to the start of `slot`. Return the indices at which a user arrived or left."""
        changed = self.channel.update_ues(slot * SLOT_S)
        next_slot = (self.channel.next_change_s - TIME_TOLERANCE_S) / SLOT_S
        self.next_change_slot = (
            max(math.ceil(next_slot), slot + 1) if next_slot < math.inf else math.inf
        )
        self.present_indices = np.flatnonzero(self.channel.present)
        return changed

    def compute_slots(self, ue_indices: IntArray, first_slot: int, slot_count: int) -> SlotBatch:
        """The paths of present UEs in slots before `next_change_slot`."""
        time_s = np.arange(first_slot, first_slot + slot_count) * SLOT_S
        paths = self.channel.compute_paths(ue_indices, time_s)
        if self._has_element_pattern:
            paths = apply_element_pattern(paths)
        return SlotBatch(first_slot, time_s, ue_indices, paths)

    def compute_slot_paths(self, ue_indices: IntArray, slot: int) -> Paths:
        """The paths of present UEs in one slot, of shape (UEs,)."""
        return self.compute_slots(ue_indices, slot, 1).paths[0]
