"""The state of each node's site model, from the xApp's metrics."""

import asyncio
import contextlib
import math
import time
from collections import Counter, defaultdict

from prometheus_client.parser import text_string_to_metric_families

from xapp.net.rest_client import RestClient, ServiceError

_MIN_PERIOD_S = 1.0
_METRIC_PREFIX = "beam_xapp_site_"
_FIELDS = ("weight", "examples")


class SiteStatusClient:
    """Queries the xApp only when a page polls, at most once in `_MIN_PERIOD_S`."""

    def __init__(self, xapp_url: str) -> None:
        self.statuses: dict[str, dict[str, float]] = {}
        """By node, the newest value of each of `_FIELDS`."""
        self._xapp = RestClient("the xApp", xapp_url, Counter())
        self._task: asyncio.Task[None] | None = None
        self._requested_s = -math.inf

    def request_update(self) -> None:
        """Start an update of `statuses` in the background, if one is due."""
        is_idle = self._task is None or self._task.done()
        if is_idle and time.monotonic() - self._requested_s >= _MIN_PERIOD_S:
            self._requested_s = time.monotonic()
            self._task = asyncio.create_task(self._fetch_statuses())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._xapp.close()

    async def _fetch_statuses(self) -> None:
        statuses: defaultdict[str, dict[str, float]] = defaultdict(dict)
        with contextlib.suppress(ServiceError):  # the xApp has not started, or has exited
            text = (await self._xapp.fetch_bytes("GET", "/ric/v1/metrics")).decode()
            for family in text_string_to_metric_families(text):
                if (field := family.name.removeprefix(_METRIC_PREFIX)) in _FIELDS:
                    for sample in family.samples:
                        statuses[sample.labels["node"]][field] = sample.value
        self.statuses = dict(statuses)
