"""submgr's REST API, and the notifications in which it reports a subscription's outcome."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter
from ricxappframe import subsclient

from xapp.e2.service_model import SubscriptionDetail
from xapp.net.rest_client import RestClient, ServiceError
from xapp.ric.identity import InstanceIdentity

NOTIFICATION_PATH = "/ric/v1/subscriptions/response"
MAX_UNCLAIMED_NOTIFICATIONS = 1024
MAX_DETAILS = 16

SubscriptionId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
"""submgr's REST id. One REST subscription has one E2 instance id per detail."""

_SUBSCRIPTIONS_PATH = "/ric/v1/subscriptions"
_ACTION_ID = 1


class SubscriptionParameters(NamedTuple):
    function_id: int
    details: tuple[SubscriptionDetail, ...]


class SubscriptionOutcome(BaseModel):
    instance_id: int = Field(alias="E2EventInstanceId", ge=0, le=65535)
    """The subscription's id on E2 and RMR, or 0 on failure."""
    error_cause: str | None = Field(default=None, alias="ErrorCause")
    error_source: str | None = Field(default=None, alias="ErrorSource")
    timeout_type: str | None = Field(default=None, alias="TimeoutType")

    @property
    def is_route_failure(self) -> bool:
        """Whether rtmgr created no route, as for an xApp that it does not know."""
        return self.error_source == "RTMGR" or self.timeout_type == "RTMGR-Timeout"

    def describe_failure(self) -> str:
        return f"{self.error_source or 'submgr'} reported: {self.error_cause or 'failure'}"[:300]


class Notification(BaseModel):
    subscription_id: SubscriptionId = Field(alias="SubscriptionId")
    outcomes: list[SubscriptionOutcome] = Field(alias="SubscriptionInstances", min_length=1)


class ListedSubscription(BaseModel):
    """An E2 subscription. submgr lists it from the creation of its route to the removal."""

    instance_id: int = Field(default=0, alias="SubscriptionId")
    node: str = Field(default="", alias="Meid")
    endpoints: list[str] | None = Field(default=None, alias="ClientEndpoint")


class _CreationResponse(BaseModel):
    subscription_id: SubscriptionId = Field(alias="SubscriptionId")


_CREATION_RESPONSE = TypeAdapter(_CreationResponse)
_SUBSCRIPTION_LIST = TypeAdapter(list[ListedSubscription])


class SubscriptionListing:
    """submgr's list at one instant, indexed by node."""

    def __init__(self, subscriptions: list[ListedSubscription]) -> None:
        self._by_node: dict[str, list[ListedSubscription]] = {}
        for subscription in subscriptions:
            self._by_node.setdefault(subscription.node, []).append(subscription)

    def get_instance_ids(self, node: str, subscriber: str | None) -> set[int]:
        """The ids on `node` of the RMR endpoint `subscriber`, or of any endpoint for None."""
        return {
            subscription.instance_id
            for subscription in self._by_node.get(node, ())
            if subscriber is None or subscriber in (subscription.endpoints or ())
        }


@dataclass(slots=True)
class NotificationRecord:
    """The outcomes received so far for one REST subscription."""

    created_s: float = field(default_factory=time.monotonic)
    instance_ids: set[int] = field(default_factory=set)
    failure: SubscriptionOutcome | None = None
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class NotificationInbox:
    """Stores notifications, which may arrive before the response that gives their id."""

    def __init__(self) -> None:
        self._claimed: dict[str, NotificationRecord] = {}
        self._unclaimed: dict[str, NotificationRecord] = {}

    def add_notification(self, notification: Notification) -> None:
        subscription_id = notification.subscription_id
        record = self._claimed.get(subscription_id) or self._unclaimed.setdefault(
            subscription_id, NotificationRecord()
        )
        for outcome in notification.outcomes:
            if not outcome.instance_id:
                record.failure = outcome
            elif len(record.instance_ids) < MAX_DETAILS:
                record.instance_ids.add(outcome.instance_id)
        record.changed.set()
        if len(self._unclaimed) > MAX_UNCLAIMED_NOTIFICATIONS:
            del self._unclaimed[next(iter(self._unclaimed))]

    def claim_record(self, subscription_id: str, changed: asyncio.Event) -> NotificationRecord:
        """Return the subscription's record. Each later notification sets `changed`."""
        record = self._unclaimed.pop(subscription_id, None) or NotificationRecord()
        record.changed = changed
        self._claimed[subscription_id] = record
        return record

    def release_record(self, subscription_id: str) -> None:
        self._claimed.pop(subscription_id, None)

    def pop_unclaimed_ids(self, min_age_s: float) -> list[str]:
        """Remove and return the ids that only a notification gave, because the 201 was lost."""
        cutoff_s = time.monotonic() - min_age_s
        expired = [key for key, record in self._unclaimed.items() if record.created_s <= cutoff_s]
        for subscription_id in expired:
            del self._unclaimed[subscription_id]
        return expired


class SubmgrClient:
    """Every request raises `ServiceError` on failure."""

    def __init__(self, client: RestClient, identity: InstanceIdentity) -> None:
        self.inbox = NotificationInbox()
        self.subscriber = identity.subscriber
        self._client = client
        self._endpoint = subsclient.SubscriptionParamsClientEndpoint(
            identity.http.host, identity.http.port, identity.rmr.port
        )
        self._serializer = subsclient.ApiClient()

    async def create_subscription(
        self, node: str, parameters: SubscriptionParameters, first_event_id: int
    ) -> str:
        """Request a subscription and return its REST id. The outcome arrives in `inbox`."""
        details = [
            subsclient.SubscriptionDetail(
                event_id,
                list(trigger),
                [subsclient.ActionToBeSetup(_ACTION_ID, "report", list(definition))],
            )
            for event_id, (trigger, definition) in enumerate(parameters.details, first_event_id)
        ]
        request = subsclient.SubscriptionParams(
            client_endpoint=self._endpoint,
            meid=node,
            ran_function_id=parameters.function_id,
            subscription_details=details,
        )
        body = self._serializer.sanitize_for_serialization(request)
        response = await self._client.fetch_model(
            "POST", _SUBSCRIPTIONS_PATH, _CREATION_RESPONSE, body
        )
        return response.subscription_id

    async def delete_subscription(self, subscription_id: str) -> None:
        """Start a deletion. submgr answers 400 while the subscription is being set up."""
        try:
            await self._client.send_request("DELETE", f"{_SUBSCRIPTIONS_PATH}/{subscription_id}")
        except ServiceError as error:
            if error.status != 404:
                raise

    async def list_subscriptions(self) -> SubscriptionListing:
        return SubscriptionListing(
            await self._client.fetch_model("GET", _SUBSCRIPTIONS_PATH, _SUBSCRIPTION_LIST)
        )
