"""The live page's HTTP server. It runs in the demo's process, outside the control loop."""

import asyncio
import contextlib
import importlib.util
import json
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, Literal

from aiohttp import web

from e2sim.demo.live.history import WINDOW_S, SampleHistory
from e2sim.demo.live.policy import PolicyChoice, PolicyClient
from e2sim.demo.live.site_status import SiteStatusClient
from e2sim.demo.results import ResultAggregator
from e2sim.node.status import BlockageCommand, NodeStatus
from e2sim.scene.scenario import Scenario
from xapp.net.http_server import read_json, serve_http
from xapp.net.rest_client import ServiceError
from xapp.prediction.names import METHODS
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import Address

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_CLIENT_TIMEOUT_S = 5.0
_MAX_CLIENTS = 64
_CLIENT_CHECK_PERIOD_S = 0.02
_HEADERS = {
    # plotly.js writes style attributes. `frame-ancestors` prevents clickjacking.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class LivePageServer:
    """`send_blockage` passes a command to its node, and returns whether the node accepted it."""

    def __init__(
        self,
        scenario: Scenario,
        aggregator: ResultAggregator,
        policy: PolicyClient,
        sites: SiteStatusClient,
        send_blockage: Callable[[BlockageCommand], bool],
    ) -> None:
        self.exited_processes: set[str] = set()
        """The names of the services that have exited while the nodes run."""
        self._scenario = scenario
        self._aggregator = aggregator
        self._policy = policy
        self._sites = sites
        self._send_blockage = send_blockage
        self._run_id = secrets.token_hex(8)
        self._history = SampleHistory()
        self._phase: Literal["running", "finished", "interrupted", "failed"] = "running"
        self._error = ""
        self._poll_times_s: dict[str, float] = {}
        """By client id, for the pages that have not received the final state."""

    @property
    def _epoch(self) -> str:
        """Changes with the policy and when a process exits. The page averages within an epoch."""
        return f"{self._policy.instance_id}/{len(self.exited_processes)}"

    def add_status(self, status: NodeStatus) -> None:
        self._history.add_status(status, self._epoch)

    @contextlib.asynccontextmanager
    async def serve(self, port: int) -> AsyncIterator[str]:
        """Serve on loopback and yield the URL. The page shows how the block exited."""
        paths = (*_STATIC_DIRECTORY.iterdir(), _find_plotly_js())
        files = {f"/{path.name}": path for path in paths if path.suffix in _CONTENT_TYPES}
        files["/"] = files.pop("/index.html")
        routes = [
            *(_create_file_route(url, path) for url, path in files.items()),
            web.get("/state", self._get_state),
            web.post("/block", self._post_blockage),
            web.post("/policy", self._post_policy),
        ]
        async with serve_http(routes, Address(LOOPBACK, port), Counter()) as bound_port:
            try:
                yield f"http://{LOOPBACK}:{bound_port}/"
                self._phase = "finished"
            except asyncio.CancelledError:
                self._phase = "interrupted"
                raise
            except Exception as error:
                self._phase, self._error = "failed", str(error)
                raise
            finally:
                await self._wait_for_final_polls()

    async def _wait_for_final_polls(self) -> None:
        """Wait until each open page has received the final state or has timed out."""
        while poll_times_s := self._poll_times_s.values():
            if time.monotonic() > max(poll_times_s) + _CLIENT_TIMEOUT_S:
                return
            await asyncio.sleep(_CLIENT_CHECK_PERIOD_S)

    def _record_poll(self, client_id: str) -> None:
        self._poll_times_s.pop(client_id, None)
        if self._phase == "running":
            self._poll_times_s[client_id] = time.monotonic()
        if len(self._poll_times_s) > _MAX_CLIENTS:
            del self._poll_times_s[next(iter(self._poll_times_s))]

    def _describe_run(self) -> dict[str, Any]:
        scenario, policy, geometry = self._scenario, self._policy, self._scenario.array.geometry
        return {
            "id": self._run_id,
            "scenario": scenario.name,
            "seconds": scenario.seconds,
            "array": {
                key: getattr(geometry, key)
                for key in ("rows", "columns", "polarisations", "spacing")
            },
            "sounding_ms": scenario.sounding.period_ms,
            "is_scheduled": scenario.sounding.schedule == "xapp",
            "window_s": WINDOW_S,
            "methods": list(dict.fromkeys([*METHODS, policy.startup_method])),
            "startup_method": policy.startup_method,
            "nodes": sorted(self._aggregator.nodes),
            "phase": self._phase,
            "error": self._error,
            "exited_processes": sorted(self.exited_processes),
            "epoch": self._epoch,
            "sequence": self._history.sequence,
            "policy": {
                "id": policy.instance_id,
                "method": policy.active_method,
                "observe_only": policy.choice.observe_only,
                "sounding_budget_ms": policy.choice.sounding_budget_ms,
            },
            "sites": self._sites.statuses,
            "results": self._aggregator.compute_results(),
        }

    async def _get_state(self, request: web.Request) -> web.Response:
        try:
            after_sequence = int(request.query.get("after", 0))
        except ValueError:
            raise web.HTTPBadRequest(text="after must be an integer\n") from None
        if client_id := request.query.get("client"):
            self._record_poll(client_id)
            self._sites.request_update()
        samples = self._history.encode_samples(after_sequence)
        body = f'{{"run":{json.dumps(self._describe_run())},"samples":{samples}}}'
        return web.json_response(text=body, headers=_HEADERS)

    async def _post_blockage(self, request: web.Request) -> web.Response:
        command = await read_json(request, BlockageCommand)
        status = self._aggregator.nodes.get(command.node)
        if status is None or not command.matches_any(status["ue_columns"]):
            raise web.HTTPNotFound(text="that UE is not in the cell\n")
        if not self._send_blockage(command):
            raise web.HTTPServiceUnavailable(text="the node does not accept commands\n")
        return web.json_response({"time_s": status["time_s"]})

    async def _post_policy(self, request: web.Request) -> web.Response:
        choice = await read_json(request, PolicyChoice)
        if self._policy.is_updating:
            raise web.HTTPConflict(text="another policy update is in progress\n")
        try:
            await self._policy.put_policy(choice)
        except ServiceError as error:
            raise web.HTTPBadGateway(text=f"{error}\n") from None
        return web.json_response({"id": self._policy.instance_id})


def _find_plotly_js() -> Path:
    """The file in the plotly package, which is slow to import and so is not imported."""
    spec = importlib.util.find_spec("plotly")
    assert spec is not None and spec.origin is not None  # plotly is a dependency
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def _create_file_route(url: str, path: Path) -> web.RouteDef:
    headers = {**_HEADERS, "Content-Type": f"{_CONTENT_TYPES[path.suffix]}; charset=utf-8"}

    async def send_file(request: web.Request) -> web.FileResponse:
        return web.FileResponse(path, headers=headers)

    return web.get(url, send_file)
