"""Forecasts from a stream of soundings."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xapp.api.method import select_site_models, validate_method
from xapp.errors import InputError
from xapp.prediction.names import DEFAULT_METHOD, SITE_METHOD
from xapp.prediction.registry import create_forecaster
from xapp.prediction.site.offline import SiteModels
from xapp.prediction.site.tracks import SiteTracks
from xapp.radio.forecasts import Forecasts
from xapp.radio.measurements import MAX_PATHS, MEASUREMENT, Measurements
from xapp.tables.limits import MAX_POWER_DB, MAX_TIME_S, NO_POWER_DB, TICKS_PER_S
lazy from xapp.api.grid import convert_grid
lazy from xapp.radio.beam_grid import NO_BEAM, BeamGrid, BeamPowers

_SITE_HORIZONS_S = 0.32, 2.0  # the site model is scored one sounding ahead, within these limits
_PATH_FIELDS = "aoa_deg", "elevation_deg", "snr_db"


@dataclass(slots=True)
class _UeState:
    index: int
    first_tick: int
    elapsed_s: float
    """The time of the last update, from `first_tick`."""
    elevation_deg: float = 0.0
    """Of the last update's strongest path, for methods that forecast no elevation."""


class Tracker:
    """Tracks any number of UEs, each identified by a hashable label. It is not thread-safe.

    `method`, `paper`, `beams` and `site_model` are as in `forecast`. All UEs belong to one `cell`.
    Invalid input raises `InputError`, a `ValueError`, and changes no state.
    """

    def __init__(
        self,
        method: str | type = DEFAULT_METHOD,
        paper: Mapping[str, float] | None = None,
        *,
        beams: object = None,
        site_model: SiteModels | bool = True,
        cell: str = "",
    ) -> None:
        self._grid: BeamGrid | None = None
        self._beam_labels: list[Hashable] = []
        if beams is not None:
            labelled_grid, self._beam_labels = convert_grid(beams)
            self._grid = labelled_grid.grid
        self._beam_indices = {label: index for index, label in enumerate(self._beam_labels)}
        method_choice, paper_settings = validate_method(method, paper, "Tracker")
        self._forecaster = create_forecaster(method_choice, paper_settings)
        self._site: SiteTracks | None = None
        if (site_models := select_site_models(site_model)) and method_choice == SITE_METHOD:
            self._site = SiteTracks(site_models.get_model(cell))
        self._ues: dict[Hashable, _UeState] = {}
        self._free_indices: list[int] = []
        self._has_elevation = False

    def __contains__(self, ue: Hashable) -> bool:
        return ue in self._ues

    def update(
        self,
        ue: Hashable,
        time_s: float,
        aoa_deg: ArrayLike,
        snr_db: ArrayLike | None = None,
        elevation_deg: ArrayLike | None = None,
    ) -> None:
        """Add a sounding of one path or several. Each UE's times must increase.

        Paths with no SNR are taken to be listed strongest first. A path with a NaN angle or no
        power is skipped, and so is a sounding with no other path.
        """
        angles = _convert_values("aoa_deg", aoa_deg, 90)
        snrs = [math.nan] * len(angles)
        if snr_db is not None:
            snrs = _convert_values("snr_db", snr_db, MAX_POWER_DB, len(angles), -math.inf)
        elevations = [0.0] * len(angles)
        if elevation_deg is not None:
            elevations = _convert_values("elevation_deg", elevation_deg, 90, len(angles))
        paths = [
            (aoa, elevation, snr)
            for aoa, elevation, snr in zip(angles, elevations, snrs, strict=True)
            if not (math.isnan(aoa + elevation) or snr <= NO_POWER_DB)
        ]
        if not paths:
            return
        paths.sort(key=lambda path: math.inf if math.isnan(path[2]) else -path[2])
        del paths[MAX_PATHS:]
        records = np.zeros(1, MEASUREMENT)
        record, path_count = records[0], len(paths)
        record["path_count"] = path_count
        for name, values in zip(_PATH_FIELDS, zip(*paths, strict=True), strict=True):
            record[name][:path_count] = values
        self._update_track(ue, time_s, Measurements(records, elevation_deg is not None))

    def update_beams(self, ue: Hashable, time_s: float, rsrp_dbm: Mapping[Any, float]) -> None:
        """Add a report of the RSRP of each of its beams. NaN or no power skips a beam."""
        grid = self._get_grid()
        if unknown := [label for label in rsrp_dbm if label not in self._beam_indices]:
            raise InputError(f"beam {unknown[0]!r} is not in the grid")
        beam_index = np.array([self._beam_indices[label] for label in rsrp_dbm], np.int64)
        values = list(rsrp_dbm.values())
        power_dbm = np.array(_convert_values("rsrp_dbm", values, MAX_POWER_DB, lower=-math.inf))
        if (has_power := power_dbm > NO_POWER_DB).any():
            offsets = np.array([0, has_power.sum()])
            powers = BeamPowers(offsets, beam_index[has_power], power_dbm[has_power])
            self._update_track(ue, time_s, grid.estimate_measurements(0, 0.0, powers))

    def predict(self, ue: Hashable, time_s: float) -> tuple[float, float]:
        """Return the UE's `aoa_deg` at `time_s` and its standard deviation. This changes no state.

        Both are NaN if a user's class failed.
        """
        record = self._forecast_ue(ue, time_s).records[0]
        return _extract_estimate(record["aoa_deg"], record["sigma_deg"])

    def predict_elevation(self, ue: Hashable, time_s: float) -> tuple[float, float]:
        """Return what `predict` does, for `elevation_deg`."""
        forecasts = self._forecast_ue(ue, time_s)
        if not forecasts.has_elevation:
            raise InputError("no elevation: the updates had none, or the method forecasts none")
        record = forecasts.records[0]
        return _extract_estimate(record["elevation_deg"], record["elevation_sigma_deg"])

    def predict_beams(self, ue: Hashable, time_s: float, count: int = 3) -> list[Any]:
        """Return the labels of the `count` likeliest beams at `time_s`, likeliest first."""
        grid, forecasts = self._get_grid(), self._forecast_ue(ue, time_s)
        if count < 1:
            raise InputError(f"count must be at least 1, got {count}")
        elevation_deg = forecasts.elevation_deg
        if elevation_deg is None:
            elevation_deg = np.array([self._ues[ue].elevation_deg])
        ranking = grid.rank_beams(forecasts.aoa_deg, elevation_deg, min(count, len(grid)))
        return [self._beam_labels[index] for index in ranking[0].tolist() if index != NO_BEAM]

    def remove(self, ue: Hashable) -> None:
        """Free a UE's track. An unknown UE is ignored."""
        if state := self._ues.pop(ue, None):
            self._forecaster.remove_ues([state.index])
            if self._site:
                self._site.remove_ues(np.array([state.index]))
            self._free_indices.append(state.index)

    def _get_grid(self) -> BeamGrid:
        if self._grid is None:
            raise InputError("beams need a grid: Tracker(beams=...)")
        return self._grid

    def _update_track(self, ue: Hashable, time_s: float, measurements: Measurements) -> None:
        tick = _convert_time(time_s)
        if self._ues and measurements.has_elevation != self._has_elevation:
            raise InputError("elevation_deg must be given in every update or in none")
        if (state := self._ues.get(ue)) is None:
            index = self._free_indices.pop() if self._free_indices else len(self._ues)
            state = self._ues[ue] = _UeState(index, tick, -math.inf)
        if (elapsed_s := (tick - state.first_tick) / TICKS_PER_S) <= state.elapsed_s:
            raise InputError(
                f"time_s={time_s} is not after the last update of UE {ue!r}; pass simultaneous "
                "paths in one call, and call remove() if the clock restarted"
            )
        interval_s = elapsed_s - max(state.elapsed_s, 0.0)
        state.elapsed_s, self._has_elevation = elapsed_s, measurements.has_elevation
        measurements.records["ue_index"], measurements.records["time_s"] = state.index, elapsed_s
        state.elevation_deg = measurements.records["elevation_deg"][0, 0]
        self._forecaster.update_tracks(measurements)
        if self._site:
            horizon_s = min(max(interval_s, _SITE_HORIZONS_S[0]), _SITE_HORIZONS_S[1])
            forecasts = self._forecaster.forecast_angles([state.index], elapsed_s + horizon_s)
            measurements.records["time_s"] = tick / TICKS_PER_S
            self._site.reserve_capacity(state.index + 1)
            self._site.update_and_correct(measurements, forecasts, horizon_s, 0.0)

    def _forecast_ue(self, ue: Hashable, time_s: float) -> Forecasts:
        if (state := self._ues.get(ue)) is None:
            raise InputError(f"UE {ue!r} has no track; call update() first")
        if (
            elapsed_s := (_convert_time(time_s) - state.first_tick) / TICKS_PER_S
        ) < state.elapsed_s:
            raise InputError(f"time_s={time_s} is before the last update of UE {ue!r}")
        forecasts = self._forecaster.forecast_angles([state.index], elapsed_s)
        if self._site:
            horizons_s = np.array([elapsed_s - state.elapsed_s])
            self._site.correct_forecasts(
                np.array([state.index]), forecasts, horizons_s, np.zeros(1), is_learning=False
            )
        return forecasts


def _convert_time(time_s: float) -> int:
    if not abs(time_s) <= MAX_TIME_S:
        raise InputError(f"time_s must be within ±{MAX_TIME_S:g}, got {time_s}")
    return round(float(time_s) * TICKS_PER_S)


def _convert_values(
    name: str, values: ArrayLike, limit: float, count: int | None = None, lower: float | None = None
) -> list[float]:
    """Return a scalar or a sequence as a list of `count` floats within the limits, or NaN."""
    array = np.array(values, np.float64, ndmin=1)
    if array.ndim > 1 or count not in (None, len(array)):
        raise InputError(f"{name} must have one value for each path, got shape {array.shape}")
    numbers: list[float] = array.tolist()
    for number in numbers:
        if number > limit or number < (lower or -limit):
            raise InputError(f"{name} must be within ±{limit:g}, got {number}")
    return numbers


def _extract_estimate(angle_deg: float, sigma_deg: float) -> tuple[float, float]:
    return float(angle_deg), math.nan if math.isnan(angle_deg) else float(sigma_deg)
