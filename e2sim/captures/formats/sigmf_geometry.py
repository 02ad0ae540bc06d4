"""The uniform array that the element positions of SigMF's spatial extension describe."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from e2sim.captures.formats.sigmf_files import StreamGroup
from e2sim.captures.formats.sigmf_metadata import Point, SigmfSegment
from e2sim.captures.options import ArrayShape
from xapp.errors import InputError

_TOLERANCE = 0.03
"""The largest distance of an element from its grid point, as a fraction of the spacing."""


@dataclass(frozen=True, slots=True)
class DeclaredArray:
    shape: ArrayShape
    channel_order: tuple[int, ...]
    """The recorded channel at each position of `shape`."""
    spacing_m: float


def collect_positions(
    path: Path, group: StreamGroup, segments: list[SigmfSegment]
) -> tuple[Point, ...] | None:
    """Each channel's position, given each stream's current segment. None if any is unknown."""
    positions: list[Point | None] = []
    indices: list[int] = []
    for stream, segment in zip(group.streams, segments, strict=True):
        count = stream.header.channel_count
        first = stream.header.channel_index or 0 if group.has_channel_indices else len(indices)
        indices += range(first, first + count)
        own = (
            segment.element_geometry
            or stream.segments[0].element_geometry
            or stream.header.element_geometry
        )
        points = own or group.element_geometry or [None] * (first + count)
        selected = points if own and len(own) == count else points[first : first + count]
        if len(selected) != count:
            raise InputError(
                f"{path}: spatial:element_geometry has {len(points)} points, "
                f"but there is a channel {first + count - 1}"
            )
        positions += selected
    known = tuple(point for point in positions if point is not None)
    # Single-channel recordings may all declare the origin.
    if len(known) == len(positions) and len(set(known)) > 1:
        return known
    if (np.diff(indices) != 1).any():
        raise InputError(
            f"{path}: spatial:channel_index gives the channels {indices}, which are not "
            "consecutive; declare spatial:element_geometry, or give --shape"
        )
    return None


def fit_uniform_array(path: Path, positions: tuple[Point, ...]) -> DeclaredArray:
    """Match `positions` with a line in any direction, or with an upright rectangular panel.

    Columns are numbered in the direction from the first channel to the last, and rows downwards.
    Two channels at one position are its two polarisations.
    """
    points = np.array(positions) - positions[0]
    _, extents, directions = np.linalg.svd(points - points.mean(axis=0))
    is_line = extents[1] < _TOLERANCE * extents[0] / np.sqrt(len(points))
    if is_line:
        axes = np.array([np.zeros(3), directions[0]])
    else:
        horizontal = np.linalg.svd(points[:, :2] - points[:, :2].mean(axis=0)).Vh[0]
        axes = np.array([[0, 0, -1], [*horizontal, 0]])
    coordinates = points @ axes.T
    if coordinates[-1, 1] < 0:
        axes[1], coordinates[:, 1] = -axes[1], -coordinates[:, 1]
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    nearest_m = np.median(np.where(distances > 0, distances, np.inf).min(axis=1))
    cells = np.rint((coordinates - coordinates.min(axis=0)) / nearest_m).astype(np.int64)
    rows, columns = (cells.max(axis=0) + 1).tolist()
    offsets = (cells - cells.mean(axis=0)) @ axes
    points -= points.mean(axis=0)
    spacing_m = np.vdot(offsets, points) / max(np.vdot(offsets, offsets), 1e-9)
    element = cells[:, 0] * columns + cells[:, 1]
    polarisations = len(points) // (rows * columns)
    order = np.argsort(element, kind="stable")
    if (
        polarisations not in (1, 2)
        or not np.array_equal(element[order], np.arange(rows * columns).repeat(polarisations))
        or np.linalg.norm(points - spacing_m * offsets, axis=1).max() > _TOLERANCE * spacing_m
    ):
        raise InputError(
            f"{path}: spatial:element_geometry is neither a uniform line array nor an upright "
            "rectangular panel with equal spacing in both axes; other arrays are not supported"
        )
    channel_order = tuple(order.reshape(-1, polarisations).T.ravel().tolist())
    return DeclaredArray(ArrayShape(rows, columns, polarisations), channel_order, float(spacing_m))
