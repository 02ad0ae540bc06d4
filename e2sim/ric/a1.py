"""The A1 mediator: policy types and instances over REST, passed to the xApps over RMR.

The status codes are those of its source, which answers 503 for an unknown type where its API
file specifies 404.
"""

import json
import logging
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web
from pydantic import BaseModel, ConfigDict, RootModel, ValidationError
lazy from jsonschema import Draft7Validator
lazy from referencing import Registry

from e2sim.ric.component import RicComponent
from e2sim.ric.options import RicOptions
from xapp.net.http_server import read_json
from xapp.ric.rmr import Endpoint, Message, RmrType

MAX_POLICY_TYPES = 64
MAX_POLICIES = 256
MAX_UNREAD_MESSAGES = 4096
MAX_POLICY_TYPE_ID = (1 << 31) - 1

_ROOT = "/A1-P/v2/policytypes"
_log = logging.getLogger(__name__)


class _PolicyTypeBody(BaseModel):
    model_config = ConfigDict(strict=True)

    name: str
    description: str
    policy_type_id: int
    create_schema: dict[str, Any]


class _PolicyQuery(BaseModel):
    model_config = ConfigDict(strict=True)

    policy_type_id: int


class _PolicyResponse(_PolicyQuery):
    policy_instance_id: str
    handler_id: str
    status: str


@dataclass(slots=True)
class _StoredPolicyType:
    type: _PolicyTypeBody
    payloads: dict[str, str] = field(default_factory=dict)
    enforced_ids: set[str] = field(default_factory=set)


class A1Mediator(RicComponent):
    def __init__(self, options: RicOptions, endpoint: Endpoint) -> None:
        super().__init__(options)
        self._endpoint = endpoint
        self._faults = endpoint.faults
        self._has_table = True
        self._unread_messages: deque[Message] = deque(maxlen=MAX_UNREAD_MESSAGES)
        self._types: dict[int, _StoredPolicyType] = {}

    def build_routes(self) -> list[web.RouteDef]:
        type_path, policy_path = _ROOT + "/{type}", _ROOT + "/{type}/policies/{id}"
        return [
            web.get(_ROOT, self._list_types),
            web.get(type_path, self._get_type),
            web.put(type_path, self._put_type),
            web.delete(type_path, self._delete_type),
            web.get(type_path + "/policies", self._list_policies),
            web.get(policy_path, self._get_policy),
            web.put(policy_path, self._put_policy),
            web.delete(policy_path, self._delete_policy),
            web.get(policy_path + "/status", self._get_status),
        ]

    async def stop(self) -> None:
        await super().stop()
        self._has_table = False

    def clear_database(self) -> None:
        self._types.clear()

    def on_route_table(self) -> None:
        """A restarted mediator neither sends nor reads RMR messages until it has a table."""
        self._has_table = self.is_running
        while self._has_table and self._unread_messages:
            self.on_message(self._unread_messages.popleft())

    def on_message(self, message: Message) -> None:
        """Handle an xApp's policy response, or its query for all policies."""
        if not self._has_table:
            self._unread_messages.append(message)
            return
        model = _PolicyResponse if message.mtype == RmrType.A1_POLICY_RESP else _PolicyQuery
        try:
            body = model.model_validate_json(message.payload)
        except ValidationError:
            self._faults["malformed"] += 1
            return
        stored = self._types.get(body.policy_type_id)
        if stored is None:
            return
        if not isinstance(body, _PolicyResponse):
            for instance_id, payload in stored.payloads.items():
                self._send_request("CREATE", stored, instance_id, payload)
        elif body.status == "OK" and body.policy_instance_id in stored.payloads:
            stored.enforced_ids.add(body.policy_instance_id)
        else:
            stored.enforced_ids.discard(body.policy_instance_id)

    def _send_request(
        self, operation: str, stored: _StoredPolicyType, instance_id: str, payload: str
    ) -> None:
        type_id = stored.type.policy_type_id
        body = {
            "operation": operation,
            "payload": payload,
            "policy_instance_id": instance_id,
            "policy_type_id": str(type_id),
        }
        if self._has_table:
            self._endpoint.send(Message(RmrType.A1_POLICY_REQ, json.dumps(body).encode(), type_id))

    def _find_type(
        self, request: web.Request, missing_error: type[web.HTTPError] = web.HTTPServiceUnavailable
    ) -> _StoredPolicyType:
        if stored := self._types.get(_parse_type_id(request)):
            return stored
        raise missing_error(text="no such policy type: PUT it first\n")

    def _find_policy(
        self, request: web.Request, missing_error: type[web.HTTPError] = web.HTTPNotFound
    ) -> tuple[_StoredPolicyType, str]:
        stored, instance_id = self._find_type(request), request.match_info["id"]
        if instance_id not in stored.payloads:
            raise missing_error(text="no such policy\n")
        return stored, instance_id

    async def _list_types(self, request: web.Request) -> web.Response:
        return web.json_response(list(self._types))

    async def _get_type(self, request: web.Request) -> web.Response:
        return web.json_response(
            text=self._find_type(request, web.HTTPNotFound).type.model_dump_json()
        )

    async def _put_type(self, request: web.Request) -> web.Response:
        type_id = _parse_type_id(request)
        policy_type = await read_json(request, _PolicyTypeBody, web.HTTPUnprocessableEntity)
        if policy_type.policy_type_id != type_id or type_id in self._types:
            raise web.HTTPBadRequest(text="the type exists, or the body has another id\n")
        if len(self._types) >= MAX_POLICY_TYPES:
            raise web.HTTPServiceUnavailable(text=f"{MAX_POLICY_TYPES} policy types exist\n")
        if "`" in policy_type.model_dump_json():
            raise web.HTTPBadRequest(text="the real mediator cannot read back a type with a `\n")
        self._types[type_id] = _StoredPolicyType(policy_type)
        return web.Response(status=201)

    async def _delete_type(self, request: web.Request) -> web.Response:
        type_id = _parse_type_id(request)
        if type_id in self._types and self._types[type_id].payloads:
            raise web.HTTPBadRequest(text="the type still has policies\n")
        self._types.pop(type_id, None)
        return web.Response(status=204)

    async def _list_policies(self, request: web.Request) -> web.Response:
        stored = self._types.get(_parse_type_id(request))
        return web.json_response(list(stored.payloads) if stored else [])

    async def _get_policy(self, request: web.Request) -> web.Response:
        stored, instance_id = self._find_policy(request)
        return web.json_response(text=stored.payloads[instance_id])

    async def _put_policy(self, request: web.Request) -> web.Response:
        policy = (await read_json(request, RootModel[Any])).root
        stored, instance_id = self._find_type(request), request.match_info["id"]
        if fault := _find_schema_violation(policy, stored.type.create_schema):
            raise web.HTTPBadRequest(text=f"{fault[:300]}\n")
        is_new = instance_id not in stored.payloads
        if is_new and sum(len(each.payloads) for each in self._types.values()) >= MAX_POLICIES:
            raise web.HTTPServiceUnavailable(text=f"{MAX_POLICIES} policies exist\n")
        payload = json.dumps(policy, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        stored.payloads[instance_id] = payload
        self._send_request("CREATE" if is_new else "UPDATE", stored, instance_id, payload)
        _log.info("policy %r is %.200s", instance_id, payload)
        return web.Response(status=202)

    async def _delete_policy(self, request: web.Request) -> web.Response:
        stored, instance_id = self._find_policy(request, web.HTTPServiceUnavailable)
        del stored.payloads[instance_id]
        stored.enforced_ids.discard(instance_id)
        self._send_request("DELETE", stored, instance_id, "")
        _log.info("policy %r is deleted", instance_id)
        return web.Response(status=202)

    async def _get_status(self, request: web.Request) -> web.Response:
        stored, instance_id = self._find_policy(request)
        if instance_id in stored.enforced_ids:
            return web.json_response({"enforceStatus": "ENFORCED"})
        return web.json_response({"enforceReason": "OTHER_REASON", "enforceStatus": "NOT_ENFORCED"})


def _parse_type_id(request: web.Request) -> int:
    text = request.match_info["type"]
    if (
        text.isascii()
        and text.isdigit()
        and len(text) <= 10
        and 0 < int(text) <= MAX_POLICY_TYPE_ID
    ):
        return int(text)
    raise web.HTTPUnprocessableEntity(text=f"a policy type id is 1 to {MAX_POLICY_TYPE_ID}\n")


def _find_schema_violation(policy: object, schema: dict[str, Any]) -> str | None:
    """Describe how a policy violates its type's schema, or why the schema is invalid."""
    try:
        json.dumps(policy, allow_nan=False)
        Draft7Validator.check_schema(schema)
        # With an empty registry, the validator fetches no `$ref` from the network.
        Draft7Validator(schema, registry=Registry()).validate(policy)
    except Exception as error:  # a user's schema can also fail in `re`, or by recursion
        return str(getattr(error, "message", error))
    return None
