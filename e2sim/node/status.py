"""What `e2sim node --status` writes, and what it reads: one JSON object a line."""

from collections.abc import Mapping
from typing import Any, TypedDict

from pydantic import Field

from xapp.validation import Model

MAX_SHOWN_UES = 16
COLUMN_FIELDS = (
    "ue", "attach", "label", "x_m", "y_m", "drop_m", "blocked", "source", "true_deg",
    "measured_deg", "forecast_deg", "steered_deg", "true_elevation_deg", "measured_elevation_deg",
    "steered_elevation_deg",
)  # fmt: skip


class ArmTotals(TypedDict):
    """The sums of one arm. Totals of different nodes or times can be added and subtracted."""

    slots: int
    gain: float
    """The sum over those slots of the array gain, as a share of the ideal beam's."""
    rsrp_loss_db: float
    """The sum over those slots."""


class NodeStatus(TypedDict):
    """Counts are since the node started."""

    name: str
    time_s: float
    finished: bool
    behind_s: float
    connected: bool
    subscribers: list[str]
    indications: int
    controls_applied: int
    controls_refused: dict[str, int]
    dropped: dict[str, int]
    loop_ms: list[float]
    """From sounding to beam, for each control since the last line."""
    totals: dict[str, ArmTotals]
    scans: dict[str, int]
    sources: dict[str, int]
    fallbacks: int
    sounding_period_ms: float | None
    """The measured mean."""
    ues: list[dict[str, Any]]
    """The `UeView`s of the first `MAX_SHOWN_UES`."""
    ue_columns: dict[str, list[Any]]
    """For each of `COLUMN_FIELDS`, the values of all UEs."""


class BlockageCommand(Model):
    """Block a UE's direct path."""

    node: str = Field(max_length=64)
    ue: int = Field(ge=0, lt=1 << 32)
    attach: int | None = None
    """If given, the command does not apply to a later user of the same UE id."""
    seconds: float = Field(gt=0, le=600)

    def matches_any(self, ue_columns: Mapping[str, list[Any]]) -> bool:
        """Whether the command's user is among `ue_columns`."""
        users = zip(ue_columns["ue"], ue_columns["attach"], strict=True)
        return any(ue == self.ue and self.attach in (None, attach) for ue, attach in users)
