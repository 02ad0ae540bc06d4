"""Figures of one seed of a scene: its routes, a MUSIC heat map, and one beam over time."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from e2sim.analysis.evaluate.example_run import WRONG_PATH_DEG, ExampleRun
from e2sim.analysis.evaluate.figures.style import (
    ANGLE_LABEL,
    PAGE_WIDTH_IN,
    TEXT_COLOUR,
    add_legend,
    get_line_style,
    sanitize_label,
    use_plain_tick_labels,
)
from e2sim.analysis.evaluate.methods import MethodStyles
from xapp.arrays import FloatArray, Records

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#888888")
_LINE_STYLES = ("-", (0, (5, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.2, 1.2, 1.2)))
_MAX_BIN_COUNT = 250
_MIN_ERROR_DEG = 1e-3
_MIN_RANGE_DB = 10.0
_TIME_LABEL = "Time (s)"


def plot_routes(example: ExampleRun) -> Figure:
    """The routes from above, and their angles of arrival."""
    figure = Figure((PAGE_WIDTH_IN, 3.0))
    map_axes, angle_axes = figure.subplots(1, 2)
    handles = []
    for (_, label, route), colour, line_style in zip(example.routes, _COLOURS, cycle(_LINE_STYLES)):
        map_axes.plot(
            route["x_m"], route["y_m"], color=colour, ls=line_style, marker="o", markevery=[0]
        )
        handles += angle_axes.plot(route["time_s"], route["aoa_deg"], color=colour, ls=line_style)
        handles[-1].set_label(sanitize_label(label))
    handles += map_axes.plot(0, 0, "^", color=TEXT_COLOUR, ms=7, label="array")
    map_axes.set_aspect("equal", adjustable="datalim")
    map_axes.set(xlabel="Along the array (m)", ylabel="Along broadside (m)")
    angle_axes.set(
        xlabel=_TIME_LABEL, ylabel=ANGLE_LABEL, ylim=(-90, 90), yticks=range(-90, 91, 30)
    )
    add_legend(figure, 5 if max(len(route.label) for route in example.routes) < 14 else 3, handles)
    return figure


def plot_heat_map(example: ExampleRun) -> Figure:
    """MUSIC's pseudo-spectrum over time, with the true angle and the wrong-path estimates."""
    figure = Figure((PAGE_WIDTH_IN, 2.9))
    axes = figure.subplots()
    half_step_s = np.diff(example.time_s[:2], append=1e-3)[0] / 2
    image = axes.imshow(
        example.spectrum_db.T,
        cmap="Blues",
        vmin=0,
        vmax=max(float(np.nanpercentile(example.spectrum_db, 99.5)), _MIN_RANGE_DB),
        origin="lower",
        aspect="auto",
        extent=(-half_step_s, example.time_s[-1] + half_step_s, -90, 90),
    )
    true_deg = example.true_deg.copy()
    true_deg[1:][np.abs(np.diff(true_deg)) > 2 * WRONG_PATH_DEG] = np.nan  # a new user, or a jump
    edges_deg = true_deg[:, None] + [-WRONG_PATH_DEG, WRONG_PATH_DEG]
    edges = axes.plot(example.time_s, edges_deg, color=TEXT_COLOUR, lw=0.6, ls=(0, (4, 3)))
    edges[0].set_label(f"true angle ±{WRONG_PATH_DEG:g}°")
    is_wrong_path = example.is_wrong_path
    marker_style: dict[str, Any] = {"ms": 4, "mfc": "#D55E00", "mec": "white", "mew": 0.5}
    label = "another path is the strongest"
    axes.plot(
        example.time_s[is_wrong_path],
        example.measured_deg[is_wrong_path],
        "o",
        label=label,
        **marker_style,
    )
    axes.set(xlabel=_TIME_LABEL, ylabel=ANGLE_LABEL, ylim=(-90, 90), yticks=range(-90, 91, 30))
    axes.grid(False)
    figure.colorbar(image, label="Pseudo-spectrum (dB)", extend="max", pad=0.015, aspect=25)
    add_legend(figure, 2)
    return figure


def _average_in_bins(slots: Records, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The centres of equal time bins, and the mean of the finite `values` in each."""
    bins = min(_MAX_BIN_COUNT, max(len(slots) // 8, 1))
    edges_s, is_finite = np.histogram_bin_edges(slots["time_s"], bins), np.isfinite(values)
    counts = np.histogram(slots["time_s"][is_finite], edges_s)[0]
    totals = np.histogram(
        slots["time_s"][is_finite], edges_s, weights=values[is_finite].astype(float)
    )[0]
    return (edges_s[1:] + edges_s[:-1]) / 2, totals / np.where(counts, counts, np.nan)


def plot_timeline(example: ExampleRun, styles: MethodStyles) -> Figure:
    """One UE's pointing error and SNR under each method."""
    figure = Figure((PAGE_WIDTH_IN, 3.2))
    error_axes, snr_axes = figure.subplots(2, sharex=True)
    for order, (method, slots) in enumerate(example.slots.items()):
        style = get_line_style(method, styles) | {"lw": 0.8 if order else 1.2, "zorder": 5 - order}
        time_s, error_deg = _average_in_bins(
            slots, np.abs(slots["steered_deg"] - slots["true_deg"])
        )
        error_axes.plot(time_s, np.maximum(error_deg, _MIN_ERROR_DEG), **style)
        snr_axes.plot(*_average_in_bins(slots, slots["snr_db"]), **style)
    error_axes.set(ylabel="Pointing error (°)", yscale="log", ylim=(_MIN_ERROR_DEG / 1.5, 200))
    use_plain_tick_labels(error_axes.yaxis)
    snr_axes.set(xlabel=_TIME_LABEL, ylabel="SNR (dB)")
    for axes in error_axes, snr_axes:
        axes.margins(x=0)
    figure.align_ylabels()
    add_legend(figure, 3)
    return figure
