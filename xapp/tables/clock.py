"""Faults in a time column, which sorting the rows and merging them into soundings would hide."""

import logging
from typing import Any, NamedTuple, Self

import numpy as np

from xapp.arrays import BoolArray, FloatArray, IntArray
from xapp.tables.table import Table

logger = logging.getLogger(__name__)

_WRAP_PERIODS_S = (
    *(1.0, 10.0, 60.0, 100.0, 1000.0, 3600.0, 86400.0, 604800.0),
    *(2.56, 10.24, 10485.76),  # 8, 10 and 20 bits of 10 ms radio frames
    *(2**bits / ticks_per_s for bits in (10, 16, 24, 31, 32) for ticks_per_s in (1e3, 1e6, 1e9)),
)
_MIN_BACKWARD_STEPS = 3  # a smaller step back is reordering
_SAMPLE_ROWS = 100_000
_MAX_SAMPLE_STEP_DEG, _MAX_SAMPLE_STEP_DB = 3.0, 3.5  # between successive samples of one path
_MIN_SUSPECT_STEP_S = 9.5
_MIN_STEP_COUNT = 20


class PathRows(NamedTuple):
    """Parallel arrays with one element for each path or beam."""

    row: IntArray
    """The row number in the input."""
    ue_index: IntArray
    time_s: FloatArray
    aoa_deg: FloatArray
    power_db: FloatArray
    """NaN where it is unknown."""

    def select_rows(self, indices: IntArray | BoolArray | slice) -> Self:
        columns: list[Any] = list(self)
        return type(self)(*(column[indices] for column in columns))


def unwrap_clock(table: Table, paths: PathRows) -> FloatArray:
    """Return the times with wraps removed. Raise an `InputError` if a UE's clock restarts."""
    if (paths.time_s[1:] >= paths.time_s[:-1]).all():
        return paths.time_s
    compact_index = paths.ue_index.astype(np.min_scalar_type(paths.ue_index.max()))  # radix sort
    order = np.argsort(compact_index, kind="stable")
    steps_s = np.diff(paths.time_s[order])[np.diff(compact_index[order]) == 0]
    if not 0 < np.count_nonzero(steps_s < 0) < 0.25 * np.count_nonzero(steps_s):
        return paths.time_s  # each UE's rows are sorted, or their order is unrelated to time
    runs = _TimeRuns(paths.select_rows(order))
    if period_s := runs.find_wrap_period_s():
        paths = paths._replace(time_s=_remove_wraps(paths, order, period_s))
        runs = _TimeRuns(paths.select_rows(order))
        logger.warning(
            "%s: %s wraps every %.10g s, and was unwrapped",
            *(table.source, table.columns["time_s"].heading, period_s),
        )
    if (index := runs.find_restart()) is not None:
        before_s, after_s = runs.samples.time_s[index - 1 : index + 1]
        raise table.create_error(
            int(runs.samples.row[index]),
            "time_s",
            f"the clock goes back from {before_s:.15g} to {after_s:.15g} s and overlaps this UE's "
            "earlier rows. If it restarted, give each run its own ue or cell; if the rows are "
            "simultaneous paths, sort them by time",
        )
    return paths.time_s


def check_time_resolution(table: Table, paths: PathRows) -> None:
    """Reject times so coarsely rounded that successive soundings look like simultaneous paths."""
    samples = [slice(_SAMPLE_ROWS)]
    if len(paths.row) > _SAMPLE_ROWS:  # a fixed number of digits loses resolution over time
        samples.append(slice(-_SAMPLE_ROWS, None))
    for sample in map(paths.select_rows, samples):
        sample = sample.select_rows(np.lexsort((sample.time_s, sample.ue_index)))
        is_simultaneous = (np.diff(sample.time_s) == 0) & (np.diff(sample.ue_index) == 0)
        if _is_listed_by_power(sample, is_simultaneous):
            continue
        if _has_crowded_seconds(sample, is_simultaneous) or _continues_across_times(
            sample, is_simultaneous
        ):
            index = is_simultaneous.argmax() + 1
            raise table.create_error(
                int(sample.row[index]),
                "time_s",
                f"{sample.time_s[index]:.15g} s is shared by rows that look like successive "
                "soundings of one path, so the times were rounded. Export them with all digits, or "
                "list simultaneous paths by falling snr_db",
            )


def check_time_unit(table: Table, ue_index: IntArray, time_s: FloatArray, horizon_s: float) -> None:
    """Reject milliseconds under the heading `time_s`. The soundings are sorted by UE and time."""
    steps_s = np.diff(time_s[:_SAMPLE_ROWS])[np.diff(ue_index[:_SAMPLE_ROWS]) == 0]
    column = table.columns["time_s"]
    if column.heading != "time_s" or column.is_renamed or len(steps_s) < _MIN_STEP_COUNT:
        return
    if (step_s := _compute_median(steps_s)) >= max(_MIN_SUSPECT_STEP_S, 10 * horizon_s):
        raise table.create_error(
            table.rows["row"][0],
            "time_s",
            f"a UE's reports are {step_s:g} s apart, which suggests milliseconds. Name the column "
            "time_ms if so, or time_seconds to confirm the unit",
        )


class _TimeRuns:
    """Each UE's strongest paths in input order, split into runs where the time steps back."""

    def __init__(self, paths: PathRows) -> None:
        is_first = np.r_[True, (np.diff(paths.time_s) != 0) | (np.diff(paths.ue_index) != 0)]
        by_power = np.lexsort((-paths.power_db, np.cumsum(is_first)))  # NaN sorts last
        self.samples = samples = paths.select_rows(by_power[is_first])
        is_same_ue = np.diff(samples.ue_index) == 0
        self._steps_s, steps_deg = np.diff(samples.time_s), np.abs(np.diff(samples.aoa_deg))
        self._typical_step_s = _compute_median(np.abs(self._steps_s[is_same_ue]))
        self._is_break = is_same_ue & (self._steps_s < -_MIN_BACKWARD_STEPS * self._typical_step_s)
        moves_deg = steps_deg[is_same_ue & ~self._is_break]
        self._tolerance_deg = max(  # the second term is one step of quantised angles
            6 * _compute_median(moves_deg, nan=0),
            1.5 * _compute_median(moves_deg[moves_deg > 0], 0),
        )
        self._is_continuous = _compute_median(steps_deg[self._is_break]) <= self._tolerance_deg

        # Pairs of samples from different runs that sorting by time would make adjacent.
        run_index = np.r_[0, np.cumsum(self._is_break)]
        order = np.lexsort((samples.time_s, samples.ue_index))
        is_pair = (np.diff(samples.ue_index[order]) == 0) & (np.diff(run_index[order]) != 0)
        first, second = order[:-1][is_pair], order[1:][is_pair]
        gaps_deg = np.abs(samples.aoa_deg[first] - samples.aoa_deg[second])
        is_simultaneous = samples.time_s[first] == samples.time_s[second]
        self._pair_ue_index = samples.ue_index[first]
        self._is_duplicate = is_simultaneous & (gaps_deg == 0)
        self._is_conflict = gaps_deg > np.where(is_simultaneous, 0, self._tolerance_deg)
        power_gaps_db = samples.power_db[first] - samples.power_db[second]
        self._power_gaps_db = power_gaps_db[is_simultaneous & self._is_conflict]

    def find_wrap_period_s(self) -> float | None:
        """Return a counter's period that makes the time and the angle continue across breaks."""
        time_s = self.samples.time_s
        if not self._is_continuous or time_s.min() < 0 or _compute_share(self._is_duplicate) > 0.4:
            return None
        for period_s in _WRAP_PERIODS_S:
            steps = (self._steps_s[self._is_break] + period_s) / self._typical_step_s
            if time_s.max() <= period_s and _compute_share((steps > 0) & (steps < 2.5)) >= 0.8:
                return period_s
        return None

    def find_restart(self) -> int | None:
        """Return the first sample of a run that contradicts another run of its UE."""
        is_ranked = max(map(_compute_share, (self._power_gaps_db > 0, self._power_gaps_db < 0)))
        if is_ranked >= 0.9 and not self._is_continuous:  # the rows are grouped by path
            return None
        ue_index = self.samples.ue_index[1:]
        breaks, pairs, duplicates, conflicts = (
            np.bincount(indices, minlength=ue_index.max() + 1)
            for indices in (
                ue_index[self._is_break],
                self._pair_ue_index,
                self._pair_ue_index[self._is_duplicate],
                self._pair_ue_index[self._is_conflict],
            )
        )
        # A late row or a file boundary makes a few pairs; an overlap makes one for each sample.
        has_restart = (conflicts > 4 * breaks) & (conflicts > np.maximum(0.4 * pairs, duplicates))
        is_restart = self._is_break & has_restart[ue_index]
        return int(is_restart.argmax()) + 1 if is_restart.any() else None


def _remove_wraps(paths: PathRows, ue_order: IntArray, period_s: float) -> FloatArray:
    """Count wraps over the whole input, or for each UE if the rows are grouped by UE."""
    is_new_ue = np.r_[True, np.diff(paths.ue_index) != 0]
    ue_count = 1 + np.count_nonzero(np.diff(paths.ue_index[ue_order]))
    steps = np.diff(paths.time_s, prepend=paths.time_s[0]) / period_s
    wrap_count = np.cumsum((steps < -0.5).astype(np.int64) - (steps > 0.5))
    if is_new_ue.sum() == ue_count:
        wrap_count -= wrap_count[is_new_ue][np.cumsum(is_new_ue) - 1]
    return np.round(paths.time_s + period_s * wrap_count, 6)


def _is_listed_by_power(paths: PathRows, is_simultaneous: BoolArray) -> bool:
    """Return whether the power falls within each time and rises at the next, as for true paths."""
    steps_db = np.diff(paths.power_db)
    return (
        _compute_share(steps_db[is_simultaneous] <= 0) > 0.95
        and _compute_share(steps_db[~is_simultaneous] > 0) > 0.5
    )


def _has_crowded_seconds(paths: PathRows, is_simultaneous: BoolArray) -> bool:
    """Detect whole seconds that each hold many samples, perhaps of several paths.

    Most rows then have a neighbour of similar angle and power, unlike the rays of a ray tracer.
    """
    sounding_index = np.r_[0, np.cumsum(~is_simultaneous)]
    if len(paths.row) <= 8 * (sounding_index[-1] + 1) or (paths.time_s % 1).any():
        return False
    is_change = np.diff(paths.aoa_deg) != 0
    if (is_change & is_simultaneous).sum() <= 0.5 * (is_change & ~is_simultaneous).sum():
        return False  # each sounding's rows are duplicates
    by_angle = paths.select_rows(np.lexsort((paths.aoa_deg, sounding_index)))
    gap_deg, gap_db = (
        _compute_median(np.abs(np.diff(values)[is_simultaneous]), nan=0)
        for values in (by_angle.aoa_deg, by_angle.power_db)
    )
    return gap_deg < _MAX_SAMPLE_STEP_DEG and gap_db < _MAX_SAMPLE_STEP_DB


def _continues_across_times(paths: PathRows, is_simultaneous: BoolArray) -> bool:
    """Detect one path that moves as much between simultaneous rows as between two times.

    True simultaneous paths are further apart than a path moves, or differ in power.
    """
    steps_deg, is_same_ue = np.diff(paths.aoa_deg), np.diff(paths.ue_index) == 0
    starts = np.flatnonzero(np.r_[True, ~is_simultaneous])
    is_inner = is_simultaneous & (steps_deg != 0)
    if is_inner.sum() < max(5, 0.1 * len(starts)):
        return False
    inner_deg = _compute_median(np.abs(steps_deg[is_inner]))
    boundary_deg = np.abs(steps_deg[is_same_ue & ~is_simultaneous & (steps_deg != 0)])
    between_deg = np.abs(np.diff(paths.aoa_deg[starts]))[is_same_ue[starts[1:] - 1]]
    inner_db = _compute_median(np.abs(np.diff(paths.power_db)[is_inner]), nan=0)
    between_db = _compute_median(np.abs(np.diff(paths.power_db[starts])), nan=0)
    is_smooth = _compute_share(steps_deg[1:] * steps_deg[:-1] > 0) > 0.75
    return (
        (inner_deg < _MAX_SAMPLE_STEP_DEG or is_smooth)
        and inner_deg <= 1.5 * _compute_median(between_deg[between_deg > 0])
        and 0.5 <= inner_deg / _compute_median(boundary_deg) <= 2
        and inner_db <= 2 * between_db + 0.5
    )


def _compute_median(values: FloatArray, nan: float = np.nan) -> float:
    """Return the median of the values that are not NaN, or `nan` if there are none."""
    values = values[~np.isnan(values)]
    return float(np.sort(values)[len(values) // 2]) if len(values) else nan


def _compute_share(flags: BoolArray) -> float:
    return np.count_nonzero(flags) / max(len(flags), 1)
