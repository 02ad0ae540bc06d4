"""A scikit-learn model as a batched forecaster. It regresses a UE's future rate on its past rates.

cd examples
beam-xapp replay run.pcap --export reports.csv
python learned.py reports.csv 100  # the horizon in ms; writes learned.pickle
beam-xapp predict other.csv --horizon-ms 100 --method learned:Learned
"""

import pickle
import sys
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import HuberRegressor

from xapp.api import Forecasts, Measurements

MODEL_PATH = Path(__file__).with_suffix(".pickle")
HISTORY_LENGTH = 8
MAX_RATE_DPS = 200.0  # a faster step is a change of path


def extract_features(history: np.ndarray) -> np.ndarray:
    """Return the rates between rows of (time_s, aoa_deg), newest first and padded with zeros."""
    steps = np.diff(history, axis=0)[::-1]
    rates_dps = steps[:, 1] / steps[:, 0]
    features = np.zeros(HISTORY_LENGTH - 1)
    features[: len(steps)] = np.where(np.abs(rates_dps) < MAX_RATE_DPS, rates_dps, 0)
    return features


def train_model(reports_csv: str, horizon_s: float) -> HuberRegressor:
    """Fit to the first path of each sounding, which is the strongest in an export."""
    soundings = pl.read_csv(reports_csv).unique(["ue", "time_s"], keep="first").sort("time_s")
    features, targets_dps = [], []
    for track in soundings.partition_by("ue"):
        history = track.select("time_s", "aoa_deg").to_numpy()
        future_deg = np.interp(history[:, 0] + horizon_s, *history.T, right=np.nan)
        for row in np.flatnonzero(~np.isnan(future_deg))[HISTORY_LENGTH:]:
            features.append(extract_features(history[row + 1 - HISTORY_LENGTH : row + 1]))
            targets_dps.append((future_deg[row] - history[row, 1]) / horizon_s)
    return HuberRegressor(fit_intercept=False, max_iter=500).fit(features, targets_dps)


class Learned:
    """One instance tracks all UEs of a node, so the model is called once per batch."""

    def __init__(self) -> None:
        self.model = pickle.loads(MODEL_PATH.read_bytes())
        self.histories: dict[int, deque] = defaultdict(lambda: deque(maxlen=HISTORY_LENGTH))
        self.rates_dps: dict[int, float] = {}

    def update_tracks(self, measurements: Measurements) -> None:
        """Update with at most one sounding per UE."""
        ue_indices = measurements.ue_index.tolist()
        samples = zip(measurements.time_s, measurements.aoa_deg[:, 0], strict=True)
        for ue_index, sample in zip(ue_indices, samples, strict=True):
            self.histories[ue_index].append(sample)
        features = [extract_features(np.array(self.histories[index])) for index in ue_indices]
        self.rates_dps.update(zip(ue_indices, self.model.predict(features), strict=True))

    def forecast_angles(self, ue_indices: np.ndarray, time_s: np.ndarray) -> Forecasts:
        """Forecast each UE at its time, without changing any state."""
        last_s, last_deg = np.transpose([self.histories[index][-1] for index in ue_indices])
        rates_dps, ahead_s = np.array([self.rates_dps[i] for i in ue_indices]), time_s - last_s
        # For Gaussian errors, the scale of the Huber loss is about 0.7 standard deviations.
        sigma_deg = self.model.scale_ / 0.7 * np.abs(ahead_s)
        return Forecasts.from_arrays(last_deg + rates_dps * ahead_s, sigma_deg)

    def remove_ues(self, ue_indices: np.ndarray) -> None:
        for ue_index in ue_indices:
            self.histories.pop(ue_index, None)
            self.rates_dps.pop(ue_index, None)


if __name__ == "__main__":
    MODEL_PATH.write_bytes(pickle.dumps(train_model(sys.argv[1], float(sys.argv[2]) / 1000)))
