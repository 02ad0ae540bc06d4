"""The `beams` argument."""

from typing import Any

from xapp.tables.beams import GRID_FORMAT, LabelledGrid, build_grid
from xapp.tables.frames import convert_frame


def convert_grid(beams: object) -> tuple[LabelledGrid, list[Any]]:
    """Validate a DataFrame or a dict of arrays. Also return its labels in their original type."""
    table, arrays = convert_frame(beams, GRID_FORMAT, "beams")
    return build_grid(table), arrays["beam"].tolist()
