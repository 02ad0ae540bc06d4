"""An alpha-beta filter on the strongest path, as a per-UE forecaster.

cd examples && beam-xapp predict reports.csv --horizon-ms 100 --method alpha_beta:AlphaBeta
"""

import numpy as np

ALPHA, BETA = 0.7, 0.3


class AlphaBeta:
    """One instance tracks one UE."""

    def __init__(self) -> None:
        self.time_s: float | None = None
        self.aoa_deg, self.rate_dps, self.variance = 0.0, 0.0, 1.0

    def update(self, time_s: float, aoa_deg: np.ndarray, snr_db: np.ndarray) -> None:
        """Update with one sounding, whose paths are sorted strongest first."""
        if self.time_s is None:
            self.aoa_deg = aoa_deg[0]
        else:
            expected_deg, _ = self.predict(time_s)
            residual_deg = aoa_deg[0] - expected_deg
            self.aoa_deg = expected_deg + ALPHA * residual_deg
            self.rate_dps += BETA * residual_deg / (time_s - self.time_s)
            self.variance += 0.1 * (residual_deg**2 - self.variance)
        self.time_s = time_s

    def predict(self, time_s: float) -> tuple[float, float]:
        """Return the angle at `time_s` and its standard deviation, in degrees."""
        return self.aoa_deg + self.rate_dps * (time_s - self.time_s), self.variance**0.5
