"""E2SM-BEAM's messages, with their range checks. `e2sm_beam.proto` defines each field."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError, Message

from xapp.arrays import FloatArray, Records
from xapp.e2.beam import e2sm_beam_pb2 as pb
from xapp.e2.beam.ranges import are_beams_in_range, are_elevations_in_range
from xapp.e2.beam.records import (
    BEAM,
    BEAM_ELEVATION,
    MAX_LIFE_S,
    MAX_PANEL_SOUNDINGS_PER_REPORT,
    MAX_SOUNDINGS_PER_REPORT,
    NEXT_SOUNDING,
    PANEL_SOUNDING,
    PATH_ELEVATIONS,
    SOUNDING,
)
from xapp.e2.service_model import VersionError
from xapp.errors import InputError, MalformedError
from xapp.prediction.settings import WlrSettings

NAME = "E2SM-BEAM"
OID = "2.25.323287048333314380125829986325459933281"
VERSION = 1
MAX_REPORT_PERIOD_MS = 1000
MAX_PERIOD_S = 2.56
"""A node rounds the requested period up to a multiple of its sounding period."""

_PANEL_PARTS = np.dtype(
    [("elevations", f"V{PATH_ELEVATIONS.itemsize}"), ("sounding", f"V{SOUNDING.itemsize}")]
)

type _Versioned = pb.EventTrigger | pb.ActionDefinition | pb.ReportHeader | pb.ControlHeader


class ActionDefinition(NamedTuple):
    owner: str
    wlr: WlrSettings | None = None


class ReportHeader(NamedTuple):
    clock_id: int
    epoch: int
    period_s: float
    sounding_budget_s: float = 0.0


class Report(NamedTuple):
    soundings: Records
    """SOUNDING or PANEL_SOUNDING records, whose values are not yet range-checked."""
    applied_sequence: int = 0
    applied_age_s: float = 0.0


class ControlHeader(NamedTuple):
    clock_id: int
    epoch: int


class Control(NamedTuple):
    beams: Records
    """BEAM records."""
    sequence: int
    elevations: Records | None = None
    """One BEAM_ELEVATION record for each beam."""
    next_soundings_s: FloatArray | None = None
    """One NEXT_SOUNDING for each beam."""
    full_scan_ues: Sequence[int] = ()


def encode_function_definition() -> bytes:
    """An APER SEQUENCE that holds a `RANfunction-Name`, which is how standard models begin.

    Each string is an extension bit and its length less one (8 bits unaligned for up to 150
    characters, 16 aligned for up to 1,000), then its aligned characters.
    """
    description = f"Angle reports and beam control, version {VERSION}"
    return b"".join(
        (
            ((len(NAME) - 1) << 4).to_bytes(2) + NAME.encode(),
            (len(OID) - 1).to_bytes(3) + OID.encode(),
            ((len(description) - 1) << 7).to_bytes(2) + description.encode(),
        )
    )


def encode_event_trigger(report_period_ms: int) -> bytes:
    return pb.EventTrigger(version=VERSION, report_period_ms=report_period_ms).SerializeToString()


def decode_event_trigger(data: bytes) -> int:
    """The report period, in milliseconds."""
    period_ms = _parse_versioned(pb.EventTrigger(), data).report_period_ms
    if not 1 <= period_ms <= MAX_REPORT_PERIOD_MS:
        raise MalformedError(f"report_period_ms={period_ms} is not in 1 to {MAX_REPORT_PERIOD_MS}")
    return period_ms


def encode_action_definition(action: ActionDefinition) -> bytes:
    wlr = pb.Wlr(**action.wlr.model_dump()) if action.wlr else None
    return pb.ActionDefinition(version=VERSION, owner=action.owner, wlr=wlr).SerializeToString()


def decode_action_definition(data: bytes) -> ActionDefinition:
    message = _parse_versioned(pb.ActionDefinition(), data)
    if not message.HasField("wlr"):
        return ActionDefinition(message.owner)
    fields = {name: getattr(message.wlr, name) for name in WlrSettings.model_fields}
    try:
        return ActionDefinition(
            message.owner, WlrSettings.validate_input(fields, "the action's WLR")
        )
    except InputError as error:
        raise MalformedError(str(error)) from None


def encode_report_header(header: ReportHeader) -> bytes:
    return pb.ReportHeader(version=VERSION, **header._asdict()).SerializeToString()


def decode_report_header(data: bytes) -> ReportHeader:
    message = _parse_versioned(pb.ReportHeader(), data)
    if not 0 < message.period_s <= MAX_PERIOD_S:
        raise MalformedError(f"period_s={message.period_s} is not in (0, {MAX_PERIOD_S}]")
    budget_s = message.sounding_budget_s
    if not 0 <= budget_s <= MAX_PERIOD_S:
        raise MalformedError(f"sounding_budget_s={budget_s} is not in [0, {MAX_PERIOD_S}]")
    return ReportHeader(message.clock_id, message.epoch, message.period_s, budget_s)


def encode_report(report: Report) -> bytes:
    message = pb.Report()
    if report.soundings.itemsize == SOUNDING.itemsize:
        message.soundings = report.soundings.tobytes()
    else:
        parts = np.frombuffer(report.soundings.tobytes(), _PANEL_PARTS)
        message.soundings = parts["sounding"].tobytes()
        message.elevations = parts["elevations"].tobytes()
    message.applied_sequence = report.applied_sequence
    message.applied_age_s = report.applied_age_s
    return message.SerializeToString()


def decode_report(data: bytes) -> Report:
    message = _parse_message(pb.Report(), data)
    soundings = _unpack_records(message.soundings, SOUNDING)
    if elevations := message.elevations:
        soundings = _join_elevations(soundings, elevations)
    return Report(soundings, message.applied_sequence, message.applied_age_s)


def encode_control_header(header: ControlHeader) -> bytes:
    return pb.ControlHeader(version=VERSION, **header._asdict()).SerializeToString()


def decode_control_header(data: bytes) -> ControlHeader:
    message = _parse_versioned(pb.ControlHeader(), data)
    return ControlHeader(message.clock_id, message.epoch)


def encode_control(control: Control) -> bytes:
    message = pb.Control()
    message.beams = control.beams.tobytes()
    message.sequence = control.sequence
    if control.elevations is not None:
        message.elevations = control.elevations.tobytes()
    if control.next_soundings_s is not None:
        message.next_soundings = control.next_soundings_s.astype(NEXT_SOUNDING).tobytes()
    if control.full_scan_ues:
        message.full_scan_ues.extend(control.full_scan_ues)
    return message.SerializePartialToString()  # proto3 has no required field to check for


def decode_control(data: bytes) -> Control:
    message = _parse_message(pb.Control(), data)
    beams = _unpack_records(message.beams, BEAM)
    if not are_beams_in_range(beams):
        raise MalformedError("a beam has a value out of range")
    elevations = next_soundings_s = None
    if message.elevations:
        elevations = _unpack_per_record(message.elevations, BEAM_ELEVATION, len(beams))
        if not are_elevations_in_range(elevations):
            raise MalformedError("a beam's elevation has a value out of range")
    if message.next_soundings:
        next_soundings_s = _unpack_per_record(message.next_soundings, NEXT_SOUNDING, len(beams))
        if ((next_soundings_s <= 0) | (next_soundings_s > MAX_LIFE_S)).any():
            raise MalformedError(f"a next sounding is out of range (0, {MAX_LIFE_S}]")
    return Control(beams, message.sequence, elevations, next_soundings_s, [*message.full_scan_ues])


def _join_elevations(soundings: Records, packed: bytes) -> Records:
    if len(soundings) > MAX_PANEL_SOUNDINGS_PER_REPORT:
        raise MalformedError(
            f"expected up to {MAX_PANEL_SOUNDINGS_PER_REPORT} soundings with elevations, "
            f"got {len(soundings)}"
        )
    parts = np.empty(len(soundings), _PANEL_PARTS)
    parts["sounding"] = soundings.view(_PANEL_PARTS["sounding"])
    parts["elevations"] = _unpack_per_record(packed, _PANEL_PARTS["elevations"], len(soundings))
    return np.frombuffer(parts.tobytes(), PANEL_SOUNDING)


def _unpack_per_record(packed: bytes, dtype: np.dtype[Any], count: int) -> Records:
    if len(packed) != count * dtype.itemsize:
        raise MalformedError(
            f"expected {count} records of {dtype.itemsize} bytes, got {len(packed)} bytes"
        )
    return np.frombuffer(packed, dtype)


def _parse_message[Parsed: Message](message: Parsed, data: bytes) -> Parsed:
    try:
        message.MergeFromString(data)
    except (DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise MalformedError(f"not an {NAME} {type(message).__name__}: {error}") from None
    return message


def _parse_versioned[Parsed: _Versioned](message: Parsed, data: bytes) -> Parsed:
    if _parse_message(message, data).version != VERSION:
        raise VersionError(f"{NAME} version {message.version} is not supported, only {VERSION}")
    return message


def _unpack_records(packed: bytes, dtype: np.dtype[np.void]) -> Records:
    count, remainder = divmod(len(packed), dtype.itemsize)
    if remainder or count > MAX_SOUNDINGS_PER_REPORT:
        raise MalformedError(
            f"expected up to {MAX_SOUNDINGS_PER_REPORT} records of {dtype.itemsize} bytes, "
            f"got {len(packed)} bytes"
        )
    return np.frombuffer(packed, dtype)
