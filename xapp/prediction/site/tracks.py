"""The site model's state for each UE of one forecaster."""

import math

import numpy as np

from xapp.arrays import FloatArray, IntArray
from xapp.prediction.site.correction import correct_rows
from xapp.prediction.site.model import SiteModel
from xapp.prediction.site.risk import refine_losses
from xapp.prediction.site.state import UE_STATE
from xapp.radio.forecasts import Forecasts
from xapp.radio.measurements import Measurements


class SiteTracks:
    """Connects a forecaster's UE indices, which must be below `capacity`, to a cell's model."""

    def __init__(self, model: SiteModel, capacity: int = 0) -> None:
        self.model = model
        self._ues = np.zeros(capacity, UE_STATE)

    def set_capacity(self, capacity: int) -> None:
        self._ues.resize(capacity, refcheck=False)  # no view of it outlives a call

    def reserve_capacity(self, min_capacity: int) -> None:
        if min_capacity > len(self._ues):
            self.set_capacity(2 * min_capacity)

    def remove_ues(self, ue_indices: IntArray) -> None:
        self._ues["smoothed"]["sounding_count"][ue_indices] = 0

    def move_ues(self, source_indices: IntArray, target_indices: IntArray) -> None:
        self._ues[target_indices] = self._ues[source_indices]
        self.remove_ues(source_indices)

    def update_and_correct(
        self, measurements: Measurements, forecasts: Forecasts, horizon_s: float, span_s: float
    ) -> None:
        """Learn from each row, and correct in place the tracker's forecast after it."""
        self.model.update_batch(self._ues, measurements, forecasts, horizon_s, span_s)

    def update_tracks(self, measurements: Measurements, forecasts: Forecasts) -> None:
        """Learn from each row. Only the tracker's state is read from `forecasts`."""
        self.model.update_batch(self._ues, measurements, forecasts, math.nan, 0.0)

    def correct_forecasts(
        self,
        ue_indices: IntArray,
        forecasts: Forecasts,
        horizons_s: FloatArray,
        spans_s: FloatArray,
        *,
        is_learning: bool,
    ) -> None:
        """Correct in place forecasts for horizons after each UE's newest sounding.

        With `is_learning` they are scored later. Without it, this changes no state.
        """
        correct_rows(
            self.model.state, self._ues, *self.model.predictors, ue_indices, forecasts.records,
            horizons_s, spans_s, forecasts.has_elevation, is_learning,
        )  # fmt: skip

    def refine_losses(self, ue_indices: IntArray, lags_s: FloatArray, losses: FloatArray) -> None:
        """Revise in place the tracker's expected losses, of shape (UEs, lags), from 0 to 1."""
        memory = self.model.predictors.memory
        refine_losses(self.model.state, self._ues, memory, ue_indices, lags_s, losses)
