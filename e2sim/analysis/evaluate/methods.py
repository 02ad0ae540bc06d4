"""The steering methods that an evaluation compares, and the label and plot style of each."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import NamedTuple

from xapp.prediction.names import DEFAULT_METHOD, Method


class MethodStyle(NamedTuple):
    """Each method has its own marker, so that a figure is also readable in greyscale."""

    label: str
    colour: str
    marker: str
    description: str


type MethodStyles = Mapping[str, MethodStyle]

MAIN_METHODS: tuple[Method, ...] = (DEFAULT_METHOD, "paper")
"""The built-in methods that sweeps and time series compare by default."""

NON_PREDICTIVE = "hold_last"
"""The reference of the SNR gain."""

# The colours are from Okabe and Ito's palette and Paul Tol's, both made for colour-blind readers.
BUILT_IN_STYLES = {
    "adaptive": MethodStyle(
        "adaptive", "#0072B2", "o", "The xApp's default, which tracks every path."
    ),
    "imm": MethodStyle(
        "IMM", "#56B4E9", "P", "A robust interacting-multiple-model Kalman tracker."
    ),
    "paper": MethodStyle("DE-ACSW-R", "#D55E00", "s", "The paper's method, as printed."),
    "baseline": MethodStyle(
        "baseline",
        "#882255",
        "v",
        "The paper's comparison: the mean of a line and an SVR, with no clustering or fallback.",
    ),
    "svr": MethodStyle("SVR", "#999933", "X", "The paper's curvature-adaptive SVR alone."),
    "wlr": MethodStyle("WLR", "#44AA99", "p", "The O-RU's weighted line, returned by the xApp."),
    "lr": MethodStyle("LR", "#332288", "<", "An ordinary least-squares line."),
    "hold": MethodStyle("hold", "#CC79A7", ">", "The last estimate, returned by the xApp."),
    "ru_tracker": MethodStyle(
        "O-RU tracker",
        "#7B4BB7",
        "d",
        "No xApp and no delay: a filter in the O-RU follows one path and moves to a stronger one.",
    ),
    "ru_only": MethodStyle("O-RU WLR", "#009E73", "^", "No xApp: the O-RU steers by its own WLR."),
    "hold_last": MethodStyle(
        "hold-last", "#8C8C8C", "D", "No forecast and no delay: the O-RU steers at its estimate."
    ),
    "codebook": MethodStyle(
        "codebook", "#E69F00", "h", "A DFT codebook with periodic, delayed feedback."
    ),
    "oracle": MethodStyle("oracle", "#222222", "*", "Steered at the path of highest mean power."),
    "best_beam": MethodStyle(
        "best beam", "#BBBBBB", ".", "The bound: the best single matched beam in each slot."
    ),
}
"""In the row order of the tables."""

_IMPORTED_COLOURS_AND_MARKERS = (
    ("#EE3377", "H"),
    ("#663333", "x"),
    ("#117733", "+"),
    ("#AA4499", "1"),
    ("#666633", "2"),
)


def assign_styles(methods: Iterable[str]) -> MethodStyles:
    """The style of each of `methods`, in table order: imported classes first, then built-ins."""
    names = dict.fromkeys(methods)
    imported = (name for name in names if name not in BUILT_IN_STYLES)
    styles = {
        name: MethodStyle(name, colour, marker, "An imported forecaster class, run in the xApp.")
        for name, (colour, marker) in zip(imported, cycle(_IMPORTED_COLOURS_AND_MARKERS))
    }
    return styles | {name: style for name, style in BUILT_IN_STYLES.items() if name in names}
