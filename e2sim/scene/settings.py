"""The tables of a scenario that describe the array and the channel."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from e2sim.scene.users import DurationRange
from xapp.errors import InputError
from xapp.radio.geometry import MAX_CHANNELS, ArrayGeometry
from xapp.validation import ANY_CASE, Model

SLOT_S = 0.001
TIME_TOLERANCE_S = 1e-9
MAX_REFLECTIONS = 7
MAX_INTERFERERS = 4
MAX_PERIOD_MS = 2560
MIN_ELEMENTS = 8
MIN_SNR_DB, MAX_SNR_DB = -30, 60

LIGHT_MPS = 299_792_458.0
BOLTZMANN_J_PER_K = 1.380649e-23


class ArraySettings(Model):
    """A uniform planar array with half a wavelength between elements. A line array is one row."""

    antennas: int = Field(default=16, ge=2, le=MAX_CHANNELS)
    """Columns."""
    rows: int = Field(default=1, ge=1, le=MAX_CHANNELS // 2)
    """Rows. With more than one, beams are steered in both angles."""
    polarisations: int = Field(default=1, ge=1, le=2)
    """With 2, each position has an element at +45° and one at -45°."""
    element: Annotated[Literal["isotropic", "tr38901"], ANY_CASE] = "isotropic"
    """The elements' pattern. That of 3GPP TR 38.901 has a gain of 8 dBi and a width of 65°."""
    height_m: float = Field(default=20.0, ge=0, le=1000)
    """Height above the ground."""
    gain_error_db: float = Field(default=0.0, ge=0, le=10)
    """Standard deviation of each element's gain, which the O-RU does not know."""
    phase_error_deg: float = Field(default=0.0, ge=0, le=180)
    """Standard deviation of each element's phase, which the O-RU does not know."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.geometry.element_count < MIN_ELEMENTS or self.geometry.channel_count > MAX_CHANNELS:
            raise ValueError(
                f"expected rows × antennas of at least {MIN_ELEMENTS}, and rows × antennas × "
                f"polarisations of at most {MAX_CHANNELS}, got {self.rows} × {self.antennas} × "
                f"{self.polarisations}"
            )
        return self

    @property
    def geometry(self) -> ArrayGeometry:
        return ArrayGeometry(self.antennas, self.rows, self.polarisations)


class SoundingSettings(Model):
    """The uplink pilots from which the O-RU estimates angles."""

    period_ms: int = Field(default=10, ge=1, le=MAX_PERIOD_MS)
    """Time between a UE's soundings. For a schedule that varies it, the budget, as a mean."""
    schedule: Annotated[Literal["fixed", "xapp"], ANY_CASE] = "fixed"
    """With `xapp`, each control sets its UE's next sounding in the arm `xapp`."""
    tracker_schedule: Annotated[Literal["fixed", "adaptive"], ANY_CASE] = "fixed"
    """With `adaptive`, the arm `ru_tracker` sounds a UE when its own uncertainty is high."""
    collapse_db: float = Field(default=8.0, ge=1, le=200)
    """Under either of those, a drop of a beam's power beyond this triggers an early sounding."""
    snapshots: int = Field(default=100, ge=20, le=1000)
    """Pilot subcarriers in a sounding, spread evenly over the band."""


class LinkBudgetSettings(Model):
    """The link budget, used where `channel.snr_db` is absent."""

    transmit_dbm: float = Field(default=23.0, ge=-50, le=60)
    """The UE's power."""
    exponent: float = Field(default=2.2, ge=1.5, le=6)
    """The path loss exponent, from the free-space loss at 1 m."""
    temperature_k: float = Field(default=290.0, ge=1, le=10_000)
    """T in kTB."""
    noise_figure_db: float = Field(default=10.0, ge=0, le=30)
    """The receiver's noise figure."""

    @property
    def transmit_w(self) -> float:
        return math.pow(10, self.transmit_dbm / 10 - 3)


class ChannelSettings(Model):
    """A direct path, and reflections with their own angles, delays and Rayleigh fading."""

    carrier_ghz: float = Field(default=5.9, ge=0.1, le=100)
    """Carrier frequency."""
    bandwidth_mhz: float = Field(default=20.0, ge=0.1, le=2000)
    """Bandwidth."""
    snr_db: float | None = Field(default=None, ge=MIN_SNR_DB, le=MAX_SNR_DB)
    """SNR of the unblocked direct path at one element. Absent, the link budget sets it."""
    budget: LinkBudgetSettings = LinkBudgetSettings()
    reflections: int = Field(default=3, ge=0, le=MAX_REFLECTIONS)
    """Reflected paths of each UE."""
    scatter: float = Field(default=0.2, ge=0, le=100)
    """Their total mean power over the direct path's: 0.2 is mild, 0.8 is rich."""
    decay_db: float = Field(default=3.0, ge=0, le=30)
    """The power step between successive reflections."""
    spread_deg: float = Field(default=60.0, ge=0, le=85)
    """Reflections come from within this angle of broadside."""
    moving_share: float = Field(default=0.25, ge=0, le=1)
    """The probability that a reflection moves with the UE, as its mirror image in a wall."""
    delay_spread_ns: float = Field(default=300.0, ge=0, le=10_000)
    """Mean of the exponential gaps between the paths' delays. At 0 the paths are coherent."""

    @property
    def bandwidth_hz(self) -> float:
        return self.bandwidth_mhz * 1e6

    @property
    def wavelength_m(self) -> float:
        return LIGHT_MPS / (self.carrier_ghz * 1e9)

    @property
    def noise_w(self) -> float:
        """kTB times the noise figure."""
        ktb_w = BOLTZMANN_J_PER_K * self.budget.temperature_k * self.bandwidth_hz
        return ktb_w * math.pow(10, self.budget.noise_figure_db / 10)

    def compute_snr_model(self) -> tuple[float, float]:
        """The direct path's linear SNR at 1 m, and the path loss exponent."""
        if self.snr_db is not None:
            return math.pow(10, self.snr_db / 10), 0.0
        received_w = self.budget.transmit_w * (self.wavelength_m / (4 * math.pi)) ** 2
        return received_w / self.noise_w, self.budget.exponent

    def compute_path_power_scale(self, median_power: float) -> float:
        """The SNR of a paths file's |gain|² of 1. `median_power` is of its strongest paths."""
        if self.snr_db is not None:
            return math.pow(10, self.snr_db / 10) / median_power
        scale = self.budget.transmit_w / self.noise_w
        if not MIN_SNR_DB <= (snr_db := 10 * math.log10(scale * median_power)) <= MAX_SNR_DB:
            raise InputError(
                f"the link budget gives the paths a median SNR of {snr_db:.0f} dB, outside "
                f"{MIN_SNR_DB} to {MAX_SNR_DB}; set channel.snr_db if their gains are normalised"
            )
        return scale


class BlockageSettings(Model):
    """Obstacles that cross the direct path."""

    per_minute: float = Field(default=0.0, ge=0, le=600)
    """How often each UE is blocked at random, per minute of clear path."""
    duration_s: DurationRange = (0.3, 1.0)
    """How long a random blockage lasts."""
    depth_db: float = Field(default=20.0, ge=0, le=100)
    """The attenuation of a blocked direct path."""
    ramp_ms: float = Field(default=30.0, ge=0, le=10_000)
    """The rise and fall time of that attenuation."""


class InterfererSettings(Model):
    """A wideband source from another cell, at a fixed angle or oscillating about it."""

    aoa_deg: float = Field(ge=-90, le=90)
    """Its mean angle."""
    elevation_deg: float = Field(default=0.0, ge=-90, le=90)
    """Its vertical angle."""
    inr_db: float = Field(default=10.0, ge=-30, le=60)
    """Its power over the noise at one element."""
    swing_deg: float = Field(default=0.0, ge=0, le=90)
    """The amplitude of its sinusoidal motion."""
    period_s: float = Field(default=10.0, ge=0.01, le=1e6)
    """The period of that motion."""

    @model_validator(mode="after")
    def _check_sector(self) -> Self:
        if abs(self.aoa_deg) + self.swing_deg > 90:
            raise ValueError("expected aoa_deg ± swing_deg to stay within ±90 degrees")
        return self
