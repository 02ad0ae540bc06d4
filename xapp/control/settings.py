"""The settings of the controller, which policies can override."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from xapp.e2.rc.settings import BeamGridSettings
from xapp.files.text import read_json_object
from xapp.prediction.names import MethodChoice
from xapp.prediction.settings import ForecastSettings, WlrSettings

ReportPeriodMs = Annotated[int, Field(ge=1, le=1000)]
SoundingBudgetMs = Annotated[float, Field(ge=10, le=2560)]
HorizonMs = Annotated[float, Field(ge=0, le=2000)]


class ControlSettings(ForecastSettings):
    """The forecasting method, and how its forecasts become controls."""

    report_period_ms: ReportPeriodMs = 10
    """The period to subscribe with. A node reports no more often than it sounds."""
    horizon_ms: HorizonMs | None = None
    """The forecast horizon. Unset, it is the measured loop delay plus half a report period."""
    observe_only: bool = False
    """Track and forecast, but send no control."""
    sounding_budget_ms: SoundingBudgetMs | None = None
    """The mean sounding period on nodes that obey a schedule. Unset, it is each node's own."""
    full_scan_deg: Annotated[float, Field(gt=0, le=180)] | None = None
    """Command a full scan for a UE whose forecast error or deviation exceeds this."""
    beam_grids: Annotated[tuple[BeamGridSettings, ...], Field(max_length=16)] = ()
    """The beam directions of the nodes that offer only E2SM-RC."""
    ue_timeout_s: float = Field(default=10.0, ge=0.1, le=600)
    """A UE that has no sounding for this long is removed."""
    max_nodes: int = Field(default=256, ge=1, le=4096)
    """Reports from further nodes are dropped."""
    max_ues: int = Field(default=32768, ge=1, le=1 << 20)
    """Soundings of further UEs, counted over all nodes, are dropped."""

    @property
    def wlr(self) -> WlrSettings:
        """The parameters of the line that the O-RU fits."""
        return WlrSettings(**self.paper.model_dump(include=set(WlrSettings.model_fields)))


def apply_overrides(
    base: ControlSettings, file: Path | None, method: MethodChoice | None
) -> ControlSettings:
    """Apply the keys of a `--settings` file to `base`, and then `--method`."""
    values = _merge_nested(base.model_dump(), read_json_object(file) if file else {})
    return ControlSettings.validate_input(
        values | ({"method": method} if method else {}), str(file)
    )


def _merge_nested(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merge_nested(base.get(key), value) for key, value in override.items()}
