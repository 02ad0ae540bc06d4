"""The adapter for a class with `update_tracks`, `forecast_angles` and `remove_ues`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import FloatArray, IntArray
from xapp.prediction.custom.base import (
    USER_ERRORS,
    CustomForecaster,
    InvalidForecastError,
    allocate_points,
    compute_half_spans_s,
)
from xapp.prediction.trajectory import HORIZONTAL
from xapp.radio.forecasts import FORECAST, Forecasts
from xapp.radio.measurements import Measurements

_POINT_FIELDS = ("aoa_deg", "sigma_deg", "elevation_deg", "elevation_sigma_deg")


class BatchedForecaster(CustomForecaster):
    """The user's instance receives no UE twice in one batch, and is queried only for its tracks."""

    def __init__(self, user_class: type) -> None:
        super().__init__(user_class)
        self._instance: Any = None
        self._tracked: set[int] = set()

    def update_tracks(self, measurements: Measurements) -> None:
        for rows in _split_at_repeated_ues(measurements.ue_index):
            self._update_instance(replace(measurements, records=measurements.records[rows]), 0.0)

    def update_and_forecast(
        self, measurements: Measurements, horizon_s: float, span_s: float = 0.0
    ) -> Forecasts:
        records = np.empty(len(measurements), FORECAST)
        for rows in _split_at_repeated_ues(measurements.ue_index):
            batch = replace(measurements, records=measurements.records[rows])
            self._update_instance(batch, horizon_s)
            time_s = batch.time_s + horizon_s
            records[rows] = self.forecast_angles(batch.ue_index, time_s, span_s).records
        return Forecasts(records, self._has_elevation)

    def forecast_angles(
        self, ue_indices: ArrayLike, time_s: ArrayLike, span_s: ArrayLike = 0.0
    ) -> Forecasts:
        indices = np.array(ue_indices, np.int64, ndmin=1)
        times_s, spans_s = (np.full(len(indices), each, np.float64) for each in (time_s, span_s))
        points = allocate_points(len(indices))
        rows = np.flatnonzero([ue_index in self._tracked for ue_index in indices.tolist()])
        if len(rows):
            points[:, rows] = self._forecast_points(indices[rows], times_s[rows])
        for point_index, sign in ((0, -1), (2, 1)) if spans_s.any() else ():
            # A failed forecast is not repeated, so that it counts as one fault.
            is_valid = ~np.isnan(points[:, :, HORIZONTAL, 0]).any(axis=0)
            if len(rows := np.flatnonzero(is_valid & (spans_s > 0))):
                edge_s = times_s[rows] + sign * compute_half_spans_s(spans_s[rows])
                points[point_index, rows] = self._forecast_points(indices[rows], edge_s)
        held = self._hold.forecast_angles(indices, times_s) if self._has_elevation else None
        return self._fit_forecasts(points, spans_s, held)

    def remove_ues(self, ue_indices: ArrayLike) -> None:
        self._hold.remove_ues(ue_indices)
        removed = self._tracked.intersection(np.ravel(ue_indices).tolist())
        self._tracked -= removed
        try:
            if removed and self._instance is not None:
                self._instance.remove_ues(np.array(sorted(removed)))
        except USER_ERRORS as error:
            self._record_fault("remove_ues", error)

    def _update_instance(self, batch: Measurements, horizon_s: float) -> None:
        self._update_hold(batch, horizon_s)
        self._tracked.update(batch.ue_index.tolist())
        try:
            if self._instance is None:
                self._instance = self._user_class()
            self._instance.update_tracks(replace(batch, records=batch.records.copy()))
        except USER_ERRORS as error:
            self._record_fault("update_tracks", error, len(batch))
            self.remove_ues(batch.ue_index)

    def _forecast_points(self, ue_indices: IntArray, time_s: FloatArray) -> FloatArray:
        """Return shape (rows, axes, angle and sigma), with NaN where there is no forecast."""
        values = np.full((len(ue_indices), len(_POINT_FIELDS)), np.nan)
        try:
            result = self._instance.forecast_angles(ue_indices, time_s)
            if not isinstance(result, Forecasts) or len(result) != len(values):
                raise InvalidForecastError(f"expected {len(values)} Forecasts, got {result!r:.200}")
            given = values if result.has_elevation else values[:, :2]
            for column in range(given.shape[1]):
                given[:, column] = result.records[_POINT_FIELDS[column]]
        except USER_ERRORS as error:
            self._record_fault("forecast_angles", error, len(values))
            return np.full((len(values), 2, 2), np.nan)
        is_invalid = ~(np.isfinite(given).all(axis=1) & (given[:, 1::2] >= 0).all(axis=1))
        if is_invalid.any():
            first = dict(zip(_POINT_FIELDS, given[is_invalid][0].tolist(), strict=False))
            fault = InvalidForecastError(f"expected finite values and sigma >= 0, got {first}")
            self._record_fault("forecast_angles", fault, int(is_invalid.sum()))
            values[is_invalid] = np.nan
        return values.reshape(-1, 2, 2)


def _split_at_repeated_ues(ue_indices: IntArray) -> Iterator[slice]:
    """Yield consecutive slices in which no UE occurs twice."""
    start, batch_ues = 0, set[int]()
    for row, ue_index in enumerate(ue_indices.tolist()):
        if ue_index in batch_ues:
            yield slice(start, row)
            start, batch_ues = row, set()
        batch_ues.add(ue_index)
    if batch_ues:
        yield slice(start, len(ue_indices))
