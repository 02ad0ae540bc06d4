"""The xApp's HTTP routes: probes, metrics, the JSON view, and appmgr's and submgr's callbacks."""

import time
from collections.abc import Callable

from aiohttp import web
from pydantic_core import to_json

from xapp.app.application import Application
from xapp.app.metrics import MetricsCollector
from xapp.app.view import build_view
from xapp.net.http_server import read_json
from xapp.ric.appmgr import CONFIG_PATH
from xapp.ric.submgr import NOTIFICATION_PATH, Notification

_METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_MAX_RENDER_TIME_FRACTION = 0.1


class _CachedPage:
    """Caches a body so that rendering takes at most `_MAX_RENDER_TIME_FRACTION` of the time."""

    def __init__(self, render_body: Callable[[], bytes], content_type: str) -> None:
        self._render_body = render_body
        self._headers = {"Content-Type": content_type, "X-Content-Type-Options": "nosniff"}
        self._body = b""
        self._expiry_s = 0.0

    async def get_page(self, request: web.Request) -> web.Response:
        if time.monotonic() >= self._expiry_s:
            start_s = time.thread_time()
            self._body = self._render_body()
            cpu_time_s = time.thread_time() - start_s
            self._expiry_s = time.monotonic() + cpu_time_s / _MAX_RENDER_TIME_FRACTION
        return web.Response(body=self._body, headers=self._headers)


def build_routes(application: Application) -> list[web.RouteDef]:
    async def get_liveness(request: web.Request) -> web.Response:
        faults = application.list_faults()
        status = 503 if faults else 200
        return web.json_response({"alive": not faults, "faults": faults}, status=status)

    async def get_readiness(request: web.Request) -> web.Response:
        is_ready = application.is_ready
        return web.json_response({"ready": is_ready}, status=200 if is_ready else 503)

    async def get_config(request: web.Request) -> web.Response:
        return web.json_response(application.appmgr.build_config_response())

    async def post_notification(request: web.Request) -> web.Response:
        application.submgr.inbox.add_notification(await read_json(request, Notification))
        return web.Response()

    metrics = _CachedPage(MetricsCollector(application).render_metrics, _METRICS_CONTENT_TYPE)
    view = _CachedPage(
        lambda: to_json(build_view(application), inf_nan_mode="null"), "application/json"
    )
    return [
        web.get("/ric/v1/health/alive", get_liveness),
        web.get("/ric/v1/health/ready", get_readiness),
        web.get("/ric/v1/metrics", metrics.get_page),
        web.get("/ric/v1/view", view.get_page),
        web.get(CONFIG_PATH, get_config),
        web.post(NOTIFICATION_PATH, post_notification),
    ]
