"""Synthetic traffic past a site: curved routes, slow zones, blockers and wall reflections."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

STEP_S = 0.08
HEADWAY_S = 2.0
ANTENNA_COUNT = 32


@dataclass(frozen=True)
class Traffic:
    """A row for each UE and step, sorted by UE. The path arrays have a column for each path."""

    time_s: np.ndarray
    ue: np.ndarray
    aoa_deg: np.ndarray
    power_db: np.ndarray

    def create_reports(self, period_steps=1, seed=0):
        """The columns of a reports CSV, with noise that falls with the SNR."""
        age = np.arange(len(self.ue)) - np.searchsorted(self.ue, self.ue)
        is_seen = (self.power_db > -3) | (self.power_db == self.power_db.max(1, keepdims=True))
        rows, paths = np.nonzero(is_seen & (age % period_steps == 0)[:, None])
        aoa_deg, snr_db = self.aoa_deg[rows, paths], self.power_db[rows, paths]
        sigma_deg = (0.02 + 0.1 * 10 ** (-snr_db / 20)) / np.cos(np.radians(aoa_deg))
        aoa_deg = np.clip(np.random.default_rng(seed).normal(aoa_deg, sigma_deg), -89, 89)
        return {
            "time_s": self.time_s[rows],
            "ue": self.ue[rows],
            "aoa_deg": aoa_deg.round(4),
            "snr_db": snr_db.round(2),
        }

    def compute_losses_db(self, rows, steered_deg):
        """The power that a beam at `steered_deg` loses against one at the strongest path."""
        strongest_deg = self.aoa_deg[rows, self.power_db[rows].argmax(1)]
        losses_db = self._compute_power_db(rows, strongest_deg)
        return np.clip(losses_db - self._compute_power_db(rows, steered_deg), 0, 30)

    def compute_forecast_loss_db(self, forecasts, horizon_s, ues):
        """The mean loss of the output of `xapp.api.forecast`, for the UEs in the range `ues`."""
        keys = self.ue * 10**6 + np.rint(self.time_s / STEP_S)
        targets = forecasts["ue"] * 10**6 + np.rint((forecasts["time_s"] + horizon_s) / STEP_S)
        is_scored = np.isin(targets, keys) & np.isin(forecasts["ue"], ues)
        rows = np.searchsorted(keys, targets[is_scored])
        return self.compute_losses_db(rows, forecasts["predicted_deg"][is_scored]).mean()

    def _compute_power_db(self, rows, steered_deg):
        sines = np.sin(np.radians(steered_deg))[:, None] - np.sin(np.radians(self.aoa_deg[rows]))
        gains = (np.sinc(ANTENNA_COUNT * sines / 2) / np.sinc(sines / 2)) ** 2
        return 10 * np.log10((10 ** (self.power_db[rows] / 10) * gains).sum(1))


def generate_traffic(site_seeds, seed=0):
    """One UE for each of `site_seeds`. UEs with equal seeds share three routes and the blockers."""
    rng, parts = np.random.default_rng(seed), []
    for ue, site_seed in enumerate(site_seeds):
        site_rng = np.random.default_rng(site_seed)
        routes = [_create_route(site_rng) for _ in range(3)]
        position_m = _sample_route(rng, *routes[rng.integers(3)])
        aoa_deg, power_db = _trace_paths(position_m, site_rng)
        time_s = (HEADWAY_S * ue + STEP_S * np.arange(len(aoa_deg))).round(3)
        parts.append((time_s, np.full(len(time_s), ue), aoa_deg, rng.normal(power_db, 1.5)))
    return Traffic(*map(np.concatenate, zip(*parts, strict=True)))


def _create_route(rng):
    x_m = rng.choice([-1, 1]) * np.array([-70, -30, rng.uniform(-5, 5), 25, rng.uniform(30, 70)])
    y_m = rng.uniform(20, 70) + rng.uniform([-8, 0, -3, -10, -8], [8, 0, 3, 15, 40])
    distance_m = np.r_[0, np.cumsum(np.hypot(np.diff(x_m), np.diff(y_m)))]
    return CubicSpline(distance_m, np.c_[x_m, y_m]), rng.uniform(0.2, 0.8) * distance_m[-1]


def _sample_route(rng, route, slow_zone_m):
    speed_mps, slowdown, phase = rng.uniform([8, 0.3, 0], [14, 0.7, 2 * np.pi])
    distances_m = [rng.uniform(0, 4)]
    while distances_m[-1] < route.x[-1]:
        factor = 1 - slowdown * np.exp(-(((distances_m[-1] - slow_zone_m) / 10) ** 2))
        factor *= 1 + 0.08 * np.sin(phase + 0.05 * len(distances_m))
        distances_m.append(distances_m[-1] + STEP_S * speed_mps * factor)
    return route(distances_m[:-1]) + rng.normal(0, 0.7, 2)


def _trace_paths(position_m, site_rng):
    """The direct path and its images in three walls. Three sectors block the direct path."""
    mirrors = np.array([[1, 1], [-1, 1], [-1, 1], [1, -1]])
    images_m = position_m[:, None] * mirrors + [[0, 0], [180, 0], [-190, 0], [0, 260]]
    aoa_deg = np.degrees(np.arctan2(images_m[..., 0], images_m[..., 1]))
    power_db = 54 - 20 * np.log10(np.linalg.norm(images_m, axis=-1)) - [0, 2, 4, 5]
    for start_deg, width_deg in site_rng.uniform([-55, 6], [45, 14], (3, 2)):
        depth_deg = np.minimum(aoa_deg[:, 0] - start_deg, start_deg + width_deg - aoa_deg[:, 0])
        power_db[:, 0] -= 25 * np.clip(depth_deg, 0, 1)
    return aoa_deg, power_db
