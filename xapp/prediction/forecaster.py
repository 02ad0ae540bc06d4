"""The interface of all forecasting methods."""

from abc import ABC, abstractmethod

from numpy.typing import ArrayLike

from xapp.arrays import IntArray
from xapp.radio.forecasts import Forecasts
from xapp.radio.measurements import Measurements


class Forecaster(ABC):
    """Tracks many UEs, each identified by a small non-negative index."""

    correctable: bool = False
    """Whether the O-RU may correct this method's trajectories with newer soundings."""
    fault_count: int = 0
    """The number of exceptions and invalid results from user code so far."""

    @abstractmethod
    def update_tracks(self, measurements: Measurements) -> None:
        """Update the tracks with each row in turn. An unknown UE index starts a track."""

    @abstractmethod
    def forecast_angles(
        self, ue_indices: ArrayLike, time_s: ArrayLike, span_s: ArrayLike = 0.0
    ) -> Forecasts:
        """Forecast each UE at `time_s`. This changes no state.

        The trajectory is fitted to the interval of length `span_s` centred on `time_s`. Both
        arguments are scalars, or have one value per UE.
        """

    @abstractmethod
    def remove_ues(self, ue_indices: ArrayLike) -> None:
        """Delete these tracks, so that their indices can be reused. Unknown indices are ignored."""

    def move_ues(self, source_indices: IntArray, target_indices: IntArray) -> None:
        """Renumber tracks to unused lower indices, so that their memory can shrink.

        By default the tracks are deleted, and restart at their next update.
        """
        self.remove_ues(source_indices)

    @abstractmethod
    def update_and_forecast(
        self, measurements: Measurements, horizon_s: float, span_s: float = 0.0
    ) -> Forecasts:
        """Update with each row in turn, and forecast its UE at the row's `time_s` + `horizon_s`.

        A method that derives its standard deviation from its own errors scores them at this
        horizon. After `update_tracks` it scores them one sounding ahead.
        """
