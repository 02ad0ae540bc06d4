"""The E2SM-RC messages that a node sends and the subscriptions that it reads."""

from collections.abc import Iterable, Sequence
from typing import Any

from xapp.e2.rc import codec, rrc
from xapp.e2.rc import definition as ids
from xapp.e2.rc.ue_id import UE_ID, UeId, compute_ue_number
from xapp.errors import MalformedError

_PLMN = 0x00F110
_MAX_RSRP = 126
_CELL_ID = "nr", {"plmn": _PLMN, "id": 1 << 4}
_REPORT_STYLES = {
    # The names of the trigger and of the report, the message format, and the parameters.
    ids.MESSAGE_COPY_STYLE: (
        "Message Event",
        "Message Copy",
        1,
        {ids.RRC_MESSAGE_PARAMETER: "RRC Message", ids.UE_ID_PARAMETER: "UE ID"},
    ),
    ids.UE_INFORMATION_STYLE: (
        "UE Information Change",
        "UE Information",
        2,
        {ids.RRC_STATE_PARAMETER: "RRC State Changed To"},
    ),
    ids.ON_DEMAND_STYLE: (
        "On Demand",
        "On Demand Report",
        4,
        {ids.UE_CONTEXT_PARAMETER: "UE Context Information"},
    ),
}
_STYLE_BY_TRIGGER = dict(zip(("message", "ue", "on_demand"), _REPORT_STYLES, strict=True))


def encode_function_definition(has_beam_control: bool = True) -> bytes:
    triggers, reports = [], []
    for style, (trigger_name, name, message_format, parameters) in _REPORT_STYLES.items():
        triggers.append({"style": style, "name": trigger_name, "format": style})
        formats = {"action_format": 1, "header_format": 1, "message_format": message_format}
        listed = [{"id": id_, "name": text} for id_, text in parameters.items()]
        reports.append(
            {"style": style, "name": name, "trigger_style": style, **formats, "parameters": listed}
        )
    value: dict[str, Any] = {
        "name": {"short": f"ORAN-{ids.NAME}", "oid": ids.OID, "description": "RAN Control"},
        "triggers": {"styles": triggers},
        "reports": {"styles": reports},
    }
    if has_beam_control:
        action = {
            "id": ids.GRID_OF_BEAMS_ACTION,
            "name": "GoB BF Configuration",
            "parameters": [{"id": ids.BEAM_INDEX_PARAMETER, "name": "P-2 Beam Index"}],
        }
        control = {
            "style": ids.BEAMFORMING_STYLE,
            "name": "Beamforming Configuration Control",
            "actions": [action],
            **dict.fromkeys(["header_format", "message_format", "outcome_format"], 1),
        }
        value["controls"] = {"styles": [control]}
    return ids.DEFINITION.encode(value)


def decode_subscription(event_trigger: bytes, action_definition: bytes) -> tuple[int | None, bytes]:
    """Return the REPORT style and the header of its indications. Raises `MalformedError`.

    The style is None for copies of RRC messages that the simulated UEs never send.
    """
    kind, trigger = codec.EVENT_TRIGGER.decode(event_trigger)["format"]
    style = codec.ACTION_DEFINITION.decode(action_definition)["style"]
    if _STYLE_BY_TRIGGER.get(kind) != style:
        raise MalformedError(f"expected REPORT style 1, 4 or 5 with its trigger, got style {style}")
    events = trigger.get("events", [])
    if style == ids.MESSAGE_COPY_STYLE:
        message_id = {"channel": ("nr", codec.UL_DCCH_CLASS), "id": codec.MEASUREMENT_REPORT_IDS[0]}
        events = [event for event in events if event["message"] == ("rrc", {"id": message_id})]
        if not events:
            return None, b""
    header = {"event": events[0]["id"]} if events else {}
    return style, codec.INDICATION_HEADER.encode({"format": ("report", header)})


def create_ue_id(ue: int) -> UeId:
    guami = {"plmn": _PLMN, "region": 1, "set": 1, "pointer": 1}
    return "gnb", {"amf_id": ue, "guami": guami, "ran_id": ue}


def encode_message_copy(rrc_message: bytes, ue_id: UeId | None) -> bytes:
    parameters = [_create_parameter(ids.RRC_MESSAGE_PARAMETER, ("octets", rrc_message))]
    if ue_id is not None:
        parameters.append(_create_parameter(ids.UE_ID_PARAMETER, ("octets", UE_ID.encode(ue_id))))
    return codec.INDICATION_MESSAGE.encode({"format": ("parameters", {"parameters": parameters})})


def encode_state_change(ue_id: UeId, is_connected: bool) -> bytes:
    state = "integer", codec.RRC_CONNECTED if is_connected else codec.RRC_IDLE
    item = {"ue": ue_id, "parameters": [_create_parameter(ids.RRC_STATE_PARAMETER, state)]}
    return codec.INDICATION_MESSAGE.encode({"format": ("ue_parameters", {"ues": [item]})})


def encode_ue_list(ue_ids: Iterable[UeId]) -> bytes:
    ues = [{"ue": ue_id, "cell": _CELL_ID} for ue_id in ue_ids]
    return codec.INDICATION_MESSAGE.encode({"format": ("ue_list", {"ues": ues, "cells": []})})


def encode_beam_report(
    ue: int, beams: Sequence[int], rsrp_dbm: Sequence[int], use_csi_rs: bool
) -> bytes:
    """Return the indication message that copies one MeasurementReport of UE id `ue`."""
    rsrp = [min(max(level - rrc.RSRP_OFFSET_DBM, 0), _MAX_RSRP) for level in rsrp_dbm]
    rrc_message = rrc.encode_measurement_report(beams, rsrp, use_csi_rs)
    return encode_message_copy(rrc_message, create_ue_id(ue))


def decode_beam_control(header: bytes, message: bytes) -> tuple[int, int | None]:
    """Return the UE id, and the beam or None for a release. Raises `MalformedError`."""
    ue_id, beam_index = codec.decode_control(header, message)
    return compute_ue_number(ue_id), None if beam_index == codec.RELEASE_INDEX else beam_index - 1


def _create_parameter(parameter_id: int, element: tuple[str, object]) -> dict[str, object]:
    return {"id": parameter_id, "value": ("plain", {"element": element})}
