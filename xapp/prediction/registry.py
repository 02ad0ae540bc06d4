"""Creation of a forecaster from a method name, an import specification or a class."""

from xapp.errors import InputError
from xapp.prediction.adaptive.forecaster import AdaptiveForecaster
from xapp.prediction.custom.batched import BatchedForecaster
from xapp.prediction.custom.per_ue import PerUeForecaster
from xapp.prediction.forecaster import Forecaster
from xapp.prediction.imm import ImmForecaster
from xapp.prediction.loading import is_batched, load_forecaster_class, validate_forecaster_class
from xapp.prediction.names import METHODS, ImportSpec, MethodChoice
from xapp.prediction.paper.forecaster import PAPER_VARIANTS, PaperForecaster
from xapp.prediction.settings import PaperSettings

_DEFAULT_PAPER_SETTINGS = PaperSettings()


def create_forecaster(
    method: MethodChoice | type, paper: PaperSettings = _DEFAULT_PAPER_SETTINGS
) -> Forecaster:
    """Create a forecaster with no tracks. Only an `ImportSpec` causes an import, never a `str`."""
    if isinstance(method, ImportSpec):
        method = load_forecaster_class(method)
    if isinstance(method, type):
        validate_forecaster_class(method)
        return BatchedForecaster(method) if is_batched(method) else PerUeForecaster(method)
    if method == "adaptive":
        return AdaptiveForecaster()
    if method == "imm":
        return ImmForecaster()
    if method not in PAPER_VARIANTS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, got {method!r}")
    return PaperForecaster(PAPER_VARIANTS[method], paper)
