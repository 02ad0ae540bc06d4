"""The controller's counters. They only increase."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from xapp.arrays import Records
from xapp.e2.stats import ERROR_BOUNDS_DEG, SOUNDING_COUNTS, SOUNDING_RESULTS, E2Stats
from xapp.e2.stats import Histogram as Histogram
from xapp.radio.scan import Scan


@dataclass(slots=True)
class Stats(E2Stats):
    """Every report is answered or dropped: `reports` = `controls` + the sum of `dropped`."""

    reports: int = 0
    controls: int = 0
    timed_controls: int = 0
    """Controls that answer no report: E2SM-RC's later changes of beam, and its releases."""
    dropped: Counter[str] = field(default_factory=Counter)
    """Reports with no control, by reason."""
    restored_ues: int = 0
    forecaster_faults: int = 0
    """Exceptions and invalid results from a user's forecaster."""
    sounding_counts: Records = field(default_factory=lambda: np.zeros(1, SOUNDING_COUNTS))

    @property
    def soundings(self) -> dict[str, int]:
        """UE soundings, by result."""
        return {result: int(self.sounding_counts[result][0]) for result in SOUNDING_RESULTS}

    @property
    def scans(self) -> dict[str, int]:
        """Valid soundings with a path, by the scan or fallback that produced them."""
        return {scan.name.lower(): int(self.sounding_counts["scans"][0, scan]) for scan in Scan}

    @property
    def forecast_error_deg(self) -> Histogram:
        """The error of each forecast against the nearest path of the UE's next sounding."""
        return self._get_error_histogram("nearest_error")

    @property
    def strongest_path_error_deg(self) -> Histogram:
        """The error against that sounding's strongest path, which shows a beam on a wrong path."""
        return self._get_error_histogram("strongest_error")

    def _get_error_histogram(self, name: str) -> Histogram:
        errors = self.sounding_counts[name][0]
        return Histogram(ERROR_BOUNDS_DEG, errors["counts"].tolist(), float(errors["total_deg"]))
