"""Validation of the arguments that select a forecaster."""

from collections.abc import Mapping

from xapp.errors import InputError
from xapp.prediction.names import MethodChoice
from xapp.prediction.settings import ForecastSettings, PaperSettings
from xapp.prediction.site.offline import SiteModels


def validate_method(
    method: str | type, paper: Mapping[str, float] | None, source: str
) -> tuple[MethodChoice | type, PaperSettings]:
    """Accept a built-in name, `module:Class` or a class, and overrides of `PaperSettings`."""
    if isinstance(method, type):
        return method, ForecastSettings.validate_input({"paper": paper or {}}, source).paper
    settings = ForecastSettings.validate_input({"method": method, "paper": paper or {}}, source)
    return settings.method, settings.paper


def select_site_models(site_model: SiteModels | bool) -> SiteModels | None:
    if isinstance(site_model, SiteModels):
        return site_model
    if not isinstance(site_model, bool):
        raise InputError(
            f"site_model must be True, False or a SiteModels, got {type(site_model).__name__}; "
            "SiteModels.load reads a file"
        )
    return SiteModels(is_retained=False) if site_model else None
