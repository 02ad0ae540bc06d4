"""The A1 policy."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from xapp.control.settings import HorizonMs, ReportPeriodMs, SoundingBudgetMs
from xapp.prediction.names import Method
from xapp.validation import Model

POLICY_TYPE_ID = 20100

_NodeName = Annotated[str, Field(min_length=1, max_length=64)]
_UeId = Annotated[int, Field(ge=0, lt=1 << 32)]


class Scope(Model):
    """The nodes and UEs that a policy applies to. An absent list means all."""

    nodes: Annotated[tuple[_NodeName, ...], Field(min_length=1, max_length=4096)] | None = None
    """E2 node names, as e2mgr lists them."""
    ues: Annotated[tuple[_UeId, ...], Field(min_length=1, max_length=4096)] | None = None
    """UE ids, on each node in scope."""


class Policy(Model):
    """Overrides the xApp's settings for the nodes and UEs in scope."""

    scope: Scope = Scope()
    method: Method | None = None
    """The forecasting method. Only built-in methods are allowed."""
    report_period_ms: ReportPeriodMs | None = None
    """The period to subscribe with. It applies to whole nodes."""
    horizon_ms: HorizonMs | None = None
    """The forecast horizon."""
    observe_only: bool | None = None
    """Track and forecast, but send no control."""
    sounding_budget_ms: SoundingBudgetMs | None = None
    """The mean sounding period on nodes that obey a schedule. It applies to whole nodes."""

    @model_validator(mode="after")
    def _check_period_scope(self) -> Self:
        for name in "report_period_ms", "sounding_budget_ms":
            if getattr(self, name) is not None and self.scope.ues is not None:
                raise ValueError(f"{name} applies to whole nodes, so it cannot have scope.ues")
        return self


def build_policy_type() -> dict[str, Any]:
    """Return the document that creates the policy type in the A1 mediator."""
    return {
        "name": "beam-xapp",
        "description": "Chooses how beam-xapp forecasts and steers, for some nodes or UEs or all.",
        "policy_type_id": POLICY_TYPE_ID,
        "create_schema": Policy.build_draft7_schema(),
    }
