"""The adapter for a class with `update` and `predict`, of which each UE gets one instance."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import FloatArray, IntArray
from xapp.prediction.custom.base import (
    USER_ERRORS,
    CustomForecaster,
    InvalidForecastError,
    allocate_points,
)
from xapp.prediction.trajectory import HORIZONTAL, MIN_HALF_SPAN_S
from xapp.radio.forecasts import Forecasts
from xapp.radio.measurements import Measurements

_NO_POINTS = (math.nan,) * 6


class PerUeForecaster(CustomForecaster):
    def __init__(self, user_class: type) -> None:
        super().__init__(user_class)
        self._instances: dict[int, Any] = {}

    def update_tracks(self, measurements: Measurements) -> None:
        self._update_hold(measurements, 0.0)
        list(self._update_rows(measurements))

    def update_and_forecast(
        self, measurements: Measurements, horizon_s: float, span_s: float = 0.0
    ) -> Forecasts:
        held = self._update_hold(measurements, horizon_s)
        rows = [
            self._predict_points(ue_index, time_s + horizon_s, span_s)
            for ue_index, time_s in self._update_rows(measurements)
        ]
        return self._fit_rows(rows, np.full(len(rows), float(span_s)), held)

    def forecast_angles(
        self, ue_indices: ArrayLike, time_s: ArrayLike, span_s: ArrayLike = 0.0
    ) -> Forecasts:
        indices = np.array(ue_indices, np.int64, ndmin=1)
        times_s, spans_s = (np.full(len(indices), each, np.float64) for each in (time_s, span_s))
        queries = zip(indices.tolist(), times_s.tolist(), spans_s.tolist(), strict=True)
        held = self._hold.forecast_angles(indices, times_s) if self._has_elevation else None
        return self._fit_rows([self._predict_points(*query) for query in queries], spans_s, held)

    def remove_ues(self, ue_indices: ArrayLike) -> None:
        self._hold.remove_ues(ue_indices)
        for ue_index in np.ravel(ue_indices).tolist():
            self._instances.pop(ue_index, None)

    def move_ues(self, source_indices: IntArray, target_indices: IntArray) -> None:
        self._hold.remove_ues(source_indices)
        for source, target in zip(source_indices.tolist(), target_indices.tolist(), strict=True):
            if source in self._instances:
                self._instances[target] = self._instances.pop(source)

    def _update_rows(self, measurements: Measurements) -> Iterator[tuple[int, float]]:
        """Pass each sounding to its instance, and then yield its UE index and time."""
        # Copies, because the caller reuses its buffer and user code may keep or modify the arrays.
        aoa_deg, snr_db = measurements.aoa_deg.copy(), measurements.snr_db.copy()
        columns = measurements.ue_index, measurements.time_s, measurements.path_count
        scalars = zip(*(column.tolist() for column in columns), strict=True)
        for row, (ue_index, time_s, path_count) in enumerate(scalars):
            try:
                if (instance := self._instances.pop(ue_index, None)) is None:
                    instance = self._user_class()
                instance.update(time_s, aoa_deg[row, :path_count], snr_db[row, :path_count])
                self._instances[ue_index] = instance
            except USER_ERRORS as error:
                self._record_fault("update", error)
            yield ue_index, time_s

    def _predict_points(self, ue_index: int, time_s: float, span_s: float) -> tuple[float, ...]:
        """Return the angle and σ at the start, the centre and the end of the span."""
        if (instance := self._instances.get(ue_index)) is None:
            return _NO_POINTS
        try:
            centre = _validate_point(instance.predict(time_s))
            if not span_s:
                return centre * 3
            half_span_s = max(0.5 * span_s, MIN_HALF_SPAN_S)
            early = _validate_point(instance.predict(time_s - half_span_s))
            return early + centre + _validate_point(instance.predict(time_s + half_span_s))
        except USER_ERRORS as error:
            self._record_fault("predict", error)
            return _NO_POINTS

    def _fit_rows(
        self, rows: list[tuple[float, ...]], spans_s: FloatArray, held: Forecasts | None
    ) -> Forecasts:
        points = allocate_points(len(rows))
        points[:, :, HORIZONTAL] = np.reshape(rows, (-1, 3, 2)).swapaxes(0, 1)
        return self._fit_forecasts(points, spans_s, held)


def _validate_point(result: Any) -> tuple[float, float]:
    try:
        aoa_deg, sigma_deg = map(float, result)
    except TypeError, ValueError:
        aoa_deg = sigma_deg = math.nan
    if not (math.isfinite(aoa_deg) and 0 <= sigma_deg < math.inf):
        raise InvalidForecastError(
            f"expected finite (aoa_deg, sigma_deg) with sigma_deg >= 0, got {result!r}"
        )
    return aoa_deg, sigma_deg
