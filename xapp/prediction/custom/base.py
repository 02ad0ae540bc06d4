"""The fault accounting and the trajectory fitting that both adapters share."""

import logging

import numpy as np

from xapp.arrays import FloatArray
from xapp.prediction.forecaster import Forecaster
from xapp.prediction.loading import format_class_name
from xapp.prediction.paper.forecaster import PAPER_VARIANTS, PaperForecaster
from xapp.prediction.settings import PaperSettings
from xapp.prediction.trajectory import MAX_AXES, MIN_HALF_SPAN_S, VERTICAL, fit_trajectories
from xapp.radio.forecasts import FORECAST, Forecasts
from xapp.radio.measurements import Measurements

logger = logging.getLogger(__name__)

USER_ERRORS = (Exception, SystemExit)
_MAX_LOGGED_FAULT_KINDS = 32

_logged_faults: set[tuple[type, str, type]] = set()


class InvalidForecastError(ValueError):
    """User code returned something other than finite angles and standard deviations."""


def allocate_points(row_count: int) -> FloatArray:
    """Return NaNs of shape (3 times, rows, axes, angle and sigma)."""
    return np.full((3, row_count, MAX_AXES, 2), np.nan)


def compute_half_spans_s(spans_s: FloatArray) -> FloatArray:
    return np.asarray(np.maximum(0.5 * spans_s, MIN_HALF_SPAN_S))


class CustomForecaster(Forecaster):
    """Derives each trajectory from three point forecasts of the user's class.

    On a panel, an elevation that the class does not forecast is held.
    """

    def __init__(self, user_class: type) -> None:
        self._user_class = user_class
        self._has_elevation = False
        self._hold = PaperForecaster(PAPER_VARIANTS["hold"], PaperSettings())
        self.correctable = bool(getattr(user_class, "correctable", False))

    def _update_hold(self, measurements: Measurements, horizon_s: float) -> Forecasts | None:
        """Return the held angles after each row, or None for a line array."""
        self._has_elevation = measurements.has_elevation
        if not self._has_elevation:
            return None
        return self._hold.update_and_forecast(measurements, horizon_s)

    def _fit_forecasts(
        self, points: FloatArray, spans_s: FloatArray, held: Forecasts | None
    ) -> Forecasts:
        """Fit trajectories to an array from `allocate_points`. `held` is None for a line array."""
        vertical = points[:, :, VERTICAL]
        if held is None:
            vertical[:] = 0.0
        else:
            columns = [held.records["elevation_deg"], held.records["elevation_sigma_deg"]]
            vertical[:] = np.where(np.isnan(vertical), np.column_stack(columns), vertical)
        records = np.empty(len(spans_s), FORECAST)
        fit_trajectories(records, points, compute_half_spans_s(spans_s))
        return Forecasts(records, held is not None)

    def _record_fault(self, method_name: str, error: BaseException, ue_count: int = 1) -> None:
        self.fault_count += ue_count
        key = self._user_class, method_name, type(error)
        if key not in _logged_faults and len(_logged_faults) < _MAX_LOGGED_FAULT_KINDS:
            _logged_faults.add(key)
            logger.error(
                "%s.%s failed with %s; affected UEs get no forecast, and repeats are only counted",
                format_class_name(self._user_class),
                method_name,
                type(error).__name__,
                exc_info=error,
            )
