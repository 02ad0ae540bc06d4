"""The A1 mediator's RMR messages, and its REST API for reading policies."""

import json
from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from xapp.control.policy import POLICY_TYPE_ID
from xapp.errors import MalformedError
from xapp.net.rest_client import RestClient, ServiceError
from xapp.ric.rmr import Message, RmrType
from xapp.validation import describe_validation_error

MAX_POLICY_ID_CHARACTERS = 256

POLICY_QUERY = Message(
    RmrType.A1_POLICY_QUERY, json.dumps({"policy_type_id": POLICY_TYPE_ID}).encode()
)
"""Makes the mediator resend every policy."""

PolicyId = Annotated[str, Field(min_length=1, max_length=MAX_POLICY_ID_CHARACTERS)]
type PolicyStatus = Literal["OK", "ERROR", "DELETED"]

_POLICIES_PATH = f"/A1-P/v2/policytypes/{POLICY_TYPE_ID}/policies"
_POLICY_IDS = TypeAdapter(list[str])


class PolicyRequest(BaseModel):
    operation: Literal["CREATE", "UPDATE", "DELETE"]
    policy_type_id: int
    """The mediator encodes it as a string."""
    policy_instance_id: PolicyId
    payload: str = ""
    """The policy, as JSON."""


def decode_request(payload: bytes) -> PolicyRequest:
    try:
        request = PolicyRequest.model_validate_json(payload.rstrip(b"\0"))
    except ValidationError as error:
        raise MalformedError(describe_validation_error(error)) from None
    if request.policy_type_id != POLICY_TYPE_ID:
        raise MalformedError(f"policy_type_id={request.policy_type_id}, expected {POLICY_TYPE_ID}")
    return request


def encode_response(policy_id: str, handler_id: str, status: PolicyStatus) -> Message:
    """The mediator shows a policy as enforced only after the status `OK`."""
    fields = {
        "policy_type_id": POLICY_TYPE_ID,
        "policy_instance_id": policy_id,
        "handler_id": handler_id,
        "status": status,
    }
    return Message(RmrType.A1_POLICY_RESP, json.dumps(fields).encode())


async def list_policy_ids(mediator: RestClient) -> set[str]:
    """Return the ids of the policies of our type. Raises `ServiceError`."""
    policy_ids = await mediator.fetch_model("GET", _POLICIES_PATH, _POLICY_IDS)
    return {each for each in policy_ids if 0 < len(each) <= MAX_POLICY_ID_CHARACTERS}


async def is_policy_unenforced(mediator: RestClient, policy_id: str) -> bool:
    """Whether the mediator shows a policy as NOT_ENFORCED. Raises `ServiceError`."""
    path = f"{_POLICIES_PATH}/{quote(policy_id, safe='')}/status"
    status = await mediator.send_request("GET", path)
    return isinstance(status, dict) and status.get("enforceStatus") == "NOT_ENFORCED"


async def fetch_policy_body(mediator: RestClient, policy_id: str) -> bytes | None:
    """Return a policy's JSON, or None if it does not exist. Raises `ServiceError`."""
    try:
        return await mediator.fetch_bytes("GET", f"{_POLICIES_PATH}/{quote(policy_id, safe='')}")
    except ServiceError as error:
        if error.status == 404:
            return None
        raise
