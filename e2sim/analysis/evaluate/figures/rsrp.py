"""The main figures: RSRP loss against sounding period, and its distribution."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from e2sim.analysis.evaluate.estimates import METRICS
from e2sim.analysis.evaluate.figures.scores import compute_error_bars, get_curve_style
from e2sim.analysis.evaluate.figures.style import PAGE_WIDTH_IN, use_plain_tick_labels
from e2sim.analysis.evaluate.methods import MethodStyles
from e2sim.analysis.evaluate.results import ScoreTable
from e2sim.analysis.evaluate.runs import CDF_LOSSES_DB
from xapp.arrays import FloatArray

_LOSS_LABEL = METRICS["rsrp_loss_db"].axis_label
_LOSS_TICKS_DB = (0, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30)
_LINEAR_RANGE_DB = 0.2
_LEGEND: dict[str, Any] = {"loc": "outside right upper"}


def plot_period_curve(
    points: Mapping[float, ScoreTable], styles: MethodStyles, is_scheduled: bool
) -> Figure:
    """Mean RSRP loss against sounding period. With `is_scheduled`, x is the measured period."""
    periods_ms = sorted(points)
    tables = [points[period_ms] for period_ms in periods_ms]
    figure = Figure((PAGE_WIDTH_IN, 3.4))
    axes = figure.subplots()
    # The legend lists the methods in the vertical order of their right ends.
    methods = [method for method in tables[0] if method != "best_beam"]
    methods.sort(key=lambda method: -tables[-1][method]["rsrp_loss_db"].mean)
    for method in methods:
        mean, (below, above) = compute_error_bars(tables, method, "rsrp_loss_db")
        measured_ms = [table[method]["sounding_period_ms"].mean for table in tables]
        x = measured_ms if is_scheduled and np.isfinite(measured_ms).all() else periods_ms
        colour = styles[method].colour
        axes.fill_between(x, mean - below, mean + above, color=colour, alpha=0.11, lw=0)
        axes.plot(x, mean, clip_on=False, **get_curve_style(method, styles))
    axes.set_xscale("log")
    axes.set_yscale("symlog", linthresh=_LINEAR_RANGE_DB, linscale=0.4)
    top_db = max(1.15 * axes.dataLim.y1, _LINEAR_RANGE_DB)
    axes.set(xticks=periods_ms, yticks=_LOSS_TICKS_DB, ylabel=_LOSS_LABEL)
    axes.set_ylim(0, top_db)
    axes.set_xlabel("Mean sounding period (ms)" if is_scheduled else "Sounding period (ms)")
    for axis in axes.xaxis, axes.yaxis:
        use_plain_tick_labels(axis)
    figure.legend(**_LEGEND)
    return figure


def plot_loss_cdf(cdfs: Mapping[str, FloatArray], styles: MethodStyles) -> Figure:
    """The share of slots in which the RSRP loss is at most each of `CDF_LOSSES_DB`."""
    figure = Figure((PAGE_WIDTH_IN, 3.0))
    axes = figure.subplots()
    for index, (method, shares) in enumerate(cdfs.items()):
        style = get_curve_style(method, styles)
        axes.plot(CDF_LOSSES_DB, shares, markevery=(index, 15), **style)
    axes.set(xscale="log", xlabel=_LOSS_LABEL, ylabel="Share of slots", ylim=(0, 1.02))
    axes.set_xlim(np.min(CDF_LOSSES_DB), np.max(CDF_LOSSES_DB))
    use_plain_tick_labels(axes.xaxis)
    figure.legend(**_LEGEND)
    return figure
