"""The interface of channel models, and the batch of propagation paths that they return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from xapp.arrays import BoolArray, ComplexArray, FloatArray, IntArray

ATTACH_MODULUS = 256


@dataclass(frozen=True, slots=True)
class Paths:
    """The propagation paths of some UEs, in the array's frame, as C-contiguous arrays.

    The `true_*` fields have the batch's shape, and the others have a further axis of paths. That
    axis may differ in length between batches, has no order, and is padded with paths of zero gain
    whose other fields are finite. At baseband frequency f, a path contributes
    gain·exp(-2j·π·f·delay_s) times the array's response.
    """

    true_deg: FloatArray
    """The horizontal cone angle of the path of highest mean power."""
    true_elevation_deg: FloatArray
    horizontal_sine: FloatArray
    """sin(aoa) = sin(azimuth)·cos(elevation)."""
    vertical_sine: FloatArray
    """sin(elevation), negative below the array's broadside."""
    gain: ComplexArray
    """complex64, at the carrier frequency and the first element, where noise has unit power."""
    delay_s: FloatArray
    cross_polar: ComplexArray | None = None
    """The horizontally over the vertically polarised field, as complex64. `None` means 0."""

    def __getitem__(self, index: int | slice | IntArray | tuple[IntArray, ...]) -> Paths:
        """Index the batch's leading axes."""
        return Paths(
            self.true_deg[index],
            self.true_elevation_deg[index],
            self.horizontal_sine[index],
            self.vertical_sine[index],
            self.gain[index],
            self.delay_s[index],
            None if self.cross_polar is None else self.cross_polar[index],
        )


@dataclass(frozen=True, slots=True)
class UePositions:
    """Positions for display. A model that knows only directions uses a nominal range."""

    x_m: FloatArray
    """Along the array, towards positive angles."""
    y_m: FloatArray
    """Along broadside."""
    drop_m: FloatArray
    """Below the array."""
    blocked: BoolArray


class ChannelModel(Protocol):
    """The UEs of one cell and their paths. A UE's index is its id minus one.

    Time starts at 0 and never decreases between calls, but the latest time may be requested
    again. Results must not depend on how the times and the UEs are divided among calls.
    """

    @property
    def labels(self) -> Sequence[str]:
        """The name of each UE index. The number of indices is fixed."""

    @property
    def present(self) -> BoolArray:
        """Which UE indices are in the cell, as of the last `update_ues`."""

    @property
    def attach(self) -> IntArray:
        """uint8: how many earlier users each UE index has had, modulo ATTACH_MODULUS."""

    @property
    def next_change_s(self) -> float:
        """The time from which `update_ues` is needed again, or infinity."""

    def update_ues(self, time_s: float) -> Sequence[int]:
        """Apply the events up to `time_s`. Return the indices at which a user arrived or left."""

    def compute_paths(self, ue_indices: IntArray, time_s: FloatArray) -> Paths:
        """The paths of present UEs, of shape (times, UEs), at times before `next_change_s`.

        `ue_indices` may be empty, also before the first `update_ues`.
        """

    def get_positions(self, ue_indices: IntArray) -> UePositions:
        """The positions of present UEs at the latest time of `compute_paths`."""

    def block_direct_path(self, ue_index: int, from_s: float, duration_s: float) -> None:
        """Attenuate a present UE's direct path, or extend such a blockage."""
