"""The beam grid of an E2SM-RC node, which E2AP v2 gives no way to query."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from xapp.validation import ANY_CASE, Model

MAX_BEAMS = {"ssb": 64, "csi-rs": 96}
"""The number of indices that an RRC MeasurementReport can name."""

_Angles = Annotated[tuple[Annotated[float, Field(ge=-90, le=90)], ...], Field(min_length=2)]
_Count = Annotated[int, Field(ge=1, le=96)]


class BeamGridSettings(Model):
    """The direction of each SSB or CSI-RS index, from 0. Give `aoa_deg` or `columns`."""

    nodes: tuple[str, ...] | None = None
    """The E2 nodes that have this grid. Unset, it applies to each node that no grid lists."""
    signal: Annotated[Literal["ssb", "csi-rs"], ANY_CASE] = "ssb"
    """The reference signal whose indices the grid describes."""
    aoa_deg: _Angles | None = None
    """The horizontal cone angle of each beam."""
    elevation_deg: _Angles | None = None
    """The vertical cone angle of each beam, for a grid in two angles."""
    columns: _Count | None = None
    """A DFT grid: beam k has the sine (2k + 1) / columns - 1."""
    rows: _Count = 1
    """The rows of a DFT grid, spaced likewise. The beam index is row·columns + column."""

    @model_validator(mode="after")
    def _check_beams(self) -> Self:
        if (self.aoa_deg is None) == (self.columns is None):
            raise ValueError("expected either aoa_deg or columns")
        if self.aoa_deg and self.rows > 1:
            raise ValueError("rows needs columns; with aoa_deg, give elevation_deg")
        if self.elevation_deg and len(self.elevation_deg) != len(self.aoa_deg or ()):
            raise ValueError("expected one aoa_deg for each elevation_deg")
        aoa_deg, elevation_deg = self.compute_directions()
        if not 2 <= len(aoa_deg) <= (limit := MAX_BEAMS[self.signal]):
            raise ValueError(f"expected 2 to {limit} {self.signal} beams, got {len(aoa_deg)}")
        if len(set(zip(aoa_deg, elevation_deg or aoa_deg, strict=True))) < len(aoa_deg):
            raise ValueError("two beams have the same direction")
        return self

    def compute_directions(self) -> tuple[tuple[float, ...], tuple[float, ...] | None]:
        """Return the horizontal angle of each beam, and its vertical one or None."""
        if self.columns is None:
            return self.aoa_deg or (), self.elevation_deg
        elevation_deg = tuple(e for e in _compute_dft_deg(self.rows) for _ in range(self.columns))
        return _compute_dft_deg(self.columns) * self.rows, elevation_deg if self.rows > 1 else None


def find_beam_grid(grids: tuple[BeamGridSettings, ...], node: str) -> BeamGridSettings | None:
    listed = (grid for grid in grids if grid.nodes is not None and node in grid.nodes)
    return next(listed, None) or next((grid for grid in grids if grid.nodes is None), None)


def _compute_dft_deg(count: int) -> tuple[float, ...]:
    return tuple(math.degrees(math.asin((2 * k + 1) / count - 1)) for k in range(count))
