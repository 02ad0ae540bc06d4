"""The interface between an E2 agent and the service model that it offers."""

from abc import ABC, abstractmethod

from e2sim.e2ap.messages import SubscriptionRequest
from e2sim.ru.batches import Soundings
from xapp.e2.cause import Cause
from xapp.e2.e2ap import ControlRequest, Indication, Request, encode_indication
from xapp.e2.service_model import RanFunction

_SEQUENCE_MODULUS = 1 << 16


class RefusedError(Exception):
    """A subscription or control that the node answers with a failure."""

    def __init__(self, cause: str, detail: object) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause: Cause = ("ricRequest", cause)


class NodeSubscription:
    """An admitted subscription, which has one action."""

    def __init__(self, message: SubscriptionRequest, owner: str) -> None:
        self.message = message
        self.owner = owner
        """The subscriber's name, for logs and status lines."""
        self._indication_count = 0

    def encode_indication(self, header: bytes, message: bytes) -> bytes:
        self._indication_count += 1
        sequence = self._indication_count % _SEQUENCE_MODULUS
        request, action_id = self.message.request, self.message.actions[0].id
        return encode_indication(Indication(request, action_id, header, message, sequence))


class NodeFunction[Subscription: NodeSubscription](ABC):
    """The node's side of a service model. Methods raise `MalformedError` or `RefusedError`."""

    def __init__(self, ran_function: RanFunction) -> None:
        self.ran_function = ran_function
        self.subscriptions: dict[Request, Subscription] = {}

    @abstractmethod
    def add_subscription(self, message: SubscriptionRequest) -> list[bytes]:
        """Admit a request with one action. Returns the indications that are due at once."""

    def remove_subscription(self, request: Request) -> None:
        del self.subscriptions[request]

    @abstractmethod
    def create_indications(self, soundings: Soundings) -> list[bytes]:
        """Return the indications that are due after one round of soundings, which may be empty."""

    @abstractmethod
    def apply_control(self, request: ControlRequest) -> float | None:
        """Apply a control at the cell's time. Returns its loop delay, if that is known."""
