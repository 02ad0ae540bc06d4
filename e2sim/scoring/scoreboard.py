"""The totals of a run: each arm's score, and counts of soundings and controls."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from e2sim.ru.arms import Arm
from e2sim.ru.batches import Soundings
from e2sim.ru.beam_power import BeamPowerMeter
from e2sim.ru.link import LinkBatch
from e2sim.ru.track import SteeringSource
from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import SlotBatch
from e2sim.scoring.history import SlotHistory
from e2sim.scoring.metrics import ArmScorer, Score
from xapp.arrays import IntArray, Records
from xapp.radio.scan import Scan

MAX_RSRP_UES_PER_SLOT = 32
"""A larger cell has each UE's RSRP loss computed in every n-th slot, and counted n times."""


@dataclass(frozen=True, slots=True)
class Summary:
    """The totals since the start. The counts are of the arm `xapp`."""

    seconds: float
    scores: dict[str, Score]
    """For each arm."""
    scans: dict[str, int]
    """Soundings of single UEs, by the kind of scan."""
    sources: dict[str, int]
    """Slots of single UEs, by steering source."""
    beams_applied: int
    layer_s: dict[str, float]
    """Wall time in `scene`, `music`, `fallback`, `steering` and `link`. It varies between runs."""

    @property
    def rsrp_loss_db(self) -> dict[str, float | None]:
        return {arm: score.rsrp_loss_db for arm, score in self.scores.items()}

    @property
    def sounding_period_ms(self) -> float | None:
        return self.scores["xapp"].sounding_period_ms

    @property
    def gain_loss_db(self) -> dict[str, float | None]:
        return {arm: score.gain_loss_db for arm, score in self.scores.items()}

    @property
    def soundings(self) -> int:
        return sum(self.scans.values())

    @property
    def fallbacks(self) -> int:
        """Windowed scans that were repeated as full scans."""
        return self.soundings - self.scans["full"] - self.scans["windowed"]

    @property
    def fallback_rate(self) -> float:
        return self.fallbacks / max(self.soundings, 1)


class Scoreboard:
    def __init__(
        self,
        scenario: Scenario,
        ue_count: int,
        arms: Iterable[Arm],
        keep_history: bool,
        min_rsrp_stride: int,
    ) -> None:
        self._min_rsrp_stride = min_rsrp_stride
        self.scorers = {arm: ArmScorer(scenario, ue_count) for arm in arms}
        self.history = SlotHistory(scenario.channel.bandwidth_mhz) if keep_history else None
        self.meter = BeamPowerMeter(scenario.array.geometry, scenario.channel.bandwidth_hz)
        self.beams_applied = 0
        self._scan_counts = np.zeros(len(Scan), np.int64)
        self._source_counts = np.zeros(len(SteeringSource), np.int64)

    def add_aims(self, slots: SlotBatch, attach: IntArray, aims: Mapping[Arm, Records]) -> None:
        """Score each arm's AIM records, of shape (slots, UEs)."""
        sources = aims["xapp"]["source"].ravel()
        self._source_counts += np.bincount(sources, minlength=len(SteeringSource))
        stride = max(-(-len(slots.ue_indices) // MAX_RSRP_UES_PER_SLOT), self._min_rsrp_stride)
        selected = None
        if stride > 1:
            slot_numbers = slots.first_slot + np.arange(len(slots.time_s))
            selected = (slot_numbers[:, None] + np.arange(len(slots.ue_indices))) % stride == 0
        losses_db = self.meter.compute_rsrp_loss_db(slots.paths, list(aims.values()), selected)
        for (arm, arm_aims), loss_db in zip(aims.items(), losses_db, strict=True):
            self.scorers[arm].add_aims(slots, arm_aims, loss_db, stride)
            if self.history:
                self.history.add_aims(arm, slots, attach, arm_aims, loss_db)

    def add_links(self, arm: Arm, batch: LinkBatch, links: Records) -> None:
        """Score the LINK records of the slots last added. Probes do not count."""
        schedule = batch.schedule[: batch.slot_count]
        links = links[: batch.slot_count][schedule.served]
        self.scorers[arm].add_links(batch.ue_indices[: batch.slot_count][schedule.served], links)
        if self.history:
            self.history.add_links(arm, schedule, links)

    def add_soundings(self, soundings: Soundings) -> None:
        self._scan_counts += np.bincount(soundings.records["scan"], minlength=len(Scan))
        if self.history:
            self.history.soundings.append(soundings)

    def compute_summary(self, now_s: float, layer_s: Mapping[str, float]) -> Summary:
        return Summary(
            seconds=now_s,
            scores={arm: scorer.compute_score() for arm, scorer in self.scorers.items()},
            scans={scan.name.lower(): int(self._scan_counts[scan]) for scan in Scan},
            sources={each.name.lower(): int(self._source_counts[each]) for each in SteeringSource},
            beams_applied=self.beams_applied,
            layer_s=dict(layer_s),
        )
