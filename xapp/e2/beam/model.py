"""E2SM-BEAM as a `ServiceModel`: one control in answer to each report."""

import math
from typing import ClassVar

import numpy as np

from xapp.arrays import IntArray, Records
from xapp.e2 import e2ap
from xapp.e2.beam import codec
from xapp.e2.beam.packing import pack_beams, unpack_panel_soundings, unpack_soundings
from xapp.e2.beam.records import (
    BEAM,
    BEAM_ELEVATION,
    NEXT_SOUNDING,
    PANEL_SOUNDING,
    SOUNDING,
)
from xapp.e2.buffer import MeasurementBuffer
from xapp.e2.delay import smooth_delay_s
from xapp.e2.service_model import (
    MAX_BATCH_SIZE,
    ServiceModel,
    SubscriptionDetail,
    SubscriptionOptions,
)
from xapp.e2.stats import E2Stats
from xapp.e2.templates import ControlEncoder, IndicationDecoder
from xapp.errors import MalformedError
from xapp.radio.measurements import Measurements

BEAM_OPTIONS = np.dtype(
    [("elevation", BEAM_ELEVATION), ("next_sounding_s", NEXT_SOUNDING), ("needs_full_scan", "?")],
    align=True,
)
"""One beam's part of the optional fields of a control."""

_MAX_SEQUENCE = (1 << 32) - 1


class BeamModel(ServiceModel):
    """With `use_node_wlr` false, forecasters fit their own line and ignore the O-RU's."""

    name = "beam"
    report_layouts: ClassVar = {0: SOUNDING, 1: PANEL_SOUNDING}

    def __init__(self, stats: E2Stats, period_s: float, use_node_wlr: bool = True) -> None:
        super().__init__(stats, period_s)
        self._epoch = 0
        self._report_header: bytes | None = None
        self._decoder = IndicationDecoder()
        self._encoder = ControlEncoder(self.request, b"")
        self._sequence = 0
        self._applied_sequence = 0
        self._buffer = MeasurementBuffer(has_wlr=use_node_wlr)
        self._beams = np.zeros(MAX_BATCH_SIZE, BEAM)
        self._options = np.zeros(MAX_BATCH_SIZE, BEAM_OPTIONS)

    def build_subscriptions(self, options: SubscriptionOptions) -> tuple[SubscriptionDetail, ...]:
        trigger = codec.encode_event_trigger(options.report_period_ms)
        action = codec.encode_action_definition(codec.ActionDefinition(options.owner, options.wlr))
        return (SubscriptionDetail(trigger, action),)

    def decode_report(self, pdu: bytes, now_s: float) -> Records:
        request, header, message = self._decoder.decode_indication(pdu)
        if header == self._report_header and request == self.request:
            report = codec.decode_report(message)
        else:
            decoded_header = codec.decode_report_header(header)
            report = codec.decode_report(message)
            self.request, self._report_header = request, header
            self._apply_header(decoded_header)
        if report.applied_sequence != self._applied_sequence:
            self._applied_sequence = report.applied_sequence
            if report.applied_sequence and 0 <= (age_s := report.applied_age_s) < math.inf:
                self._stats.loop_delay_s.observe(age_s)
                self.loop_delay_s = smooth_delay_s(self.loop_delay_s, age_s, self.period_s)
        return report.soundings

    def unpack_report(self, report: Records, counts: Records) -> tuple[IntArray, Measurements]:
        has_elevation = report.itemsize != SOUNDING.itemsize
        unpack = unpack_panel_soundings if has_elevation else unpack_soundings
        count = unpack(report, self._buffer.ue_keys, self._buffer.records, counts)
        return self._buffer.get_batch(count, has_elevation)

    def encode_control(
        self, trajectories: Records, has_elevation: bool, now_s: float
    ) -> bytes | None:
        options = self._options
        count, has_next_sounding, has_full_scan = pack_beams(trajectories, self._beams, options)
        if not count:
            return None
        self._sequence = self._sequence % _MAX_SEQUENCE + 1
        beams = self._beams[:count]
        control = codec.Control(
            beams,
            self._sequence,
            options["elevation"][:count] if has_elevation else None,
            options["next_sounding_s"][:count] if has_next_sounding else None,
            beams["ue"][options["needs_full_scan"][:count]].tolist() if has_full_scan else (),
        )
        call_id = self._sequence.to_bytes(4)
        self._add_pending_control(call_id, now_s)
        return self._encoder.encode_control_request(call_id, codec.encode_control(control))

    def match_outcome(self, outcome: e2ap.ControlOutcome, now_s: float) -> None:
        self._complete_control(outcome.call_process_id, outcome)

    def get_view(self) -> dict[str, object]:
        return {"epoch": self._epoch}

    def _apply_header(self, header: codec.ReportHeader) -> None:
        if header.clock_id != self.clock_id:
            self.loop_delay_s = None
        self.clock_id, self._epoch, self.period_s, self.sounding_budget_s = header
        address = codec.ControlHeader(header.clock_id, header.epoch)
        self._encoder = ControlEncoder(self.request, codec.encode_control_header(address))


def encode_example_reports() -> list[bytes]:
    """Return indications of a line array and of a scheduled panel, which exercise every kernel."""
    pdus = []
    for dtype, budget_s in zip(BeamModel.report_layouts.values(), (0.0, 0.01), strict=True):
        header = codec.encode_report_header(codec.ReportHeader(1, 1, 0.01, budget_s))
        soundings = np.zeros(1, dtype)
        soundings["paths"] = 1
        message = codec.encode_report(codec.Report(soundings))
        pdus.append(
            e2ap.encode_indication(e2ap.Indication(e2ap.Request(0, 0, 0), 1, header, message))
        )
    return pdus


def describe_control_difference(recorded_pdu: bytes, replayed_pdu: bytes) -> str | None:
    """Describe the first difference, or return None if `recorded_pdu` answers a later report."""
    try:
        recorded, replayed = (
            codec.decode_control(e2ap.decode_control_request(pdu).message)
            for pdu in (recorded_pdu, replayed_pdu)
        )
    except MalformedError as error:
        return f"the recorded control is malformed: {error}"
    for old, new in zip(recorded.beams, replayed.beams, strict=False):
        if old["basis_s"] > new["basis_s"]:
            return None
        for field in "ue", "aoa_deg", *old.dtype.names:
            if old[field] != new[field]:
                return f"UE {old['ue']} had {field} {old[field]:.9g}, and now {new[field]:.9g}"
    if (recorded.sequence, len(recorded.beams)) == (replayed.sequence, len(replayed.beams)):
        return f"control {recorded.sequence} differs in its header or its optional fields"
    return (
        f"control {recorded.sequence} with {len(recorded.beams)} beams "
        f"is now control {replayed.sequence} with {len(replayed.beams)}"
    )
