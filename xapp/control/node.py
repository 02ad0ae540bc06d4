"""The controller's state for one E2 node."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from xapp.arrays import IntArray, Records
from xapp.control.checkpoint import Checkpoint
from xapp.control.rules import NodeRules, Rule
from xapp.control.settings import ControlSettings
from xapp.control.stats import Stats
from xapp.control.tracker import NodeTracker, UeQuota
from xapp.control.ue_table import REPLAYED
from xapp.e2.delay import MAX_DELAY_S
from xapp.e2.service_model import ATTACH_BITS, MAX_BATCH_SIZE, TRAJECTORY, ServiceModel
from xapp.errors import MalformedError
from xapp.prediction.names import SITE_METHOD, MethodChoice
from xapp.prediction.registry import create_forecaster
from xapp.prediction.site.model import SiteModel
from xapp.radio.measurements import Measurements

RECENT_SOUNDINGS_PER_UE = 32
"""The history that a checkpoint holds, and that a newly selected method warms up on."""
_TRIM_PERIOD_REPORTS = 8


class NodeState:
    """The service model, the tracks and the recent reports of one node."""

    def __init__(
        self,
        model: ServiceModel,
        rules: NodeRules,
        settings: ControlSettings,
        quota: UeQuota,
        get_site: Callable[[], SiteModel | None],
    ) -> None:
        self.model = model
        self.rules = rules
        self.last_report_s = 0.0
        self._settings = settings
        self._quota = quota
        self._get_site = get_site
        self._trackers: dict[MethodChoice, NodeTracker] = {}
        self._clock_id = model.clock_id
        self._report_count = 0
        self._recent_reports: deque[Records] = deque()
        self._recent_sounding_count = 0
        self._have_methods_changed = False

    @property
    def ue_count(self) -> int:
        return sum([tracker.ue_count for tracker in self._trackers.values()])

    def set_rules(self, rules: NodeRules) -> None:
        self._have_methods_changed |= not rules.has_same_methods(self.rules)
        self.rules = rules
        self.model.release_ues(lambda ue: rules.get_rule(ue).observe_only)

    def answer_report(self, report: Records, stats: Stats, now_s: float) -> bytes | None:
        """Update the tracks and return the control, or count the report in `stats.dropped`.

        Raises `MalformedError`, and then counts nothing.
        """
        model, recent = self.model, self._recent_reports
        self.last_report_s = now_s
        if model.clock_id != self._clock_id:
            self._clock_id = model.clock_id
            self.expire_tracks(math.inf)
        if not len(report):
            for tracker in self._trackers.values() if model.departed_ue_keys else ():
                tracker.remove_ues(np.array(model.departed_ue_keys))
            stats.dropped[model.explain_no_control(report)] += 1
            return None
        if recent and recent[-1].itemsize != report.itemsize:  # the record layout changed
            self.expire_tracks(math.inf)
        if self._have_methods_changed:
            self._warm_up_trackers(now_s)
        self._report_count += 1
        ue_keys, measurements = model.unpack_report(report, stats.sounding_counts)
        trajectories, has_elevation = self._update_tracks(
            ue_keys, measurements, stats, self._report_count, now_s
        )
        control = model.encode_control(trajectories, has_elevation, now_s)
        recent.append(report)
        self._recent_sounding_count += len(report)
        if self._report_count % _TRIM_PERIOD_REPORTS == 0:
            self._trim_recent_reports()
        if control is None:
            stats.dropped[self._explain_no_control(report, ue_keys)] += 1
        return control

    def expire_tracks(self, before_s: float) -> None:
        """Remove the UEs last seen before `before_s`, on the xApp's clock."""
        for tracker in self._trackers.values():
            tracker.expire_tracks(before_s)
        self._trackers = {m: tracker for m, tracker in self._trackers.items() if tracker.ue_count}
        self._trim_recent_reports()

    def create_checkpoint(self) -> Checkpoint:
        self._trim_recent_reports()
        model, recent = self.model, self._recent_reports
        layout_id = next(
            layout_id
            for layout_id, dtype in model.report_layouts.items()
            if not recent or dtype == recent[0].dtype
        )
        return Checkpoint(
            model.clock_id, model.loop_delay_s, layout_id, self._join_recent_reports()
        )

    def restore_checkpoint(self, checkpoint: Checkpoint, now_s: float) -> None:
        """Warm up a new instance. Raises `MalformedError`, and then changes nothing."""
        model, delay_s = self.model, checkpoint.loop_delay_s
        dtype = model.report_layouts.get(checkpoint.layout_id)
        if dtype is None:
            raise MalformedError(
                f"checkpoint layout {checkpoint.layout_id} is not one of service model {model.name}"
            )
        if len(checkpoint.soundings) % dtype.itemsize:
            raise MalformedError("the checkpoint is truncated")
        self.last_report_s = now_s
        self._clock_id = model.clock_id = checkpoint.clock_id
        if delay_s is not None and 0 <= delay_s <= MAX_DELAY_S:
            model.loop_delay_s = delay_s
        soundings = np.frombuffer(checkpoint.soundings, dtype)
        self._recent_reports.extend(_split_into_batches(soundings))
        self._recent_sounding_count = len(soundings)
        self._warm_up_trackers(now_s)

    def get_view(self) -> dict[str, Any]:
        model = self.model
        return {
            **self.rules.default._asdict(),
            "service_model": model.name,
            "period_ms": 1000 * model.period_s,
            "loop_delay_ms": None if model.loop_delay_s is None else 1000 * model.loop_delay_s,
            **model.get_view(),
            "tracks": [
                {**track, "method": method}
                for method, tracker in self._trackers.items()
                for track in tracker.get_view()
                if self.rules.get_rule(track["ue"]).method == method
            ],
        }

    def _update_tracks(
        self,
        ue_keys: IntArray,
        measurements: Measurements,
        stats: Stats,
        report_number: int,
        now_s: float,
    ) -> tuple[Records, bool]:
        """Return the TRAJECTORY records, and whether they have elevations."""
        parts, has_elevation = [], False
        for rule, keys, batch in self._group_by_rule(ue_keys, measurements):
            tracker = self._trackers.get(rule.method) or self._add_tracker(rule.method)
            timing = self.model.compute_timing(rule.horizon_ms)
            budget_s = self._get_sounding_budget_s()
            parts.append(
                tracker.update_tracks(
                    keys, batch, timing, rule.observe_only, budget_s, stats, report_number, now_s
                )
            )
            has_elevation |= tracker.has_elevation
        if len(parts) == 1:
            return parts[0], has_elevation
        joined = bytearray().join(part.tobytes() for part in parts)  # faster than `concatenate`
        return np.frombuffer(joined, TRAJECTORY), has_elevation

    def _get_sounding_budget_s(self) -> float:
        """Return the mean period to schedule, or 0 if the node keeps a fixed period."""
        budget_ms = self.rules.default.sounding_budget_ms
        if budget_ms is None or not self.model.sounding_budget_s:
            return self.model.sounding_budget_s
        return budget_ms / 1000

    def _group_by_rule(
        self, ue_keys: IntArray, measurements: Measurements
    ) -> list[tuple[Rule, IntArray, Measurements]]:
        if not self.rules.has_ue_rules:
            return [(self.rules.default, ue_keys, measurements)]
        return [
            (rule, ue_keys[rows], replace(measurements, records=measurements.records.take(rows)))
            for rule, rows in self.rules.group_rows(ue_keys >> ATTACH_BITS)
        ]

    def _add_tracker(self, method: MethodChoice) -> NodeTracker:
        forecaster = create_forecaster(method, self._settings.paper)
        site = self._get_site() if method == SITE_METHOD else None
        tracker = NodeTracker(forecaster, site, self._quota, self._settings)
        self._trackers[method] = tracker
        return tracker

    def _warm_up_trackers(self, now_s: float) -> None:
        """Remove the trackers of methods that no rule selects, and replay the recent reports."""
        self._have_methods_changed = False
        for method in self._trackers.keys() - self.rules.methods:
            self._trackers.pop(method).expire_tracks(math.inf)
        if not self._recent_reports:
            return
        soundings = np.frombuffer(self._join_recent_reports(), self._recent_reports[0].dtype)
        time_s, timeout_s = soundings["time_s"], self._settings.ue_timeout_s
        # Older soundings would restore expired UEs, and later ones precede a clock step.
        is_recent = (time_s >= time_s[-1] - timeout_s) & (time_s <= time_s[-1] + timeout_s)
        soundings = soundings.take(np.flatnonzero(is_recent))
        soundings.flags.writeable = False  # like a decoded report, so that kernels compile once
        discarded_stats = Stats()
        with suppress(MalformedError):  # the next report has the same fault, and counts it
            for batch in _split_into_batches(soundings):
                unpacked = self.model.unpack_report(batch, discarded_stats.sounding_counts)
                self._update_tracks(*unpacked, discarded_stats, REPLAYED, now_s)

    def _join_recent_reports(self) -> bytes:
        return b"".join([report.tobytes() for report in self._recent_reports])

    def _trim_recent_reports(self) -> None:
        recent, limit = self._recent_reports, RECENT_SOUNDINGS_PER_UE * self.ue_count
        while recent and self._recent_sounding_count - len(recent[0]) >= limit:
            self._recent_sounding_count -= len(recent.popleft())

    def _explain_no_control(self, report: Records, ue_keys: IntArray) -> str:
        rules = self.rules
        is_observe_only = rules.default.observe_only
        if rules.has_ue_rules and (keys := ue_keys.tolist()):
            is_observe_only = all(rules.get_rule(key >> ATTACH_BITS).observe_only for key in keys)
        return "observe_only" if is_observe_only else self.model.explain_no_control(report)


def _split_into_batches(soundings: Records) -> Iterator[Records]:
    for start in range(0, len(soundings), MAX_BATCH_SIZE):
        yield soundings[start : start + MAX_BATCH_SIZE]
