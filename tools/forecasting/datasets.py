"""Soundings with their ground truth, the figures of a forecast on them, and single-path data."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tools.forecasting.routes import Sampling, compute_sine, generate_passes
from xapp.arrays import FloatArray, Records
from xapp.prediction.forecaster import Forecaster
from xapp.radio.forecasts import Forecasts
from xapp.radio.measurements import Measurements

UNSCORED_SOUNDINGS = 3
"""At the start of each pass."""
_MAX_LOSS_DB = 30.0


def compute_array_gain(sine_offset: FloatArray, antenna_count: int) -> FloatArray:
    """Return the normalised power pattern of a half-wavelength line array."""
    phase = (np.pi / 2 * sine_offset).astype(np.float32) + 1e-12  # NumPy vectorises float32 sines
    return np.asarray((np.sin(antenna_count * phase) / (antenna_count * np.sin(phase))) ** 2)


@dataclass(frozen=True)
class FutureChannel:
    """The mutually incoherent paths at each forecast's time, of shape (rows, paths)."""

    sine: FloatArray
    power: FloatArray
    """Relative to what the best beam at one of the paths receives."""
    antenna_count: int

    @functools.cached_property
    def strong_paths_deg(self) -> FloatArray:
        """The angles of shape (paths, rows), infinite for paths over 13 dB below the best beam."""
        return np.where(self.power > 0.05, np.degrees(np.arcsin(self.sine)), np.inf).T.copy()

    def compute_received_power(self, sine: FloatArray) -> FloatArray:
        gain = compute_array_gain(sine[:, None] - self.sine, self.antenna_count)
        return np.asarray(np.einsum("ij,ij->i", gain, self.power))


@dataclass(frozen=True, slots=True)
class Dataset:
    """The soundings of many passes, sorted by UE and time."""

    measurements: Measurements
    horizon_s: float
    true_deg: FloatArray
    """The future angle of the path of highest mean power. NaN rows are not scored."""
    noise_variance: FloatArray | None = None
    """Of single-path data."""
    channel: FutureChannel | None = None
    """Of multipath data."""

    def run_forecaster(self, forecaster: Forecaster) -> Forecasts:
        return forecaster.update_and_forecast(self.measurements, self.horizon_s)

    def compute_errors_deg(self, forecast_deg: FloatArray) -> FloatArray:
        """Return the absolute errors of the scored rows."""
        return np.abs(forecast_deg - self.true_deg)[~np.isnan(self.true_deg)]

    def compute_p95_deg(self, forecast_deg: FloatArray) -> float:
        return float(np.percentile(self.compute_errors_deg(forecast_deg), 95))

    def compute_loss_db(self, forecast_deg: FloatArray) -> float:
        """Return the mean RSRP loss. Single-path data are received with 64 antennas."""
        sine = np.sin(np.radians(forecast_deg))
        if self.channel is None:
            power = compute_array_gain(sine - np.sin(np.radians(self.true_deg)), 64)
        else:
            power = self.channel.compute_received_power(sine)
        loss_db = -10 * np.log10(power[~np.isnan(self.true_deg)] + 1e-30)
        return float(np.clip(loss_db, 0, _MAX_LOSS_DB).mean())

    def compute_pointing_errors(self, forecasts: Forecasts) -> tuple[FloatArray, FloatArray]:
        """Return the absolute error to the nearest strong path, and σ, of the scored rows."""
        is_scored = ~np.isnan(self.true_deg)
        error_deg = np.abs(forecasts.aoa_deg - self.true_deg)
        if self.channel is not None:
            nearest_deg = np.abs(self.channel.strong_paths_deg - forecasts.aoa_deg).min(axis=0)
            error_deg = np.minimum(error_deg, nearest_deg)
        return error_deg[is_scored], forecasts.sigma_deg[is_scored]

    def compute_coverage(self, forecasts: Forecasts) -> float:
        """Return how often ±1.96σ contains the truth."""
        error_deg, sigma_deg = self.compute_pointing_errors(forecasts)
        return float(np.mean(error_deg <= 1.96 * sigma_deg))


@dataclass(frozen=True, slots=True)
class SinglePathScene:
    """A direct path with white Gaussian noise on its angle."""

    sampling: Sampling
    noise_deg: float
    has_snr: bool = False
    """Whether reports have an SNR, with an offset of -4 to 8 dB, and more noise off broadside."""
    snr_error_db: float = 0.0
    """The standard deviation of a further offset for each pass; each report has a fifth of it."""
    step_deg: float = 0.0
    """The quantisation of the reported angles, if any."""

    def create_dataset(self, rng: Generator, routes: Sequence[FloatArray], size: int) -> Dataset:
        records: list[Records] = []
        truths, variances = [], []
        for ue_index, sector_pass in enumerate(generate_passes(rng, routes, self.sampling, size)):
            now_deg, future_deg = np.degrees(np.arcsin(compute_sine(sector_pass.position_m)))
            sigma_deg, snr_db = np.full(len(now_deg), self.noise_deg), None
            if self.has_snr:
                sigma_deg /= np.cos(np.radians(now_deg))
                snr_db = 20 * np.log10(0.07 / self.noise_deg) + rng.uniform(-4, 8) + 0 * now_deg
                if self.snr_error_db:
                    snr_db += self.snr_error_db * (rng.normal() + rng.normal(0, 0.2, len(snr_db)))
            aoa_deg, time_s = rng.normal(now_deg, sigma_deg), sector_pass.time_s
            if self.step_deg:
                aoa_deg = self.step_deg * np.round(aoa_deg / self.step_deg)
            records.append(Measurements.from_arrays(ue_index, time_s, aoa_deg, snr_db).records)
            future_deg[:UNSCORED_SOUNDINGS] = np.nan
            truths.append(future_deg)
            variances.append(sigma_deg**2)
        measurements, horizon_s = Measurements(np.concatenate(records)), self.sampling.horizon_s
        return Dataset(measurements, horizon_s, np.concatenate(truths), np.concatenate(variances))
