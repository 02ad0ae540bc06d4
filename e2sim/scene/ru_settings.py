"""The tables of a scenario that configure the O-RU."""

from typing import Annotated, Literal

from pydantic import Field

from e2sim.scene.settings import MAX_PERIOD_MS
from xapp.prediction.settings import WlrSettings
from xapp.validation import ANY_CASE, Model

MAX_LAYERS = 16


class RuSettings(Model):
    """Direction finding, and the O-RU's own tracking."""

    scan: Annotated[Literal["full", "windowed"], ANY_CASE] = "full"
    """Whether MUSIC searches everywhere, or around the forecast (eq. 24)."""
    half_width_deg: float = Field(default=10.0, ge=0.5, le=90)
    """Half the width of a windowed scan."""
    fallback: bool = True
    """Whether an unreliable windowed scan is repeated as a full scan."""
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    """A confidence below this triggers the fallback and the taper."""
    jump_deg: float = Field(default=10.0, gt=0, le=180)
    """A larger step between estimates triggers the fallback (eq. 26)."""
    residual_deg: float = Field(default=5.0, gt=0, le=180)
    """An estimate further than this from the forecast triggers the fallback (eq. 27)."""
    local_steering: Annotated[Literal["tracker", "wlr"], ANY_CASE] = "tracker"
    """What the O-RU steers by when no control is valid."""
    correct: bool = True
    """Whether newer soundings correct the controls that allow it."""
    adapt: bool = True
    """Whether measured SNR and SINR adapt the window length and the taper (section 3.4.5)."""
    wlr: WlrSettings = WlrSettings()
    """The O-RU's regression, until a subscription sets it."""


class BeamSettings(Model):
    """From angles to weights."""

    precoder: Annotated[Literal["auto", "matched", "zf", "mmse"], ANY_CASE] = "auto"
    """`auto` is the matched filter, with zero forcing for users that are close."""
    close_beamwidths: float = Field(default=3.0, ge=0, le=64)
    """Users within this many beamwidths of each other are close."""
    regularisation: float = Field(default=0.001, ge=1e-5, le=10)
    """Zero forcing's diagonal loading, as a share of the array gain."""
    layers: int = Field(default=8, ge=1, le=MAX_LAYERS)
    """UEs served in one slot. More UEs are served in round-robin order."""
    elevation_deg: float | None = Field(default=None, ge=-90, le=90)
    """A fixed vertical angle for a planar array's beams, in place of the tracked one."""
    taper: Annotated[Literal["auto", "never", "always"], ANY_CASE] = "auto"
    """When a Taylor taper widens the beam. `auto` is when the angle is uncertain."""
    side_lobe_db: float = Field(default=30.0, ge=15, le=60)
    """How far below the peak the taper puts the side lobes."""
    outage_db: float = Field(default=0.0, ge=-30, le=60)
    """A UE served at a lower SINR is in outage."""


class CodebookSettings(Model):
    """The DFT codebook that the other methods are compared with."""

    oversampling: int = Field(default=4, ge=1, le=16)
    """Beams per element: O₁ of a 3GPP type I codebook."""
    period_ms: int | None = Field(default=None, ge=1, le=MAX_PERIOD_MS)
    """Time between a UE's reports of its best beam. By default, the sounding period."""
    delay_ms: int = Field(default=8, ge=0, le=1000)
    """Time from a UE's measurement to the change of beam."""
