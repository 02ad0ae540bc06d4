"""The scikit-learn peer: a direct per-UE implementation of the paper's method."""

from collections.abc import Callable
from itertools import cycle, islice

import numpy as np
from sklearn.svm import SVR

from e2sim.analysis.bench.workload import generate_soundings
from xapp.arrays import FloatArray

NAME = "scikit-learn per UE"
_WINDOW = 5


def forecast_next_angle(window_deg: FloatArray) -> float:
    """One step ahead, by one `polyfit` and one SVR fit and predict."""
    t = np.arange(_WINDOW, dtype=float)
    line = np.polyfit(t, window_deg, 1, w=np.exp(0.25 * (t - t[-1])))
    sigma = 5 + abs(window_deg[-1] - 2 * window_deg[-2] + window_deg[-3])
    svr = SVR(C=100, epsilon=0.01, gamma=1 / (2 * sigma**2)).fit(t[:, None], window_deg)
    times = np.arange(_WINDOW + 1, dtype=float)
    fits = np.array([np.polyval(line, times), svr.predict(times[:, None])])
    mse = np.mean((fits[:, :-1] - window_deg) ** 2, axis=1)
    weights = np.where(mse == mse.min(), 0.65, 0.35) / (mse + 1e-6)
    return float(weights @ fits[:, -1] / weights.sum())


def create_job() -> Callable[[], float]:
    """A job that forecasts for the next UE, on a window of the workload's strongest path."""
    angles_deg = np.array(
        [records["aoa_deg"][:, 0] for records in islice(generate_soundings(128), _WINDOW)]
    )
    windows = cycle(angles_deg.T[np.isfinite(angles_deg).all(axis=0)].astype(float))
    return lambda: forecast_next_angle(next(windows))
