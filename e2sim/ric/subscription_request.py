"""The body of submgr's `POST /ric/v1/subscriptions`, with the ranges of its API."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from e2sim.e2ap.messages import Action
from xapp.ric.rmr import Address

MAX_DEFINITION_BYTES = 1024
MAX_DETAILS = 16
MAX_ACTIONS = 16

_U16 = Annotated[int, Field(ge=0, le=65535)]
_Octets = Annotated[
    tuple[Annotated[int, Field(ge=0, le=255)], ...],
    Field(max_length=MAX_DEFINITION_BYTES),
    AfterValidator(bytes),
]
_TimeToWait = Literal[
    "zero", "w1ms", "w2ms", "w5ms", "w10ms", "w20ms", "w30ms", "w40ms", "w50ms", "w100ms",
    "w200ms", "w500ms", "w1s", "w2s", "w5s", "w10s", "w20s", "w60s",
]  # fmt: skip


class _StrictModel(BaseModel):
    """Field names are those on the wire. As in Go, strings and numbers are not converted."""

    model_config = ConfigDict(strict=True, frozen=True)


class ClientParams(_StrictModel):
    Host: str = Field(pattern=r"^[A-Za-z0-9_.:-]{1,253}$")
    HTTPPort: _U16
    RMRPort: _U16

    @property
    def http(self) -> Address:
        return Address(self.Host, self.HTTPPort)

    @property
    def rmr(self) -> Address:
        """submgr finds the RMR Service by replacing every "http" in the HTTP Service's name."""
        return Address(self.Host.replace("http", "rmr"), self.RMRPort)


class Directives(_StrictModel):
    E2TimeoutTimerValue: int = Field(default=0, ge=1, le=10)
    """Optional in the API file, but submgr rejects the 0 of an absent value."""
    E2RetryCount: int = Field(default=1, ge=0, le=10)
    RMRRoutingNeeded: bool = False


class _SubsequentActionParams(_StrictModel):
    SubsequentActionType: Literal["continue", "wait"]
    TimeToWait: _TimeToWait


class _ActionParams(_StrictModel):
    ActionID: int = Field(ge=0, le=255)
    ActionType: Literal["insert", "policy", "report"]
    ActionDefinition: _Octets | None = None
    SubsequentAction: _SubsequentActionParams | None = None

    def to_e2_action(self) -> Action:
        subsequent = None
        if params := self.SubsequentAction:  # E2AP v2 has no "zero"
            subsequent = (params.SubsequentActionType, params.TimeToWait.replace("zero", "w1ms"))
        definition = bytes(self.ActionDefinition or ())
        return Action(self.ActionID, self.ActionType, definition, subsequent)


class DetailParams(_StrictModel):
    XappEventInstanceId: _U16
    EventTriggers: _Octets
    ActionToBeSetupList: tuple[_ActionParams, ...] = Field(min_length=1, max_length=MAX_ACTIONS)


class SubscriptionParams(_StrictModel):
    SubscriptionId: str = ""
    ClientEndpoint: ClientParams
    Meid: str
    RANFunctionID: int = Field(ge=0, le=4095)
    E2SubscriptionDirectives: Directives | None = None
    SubscriptionDetails: tuple[DetailParams, ...] = Field(min_length=1, max_length=MAX_DETAILS)

    @property
    def directives(self) -> Directives:
        """By default submgr creates routes, and waits twice 2 s for the node."""
        defaults = Directives(E2TimeoutTimerValue=2, RMRRoutingNeeded=True)
        return self.E2SubscriptionDirectives or defaults
