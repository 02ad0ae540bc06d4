"""One method's tracks for one node: measurements in, trajectories out."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xapp.arrays import BoolArray, IntArray, Records
from xapp.control.scheduler import SoundingScheduler
from xapp.control.settings import ControlSettings
from xapp.control.stats import Stats
from xapp.control.ue_table import (
    NO_TRACK,
    REPLAYED,
    UE,
    admit_measurements,
    fill_slots,
    fill_trajectories,
    find_ue_indices,
)
from xapp.e2.service_model import ATTACH_BITS, TRAJECTORY, ControlTiming
from xapp.prediction.forecaster import Forecaster
from xapp.prediction.site.model import SiteModel
from xapp.prediction.site.tracks import SiteTracks
from xapp.radio.measurements import Measurements

_MIN_CAPACITY = 8
_MAX_SPARE_INDICES = 64


@dataclass(slots=True)
class UeQuota:
    """The number of UEs that all trackers together may still add."""

    remaining: int


class NodeTracker:
    """Maps UE keys to a forecaster's indices, and keeps those indices dense."""

    def __init__(
        self,
        forecaster: Forecaster,
        site: SiteModel | None,
        quota: UeQuota,
        settings: ControlSettings,
    ) -> None:
        self.forecaster = forecaster
        self.ue_count = 0
        self.has_elevation = False
        """Whether the latest trajectories have an elevation."""
        self._site = SiteTracks(site) if site else None
        self._scheduler = SoundingScheduler(forecaster, self._site, settings.ue_timeout_s)
        self._quota = quota
        self._timeout_s = settings.ue_timeout_s
        self._full_scan_deg = settings.full_scan_deg or math.inf
        self._counted_faults = 0
        self._ues = np.zeros(0, UE)
        self._resize_table(0)

    def update_tracks(
        self,
        ue_keys: IntArray,
        measurements: Measurements,
        timing: ControlTiming,
        is_observe_only: bool,
        sounding_budget_s: float,
        stats: Stats,
        report_number: int,
        now_s: float,
    ) -> Records:
        """Return a TRAJECTORY record for each UE with an accepted measurement and a forecast.

        With a `sounding_budget_s` above 0, each one also requests the UE's next sounding.
        """
        records, forecaster = measurements.records, self.forecaster
        if len(self._ues) - self.ue_count < len(records):
            self._resize_table(self.ue_count + len(records))
        accepted_count, added_count, restarted_count = admit_measurements(
            ue_keys, records, measurements.has_elevation,
            self._slots, self._ues, self._free_indices, len(self._ues) - self.ue_count,
            self._quota.remaining, stats.sounding_counts, self._timeout_s, report_number, now_s,
        )  # fmt: skip
        self.ue_count += added_count
        self._quota.remaining -= added_count
        if accepted_count < len(records):
            records = records[:accepted_count]
            measurements = replace(measurements, records=records)
        forecasts = forecaster.update_and_forecast(measurements, timing.horizon_s, timing.span_s)
        self.has_elevation = forecasts.has_elevation
        is_scheduled = sounding_budget_s > 0 and not is_observe_only and report_number != REPLAYED
        if is_scheduled:
            self._scheduler.count_soundings(
                self._ues, records, forecasts.records, sounding_budget_s, self.ue_count
            )
        if self._site and is_scheduled:
            self._site.update_tracks(measurements, forecasts)
        elif self._site and report_number != REPLAYED:
            self._site.update_and_correct(measurements, forecasts, timing.horizon_s, timing.span_s)
        trajectories = np.empty(accepted_count, TRAJECTORY)
        count = fill_trajectories(
            records, forecasts.records, forecasts.has_elevation, self._ues, trajectories,
            timing.horizon_s, timing.life_s, forecaster.correctable, is_observe_only,
            self._full_scan_deg,
        )  # fmt: skip
        if is_scheduled and count:
            self._scheduler.schedule_soundings(
                self._ues, find_ue_indices(self._slots, self._ues, trajectories[:count]),
                trajectories[:count], timing, sounding_budget_s, self.ue_count,
            )  # fmt: skip
        if restarted_count:
            self._free_inactive_tracks()
        if forecaster.fault_count != self._counted_faults:
            stats.forecaster_faults += forecaster.fault_count - self._counted_faults
            self._counted_faults = forecaster.fault_count
        return trajectories if count == accepted_count else trajectories[:count]

    def expire_tracks(self, before_s: float) -> None:
        """Remove the UEs last seen before `before_s`, on the xApp's clock."""
        self._remove_tracks(self._ues["seen_s"] < before_s)

    def remove_ues(self, ue_keys: IntArray) -> None:
        self._remove_tracks(np.isin(self._ues["key"], ue_keys))

    def get_view(self) -> list[dict[str, Any]]:
        ues = self._ues[self._ues["is_active"]]
        columns = {
            "ue": ues["key"] >> ATTACH_BITS,
            "soundings": ues["sounding_count"],
            "time_s": ues["time_s"],
            "measured_deg": ues["measured_deg"],
            "forecast_deg": ues["forecast"]["aoa_deg"],
            "rate_dps": ues["forecast"]["rate_dps"],
            "sigma_deg": ues["forecast"]["sigma_deg"],
        }
        if self.has_elevation:
            columns["forecast_elevation_deg"] = ues["forecast"]["elevation_deg"]
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _remove_tracks(self, is_selected: BoolArray) -> None:
        is_active = self._ues["is_active"]
        if removed_count := int((is_active & is_selected).sum()):
            is_active &= ~is_selected
            self.ue_count -= removed_count
            self._quota.remaining += removed_count
            self._free_inactive_tracks()

    def _free_inactive_tracks(self) -> None:
        ues = self._ues
        freed = np.flatnonzero(~ues["is_active"] & (ues["sounding_count"] > 0))
        self.forecaster.remove_ues(freed)
        if self._site:
            self._site.remove_ues(freed)
        ues[freed] = 0
        active = np.flatnonzero(ues["is_active"])
        if active.max(initial=0) > 1.5 * self.ue_count + _MAX_SPARE_INDICES:
            # A forecaster's memory follows its highest index, which `max_ues` does not bound.
            sources = active[active >= self.ue_count]
            targets = np.flatnonzero(~ues["is_active"][: self.ue_count])
            self.forecaster.move_ues(sources, targets)
            if self._site:
                self._site.move_ues(sources, targets)
            ues[targets], ues[sources] = ues[sources], 0
            active = np.arange(self.ue_count)
        self._resize_table(int(active.max(initial=0)) + 1)

    def _resize_table(self, min_capacity: int) -> None:
        """Rebuild the hash table, and the stack of free indices with the lowest on top."""
        capacity = max(1 << (min_capacity - 1).bit_length(), _MIN_CAPACITY)
        if capacity != len(self._ues):
            ues, self._ues = self._ues[:capacity], np.zeros(capacity, UE)
            self._ues[: len(ues)] = ues
            if self._site:
                self._site.set_capacity(capacity)
        self._slots = np.full(2 * capacity, NO_TRACK, np.int64)
        fill_slots(self._slots, self._ues)
        self._free_indices = np.flatnonzero(~self._ues["is_active"])[::-1].copy()
