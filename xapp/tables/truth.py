"""Error figures of forecasts against true angles."""

from typing import NamedTuple

import numpy as np

from xapp.arrays import FloatArray, IntArray
from xapp.errors import InputError
from xapp.radio.forecasts import Forecasts
from xapp.tables.reports import Reports, UeLabels
from xapp.tables.values import canonicalise_label

_TIME_TOLERANCE_S = 1e-4
_MAX_GAP_STEPS = 1.5
_MAX_INTERPOLATED_STEP_DEG = 10.0  # a larger step is a change of path, which has no midpoint
_Z_95 = 1.96

type Figures = dict[str, float]


class TruthNeighbours(NamedTuple):
    """The two true soundings that enclose the instant of each forecast that can be scored."""

    forecast: IntArray
    before: IntArray
    after: IntArray
    """Equals `before` if the forecast's instant is in the truth."""
    fraction: FloatArray
    """The position of the instant, from 0 at `before` to 1 at `after`."""

    @property
    def nearest(self) -> IntArray:
        return np.where(self.fraction <= 0.5, self.before, self.after)


def find_truth_neighbours(reports: Reports, truth: Reports, horizon_ms: float) -> TruthNeighbours:
    """Match forecasts to equal instants of the truth, or to enclosing ones if few are equal."""
    ue_index = _map_ues(reports.labels, truth.labels)[reports.measurements.ue_index]
    time_s = reports.time_s + horizon_ms / 1000
    true_ue, true_s = truth.measurements.ue_index, truth.time_s
    # Complex numbers sort by their real part and then by their imaginary part.
    index = np.searchsorted(true_ue + 1j * true_s, ue_index + 1j * (time_s - _TIME_TOLERANCE_S))
    before, after = np.maximum(index - 1, 0), np.minimum(index, len(true_s) - 1)
    is_equal = (true_ue[after] == ue_index) & (abs(true_s[after] - time_s) <= _TIME_TOLERANCE_S)
    before[is_equal] = after[is_equal]
    gap_s, is_matched = true_s[after] - true_s[before], is_equal
    is_enclosed = (true_ue[before] == ue_index) & (true_ue[after] == ue_index) & (gap_s > 0)
    if is_equal.sum() < 0.5 * min(len(true_s), (is_equal | is_enclosed).sum()):
        is_matched = is_equal | (is_enclosed & (gap_s <= _MAX_GAP_STEPS * compute_period_s(truth)))
    if not is_matched.any():
        raise InputError(
            f"the truth has none of the forecast instants: it spans {true_s.min():.15g} to "
            f"{true_s.max():.15g} s, and the forecasts {time_s.min():.15g} to {time_s.max():.15g} s"
        )
    fraction = (time_s - true_s[before]) / np.where(gap_s > 0, gap_s, np.inf)
    return TruthNeighbours(
        np.flatnonzero(is_matched), before[is_matched], after[is_matched], fraction[is_matched]
    )


def compute_period_s(reports: Reports) -> float:
    """Return the median time between a UE's soundings, or NaN if no UE has two."""
    steps_s = np.diff(reports.time_s)[np.diff(reports.measurements.ue_index) == 0]
    return float(np.median(steps_s)) if len(steps_s) else np.nan


class AngleScorer:
    """Scores forecasts against the strongest path of a truth table."""

    def __init__(self, reports: Reports, truth: Reports, horizon_ms: float) -> None:
        neighbours = find_truth_neighbours(reports, truth, horizon_ms)
        self._rows = neighbours.forecast
        self._true_deg = _interpolate_angles(truth.measurements.aoa_deg[:, 0], neighbours)
        self._true_elevation_deg = None
        if (elevation_deg := truth.measurements.elevation_deg) is not None:
            self._true_elevation_deg = _interpolate_angles(elevation_deg[:, 0], neighbours)
        self.summary = (
            f"Scored {len(self._rows):,} of {len(reports.time_s):,} forecasts, "
            f"{horizon_ms:g} ms ahead."
        )
        if interpolated_count := np.count_nonzero(neighbours.before != neighbours.after):
            self.summary += f" The truth was interpolated for {interpolated_count:,}."

    def compute_baselines(self) -> dict[str, Figures]:
        """There are none: for angles, `hold` is one of the methods."""
        return {}

    def compute_figures(self, forecasts: Forecasts) -> Figures:
        """Return statistics of the absolute error, over the rows that have a forecast."""
        is_valid = forecasts.is_valid[self._rows]
        figures: Figures = {"count": int(is_valid.sum())}
        if not is_valid.any():
            return figures
        records = forecasts.records[self._rows[is_valid]]
        error_deg = np.abs(records["aoa_deg"] - self._true_deg[is_valid])
        figures |= {
            "mean_deg": error_deg.mean(),
            "rmse_deg": np.sqrt(np.mean(error_deg**2)),
            "median_deg": np.median(error_deg),
            "p95_deg": np.percentile(error_deg, 95),
            "coverage": np.mean(error_deg <= _Z_95 * records["sigma_deg"]),
        }
        if forecasts.has_elevation and self._true_elevation_deg is not None:
            error_deg = np.abs(records["elevation_deg"] - self._true_elevation_deg[is_valid])
            figures |= {
                "elevation_mean_deg": error_deg.mean(),
                "elevation_p95_deg": np.percentile(error_deg, 95),
            }
        return figures


def format_figures(figures_by_method: dict[str, Figures]) -> str:
    """Return an aligned table with a row for each method, and `-` for an undefined figure."""
    names = list(dict.fromkeys(name for figures in figures_by_method.values() for name in figures))
    rows = [["method", *names]]
    for method, figures in figures_by_method.items():
        rows.append([method, *(_format_figure(figures.get(name)) for name in names)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in rows
    )


def _format_figure(value: float | None) -> str:
    if value is None:
        return "-"
    return str(value) if isinstance(value, int) else f"{value:.3f}"


def _map_ues(labels: UeLabels, true_labels: UeLabels) -> IntArray:
    """Return the truth's UE index for each UE index of the reports, or -1."""
    has_cells = labels.cell is not None and true_labels.cell is not None

    def list_keys(source: UeLabels) -> list[tuple[str, str]]:
        if not has_cells and len(set(source.ue)) < len(source.ue):
            raise InputError(
                "a ue is in several cells, so both reports and truth need a cell column"
            )
        cells = source.cell if source.cell and has_cells else [""] * len(source.ue)
        pairs = zip(cells, source.ue, strict=True)
        return [(canonicalise_label(cell), canonicalise_label(ue)) for cell, ue in pairs]

    true_indices = {key: index for index, key in enumerate(list_keys(true_labels))}
    indices = np.array([true_indices.get(key, -1) for key in list_keys(labels)])
    if (indices < 0).all():
        raise InputError(
            f"the truth has none of the reports' UEs: it has {true_labels.ue[0]!r}, "
            f"and the reports have {labels.ue[0]!r}" + "; compare the cells too" * has_cells
        )
    return indices


def _interpolate_angles(angle_deg: FloatArray, neighbours: TruthNeighbours) -> FloatArray:
    step_deg = angle_deg[neighbours.after] - angle_deg[neighbours.before]
    return np.where(
        np.abs(step_deg) <= _MAX_INTERPOLATED_STEP_DEG,
        angle_deg[neighbours.before] + neighbours.fraction * step_deg,
        angle_deg[neighbours.nearest],
    )
