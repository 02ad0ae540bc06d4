"""Measurements for the tests, synthetic or read from the tracking sets."""

import json
import runpy

import numpy as np
import polars as pl

from xapp.prediction.registry import create_forecaster
from xapp.prediction.settings import PaperSettings
from xapp.radio.measurements import MAX_PATHS, Measurements
from xapp.tables.reports import read_reports

TRACKING_SETS = ["sim_10ms", "sim_40ms", "sim_160ms", "city_car", "highway_car"]


def create_track(time_s, aoa_deg, snr_db=np.nan, elevation_deg=None):
    """Return one UE's MEASUREMENT records, from arrays of (soundings,) or (soundings, paths).

    A path with a NaN angle is not reported.
    """
    aoa_deg = np.reshape(aoa_deg, (len(time_s), -1))
    snr_db = np.broadcast_to(snr_db, aoa_deg.shape)
    strength = np.where(np.isnan(aoa_deg), -np.inf, np.nan_to_num(snr_db))
    order = np.argsort(-strength, axis=1, kind="stable")[:, :MAX_PATHS]
    columns = [aoa_deg, snr_db]
    if elevation_deg is not None:
        columns.append(np.reshape(elevation_deg, aoa_deg.shape))
    columns = [np.take_along_axis(column, order, axis=1) for column in columns]
    return Measurements.from_arrays(0, time_s, *columns).records


def run_method(method, records, horizon_s, span_s=0.0, **paper):
    """Return the FORECAST record after each MEASUREMENT record."""
    has_elevation = bool(np.any(np.nan_to_num(records["elevation_deg"])))
    forecaster = create_forecaster(method, PaperSettings(**paper))
    measurements = Measurements(records, has_elevation)
    return forecaster.update_and_forecast(measurements, horizon_s, span_s).records


class TrackingSet:
    """Reports, their ground truth, the reference figures, and the scorer that comes with them."""

    def __init__(self, directory, name):
        self.reference = json.loads((directory / "reference.json").read_text())[name]
        self.horizon_s = self.reference["horizon_ms"] / 1000
        self._compute_figures = runpy.run_path(str(directory / "score.py"))["figures"]
        reports = read_reports(directory / f"{name}.reports.csv.gz")
        self.records = reports.measurements.records
        ue = pl.Series(reports.labels.ue).gather(self.records["ue_index"])
        rows = pl.DataFrame({"time_s": reports.time_s, "ue": ue}).with_row_index("row")
        truth = pl.read_csv(directory / f"{name}.truth.csv.gz", schema_overrides={"ue": pl.String})
        self._truth = truth.join(rows, on=["time_s", "ue"])
        assert len(self._truth) == len(truth)

    def score_method(self, method):
        """Return the scorer's figures, and the coverage of the 95% interval."""
        scored = run_method(method, self.records, self.horizon_s)[self._truth["row"].to_numpy()]
        true_deg, cell = self._truth["future_deg"].to_numpy(), np.array(list(self._truth["cell"]))
        is_covered = np.abs(scored["aoa_deg"] - true_deg) <= 1.96 * scored["sigma_deg"]
        coverage = is_covered[~np.char.startswith(cell, "blockage")].mean()
        return self._compute_figures(scored["aoa_deg"], true_deg, cell) | {"coverage": coverage}
