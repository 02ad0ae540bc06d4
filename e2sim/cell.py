"""A cell: a scene, one radio unit for each arm, and their scores. It has no socket and no clock."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from e2sim.ru.arms import ALWAYS_SCORED, Arm, create_radio_units
from e2sim.ru.batches import BeamControls, Soundings
from e2sim.ru.link import create_link_batch
from e2sim.ru.precoding import compute_taylor_taper
from e2sim.ru.radio_unit import sound_ues
from e2sim.ru.schedule import SoundingSchedule
from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import Scene, SlotBatch
from e2sim.scene.settings import SLOT_S, ChannelSettings
from e2sim.scene.users import UserGroup
from e2sim.scoring.metrics import Score
from e2sim.scoring.scoreboard import Scoreboard, Summary
from e2sim.scoring.views import UeView, collect_ue_columns
from xapp.arrays import BoolArray, ComplexArray, FloatArray, Records
from xapp.errors import InputError
from xapp.prediction.settings import WlrSettings

_MAX_BATCH_SLOTS = 40


class Cell:
    """Runs slots of 1 ms. Beams are set at the start of a slot, and a sounding ends one.

    Only the arm `xapp` takes controls. The arms of ALWAYS_SCORED have their RSRP loss and pointing
    scored. `compare` adds other arms. `links` names the arms whose weights and links are evaluated
    too; True selects `xapp` and `compare`. RSRP loss is sampled every `rsrp_stride` slots.
    """

    def __init__(
        self,
        scenario: Scenario,
        index: int = 0,
        *,
        compare: Collection[Arm] = (),
        history: bool = False,
        links: bool | Collection[Arm] = True,
        rsrp_stride: int = 1,
    ) -> None:
        self.scenario = scenario
        self.time_s = 0.0
        self.sounding_period_s = scenario.sounding.period_ms * SLOT_S
        self.sounding_budget_s = self.sounding_period_s * (scenario.sounding.schedule == "xapp")
        """The mean sounding period if controls set the schedule, or else 0."""
        self.scene = Scene(scenario, index)
        ue_count = len(self.scene.channel.labels)
        self.radio_units = create_radio_units(scenario, ue_count, compare)
        self._controlled_unit = self.radio_units["xapp"]
        self._stopwatch = self._controlled_unit.stopwatch
        if isinstance(links, bool):
            links = ("xapp", *compare) if links else ()
        self._linked_arms = [arm for arm in self.radio_units if arm in links]
        self._arms_by_schedule: dict[SoundingSchedule, list[Arm]] = {}
        for arm, unit in self.radio_units.items():
            self._arms_by_schedule.setdefault(unit.schedule, []).append(arm)
        self._scoreboard = Scoreboard(scenario, ue_count, self.radio_units, history, rsrp_stride)
        self.history = self._scoreboard.history
        self._next_slot = 0
        self._attached_indices = self.scene.present_indices  # present, and sounded at least once

    @property
    def next_sounding_s(self) -> float:
        """The next time at which the arm `xapp` may sound a UE. None need be due then."""
        return self._controlled_unit.schedule.get_next_opportunity(self._next_slot) * SLOT_S

    def advance(self, until_s: float) -> Soundings:
        """Run the slots that start by `until_s`, and return their soundings."""
        last_slot = math.floor(until_s / SLOT_S + 1e-4)
        soundings = []
        while self._next_slot <= last_slot:
            self._stopwatch.restart()
            if self._next_slot >= self.scene.next_change_slot:
                self._update_ues()
            slot = self._find_batch_end(last_slot)
            due = self._run_slots(slot)
            for schedule, is_due in due.items():
                soundings += self._sound_ues(schedule, is_due, slot)
            for unit in self.radio_units.values():
                unit.finish_slot(self.scene, slot)
            self._stopwatch.record_lap("link")
            self._next_slot = slot + 1
        self.time_s = max(self.time_s, until_s)
        return Soundings.concatenate(soundings)

    def apply(self, controls: BeamControls) -> None:
        """Apply range-checked controls from the next slot on."""
        self._stopwatch.restart()
        self._scoreboard.beams_applied += self._controlled_unit.apply_controls(
            controls, self.scene.channel.attach, self.time_s, self._next_slot
        )
        self._stopwatch.record_lap("steering")

    def set_wlr(self, wlr: WlrSettings | None) -> None:
        """Set a subscription's WLR in the arm `xapp`. `None` restores the scenario's."""
        self._controlled_unit.steering.set_wlr(wlr or self.scenario.ru.wlr)

    def block_direct_path(self, ue: int, seconds: float) -> None:
        """Block the direct path of UE id `ue` for `seconds` from now."""
        if not seconds > 0:
            raise InputError(f"a blockage must last more than 0 seconds, got {seconds}")
        self.scene.channel.block_direct_path(self._get_ue_index(ue), self.time_s, seconds)

    def generate_snapshots(self, ue: int) -> ComplexArray:
        """A sounding of UE id `ue` in the latest slot, of shape (snapshots, channels)."""
        ue_indices, slot = np.array([self._get_ue_index(ue)]), self._next_slot - 1
        paths = self.scene.compute_slot_paths(ue_indices, slot)
        snapshots: ComplexArray = self.scene.receiver.generate_snapshots(paths, ue_indices, slot)[0]
        return snapshots

    def get_ue_columns(self, limit: int | None = None) -> dict[str, list[Any]]:
        """The first `limit` attached UEs in the latest slot: a list for each field of `UeView`."""
        slots = self.scene.compute_slots(self._attached_indices[:limit], self._next_slot - 1, 1)
        units = {arm: self.radio_units[arm] for arm in ALWAYS_SCORED}
        return collect_ue_columns(
            self.scenario, self._scoreboard.meter, self.scene.channel, slots, units
        )

    def get_ue_views(self, limit: int | None = None) -> tuple[UeView, ...]:
        """`get_ue_columns`, as one object for each UE."""
        columns = self.get_ue_columns(limit)
        rows = zip(*columns.values(), strict=True)
        return tuple(UeView(**dict(zip(columns, row, strict=True))) for row in rows)

    def summary(self) -> Summary:
        return self._scoreboard.compute_summary(self.time_s, self._stopwatch.elapsed_s)

    def ue_scores(self, arm: Arm = "xapp") -> dict[str, Score]:
        """One arm's score for each UE label."""
        scorer, labels = self._scoreboard.scorers[arm], self.scene.channel.labels
        return {label: scorer.compute_score(ue_index) for ue_index, label in enumerate(labels)}

    def compute_rsrp_loss_cdf(self, arm: Arm = "xapp") -> tuple[FloatArray, FloatArray]:
        """Losses in dB, which are the same for every cell, and the share of slots up to each."""
        return self._scoreboard.scorers[arm].rsrp_losses.compute_cdf()

    def _get_ue_index(self, ue: int) -> int:
        if ue - 1 not in self.scene.present_indices:
            raise InputError(f"there is no UE {ue} in the cell")
        return ue - 1

    def _find_batch_end(self, last_slot: int) -> int:
        """The last slot, up to `last_slot`, before which no UE or radio unit changes state."""
        first_slot = self._next_slot
        events = [unit.get_next_event_slot(first_slot) for unit in self.radio_units.values()]
        events += [schedule.get_next_opportunity(first_slot) for schedule in self._arms_by_schedule]
        size_limit = first_slot + _MAX_BATCH_SLOTS - 1
        return int(min(last_slot, size_limit, self.scene.next_change_slot - 1, *events))

    def _update_ues(self) -> None:
        slot = self._next_slot
        for ue_index in self.scene.update_ues(slot):
            for unit in self.radio_units.values():
                unit.remove_ue(ue_index)
            for schedule in self._arms_by_schedule:
                schedule.reset_ue(ue_index, self.scene.channel.present[ue_index], slot)
        self._update_attached_indices()

    def _update_attached_indices(self) -> None:
        tracks = self._controlled_unit.steering.tracks
        self._attached_indices = np.flatnonzero(tracks["sounding_count"])

    def _run_slots(self, last_slot: int) -> dict[SoundingSchedule, BoolArray]:
        """Steer, serve and score. Return the due UEs of each schedule with an opportunity then."""
        schedules = [
            schedule
            for schedule in self._arms_by_schedule
            if schedule.get_next_opportunity(last_slot) == last_slot
        ]
        if not len(self._attached_indices):
            return {schedule: schedule.find_due_ues(last_slot) for schedule in schedules}
        slot_count = last_slot + 1 - self._next_slot
        slots = self.scene.compute_slots(self._attached_indices, self._next_slot, slot_count)
        self._stopwatch.record_lap("scene")
        aims = {arm: unit.compute_aims(slots) for arm, unit in self.radio_units.items()}
        for arm in self._linked_arms:
            self.radio_units[arm].monitor.select_tapers(slots.ue_indices, aims[arm])
        for schedule in schedules:
            arm = self._arms_by_schedule[schedule][0]
            schedule.monitor_beams(slots, aims[arm], self.radio_units[arm].steering.tracks)
        due = {schedule: schedule.find_due_ues(last_slot) for schedule in schedules}
        self._stopwatch.record_lap("steering")
        self._scoreboard.add_aims(slots, self.scene.channel.attach, aims)
        if self._linked_arms:
            self._serve_ues(slots, aims, due)
        self._stopwatch.record_lap("link")
        return due

    def _serve_ues(
        self, slots: SlotBatch, aims: dict[Arm, Records], due: dict[SoundingSchedule, BoolArray]
    ) -> None:
        """Evaluate the links. Each UE that is due has its link measured in the last slot too."""
        due = {schedule: is_due for schedule, is_due in due.items() if is_due.any()}
        layers = self.scenario.beams.layers
        batch = create_link_batch(self.scene.receiver, slots, layers, probe=bool(due))
        for arm in self._linked_arms:
            unit = self.radio_units[arm]
            links = unit.serve_ues(batch, aims[arm], due.get(unit.schedule))
            self._scoreboard.add_links(arm, batch, links)

    def _sound_ues(
        self, schedule: SoundingSchedule, is_due: BoolArray, slot: int
    ) -> list[Soundings]:
        """Run one opportunity of `schedule`. Return the arm `xapp`'s soundings, if it has any."""
        ue_indices, arms = np.flatnonzero(is_due), self._arms_by_schedule[schedule]
        units = [self.radio_units[arm] for arm in arms]
        if len(ue_indices):
            sound_ues(self.scene, units, ue_indices, slot, self._stopwatch)
        interval_slots = schedule.finish_opportunity(ue_indices, units[0].steering.tracks, slot)
        if not len(ue_indices):
            return []
        for arm, unit in zip(arms, units, strict=True):
            if unit.steers_by_soundings:
                scorer = self._scoreboard.scorers[arm]
                scorer.add_soundings(ue_indices, interval_slots, unit.steering.tracks)
        reports = []
        if "xapp" in arms:
            self._update_attached_indices()
            attach = self.scene.channel.attach
            reports.append(self._controlled_unit.report_soundings(ue_indices, attach))
            self._scoreboard.add_soundings(reports[0])
        self._stopwatch.record_lap("steering")
        return reports


def load_cell_kernels(scenario: Scenario) -> None:
    """Compile or load every kernel that a cell of `scenario` needs, so that no slot waits."""
    adjacent_ues = (UserGroup(count=2, route="angles", points=((0, 0),)),)
    single_path = ChannelSettings(snr_db=20, reflections=0)
    minimal: dict[str, object] = {"ues": None, "users": adjacent_ues, "channel": single_path}
    minimal |= {"trace": None, "paths": None, "site": False}  # a PathsChannel loads its own
    cell = Cell(scenario.model_copy(update=minimal))
    cell.advance(2 * cell.sounding_period_s)
    # A wrong control makes a windowed scan fall back.
    cell.apply(BeamControls.from_arrays(ue=1, basis_s=cell.time_s, life_s=1.0, aoa_deg=90.0))
    cell.get_ue_views()
    cell.advance(3 * cell.sounding_period_s)
    cell.summary()
    compute_taylor_taper(scenario.array.antennas, scenario.beams.side_lobe_db)
