"""The live page's A1 policy, which it puts through the RIC's mediator."""

import asyncio
from collections import Counter

from xapp.control.policy import POLICY_TYPE_ID, build_policy_type
from xapp.control.settings import SoundingBudgetMs
from xapp.net.rest_client import RestClient, ServiceError
from xapp.prediction.names import Method, MethodChoice
from xapp.validation import Model

ENFORCE_TIMEOUT_S = 5.0
_POLL_PERIOD_S = 0.03
_TYPES_PATH = "/A1-P/v2/policytypes"
_TYPE_PATH = f"{_TYPES_PATH}/{POLICY_TYPE_ID}"


class PolicyChoice(Model):
    method: Method | None = None
    """Only a built-in method. None keeps the start-up method, which can be an imported class."""
    observe_only: bool = False
    sounding_budget_ms: SoundingBudgetMs | None = None
    """None keeps the scenario's period."""


class PolicyClient:
    """Each choice is a new policy instance that replaces the previous one.

    The mediator keeps an instance's status through an update, so only a new instance confirms
    that the xApp enforces the choice.
    """

    def __init__(self, ric_url: str, startup_method: MethodChoice) -> None:
        self.startup_method = startup_method
        self.choice = PolicyChoice()
        """The enforced choice."""
        self.instance_id = ""
        """Of the enforced policy; empty before the first."""
        self.is_updating = False
        self._a1 = RestClient("the A1 mediator", ric_url, Counter())
        self._instance_count = 0

    @property
    def active_method(self) -> MethodChoice:
        return self.choice.method or self.startup_method

    async def put_policy(self, choice: PolicyChoice) -> None:
        """Return when the xApp enforces `choice`, or raise `ServiceError`."""
        self.is_updating = True
        self._instance_count += 1
        instance_id = f"live-page-{self._instance_count:06d}"  # the later id takes precedence
        path, send_request = _format_policy_path(instance_id), self._a1.send_request
        try:
            if POLICY_TYPE_ID not in await send_request("GET", _TYPES_PATH):
                await send_request("PUT", _TYPE_PATH, build_policy_type())
            await send_request("PUT", path, choice.model_dump(exclude_none=True))
            if not await self._wait_until_enforced(path):
                await send_request("DELETE", path)
                raise ServiceError(f"the xApp did not enforce it within {ENFORCE_TIMEOUT_S:g} s")
            previous_id, self.instance_id, self.choice = self.instance_id, instance_id, choice
            if previous_id:
                await send_request("DELETE", _format_policy_path(previous_id))
        finally:
            self.is_updating = False

    async def close(self) -> None:
        await self._a1.close()

    async def _wait_until_enforced(self, path: str) -> bool:
        for _ in range(round(ENFORCE_TIMEOUT_S / _POLL_PERIOD_S)):
            status = await self._a1.send_request("GET", f"{path}/status")
            if status["enforceStatus"] == "ENFORCED":
                return True
            await asyncio.sleep(_POLL_PERIOD_S)
        return False


def _format_policy_path(instance_id: str) -> str:
    return f"{_TYPE_PATH}/policies/{instance_id}"
