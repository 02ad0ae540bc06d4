"""The E2SM-RC messages of the beam loop. Every decoder raises `MalformedError`."""

from functools import cache
from typing import Any, NamedTuple

from xapp.e2.rc import definition as ids
from xapp.e2.rc.definition import NUMBER, PARAMETER_ID, SHORT_ID, RcCapabilities
from xapp.e2.rc.per import (
    Choice,
    Enumerated,
    Fields,
    FixedBits,
    ListOf,
    Octets,
    OptionalField,
    UnsupportedType,
    VariableBits,
)
from xapp.e2.rc.ue_id import PLMN, UE_ID, UeId
from xapp.e2.service_model import SubscriptionDetail
from xapp.errors import MalformedError

RELEASE_INDEX = 0
"""The beam index that returns the choice of beam to the node. Beam b has the index b + 1."""
RRC_CONNECTED, RRC_IDLE, _ANY_RRC_STATE = 0, 2, 3
UL_DCCH_CLASS = 7
MEASUREMENT_REPORT_IDS = (0, 1)
"""The standard counts RRC message ids from 0, and OpenAirInterface from 1."""

_UNUSED = OptionalField(UnsupportedType())
_FLAG = OptionalField(Enumerated(2))

_RRC_MESSAGE_ID = Fields(channel=Choice(lte=Enumerated(12), nr=Enumerated(8)), id=NUMBER)
_MESSAGE_EVENT = Fields(
    id=SHORT_ID,
    message=Choice(interface=UnsupportedType(), rrc=Fields(id=_RRC_MESSAGE_ID)),
    direction=_FLAG,
    ues=_UNUSED,
    ue_events=_UNUSED,
    logic=_FLAG,
)
_RRC_STATES = Fields(states=ListOf(Fields(state=Enumerated(4), logic=_FLAG), max_count=8))
_UE_EVENT = Fields(
    id=SHORT_ID,
    change=Choice(rrc=_RRC_STATES, ue_id=UnsupportedType(), l2=UnsupportedType()),
    ues=_UNUSED,
    logic=_FLAG,
)
EVENT_TRIGGER = Fields(
    format=Choice(
        message=Fields(events=ListOf(_MESSAGE_EVENT), ues=_UNUSED),
        call_process=UnsupportedType(),
        node=UnsupportedType(),
        ue=Fields(events=ListOf(_UE_EVENT)),
        on_demand=Fields(now=Enumerated(1), ues=_UNUSED, cells=_UNUSED),
    )
)
ACTION_DEFINITION = Fields(
    style=NUMBER,
    format=Choice(
        report=Fields(parameters=ListOf(Fields(id=PARAMETER_ID))),
        policy=UnsupportedType(),
        insert=UnsupportedType(),
    ),
)

_ELEMENT = Choice(
    boolean=FixedBits(1),
    integer=NUMBER,
    real=Octets(),
    bits=VariableBits(),
    octets=Octets(),
    text=Octets(),
)
_VALUE = Choice(
    key=Fields(element=_ELEMENT),
    plain=Fields(element=OptionalField(_ELEMENT)),
    structure=UnsupportedType(),  # replaced below, because the type is recursive
    list=UnsupportedType(),
)
_PARAMETER = Fields(id=PARAMETER_ID, value=_VALUE)
_STRUCTURE = Fields(parameters=OptionalField(ListOf(_PARAMETER)))
_VALUE.alternatives["structure"] = Fields(structure=_STRUCTURE)
_VALUE.alternatives["list"] = Fields(list=Fields(structures=ListOf(_STRUCTURE)))
_CELL_ID = Choice(nr=Fields(plmn=PLMN, id=FixedBits(36)), lte=Fields(plmn=PLMN, id=FixedBits(28)))

INDICATION_HEADER = Fields(
    format=Choice(report=Fields(event=OptionalField(SHORT_ID)), insert=UnsupportedType())
)
INDICATION_MESSAGE = Fields(
    format=Choice(
        parameters=Fields(parameters=ListOf(_PARAMETER)),
        ue_parameters=Fields(ues=ListOf(Fields(ue=UE_ID, parameters=ListOf(_PARAMETER)))),
        cells=UnsupportedType(),
        ue_list=Fields(
            ues=ListOf(Fields(ue=UE_ID, context=OptionalField(Octets()), cell=_CELL_ID), 0),
            cells=ListOf(UnsupportedType(), 0),
        ),
        requested=UnsupportedType(),
    )
)
CONTROL_HEADER = Fields(
    format=Choice(single=Fields(ue=UE_ID, style=NUMBER, action=SHORT_ID, decision=_FLAG))
)
CONTROL_MESSAGE = Fields(format=Choice(single=Fields(parameters=ListOf(_PARAMETER, 0))))


class MessageCopy(NamedTuple):
    """REPORT style 1. OpenAirInterface sends the RRC message without a UE id."""

    rrc_message: bytes | None
    ue_id: UeId | None


class StateChanges(NamedTuple):
    """REPORT style 4: each UE, and whether it is now connected."""

    ues: list[tuple[UeId, bool]]


class UeList(NamedTuple):
    """REPORT style 5: all connected UEs."""

    ues: list[UeId]


def encode_subscriptions(capabilities: RcCapabilities) -> tuple[SubscriptionDetail, ...]:
    """Subscribe to measurement reports and, where the node lists them, to its UEs.

    Each subscription has one event and one action, because FlexRIC's agent aborts on a logical OR
    of events and on a second action.
    """
    rrc_ids = [{"channel": ("nr", UL_DCCH_CLASS), "id": id_} for id_ in MEASUREMENT_REPORT_IDS]
    ue_event = {"id": 1, "change": ("rrc", {"states": [{"state": _ANY_RRC_STATE}]})}
    requests: list[tuple[int, object, list[int]]] = [
        *(
            (
                ids.MESSAGE_COPY_STYLE,
                ("message", {"events": [{"id": 1, "message": ("rrc", {"id": rrc_id})}]}),
                [ids.RRC_MESSAGE_PARAMETER, ids.UE_ID_PARAMETER],
            )
            for rrc_id in rrc_ids
        ),
        (ids.UE_INFORMATION_STYLE, ("ue", {"events": [ue_event]}), [ids.RRC_STATE_PARAMETER]),
        (ids.ON_DEMAND_STYLE, ("on_demand", {"now": 0}), [ids.UE_CONTEXT_PARAMETER]),
    ]
    details = []
    for style, trigger, parameters in requests:
        if listed := [{"id": id_} for id_ in parameters if capabilities.can_report(style, id_)]:
            action = {"style": style, "format": ("report", {"parameters": listed})}
            trigger_bytes = EVENT_TRIGGER.encode({"format": trigger})
            details.append(SubscriptionDetail(trigger_bytes, ACTION_DEFINITION.encode(action)))
    return tuple(details)


def decode_indication_message(data: bytes) -> MessageCopy | StateChanges | UeList:
    form, content = INDICATION_MESSAGE.decode(data)["format"]
    if form == "parameters":
        rrc_message = _find_element(content, ids.RRC_MESSAGE_PARAMETER, "octets")
        ue_id = _find_element(content, ids.UE_ID_PARAMETER, "octets")
        return MessageCopy(rrc_message, None if ue_id is None else UE_ID.decode(ue_id))
    if form == "ue_parameters":
        states = [_find_element(ue, ids.RRC_STATE_PARAMETER, "integer") for ue in content["ues"]]
        pairs = zip(content["ues"], states, strict=True)
        return StateChanges([(ue["ue"], s == RRC_CONNECTED) for ue, s in pairs if s is not None])
    if form == "ue_list":
        return UeList([ue["ue"] for ue in content["ues"]])
    raise MalformedError("an E2SM-RC indication has an unsupported format")


def encode_control_header(ue_id: UeId) -> bytes:
    header = {"ue": ue_id, "style": ids.BEAMFORMING_STYLE, "action": ids.GRID_OF_BEAMS_ACTION}
    return CONTROL_HEADER.encode({"format": ("single", header)})


@cache
def encode_control_message(beam_index: int) -> bytes:
    value = ("key", {"element": ("integer", beam_index)})
    parameters = [{"id": ids.BEAM_INDEX_PARAMETER, "value": value}]
    return CONTROL_MESSAGE.encode({"format": ("single", {"parameters": parameters})})


def decode_control(header: bytes, message: bytes) -> tuple[UeId, int]:
    """Return the UE and the beam index."""
    header_form, address = CONTROL_HEADER.decode(header)["format"]
    message_form, content = CONTROL_MESSAGE.decode(message)["format"]
    if (header_form, message_form) != ("single", "single"):
        raise MalformedError("expected a control header and message of format 1")
    if (address["style"], address["action"]) != (ids.BEAMFORMING_STYLE, ids.GRID_OF_BEAMS_ACTION):
        raise MalformedError(
            f"expected style 10 and action 2, got {address['style']} and {address['action']}"
        )
    if (beam_index := _find_element(content, ids.BEAM_INDEX_PARAMETER, "integer")) is None:
        raise MalformedError(f"the control lacks parameter {ids.BEAM_INDEX_PARAMETER}")
    return address["ue"], beam_index


def _find_element(item: dict[str, Any], parameter_id: int, kind: str) -> Any:
    """Return the value of a parameter of `item`, or None if it has no value of type `kind`."""
    for parameter in item["parameters"]:
        form, value = parameter["value"]
        if parameter["id"] == parameter_id and form in ("key", "plain"):
            found_kind, element = value.get("element", (None, None))
            return element if found_kind == kind else None
    return None
