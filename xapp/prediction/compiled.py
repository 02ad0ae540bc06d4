"""The base of the built-in methods, whose state is held in arrays of records."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import IntArray, Record, Records
from xapp.jit import jit_inline, jit_no_alloc
from xapp.prediction.forecaster import Forecaster
from xapp.prediction.trajectory import HORIZONTAL
from xapp.radio.forecasts import FORECAST, Forecasts
from xapp.radio.measurements import Measurements

_MAX_SPARE_TRACKS = 64

QUERY = np.dtype([("ue_index", np.int64), ("time_s", np.float64), ("span_s", np.float64)])
"""The arguments of `forecast_angles` for one UE."""


@jit_no_alloc
def _find_index_range(measurements: Records) -> tuple[int, int]:
    lowest = highest = 0
    for measurement in measurements:
        lowest, highest = min(lowest, measurement.ue_index), max(highest, measurement.ue_index)
    return lowest, highest


@jit_inline
def get_angle_deg(measurement: Record, axis: int, path_index: int) -> float:
    """Return one cone angle of one path of a MEASUREMENT."""
    angles_deg = measurement.aoa_deg if axis == HORIZONTAL else measurement.elevation_deg
    angle_deg: float = angles_deg[path_index]
    return angle_deg


@jit_inline
def has_track(tracks: Records, ue_index: int) -> bool:
    """Return whether `ue_index` names an active track."""
    return 0 <= ue_index < len(tracks) and tracks[ue_index].is_active


class CompiledForecaster(Forecaster):
    """Each UE has one track record, and one axis record for each measured cone angle.

    A track record has the field `is_active`. All bytes of an unused record are zero. A change of
    `Measurements.has_elevation` means a different array, so it deletes all tracks.
    """

    def __init__(self, track_dtype: np.dtype[np.void], axis_dtype: np.dtype[np.void]) -> None:
        self._tracks: Records = np.zeros(0, track_dtype)
        self._axes: Records = np.zeros((0, 1), axis_dtype)
        self._has_elevation = False

    def update_tracks(self, measurements: Measurements) -> None:
        self.update_and_forecast(measurements, 0.0)

    def update_and_forecast(
        self, measurements: Measurements, horizon_s: float, span_s: float = 0.0
    ) -> Forecasts:
        lowest, highest = _find_index_range(measurements.records)
        if lowest < 0:
            raise IndexError(f"ue_index must not be negative, got {lowest}")
        if measurements.has_elevation != self._has_elevation and len(measurements):
            self._has_elevation = measurements.has_elevation
            self._tracks = np.zeros(0, self._tracks.dtype)
            self._axes = np.zeros((0, 1 + self._has_elevation), self._axes.dtype)
        if highest >= (capacity := len(self._tracks)):
            self._resize_state(max(highest + 1, capacity + min(capacity, _MAX_SPARE_TRACKS)))
        forecasts = np.empty(len(measurements.records), FORECAST)
        self._update_batch(measurements, forecasts, float(horizon_s), float(span_s))
        return Forecasts(forecasts, self._has_elevation)

    def forecast_angles(
        self, ue_indices: ArrayLike, time_s: ArrayLike, span_s: ArrayLike = 0.0
    ) -> Forecasts:
        queries = np.empty(np.size(ue_indices), QUERY)
        queries["ue_index"], queries["time_s"], queries["span_s"] = ue_indices, time_s, span_s
        forecasts = np.empty(len(queries), FORECAST)
        self._forecast_batch(queries, forecasts)
        return Forecasts(forecasts, self._has_elevation)

    def remove_ues(self, ue_indices: ArrayLike) -> None:
        indices = np.array(ue_indices, np.int64, ndmin=1)
        indices = indices[(indices >= 0) & (indices < len(self._tracks))]
        self._tracks[:, None].view(np.uint8)[indices] = 0
        self._axes.view(np.uint8)[indices] = 0
        if not self._tracks["is_active"][-2 * _MAX_SPARE_TRACKS :].any():
            self._resize_state(int(np.flatnonzero(self._tracks["is_active"]).max(initial=-1)) + 1)

    def move_ues(self, source_indices: IntArray, target_indices: IntArray) -> None:
        self._tracks[target_indices] = self._tracks[source_indices]
        self._axes[target_indices] = self._axes[source_indices]
        self.remove_ues(source_indices)

    def _resize_state(self, capacity: int) -> None:
        # In place and in small steps, because copying thousands of tracks would delay controls.
        # No view of the state outlives a call, so the reference check is not needed.
        self._tracks.resize(capacity, refcheck=False)
        self._axes.resize((capacity, self._axes.shape[1]), refcheck=False)

    @abstractmethod
    def _update_batch(
        self, measurements: Measurements, forecasts: Records, horizon_s: float, span_s: float
    ) -> None:
        """Run the kernel of `update_and_forecast`, which fills the FORECAST records."""

    @abstractmethod
    def _forecast_batch(self, queries: Records, forecasts: Records) -> None:
        """Run the kernel of `forecast_angles`, which fills a FORECAST for each QUERY."""
