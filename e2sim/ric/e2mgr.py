"""e2mgr: answers E2 Setup, and lists the nodes over REST."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from e2sim.e2ap.messages import SetupFailure, SetupRequest, SetupResponse
from e2sim.e2ap.names import parse_node_id
from e2sim.e2ap.procedures import TIME_TO_WAIT_CHOICES_S
from e2sim.ric.component import RicComponent
from e2sim.ric.options import RicOptions
from xapp.ric.rmr import Address

MAX_NODES = 256
E2MGR_TIME_TO_WAIT_S = 60

_OVERLOAD = ("misc", "control-processing-overload")
_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _NodeRecord:
    setup: SetupRequest
    is_connected: bool = True
    is_stored: bool = True
    """False if Redis has lost the record. e2mgr keeps the list of states in memory."""
    disconnected_s: float = -math.inf


class E2Manager(RicComponent):
    """Rejects the E2 Setup of a node that disconnected less than `cleanup_s` ago."""

    def __init__(self, options: RicOptions, e2term: Address) -> None:
        super().__init__(options)
        self.node_listeners: list[Callable[[str], None]] = []
        """Each is called with the name of a node that connects, disconnects or resets."""
        self._e2term = e2term
        self._has_configuration = True
        """e2mgr writes it to Redis at start-up, and ignores E2 Setup without it."""
        self._cleanup_s = options.effective_cleanup_s
        self._nodes: dict[str, _NodeRecord] = {}

    def list_connected_nodes(self) -> list[str]:
        return [name for name, node in self._nodes.items() if node.is_connected]

    def is_connected(self, name: str) -> bool:
        return name in self._nodes and self._nodes[name].is_connected

    def on_setup(self, name: str, setup: SetupRequest) -> SetupResponse | SetupFailure | None:
        if not (self.is_running and self._has_configuration):
            return None
        if not setup.components:
            _log.warning("%s gets no answer: its E2 Setup lacks IE 50, the component list", name)
            return None
        if refusal := self._check_admission(name):
            reason, wait_s = refusal
            _log.warning("%s is refused: %s", name, reason)
            wait_s = next(
                (allowed for allowed in TIME_TO_WAIT_CHOICES_S if allowed >= wait_s),
                TIME_TO_WAIT_CHOICES_S[-1],
            )
            return SetupFailure(setup.transaction, _OVERLOAD, int(wait_s))
        if name not in self._nodes and len(self._nodes) >= MAX_NODES:
            del self._nodes[next(key for key, node in self._nodes.items() if not node.is_connected)]
        self._nodes[name] = _NodeRecord(setup)
        self._notify_listeners(name, "is connected")
        revisions = tuple((function.id, function.revision) for function in setup.functions)
        return SetupResponse(setup.transaction, revisions, setup.components)

    def restart(self) -> None:
        super().restart()
        self._has_configuration = True

    def clear_database(self) -> None:
        self._has_configuration = False
        for node in self._nodes.values():
            node.is_stored = False

    def on_reset(self, name: str) -> None:
        self._notify_listeners(name, "has reset")

    def on_disconnect(self, name: str, delay_s: float = 0.0) -> None:
        node = self._nodes[name]
        node.is_connected, node.disconnected_s = False, time.monotonic() + delay_s
        self._notify_listeners(name, "is disconnected")

    def build_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/nodeb/states", self._get_states),
            web.get("/v1/nodeb/states/{name}", self._get_state),
            web.get("/v1/nodeb/{name}", self._get_node),
        ]

    def _check_admission(self, name: str) -> tuple[str, float] | None:
        if self.is_connected(name):
            return "a node of that name is connected; give each its own --id", 2
        if len(self.list_connected_nodes()) >= MAX_NODES:
            return f"{MAX_NODES} nodes are connected", 10
        disconnected_s = self._nodes[name].disconnected_s if name in self._nodes else -math.inf
        if (remaining_s := disconnected_s + self._cleanup_s - time.monotonic()) > 0:
            reason = f"it disconnected less than {self._cleanup_s:g} s ago"
            return reason, E2MGR_TIME_TO_WAIT_S if self._options.strict else remaining_s
        return None

    def _notify_listeners(self, name: str, event: str) -> None:
        _log.info("%s %s", name, event)
        for listener in self.node_listeners:
            listener(name)

    def _get_known_name(self, request: web.Request, needs_record: bool) -> str:
        name = request.match_info["name"]
        if name not in self._nodes or (needs_record and not self._nodes[name].is_stored):
            body = '{"errorCode":404,"errorMessage":"Resource not found"}'
            raise web.HTTPNotFound(text=body, content_type="application/json")
        return name

    def _build_state(self, name: str) -> dict[str, Any]:
        node = self._nodes[name]
        _, plmn, number, bits = parse_node_id(node.setup.node)
        return {
            "globalNbId": {"plmnId": plmn.hex().upper(), "nbId": f"{number:0{bits}b}"},
            "connectionStatus": "CONNECTED" if node.is_connected else "DISCONNECTED",
        }

    async def _get_states(self, request: web.Request) -> web.Response:
        return web.json_response(
            [{"inventoryName": n, **self._build_state(n)} for n in self._nodes]
        )

    async def _get_state(self, request: web.Request) -> web.Response:
        name = self._get_known_name(request, needs_record=False)
        return web.json_response({"inventoryName": name, **self._build_state(name)})

    async def _get_node(self, request: web.Request) -> web.Response:
        name = self._get_known_name(request, needs_record=True)
        node = self._nodes[name]
        info = {"ranName": name, **self._build_state(name), "setupFromNetwork": True}
        if node.is_connected:
            info["associatedE2tInstanceAddress"] = str(self._e2term)
        if node.setup.node[0].endswith("eNB"):  # e2mgr keeps no functions for these
            return web.json_response({**info, "nodeType": "ENB", "enb": {}})
        functions = [
            _omit_zeros(
                ranFunctionId=function.id,
                ranFunctionDefinition=function.definition.hex().upper(),
                ranFunctionRevision=function.revision,
                ranFunctionOid=function.oid,
            )
            for function in node.setup.functions
        ]
        kind = "GNB" if node.setup.node[0] == "gNB" else "EN_GNB"
        gnb = _omit_zeros(ranFunctions=functions, gnbType=kind)
        return web.json_response({**info, "nodeType": "GNB", "gnb": gnb})


def _omit_zeros(**fields: object) -> dict[str, object]:
    """Protobuf's JSON leaves zero values out."""
    return {name: value for name, value in fields.items() if value}
