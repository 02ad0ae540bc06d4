"""The arrays into which a service model unpacks each report."""

import numpy as np

from xapp.arrays import IntArray
from xapp.e2.service_model import MAX_BATCH_SIZE
from xapp.radio.measurements import MEASUREMENT, Measurements


class MeasurementBuffer:
    """Reused for every report, because allocation is a large part of a small report's cost."""

    def __init__(self, has_wlr: bool) -> None:
        self.ue_keys = np.zeros(MAX_BATCH_SIZE, np.int64)
        self.records = np.zeros(MAX_BATCH_SIZE, MEASUREMENT)
        self._has_wlr = has_wlr
        self._batch = self.ue_keys[:0], Measurements(self.records[:0], False, has_wlr)

    def get_batch(self, count: int, has_elevation: bool) -> tuple[IntArray, Measurements]:
        """Return views of the first `count` rows."""
        ue_keys, measurements = self._batch
        if count != len(ue_keys) or has_elevation != measurements.has_elevation:
            measurements = Measurements(self.records[:count], has_elevation, self._has_wlr)
            self._batch = self.ue_keys[:count], measurements
        return self._batch
