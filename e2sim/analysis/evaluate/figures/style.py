"""The style that all figures share, and their rendering to files."""

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from e2sim.analysis.evaluate.methods import BUILT_IN_STYLES, MethodStyles

COLUMN_WIDTH_IN, PAGE_WIDTH_IN = 3.5, 7.16
"""The widths of a two-column journal."""
TEXT_COLOUR, AXIS_COLOUR, GRID_COLOUR = "#222222", "#666666", "#e6e6e6"
ANGLE_LABEL = "Angle of arrival (°)"

_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
}
FORMATS = tuple(_METADATA)
_MAX_LABEL_LENGTH = 28

_STYLE = {
    "text.parse_math": False,  # a `$` in a user's label is not mathtext
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": TEXT_COLOUR,
    "axes.labelcolor": TEXT_COLOUR,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.edgecolor": AXIS_COLOUR,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID_COLOUR,
    "grid.linewidth": 0.5,
    **{f"{axis}tick.color": AXIS_COLOUR for axis in "xy"},
    **{f"{axis}tick.labelcolor": TEXT_COLOUR for axis in "xy"},
    **{f"{axis}tick.labelsize": 7.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.4,
    "legend.handletextpad": 0.5,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.wspace": 0.05,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # publishers reject the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "e2sim",
}


def render_figure(draw: Callable[[], Figure]) -> dict[str, bytes]:
    """A figure in each of FORMATS. The user's matplotlibrc is ignored."""
    files = {}
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw()
        for suffix, metadata in _METADATA.items():
            figure.savefig(file := io.BytesIO(), format=suffix, metadata=metadata)
            figure.set_layout_engine(None)  # layout is half the CPU time, so it runs once
            files[suffix] = file.getvalue()
    return files


def sanitize_label(label: str) -> str:
    """A user's label, truncated and without the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else " " for character in label)
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"


def get_line_style(method: str, styles: MethodStyles = BUILT_IN_STYLES) -> dict[str, Any]:
    return {"color": styles[method].colour, "label": sanitize_label(styles[method].label)}


def get_marker_style(method: str, styles: MethodStyles = BUILT_IN_STYLES) -> dict[str, Any]:
    return get_line_style(method, styles) | {"marker": styles[method].marker}


def add_legend(figure: Figure, column_count: int, handles: Iterable[Artist] | None = None) -> None:
    """Add a legend above the axes. `handles` defaults to those of the first axes."""
    entries = list(handles or figure.axes[0].get_legend_handles_labels()[0])
    figure.legend(handles=entries, loc="outside upper center", ncols=column_count)


def use_plain_tick_labels(axis: Axis) -> None:
    """Label a logarithmic axis without mathtext, which is off."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
