"""The reported metrics, and their means over seeds with confidence intervals."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95


class Metric(NamedTuple):
    title: str
    unit: str
    decimals: int
    """Decimal places in the report."""
    minimum: float = 0.0
    maximum: float = math.inf
    scale: float = 1.0
    """The factor from the value in the CSV files to the value in `unit`."""

    @property
    def axis_label(self) -> str:
        return f"{self.title} ({self.unit})"


METRICS = {
    "gain_loss_db": Metric("Gain loss", "dB", 3),
    "rmse_deg": Metric("RMSE", "°", 2),
    "p95_deg": Metric("p95 error", "°", 3),
    "snr_gain_db": Metric("SNR gain", "dB", 2, minimum=-math.inf),
    "alignment_rate": Metric("Alignment", "%", 1, maximum=1, scale=100),
    "throughput_mbps": Metric("Throughput", "Mbit/s", 1),
    "outage_rate": Metric("Outage", "%", 2, maximum=1, scale=100),
    "fallback_rate": Metric("Fallback", "%", 1, maximum=1, scale=100),
    "snr_db": Metric("SNR", "dB", 2, minimum=-math.inf),
    "sinr_db": Metric("SINR", "dB", 2, minimum=-math.inf),
    "rsrp_loss_db": Metric("RSRP loss", "dB", 3),
    "rsrp_loss_p95_db": Metric("p95 RSRP loss", "dB", 2),
    "sounding_period_ms": Metric("Sounding period", "ms", 1),
}
"""In the column order of the CSV files."""

DISPLAYED_METRICS = ("rsrp_loss_db", "rsrp_loss_p95_db", *list(METRICS)[:8])
"""The metrics of the report's score tables, in their order."""


class MeanEstimate(NamedTuple):
    """`mean` is NaN with no sample, and `ci95` is NaN with fewer than two."""

    mean: float
    ci95: float
    """The half-width of Student's t interval."""


def estimate_mean(samples: Iterable[float | None]) -> MeanEstimate:
    """The mean of the samples that are not None."""
    values = [value for value in samples if value is not None]
    return estimate_weighted_mean(values, [1] * len(values))


def estimate_weighted_mean(values: Sequence[float], weights: Sequence[int]) -> MeanEstimate:
    """m = Σwx / Σw, with the variance of a ratio estimator: n/(n-1) · Σw²(x-m)² / (Σw)²."""
    if (n := len(values)) < 2:
        return MeanEstimate(values[0] if values else math.nan, math.nan)
    x, w = np.array(values), np.array(weights) / sum(weights)
    mean = math.fsum(w * x)
    variance = n / (n - 1) * math.fsum((w * (x - mean)) ** 2)
    return MeanEstimate(mean, float(stdtrit(n - 1, (1 + CONFIDENCE) / 2)) * math.sqrt(variance))
