"""The E2AP procedures off the hot path, in both directions, through pycrate.

pycrate stores each value in one shared ASN.1 object, so call `encode_message` and `decode_message`
from one thread only. Indications and controls have their own codec, `xapp.e2.e2ap`.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from pycrate_asn1dir import E2AP
from pycrate_asn1rt.asnobj import ASN1Obj

from e2sim.e2ap.messages import (
    Action,
    DeleteFailure,
    DeleteRequest,
    DeleteResponse,
    E2apMessage,
    ErrorIndication,
    RanFunction,
    ResetRequest,
    ResetResponse,
    SetupFailure,
    SetupRequest,
    SetupResponse,
    SubscriptionFailure,
    SubscriptionRequest,
    SubscriptionResponse,
    Unsupported,
)
from e2sim.e2ap.names import TEST_PLMN
from xapp.e2.e2ap import CONTROL_PROCEDURE, INDICATION_PROCEDURE, Request
from xapp.errors import MalformedError

ASN1Obj._SILENT = True  # otherwise pycrate prints a line for each unknown element that a peer sends
_PDU = E2AP.E2AP_PDU_Descriptions.E2AP_PDU
_REQUEST, _SUCCESS, _FAILURE = "initiatingMessage", "successfulOutcome", "unsuccessfulOutcome"
_RIC_ID = {"pLMN-Identity": TEST_PLMN, "ric-ID": (0xAACCE, 20)}
_NO_PARTS = {"e2nodeComponentRequestPart": b"\0", "e2nodeComponentResponsePart": b"\0"}
TIME_TO_WAIT_CHOICES_S = (1, 2, 5, 10, 20, 60)
"""The values of a Setup Failure's time to wait."""

type InformationElement = dict[str, Any]


class Procedure(IntEnum):
    SETUP = 1
    ERROR_INDICATION = 2
    RESET = 3
    CONTROL = CONTROL_PROCEDURE
    INDICATION = INDICATION_PROCEDURE
    SUBSCRIPTION = 8
    SUBSCRIPTION_DELETE = 9


class Ie(IntEnum):
    CAUSE = 1
    NODE_ID = 3
    RIC_ID = 4
    FUNCTION_ID = 5
    FUNCTION_ID_ITEM = 6
    FUNCTION_ITEM = 8
    FUNCTIONS_ACCEPTED = 9
    FUNCTIONS_ADDED = 10
    ADMITTED_ITEM = 14
    ACTIONS_ADMITTED = 17
    ACTION_ITEM = 19
    REQUEST_ID = 29
    SUBSCRIPTION_DETAILS = 30
    TIME_TO_WAIT = 31
    TRANSACTION_ID = 49
    COMPONENTS = 50
    COMPONENT_ITEM = 51
    COMPONENTS_ACK = 52
    COMPONENT_ACK_ITEM = 53


_TYPE_AND_CRITICALITY = {
    Ie.CAUSE: ("Cause", "ignore"),
    Ie.NODE_ID: ("GlobalE2node-ID", "reject"),
    Ie.RIC_ID: ("GlobalRIC-ID", "reject"),
    Ie.FUNCTION_ID: ("RANfunctionID", "reject"),
    Ie.FUNCTION_ID_ITEM: ("RANfunctionID-Item", "ignore"),
    Ie.FUNCTION_ITEM: ("RANfunction-Item", "ignore"),
    Ie.FUNCTIONS_ACCEPTED: ("RANfunctionsID-List", "reject"),
    Ie.FUNCTIONS_ADDED: ("RANfunctions-List", "reject"),
    Ie.ADMITTED_ITEM: ("RICaction-Admitted-Item", "ignore"),
    Ie.ACTIONS_ADMITTED: ("RICaction-Admitted-List", "reject"),
    Ie.ACTION_ITEM: ("RICaction-ToBeSetup-Item", "ignore"),
    Ie.REQUEST_ID: ("RICrequestID", "reject"),
    Ie.SUBSCRIPTION_DETAILS: ("RICsubscriptionDetails", "reject"),
    Ie.TIME_TO_WAIT: ("TimeToWait", "ignore"),
    Ie.TRANSACTION_ID: ("TransactionID", "reject"),
    Ie.COMPONENTS: ("E2nodeComponentConfigAddition-List", "reject"),
    Ie.COMPONENT_ITEM: ("E2nodeComponentConfigAddition-Item", "reject"),
    Ie.COMPONENTS_ACK: ("E2nodeComponentConfigAdditionAck-List", "reject"),
    Ie.COMPONENT_ACK_ITEM: ("E2nodeComponentConfigAdditionAck-Item", "reject"),
}

_PROCEDURES: dict[type, tuple[str, Procedure, str]] = {
    SetupRequest: (_REQUEST, Procedure.SETUP, "E2setupRequest"),
    SetupResponse: (_SUCCESS, Procedure.SETUP, "E2setupResponse"),
    SetupFailure: (_FAILURE, Procedure.SETUP, "E2setupFailure"),
    SubscriptionRequest: (_REQUEST, Procedure.SUBSCRIPTION, "RICsubscriptionRequest"),
    SubscriptionResponse: (_SUCCESS, Procedure.SUBSCRIPTION, "RICsubscriptionResponse"),
    SubscriptionFailure: (_FAILURE, Procedure.SUBSCRIPTION, "RICsubscriptionFailure"),
    DeleteRequest: (_REQUEST, Procedure.SUBSCRIPTION_DELETE, "RICsubscriptionDeleteRequest"),
    DeleteResponse: (_SUCCESS, Procedure.SUBSCRIPTION_DELETE, "RICsubscriptionDeleteResponse"),
    DeleteFailure: (_FAILURE, Procedure.SUBSCRIPTION_DELETE, "RICsubscriptionDeleteFailure"),
    ResetRequest: (_REQUEST, Procedure.RESET, "ResetRequest"),
    ResetResponse: (_SUCCESS, Procedure.RESET, "ResetResponse"),
    ErrorIndication: (_REQUEST, Procedure.ERROR_INDICATION, "ErrorIndication"),
}


def get_procedure(pdu: bytes) -> int | None:
    """The procedure code of a PDU, read without decoding it."""
    return pdu[1] if len(pdu) > 1 else None


def encode_message(message: E2apMessage) -> bytes:
    """The aligned PER of a message."""
    kind, procedure, name = _PROCEDURES[type(message)]
    criticality = "ignore" if procedure == Procedure.ERROR_INDICATION else "reject"
    value = (name, {"protocolIEs": _build_ies(message)})
    _PDU.set_val(
        (kind, {"procedureCode": int(procedure), "criticality": criticality, "value": value})
    )
    return bytes(_PDU.to_aper())


def decode_message(pdu: bytes) -> E2apMessage | Unsupported:
    """The message in a PDU. Raises `MalformedError`."""
    try:
        _PDU.from_aper(pdu)
        kind, body = _PDU.get_val()
    except Exception as error:  # pycrate also raises built-in exception types
        raise MalformedError(f"not an E2AP PDU: {str(error)[:80]}") from None
    try:
        name, content = body["value"]
        if not any(name == known for _, _, known in _PROCEDURES.values()):
            return Unsupported(body["procedureCode"], is_request=kind == _REQUEST)
        return _decode_ies(name, {ie["id"]: ie["value"][1] for ie in content["protocolIEs"]})
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise MalformedError(f"an E2AP element is missing or misplaced: {error!r}") from None


def _build_ie(ie: Ie, value: object, criticality: str | None = None) -> InformationElement:
    name, default_criticality = _TYPE_AND_CRITICALITY[ie]
    return {
        "id": int(ie),
        "criticality": criticality or default_criticality,
        "value": (name, value),
    }


def _build_list_ie(
    ie: Ie, item: Ie, values: Iterable[InformationElement]
) -> list[InformationElement]:
    """Return the list's IE, or no IE for an empty list, which E2AP cannot encode."""
    items = [_build_ie(item, value) for value in values]
    return [_build_ie(ie, items)] if items else []


def _build_request_ies(request_id: Request) -> list[InformationElement]:
    request = {"ricRequestorID": request_id.requestor_id, "ricInstanceID": request_id.instance_id}
    return [_build_ie(Ie.REQUEST_ID, request), _build_ie(Ie.FUNCTION_ID, request_id.function_id)]


def _build_ies(message: E2apMessage) -> list[InformationElement]:
    match message:
        case SetupRequest(transaction, node, functions, components):
            configured = ({**c, "e2nodeComponentConfiguration": _NO_PARTS} for c in components)
            return [
                _build_ie(Ie.TRANSACTION_ID, transaction),
                _build_ie(Ie.NODE_ID, node),
                *_build_list_ie(
                    Ie.FUNCTIONS_ADDED, Ie.FUNCTION_ITEM, map(_encode_function, functions)
                ),
                *_build_list_ie(Ie.COMPONENTS, Ie.COMPONENT_ITEM, configured),
            ]
        case SetupResponse(transaction, revisions, components):
            accepted = ({"ranFunctionID": f, "ranFunctionRevision": r} for f, r in revisions)
            success = {"e2nodeComponentConfigurationAck": {"updateOutcome": "success"}}
            return [
                _build_ie(Ie.TRANSACTION_ID, transaction),
                _build_ie(Ie.RIC_ID, _RIC_ID),
                *_build_list_ie(Ie.FUNCTIONS_ACCEPTED, Ie.FUNCTION_ID_ITEM, accepted),
                *_build_list_ie(
                    Ie.COMPONENTS_ACK, Ie.COMPONENT_ACK_ITEM, (c | success for c in components)
                ),
            ]
        case SetupFailure(transaction, cause, wait_s):
            time_to_wait = [_build_ie(Ie.TIME_TO_WAIT, f"v{wait_s}s")] if wait_s else []
            return [
                _build_ie(Ie.TRANSACTION_ID, transaction),
                _build_ie(Ie.CAUSE, cause),
                *time_to_wait,
            ]
        case SubscriptionRequest(request_id, trigger, actions):
            details = {
                "ricEventTriggerDefinition": trigger,
                "ricAction-ToBeSetup-List": [
                    _build_ie(Ie.ACTION_ITEM, _encode_action(a)) for a in actions
                ],
            }
            return [*_build_request_ies(request_id), _build_ie(Ie.SUBSCRIPTION_DETAILS, details)]
        case SubscriptionResponse(request_id, admitted):
            items = ({"ricActionID": action} for action in admitted)
            return [
                *_build_request_ies(request_id),
                *_build_list_ie(Ie.ACTIONS_ADMITTED, Ie.ADMITTED_ITEM, items),
            ]
        case SubscriptionFailure(request_id, cause):
            return [*_build_request_ies(request_id), _build_ie(Ie.CAUSE, cause, "reject")]
        case DeleteRequest(request_id) | DeleteResponse(request_id):
            return _build_request_ies(request_id)
        case DeleteFailure(request_id, cause):
            return [*_build_request_ies(request_id), _build_ie(Ie.CAUSE, cause)]
        case ResetRequest(transaction, cause):
            return [_build_ie(Ie.TRANSACTION_ID, transaction), _build_ie(Ie.CAUSE, cause)]
        case ResetResponse(transaction):
            return [_build_ie(Ie.TRANSACTION_ID, transaction)]
        case ErrorIndication(cause, request_id):
            return [
                *(_build_request_ies(request_id) if request_id else []),
                *([_build_ie(Ie.CAUSE, cause)] if cause else []),
            ]


def _encode_function(function: RanFunction) -> InformationElement:
    return {
        "ranFunctionID": function.id,
        "ranFunctionDefinition": function.definition,
        "ranFunctionRevision": function.revision,
        "ranFunctionOID": function.oid,
    }


def _encode_action(action: Action) -> InformationElement:
    item: InformationElement = {"ricActionID": action.id, "ricActionType": action.type}
    if action.definition:
        item["ricActionDefinition"] = action.definition
    if action.subsequent:
        kind, time_to_wait = action.subsequent
        item["ricSubsequentAction"] = {
            "ricSubsequentActionType": kind,
            "ricTimeToWait": time_to_wait,
        }
    return item


def _decode_ies(name: str, ies: dict[int, Any]) -> E2apMessage:
    match name:
        case "E2setupRequest":
            functions = tuple(map(_decode_function, _get_items(ies.get(Ie.FUNCTIONS_ADDED, []))))
            components = _decode_components(ies.get(Ie.COMPONENTS, []))
            return SetupRequest(ies[Ie.TRANSACTION_ID], ies[Ie.NODE_ID], functions, components)
        case "E2setupResponse":
            accepted = _get_items(ies.get(Ie.FUNCTIONS_ACCEPTED, []))
            revisions = tuple((f["ranFunctionID"], f["ranFunctionRevision"]) for f in accepted)
            components = _decode_components(ies.get(Ie.COMPONENTS_ACK, []))
            return SetupResponse(ies[Ie.TRANSACTION_ID], revisions, components)
        case "E2setupFailure":
            wait_s = int(ies.get(Ie.TIME_TO_WAIT, "v0s")[1:-1])
            return SetupFailure(ies[Ie.TRANSACTION_ID], ies[Ie.CAUSE], wait_s)
        case "RICsubscriptionRequest":
            details = ies[Ie.SUBSCRIPTION_DETAILS]
            actions = tuple(map(_decode_action, _get_items(details["ricAction-ToBeSetup-List"])))
            return SubscriptionRequest(
                _decode_request(ies), details["ricEventTriggerDefinition"], actions
            )
        case "RICsubscriptionResponse":
            admitted = tuple(item["ricActionID"] for item in _get_items(ies[Ie.ACTIONS_ADMITTED]))
            return SubscriptionResponse(_decode_request(ies), admitted)
        case "RICsubscriptionFailure":
            return SubscriptionFailure(_decode_request(ies), ies[Ie.CAUSE])
        case "RICsubscriptionDeleteRequest":
            return DeleteRequest(_decode_request(ies))
        case "RICsubscriptionDeleteResponse":
            return DeleteResponse(_decode_request(ies))
        case "RICsubscriptionDeleteFailure":
            return DeleteFailure(_decode_request(ies), ies[Ie.CAUSE])
        case "ResetRequest":
            return ResetRequest(ies[Ie.TRANSACTION_ID], ies[Ie.CAUSE])
        case "ResetResponse":
            return ResetResponse(ies[Ie.TRANSACTION_ID])
        case _:
            has_request_id = Ie.REQUEST_ID in ies and Ie.FUNCTION_ID in ies
            return ErrorIndication(
                ies.get(Ie.CAUSE), _decode_request(ies) if has_request_id else None
            )


def _get_items(elements: list[InformationElement]) -> list[InformationElement]:
    return [element["value"][1] for element in elements]


def _decode_request(ies: dict[int, Any]) -> Request:
    request = ies[Ie.REQUEST_ID]
    return Request(request["ricRequestorID"], request["ricInstanceID"], ies[Ie.FUNCTION_ID])


def _decode_function(item: InformationElement) -> RanFunction:
    return RanFunction(
        item["ranFunctionID"],
        item["ranFunctionDefinition"],
        item["ranFunctionRevision"],
        item["ranFunctionOID"],
    )


def _decode_action(item: InformationElement) -> Action:
    subsequent = item.get("ricSubsequentAction")
    return Action(
        item["ricActionID"],
        item["ricActionType"],
        item.get("ricActionDefinition", b""),
        (subsequent["ricSubsequentActionType"], subsequent["ricTimeToWait"])
        if subsequent
        else None,
    )


def _decode_components(elements: list[InformationElement]) -> tuple[InformationElement, ...]:
    keys = ("e2nodeComponentInterfaceType", "e2nodeComponentID")
    return tuple({key: item[key] for key in keys} for item in _get_items(elements))
