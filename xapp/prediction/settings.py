"""The choice of method, and the parameters that the paper leaves open."""

from typing import Annotated

from pydantic import AfterValidator, Field, GetPydanticSchema, WithJsonSchema

from xapp.prediction.names import DEFAULT_METHOD, METHODS, MethodChoice, parse_method
from xapp.validation import Model

MAX_WINDOW = 32

MethodSetting = Annotated[
    MethodChoice,
    GetPydanticSchema(lambda _, handler: handler(str)),
    AfterValidator(parse_method),
    WithJsonSchema({"type": "string", "pattern": f"^({'|'.join(METHODS)}|[^:]+:[^:]+)$"}),
]


class WlrSettings(Model):
    """Jump-clustered weighted linear regression (eq. 11 to 13)."""

    window: int = Field(default=5, ge=2, le=MAX_WINDOW)
    """Samples in the sliding window."""
    gamma: float = Field(default=0.5, ge=0, le=5)
    """Decay of the weights, per sample (eq. 12)."""
    jump_deg: float = Field(default=10.0, gt=0, le=180)
    """A step between samples beyond this starts a new cluster."""


class PaperSettings(WlrSettings):
    """DE-ACSW-R as printed, and the methods that are parts of it."""

    alpha: float = Field(default=5.0, gt=0, le=1000)
    """Kernel width at zero curvature, in samples (eq. 19)."""
    beta: float = Field(default=1.0, ge=0, le=1000)
    """Kernel width added per degree of curvature (eq. 19)."""
    c: float = Field(default=100.0, gt=0, le=1e5)
    """The SVR's penalty C (eq. 15)."""
    epsilon_deg: float = Field(default=0.01, ge=0, le=10)
    """Half-width of the SVR's insensitive tube (eq. 16)."""
    out_of_sample: bool = False
    """Weigh the line and the SVR by their errors on samples that they had not seen (eq. 21)."""
    svr_window: int | None = Field(default=None, ge=2, le=MAX_WINDOW)
    """Samples in the SVR's window. Unset, it is `window`."""
    selection_margin_deg2: float | None = Field(default=None, ge=0, le=1e4)
    """If the two MSEs differ by this much, use only the better model. Unset, always fuse."""
    snr_weight: float = Field(default=0.0, ge=0, lt=1)
    """The SNR's part in each predictor's confidence, the γ of eq. 23."""


class ForecastSettings(Model):
    """Which method forecasts, and with what parameters."""

    method: MethodSetting = DEFAULT_METHOD
    """The forecasting method: a built-in name, or `module:Class` for your own."""
    paper: PaperSettings = PaperSettings()
    """The paper's open parameters. `beam-xapp tune` fits them."""
    site_model: bool = True
    """Correct the method adaptive with what followed for the cell's earlier users."""
    site_svr: bool = True
    """Fit the site model's SVR. Without it, the model uses only its nearest neighbours."""
