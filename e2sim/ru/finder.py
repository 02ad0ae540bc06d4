"""The O-RU's direction finding: windowed or full MUSIC, the fallback, and interferers."""

import math

import numpy as np

from e2sim.ru.fallback import remove_interferers
from e2sim.ru.music import ESTIMATE, Estimator
from e2sim.ru.precoding import Interferers
from e2sim.ru.resolution import create_aperture
from e2sim.scene.scenario import Scenario
from xapp.arrays import ComplexArray, FloatArray, IntArray, Records


class DirectionFinder:
    """Estimates the paths of UEs from their snapshots."""

    def __init__(self, scenario: Scenario) -> None:
        settings, geometry = scenario.ru, scenario.array.geometry
        self._half_width_deg = settings.half_width_deg
        self._aperture = create_aperture(scenario)
        self._estimator = Estimator.from_geometry(geometry)
        self._interference_estimator = Estimator.from_geometry(geometry)
        self._interferers: Records = np.zeros(1, ESTIMATE)
        self.windowed = settings.scan == "windowed"
        self.interferers: Interferers = np.empty(0), np.empty(0), np.empty(0)
        self.noise_rise_db = 0.0
        """Interference plus noise over noise, at one element."""

    def estimate_interferers(self, snapshots: ComplexArray) -> None:
        """Find the interferers in the snapshots of a pilot that no UE uses."""
        self._interferers = self._interference_estimator.estimate(snapshots, np.zeros(1, np.int64))
        estimate = self._interferers[0]
        count = estimate["paths"]
        inr = 10 ** (estimate["snr_db"][:count] / 10)
        self.interferers = estimate["aoa_deg"][:count], estimate["elevation_deg"][:count], inr
        self.noise_rise_db = 10 * math.log10(1 + inr.sum())

    def remove_ue(self, ue_index: int) -> None:
        self._estimator.reset_track(ue_index)

    def estimate_paths(
        self, snapshots: ComplexArray, ue_indices: IntArray, centre_deg: FloatArray | None
    ) -> Records:
        """One ESTIMATE for each UE, from a window about `centre_deg` where that is not NaN."""
        return self._remove_interferers(
            self._estimator.estimate(snapshots, ue_indices, centre_deg, self._half_width_deg)
        )

    def rescan_paths(self, ue_indices: IntArray) -> Records:
        """ESTIMATE records from a full scan of these UEs' latest snapshots."""
        return self._remove_interferers(self._estimator.rescan(ue_indices))

    def _remove_interferers(self, estimates: Records) -> Records:
        if self._interferers["paths"][0]:
            remove_interferers(estimates, self._interferers, self._aperture)
        return estimates
