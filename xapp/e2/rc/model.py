"""E2SM-RC as a `ServiceModel`: beam reports in, and each change of beam out when it is due.

A report has no time stamp, so its time is its arrival, in Unix time. On that scale a control takes
effect one round trip after it is sent.
"""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from xapp.arrays import IntArray, Records
from xapp.e2 import e2ap
from xapp.e2.buffer import MeasurementBuffer
from xapp.e2.delay import smooth_delay_s
from xapp.e2.rc import codec, kernels, rrc
from xapp.e2.rc.definition import decode_capabilities
from xapp.e2.rc.roster import RcUe, UeRoster
from xapp.e2.rc.rrc import BEAM_REPORT, NO_BEAM
from xapp.e2.rc.settings import BeamGridSettings
from xapp.e2.service_model import (
    ATTACH_BITS,
    ServiceModel,
    SubscriptionDetail,
    SubscriptionOptions,
    UnusableReportError,
)
from xapp.e2.stats import BeamAccuracy, E2Stats
from xapp.e2.templates import IndicationDecoder
from xapp.errors import MalformedError
from xapp.radio.beam_grid import BeamGrid
from xapp.radio.measurements import Measurements

_INITIAL_PERIOD_S = 0.48
_MIN_PERIOD_S = 0.02
_PERIOD_SMOOTHING = 0.1
_UNKNOWN_BEAM = -2  # a control failed or was lost
_REQUESTOR_IDS = 1 << 16
_NO_REPORT = np.zeros(0, BEAM_REPORT)


@dataclass(slots=True)
class _RcUeState:
    ue: RcUe
    trajectory: Records
    """One TRAJECTORY record."""
    report_s: float = 0.0
    expiry_s: float = 0.0
    """The time to release the beam, unless another report arrives."""
    beam: int = NO_BEAM
    """The beam of the last control."""
    due_s: float = math.inf
    """The time of the next change or of the release."""
    queued_s: float = math.inf
    """The time of this UE's valid entry in the timer queue."""


class RcModel(ServiceModel):
    """`unix_offset_s` converts `now_s` to Unix time, in which checkpoints stay valid."""

    name = "rc"
    report_layouts: ClassVar = {2: BEAM_REPORT}

    def __init__(
        self,
        stats: E2Stats,
        definition: bytes,
        grid: BeamGridSettings | None,
        ue_timeout_s: float,
        unix_offset_s: float,
    ) -> None:
        super().__init__(stats, _INITIAL_PERIOD_S)
        self._capabilities = decode_capabilities(definition)
        self._ue_timeout_s = ue_timeout_s
        self._unix_offset_s = unix_offset_s
        self._use_csi_rs = grid is not None and grid.signal == "csi-rs"
        self._grid: BeamGrid | None = None
        if grid is not None:
            aoa_deg, elevation_deg = grid.compute_directions()
            self._grid = BeamGrid(aoa_deg, elevation_deg)
            self._sines = self._grid.records["sine"].copy()
            self._ranked = np.zeros(min(BeamAccuracy.MAX_RANK, len(aoa_deg)), np.int64)
        self._accuracy = BeamAccuracy()
        self._buffer = MeasurementBuffer(has_wlr=False)
        self._decoder = IndicationDecoder()
        self._report = np.zeros(1, BEAM_REPORT)
        self._roster = UeRoster()
        self._states: dict[int, _RcUeState] = {}
        self._timers: list[tuple[float, int]] = []
        self._has_period = False
        self._reporting_ue = RcUe(0, b"")
        self._skip_reason = ""
        self._requestor_id = 0
        self._pending_ues: dict[int, _RcUeState] = {}

    @property
    def has_connected_ues(self) -> bool:
        return bool(self._roster.connected)

    def build_subscriptions(self, options: SubscriptionOptions) -> tuple[SubscriptionDetail, ...]:
        return codec.encode_subscriptions(self._capabilities)

    def decode_report(self, pdu: bytes, now_s: float) -> Records:
        request, _, message = self._decoder.decode_indication(pdu)
        ue, rrc_message = self._roster.decode_message(message)
        self.request, self.departed_ue_keys = request, ()
        if rrc_message is None:
            self.departed_ue_keys = [number << ATTACH_BITS for number in self._roster.departed]
            for number in self._roster.departed:
                self._states.pop(number, None)
            self._skip_reason = "ue_event"
            return _NO_REPORT
        report = self._report
        time_s = now_s + self._unix_offset_s
        beam_count = rrc.decode_beam_results(rrc_message, self._use_csi_rs, report)
        if beam_count == rrc.OTHER_MESSAGE:
            self._skip_reason = "other_message"
            return _NO_REPORT
        if beam_count == rrc.TRUNCATED:
            raise MalformedError("a MeasurementReport is truncated")
        if beam_count == 0:
            signal = "CSI-RS" if self._use_csi_rs else "SSB"
            raise UnusableReportError("no_beams", f"a MeasurementReport has no RSRP per {signal}")
        self._reporting_ue = ue = ue or self._roster.get_only_ue()
        kernels.label_report(report, time_s, ue.number)
        self._skip_reason = "unusable"
        if self._grid and (state := self._states.get(ue.number)):
            self._update_period(now_s - state.report_s)
            rank = kernels.predict_report(
                state.trajectory, self.period_s, self._grid.records, self._ranked, report
            )
            self._accuracy.rank_counts[rank] += 1
            self._stats.beam_accuracy.rank_counts[rank] += 1
        return np.frombuffer(report.tobytes(), BEAM_REPORT)

    def unpack_report(self, report: Records, counts: Records) -> tuple[IntArray, Measurements]:
        if self._grid is None:
            raise UnusableReportError("no_grid", "the setting beam_grids has no grid for this node")
        buffer = self._buffer
        count = kernels.unpack_beam_reports(
            report, self._grid.records, buffer.ue_keys, buffer.records, counts
        )
        if count == kernels.OUTSIDE_GRID:
            raise UnusableReportError(
                "no_grid",
                f"beam {report['beams'].max()} was reported, "
                f"but the grid in the setting beam_grids has {len(self._sines)} beams",
            )
        return buffer.get_batch(count, self._grid.has_elevation)

    def encode_control(
        self, trajectories: Records, has_elevation: bool, now_s: float
    ) -> bytes | None:
        ue = self._reporting_ue
        state = self._states.get(ue.number)
        if not len(trajectories):
            return None  # an earlier beam is released when it expires
        if state is None:
            state = self._states[ue.number] = _RcUeState(ue, trajectories)
        state.ue, state.trajectory, state.report_s = ue, trajectories, now_s
        life_s = kernels.get_steering_life_s(trajectories)
        may_steer = life_s > 0 and self._capabilities.has_beam_control
        state.expiry_s = now_s + min(life_s, self._ue_timeout_s) if may_steer else -math.inf
        self._skip_reason = "unchanged" if may_steer else "observe_only"
        return self._update_beam(state, now_s)

    def explain_no_control(self, report: Records) -> str:
        return self._skip_reason

    def poll_controls(self, now_s: float) -> list[bytes]:
        timers, controls = self._timers, []
        while timers and timers[0][0] <= now_s:
            queued_s, number = heapq.heappop(timers)
            state = self._states.get(number)
            if state is None or state.queued_s != queued_s:
                continue
            state.queued_s = math.inf
            if state.due_s > now_s:
                self._set_timer(state, state.due_s)
            elif control := self._update_beam(state, now_s):
                controls.append(control)
        self.next_control_s = timers[0][0] if timers else math.inf
        return controls

    def release_ues(self, is_selected: Callable[[int], bool]) -> None:
        for number, state in self._states.items():
            if state.beam != NO_BEAM and is_selected(number):
                state.expiry_s = -math.inf
                self._set_timer(state, -math.inf)

    def match_outcome(self, outcome: e2ap.ControlOutcome, now_s: float) -> None:
        sent_s = self._complete_control(outcome.request.requestor_id, outcome)
        state = self._pending_ues.pop(outcome.request.requestor_id, None)
        if sent_s is None or state is None:
            return
        if outcome.cause is None:
            self._stats.loop_delay_s.observe(delay_s := max(now_s - sent_s, 0.0))
            self.loop_delay_s = smooth_delay_s(self.loop_delay_s, delay_s, self.period_s)
        elif state.beam != NO_BEAM:
            state.beam = _UNKNOWN_BEAM

    def expire_controls(self, now_s: float) -> None:
        super().expire_controls(now_s)
        for requestor_id in self._pending_ues.keys() - self._pending_s.keys():
            state = self._pending_ues.pop(requestor_id)
            state.beam = _UNKNOWN_BEAM  # repeat the lost control or release
            self._set_timer(state, -math.inf)
        before_s = now_s - 2 * self._ue_timeout_s
        self._states = {number: s for number, s in self._states.items() if s.report_s > before_s}

    def get_view(self) -> dict[str, object]:
        return {
            "has_beam_control": self._capabilities.has_beam_control,
            "has_grid": self._grid is not None,
            "top_k_accuracy": self._accuracy.compute_top_k(),
            "beams": {str(ue): s.beam for ue, s in self._states.items() if s.beam >= 0},
        }

    def _update_period(self, interval_s: float) -> None:
        """Smooth the time between a UE's reports. The first interval replaces the default."""
        if _MIN_PERIOD_S <= interval_s <= self._ue_timeout_s:
            weight = _PERIOD_SMOOTHING if self._has_period else 1.0
            limit_s = 2 * self.period_s if self._has_period else math.inf
            self.period_s += weight * (min(interval_s, limit_s) - self.period_s)
            self._has_period = True

    def _update_beam(self, state: _RcUeState, now_s: float) -> bytes | None:
        """Set the UE's timer, and return the control that is due, if any."""
        beam, due_s = NO_BEAM, math.inf
        if now_s < state.expiry_s:
            beam, change_s = kernels.plan_beam(
                state.trajectory,
                self.period_s,
                self._sines,
                state.beam,
                now_s + self._unix_offset_s,
            )
            due_s = min(change_s - self._unix_offset_s, state.expiry_s)
        self._set_timer(state, due_s)
        if beam == state.beam:
            return None
        state.beam = beam
        # This control style allows no call process id, so the requestor id pairs the outcome.
        self._requestor_id = requestor_id = (self._requestor_id + 1) % _REQUESTOR_IDS
        self._add_pending_control(requestor_id, now_s)
        self._pending_ues[requestor_id] = state
        request = e2ap.Request(requestor_id, *self.request[1:])
        message = codec.encode_control_message(codec.RELEASE_INDEX if beam < 0 else beam + 1)
        return e2ap.encode_control_request(
            e2ap.ControlRequest(request, state.ue.control_header, message)
        )

    def _set_timer(self, state: _RcUeState, due_s: float) -> None:
        """A later time adds no entry: the queued one is moved when it is reached."""
        state.due_s = due_s
        if due_s < state.queued_s:
            state.queued_s = due_s
            heapq.heappush(self._timers, (due_s, state.ue.number))
            self.next_control_s = self._timers[0][0]


def tabulate_beam_reports(packed: bytes) -> tuple[IntArray, dict[str, Any]]:
    """Return a row for each beam of joined reports: the report's number, and the columns."""
    reports = np.frombuffer(packed, BEAM_REPORT)
    row, rank = np.nonzero(np.arange(rrc.MAX_KEPT_BEAMS) < reports["beam_count"][:, None])
    columns = {
        "time_s": reports["time_s"][row],
        "beam": reports["beams"][row, rank],
        "rsrp_dbm": reports["rsrp"][row, rank].astype(np.int64) + rrc.RSRP_OFFSET_DBM,
    }
    names = "predicted_beam", "predicted_beam_2", "predicted_beam_3"
    for name, beams in zip(names, reports["predicted_beams"][row].T, strict=True):
        columns[name] = np.where(beams == NO_BEAM, np.nan, beams)
    return row, columns
