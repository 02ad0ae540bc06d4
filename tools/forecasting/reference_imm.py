"""A textbook IMM that shares no code with the product, and a search of its parameters.

It has one constant-velocity and two constant-acceleration filters, and is given the true noise.
"""

import numpy as np
from scipy.optimize import minimize

from tools.forecasting.datasets import Dataset
from xapp.arrays import FloatArray, Records
from xapp.jit import jit

_MODEL_COUNT = 3


@jit
def _mix_estimates(x: FloatArray, p: FloatArray, weights: FloatArray) -> tuple[FloatArray, ...]:
    mean, covariance = np.zeros(3), np.zeros((3, 3))
    for m in range(_MODEL_COUNT):
        mean += weights[m] * x[m]
    for m in range(_MODEL_COUNT):
        for i, j in np.ndindex(3, 3):
            outer = (x[m, i] - mean[i]) * (x[m, j] - mean[j])
            covariance[i, j] += weights[m] * (p[m, i, j] + outer)
    return mean, covariance


@jit
def _step_filter(
    x: FloatArray, p: FloatArray, order: int, density: float, t: float, z: float, r: float
) -> tuple[FloatArray, FloatArray, float]:
    """Return the new mean and covariance, and the likelihood of the sample z of variance r."""
    a = order - 1.0
    f = np.array(((1.0, t, a * t * t / 2), (0.0, 1.0, a * t), (0.0, 0.0, a)))
    taylor = (t * t / 2, t, 1.0) if order == 2 else (t, 1.0, 0.0)
    x, p = f @ x, f @ p @ f.T
    for i, j in np.ndindex(order + 1, order + 1):
        p[i, j] += density * t * taylor[i] * taylor[j] / (2 * order - i - j + 1)
    s, innovation = p[0, 0] + r, z - x[0]
    likelihood = np.exp(-0.5 * innovation**2 / s) / np.sqrt(s)
    return x + p[0] * (innovation / s), p - np.outer(p[0], p[0]) / s, likelihood


@jit
def _run_imm(
    rows: Records, variance: FloatArray, horizon_s: float, parameters: FloatArray
) -> FloatArray:
    densities, (switch_hz, rate_variance, accel_variance) = parameters[:3], parameters[3:]
    x, p = np.zeros((_MODEL_COUNT, 3)), np.zeros((_MODEL_COUNT, 3, 3))
    mu, forecast_deg = np.ones(_MODEL_COUNT), np.empty(len(rows))
    for n in range(len(rows)):
        z = forecast_deg[n] = rows[n].aoa_deg[0]
        if n == 0 or rows[n].ue_index != rows[n - 1].ue_index:
            x[:], p[:], mu[:] = 0.0, 0.0, 1 / _MODEL_COUNT
            x[:, 0], p[:, 0, 0] = z, variance[n]
            p[:, 1, 1], p[1:, 2, 2] = rate_variance, accel_variance
            continue
        t = rows[n].time_s - rows[n - 1].time_s
        stay_probability = np.exp(-t * switch_hz)
        old_x, old_p, old_mu = x.copy(), p.copy(), mu.copy()
        for m in range(_MODEL_COUNT):
            inflow = old_mu * (1 - stay_probability) / _MODEL_COUNT
            inflow[m] += old_mu[m] * stay_probability
            mean, covariance = _mix_estimates(old_x, old_p, inflow / inflow.sum())
            step = _step_filter(mean, covariance, min(m + 1, 2), densities[m], t, z, variance[n])
            x[m], p[m], mu[m] = step[0], step[1], inflow.sum() * step[2] + 1e-200
        mu /= mu.sum()
        forecast_deg[n] = np.sum(mu * (x[:, 0] + horizon_s * (x[:, 1] + horizon_s / 2 * x[:, 2])))
    return forecast_deg


def forecast_with_fitted_imm(dataset: Dataset) -> FloatArray:
    """Return the forecasts of the IMM whose parameters do best on this single-path dataset."""
    if (variance := dataset.noise_variance) is None:
        raise ValueError("the reference IMM needs a dataset with noise_variance")

    def run_imm(log_parameters: FloatArray) -> FloatArray:
        records = dataset.measurements.records
        return _run_imm(records, variance, dataset.horizon_s, np.exp(log_parameters))

    def compute_cost(log_parameters: FloatArray) -> float:
        forecast_deg = run_imm(log_parameters)
        loss_db = dataset.compute_loss_db(forecast_deg)
        return float(np.log(dataset.compute_p95_deg(forecast_deg)) + 0.5 * np.log(loss_db))

    grid = [
        np.log([a, b, 30 * b, 0.5, 100, 30]) for a in (0.1, 3, 100) for b in (0.3, 10, 300, 5e3)
    ]
    start = min(grid, key=compute_cost)
    options = {"maxfev": 70, "initial_simplex": np.r_[[start], start + 1.5 * np.eye(6)]}
    return run_imm(minimize(compute_cost, start, method="Nelder-Mead", options=options).x)
