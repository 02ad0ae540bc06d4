"""The paper's Figures 3 to 7, from our own run of its jump."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from e2sim.analysis.evaluate.figures.style import (
    ANGLE_LABEL,
    AXIS_COLOUR,
    COLUMN_WIDTH_IN,
    PAGE_WIDTH_IN,
    TEXT_COLOUR,
    add_legend,
    get_line_style,
    get_marker_style,
)
from e2sim.analysis.evaluate.jump import PRINTED_SNR_DB, JumpExperiment
from e2sim.analysis.evaluate.methods import BUILT_IN_STYLES
from xapp.prediction.names import DEFAULT_METHOD
from xapp.radio.scan import Scan

_SOUNDINGS_BEFORE, _SOUNDINGS_AFTER = 6, 10  # soundings shown either side of the jump
_WINDOWED_COLOUR, _FULL_COLOUR = "#0072B2", "#D55E00"
_SIZE_IN = COLUMN_WIDTH_IN, 2.7


def _set_jump_axes(axes: Axes, jump: JumpExperiment, y_label: str) -> None:
    axes.set_xlim(jump.index - _SOUNDINGS_BEFORE - 0.5, jump.index + _SOUNDINGS_AFTER + 0.5)
    axes.set_xticks(range(jump.index - _SOUNDINGS_BEFORE, jump.index + _SOUNDINGS_AFTER + 1, 2))
    axes.set(xlabel=f"Sounding ({1000 * jump.period_s:g} ms apart)", ylabel=y_label)


def _plot_true_angle(axes: Axes, jump: JumpExperiment) -> None:
    slots = jump.paper.slots
    axes.plot(
        jump.get_slot_times(jump.paper),
        slots["true_deg"],
        color=TEXT_COLOUR,
        lw=0.8,
        label="true angle",
    )


def plot_clustering(jump: JumpExperiment) -> Figure:
    """The window one sounding after the jump, and the next angle as each fit forecasts it."""
    figure = Figure(_SIZE_IN)
    axes, newest = figure.subplots(), jump.index + 1
    window = np.arange(max(newest - jump.wlr.window + 1, 0), newest + 1)
    axes.plot(
        window, jump.paper.measured_deg[window], "o", color=TEXT_COLOUR, label="window", zorder=3
    )
    axes.plot(
        newest + 1,
        jump.true_deg[newest + 1],
        "+",
        color=TEXT_COLOUR,
        ms=11,
        label="next true angle",
    )
    fits = ("baseline", "line through the window", "--"), ("paper", "clustered WLR", "-")
    for method, label, line_style in fits:
        line = jump.fit_window(newest, clustered=method == "paper")
        offsets = np.array([1 - line.sample_count, 1])
        aoa_deg = line.aoa_deg + line.step_deg * offsets
        method_style = BUILT_IN_STYLES[method]
        style: dict[str, Any] = {
            "color": method_style.colour,
            "marker": method_style.marker,
            "markevery": [1],
        }
        axes.plot(newest + offsets, aoa_deg, ls=line_style, label=label, **style)
        end = newest + 1, aoa_deg[1]
        axes.annotate(f"{aoa_deg[1]:.1f}°", end, (8, 0), textcoords="offset points", va="center")
    axes.axvline(jump.index - 0.5, color=AXIS_COLOUR, lw=0.7, ls=":")
    axes.text(
        jump.index - 0.42, 0.95, "jump", color=AXIS_COLOUR, transform=axes.get_xaxis_transform()
    )
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.set_xlim(window[0] - 0.4, newest + 1 + 0.19 * len(window))
    axes.set(xlabel="Sounding", ylabel=ANGLE_LABEL)
    add_legend(figure, 2)
    return figure


def plot_forecasts(jump: JumpExperiment) -> Figure:
    """What each method forecast for each sounding, from the soundings before it."""
    figure = Figure(_SIZE_IN)
    axes = figure.subplots()
    _plot_true_angle(axes, jump)
    axes.plot(
        jump.paper.measured_deg, "o", color=TEXT_COLOUR, mfc="none", ms=7, mew=0.6, label="estimate"
    )
    for method, line_style in ("baseline", "--"), ("paper", "-"):
        axes.plot(
            jump.runs[method, True].forecast_deg, ls=line_style, ms=3.5, **get_marker_style(method)
        )
    _set_jump_axes(axes, jump, ANGLE_LABEL)
    add_legend(figure, 2)
    return figure


def plot_fallback(jump: JumpExperiment) -> Figure:
    """The scan window, and which scan gave each estimate."""
    figure = Figure(_SIZE_IN)
    axes, run = figure.subplots(), jump.paper
    soundings, is_fallback = np.arange(len(run.scan)), run.scan > Scan.WINDOWED
    low_deg, width_deg = run.centre_deg - jump.half_width_deg, 2 * jump.half_width_deg
    label = f"scan window (±{jump.half_width_deg:g}°)"
    axes.bar(soundings, width_deg, 0.8, low_deg, color="#d3e9f7", label=label)
    _plot_true_angle(axes, jump)
    for mask, marker, colour, label in (
        (run.scan == Scan.WINDOWED, "o", _WINDOWED_COLOUR, "windowed MUSIC"),
        (is_fallback, "D", _FULL_COLOUR, "full MUSIC (fallback)"),
    ):
        axes.plot(soundings[mask], run.measured_deg[mask], marker, color=colour, label=label)
    axes.use_sticky_edges = False
    _set_jump_axes(axes, jump, ANGLE_LABEL)
    add_legend(figure, 2)
    return figure


def plot_beam_source(jump: JumpExperiment) -> Figure:
    """The beam's angle in each slot, marked by the kind of scan that it derives from."""
    figure = Figure(_SIZE_IN)
    axes, strip = figure.subplots(2, sharex=True, height_ratios=(4.5, 1))
    run, soundings = jump.paper, jump.get_slot_times(jump.paper)
    is_fallback = run.scan > Scan.WINDOWED
    newest = np.ceil(soundings).astype(int) - 1  # a sounding steers from the next slot on
    for row, (colour, name) in enumerate([(_WINDOWED_COLOUR, "windowed"), (_FULL_COLOUR, "full")]):
        steered_deg = np.where(is_fallback[newest] == row, run.slots["steered_deg"], np.nan)
        line = {"color": colour, "lw": 3, "solid_capstyle": "butt"}
        axes.plot(soundings, steered_deg, label=f"beam, after a {name} scan", **line)
        spans = [(start, 1) for start in np.flatnonzero(is_fallback == row)]
        strip.broken_barh(spans, (row - 0.4, 0.8), facecolor=colour, edgecolor="white", lw=0.6)
    _plot_true_angle(axes, jump)
    axes.set_ylabel(ANGLE_LABEL)
    strip.set_yticks([0, 1], ["window", "full"])
    strip.set_ylim(1.6, -0.6)
    strip.grid(False, axis="y")
    _set_jump_axes(strip, jump, "")
    add_legend(figure, 2)
    return figure


def plot_snr(jump: JumpExperiment) -> Figure:
    """The SNR in each slot, without the fallback and with it."""
    figure = Figure((PAGE_WIDTH_IN, 2.6))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, title in zip(panels, ("Without the fallback", "With the fallback"), strict=True):
        has_fallback = axes is panels[1]
        soundings = jump.get_slot_times(jump.paper)
        axes.plot(soundings, jump.paper.ideal_snr_db, color="#cccccc", lw=4, label="ideal beam")
        for method, line_style in (DEFAULT_METHOD, "-"), ("paper", "-"), ("baseline", (0, (3, 2))):
            if run := jump.runs.get((method, has_fallback)):
                axes.plot(soundings, run.slots["snr_db"], ls=line_style, **get_line_style(method))
        printed_db = PRINTED_SNR_DB["paper" if has_fallback else "baseline"]
        axes.plot(
            jump.index + 1, printed_db, "*", color=TEXT_COLOUR, ms=8, label="printed in the paper"
        )
        _set_jump_axes(axes, jump, "" if has_fallback else "SNR (dB)")
        axes.set_title(title)
    ideal_db = jump.paper.ideal_snr_db.max()
    panels[0].set_ylim(ideal_db - 60, ideal_db + 5)  # a beam's nulls have no floor
    add_legend(figure, 5, panels[1].get_legend_handles_labels()[0])
    return figure
