"""Figures of the metrics: means over seeds, with their confidence intervals."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from e2sim.analysis.evaluate.estimates import DISPLAYED_METRICS, METRICS
from e2sim.analysis.evaluate.figures.style import (
    PAGE_WIDTH_IN,
    TEXT_COLOUR,
    add_legend,
    get_marker_style,
    sanitize_label,
    use_plain_tick_labels,
)
from e2sim.analysis.evaluate.methods import MethodStyles
from e2sim.analysis.evaluate.results import ScoreTable
from e2sim.analysis.evaluate.runs import REFERENCE_ARMS
from xapp.arrays import FloatArray

_SWEEP_METRICS = ("rsrp_loss_db", "gain_loss_db", "throughput_mbps")
_MAX_TICK_CHARACTERS = 24
_AUTOSCALED_METRICS = ("snr_gain_db", "alignment_rate", "throughput_mbps")
_ZERO_LOSS_ARMS = {"rsrp_loss_db": "best_beam", "gain_loss_db": "oracle"}
_ERROR_BAR_STYLE = {"ecolor": TEXT_COLOUR, "elinewidth": 0.7, "capsize": 1.5, "capthick": 0.7}


def compute_error_bars(
    scores: Sequence[ScoreTable], method: str, name: str
) -> tuple[FloatArray, FloatArray]:
    """The means, and their lower and upper error bars, clipped to the metric's range."""
    metric = METRICS[name]
    mean, ci95 = np.array([table[method][name] for table in scores]).T
    error_bars = np.minimum(
        np.nan_to_num(ci95), [mean - metric.minimum, metric.maximum - mean]
    ).clip(0)
    return metric.scale * mean, metric.scale * error_bars


def _label_method_rows(axes: Axes, methods: Sequence[str], styles: MethodStyles) -> None:
    axes.set_yticks(
        range(len(methods)), [sanitize_label(styles[method].label) for method in methods]
    )
    axes.set_ylim(len(methods) - 0.4, -0.6)


def get_curve_style(method: str, styles: MethodStyles) -> dict[str, Any]:
    """The reference arms are dashed, and lie below the xApp's methods."""
    line = {"ls": (0, (4, 1.5)), "lw": 1} if method in REFERENCE_ARMS else {"lw": 1.5, "zorder": 4}
    return get_marker_style(method, styles) | line


def plot_losses(scenes: Mapping[str, ScoreTable], metric: str, styles: MethodStyles) -> Figure:
    """Bars of one loss metric, with a panel for each title of `scenes`."""
    methods = [
        method for method in next(iter(scenes.values())) if method != _ZERO_LOSS_ARMS[metric]
    ]
    figure = Figure((PAGE_WIDTH_IN, 0.7 + 0.24 * len(methods)))
    panels = figure.subplots(1, len(scenes), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, scores) in zip(panels, scenes.items(), strict=True):
        for row, method in enumerate(methods):
            mean, error_bars = compute_error_bars([scores], method, metric)
            colour = styles[method].colour
            axes.barh(row, mean, 0.66, xerr=error_bars, color=colour, error_kw=_ERROR_BAR_STYLE)
            text = f"{mean[0]:.3f}" if mean[0] < 0.1 else f"{mean[0]:.2f}"
            end = mean[0] + error_bars[1, 0], row
            axes.annotate(text, end, (4, 0), textcoords="offset points", va="center", size=7.5)
        axes.set(title=title, xlabel=METRICS[metric].axis_label)
        axes.grid(False, axis="y")
        axes.tick_params(axis="y", length=0)
        axes.margins(x=0.2)
    panels[0].set_xlim(left=0)
    _label_method_rows(panels[0], methods, styles)
    return figure


def plot_metrics(scores: ScoreTable, styles: MethodStyles) -> Figure:
    """Each metric of each method in one scene."""
    methods = list(scores)
    figure = Figure((PAGE_WIDTH_IN, 1.1 + 0.29 * len(methods)))
    panels = figure.subplots(2, len(DISPLAYED_METRICS) // 2, sharey=True).ravel()
    for axes, name in zip(panels, DISPLAYED_METRICS, strict=True):
        for row, method in enumerate(methods):
            mean, error_bars = compute_error_bars([scores], method, name)
            style = get_marker_style(method, styles)
            axes.errorbar(mean, [row], xerr=error_bars, lw=1, clip_on=False, **style)
        if name not in _AUTOSCALED_METRICS:
            axes.set_xlim(0, max(axes.get_xlim()[1], 10.0 ** -METRICS[name].decimals))
        axes.set_title(METRICS[name].axis_label, size=6.5)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.tick_params(axis="y", length=0)
    _label_method_rows(panels[0], methods, styles)
    return figure


def _set_sweep_axis(axes: Axes, values: Sequence[str]) -> FloatArray:
    """Return the x positions: numbers on a linear or log scale, other values evenly spaced."""
    try:
        positions = np.array(values, float)
    except ValueError:
        axes.set_xticks(range(len(values)), [sanitize_label(value) for value in values])
        if sum(map(len, values)) > _MAX_TICK_CHARACTERS:
            axes.tick_params(axis="x", labelrotation=90)
        return np.arange(len(values), dtype=float)
    scaled = positions
    linear_gap = _compute_min_relative_gap(positions)
    if positions.min() > 0 and _compute_min_relative_gap(np.log(positions)) > linear_gap:
        axes.set_xscale("log")
        use_plain_tick_labels(axes.xaxis)
        scaled = np.log(positions)
    if _compute_min_relative_gap(scaled) > 1 / 8:
        axes.set_xticks(positions, values)
    return positions


def _compute_min_relative_gap(positions: FloatArray) -> float:
    """The smallest distance between two `positions`, as a fraction of their range."""
    return float(np.diff(np.sort(positions)).min(initial=np.inf) / (np.ptp(positions) or 1))


def plot_sweep(axis_label: str, points: Mapping[str, ScoreTable], styles: MethodStyles) -> Figure:
    """Three metrics against a swept value. The references are dashed."""
    methods = list(next(iter(points.values())))
    figure = Figure((PAGE_WIDTH_IN, 2.0 + 0.15 * math.ceil(len(methods) / 6)))
    for axes, name in zip(figure.subplots(1, len(_SWEEP_METRICS)), _SWEEP_METRICS, strict=True):
        positions = _set_sweep_axis(axes, list(points))
        order = np.argsort(positions)
        x, scores = positions[order], [list(points.values())[index] for index in order]
        for method in methods:
            mean, (below, above) = compute_error_bars(scores, method, name)
            colour = styles[method].colour
            axes.fill_between(x, mean - below, mean + above, color=colour, alpha=0.11, lw=0)
            axes.plot(x, mean, **get_curve_style(method, styles))
        axes.set(xlabel=axis_label, ylabel=METRICS[name].axis_label)
    add_legend(figure, 6)
    return figure
