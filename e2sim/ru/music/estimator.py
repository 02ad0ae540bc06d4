"""The MUSIC estimator, batched over UEs."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from e2sim.ru.music.angles import ESTIMATE, convert_to_estimates, resolve_sector, write_estimate
from e2sim.ru.music.covariance import compute_sample_covariance
from e2sim.ru.music.fit import FIT
from e2sim.ru.music.paths import TRACK, update_track
from e2sim.ru.music.subspace import PRECISION
from e2sim.ru.music.workspace import (
    PADDING,
    allocate_aligned_records,
    compute_real_steering,
    create_workspaces,
)
from xapp.arrays import ComplexArray, FloatArray, IntArray, Record, Records
from xapp.errors import InputError
from xapp.jit import jit_no_alloc
from xapp.radio.geometry import MAX_CHANNELS, ArrayGeometry
from xapp.radio.simd import LANES


@jit_no_alloc
def _process_sounding(
    track: Record, floats: FloatArray, sample_count: float, workspaces: Records, fits: Records
) -> None:
    workspaces[0].sample_count = sample_count
    if compute_sample_covariance(workspaces[0], floats):
        update_track(track, workspaces[0], workspaces[1], fits[0], fits[1])
    else:
        track.path_count = 0


@jit_no_alloc
def _estimate_batch(
    out: Records,
    tracks: Records,
    track_indices: IntArray,
    floats: FloatArray,
    workspaces: Records,
    fits: Records,
    spacing: float,
    sector_deg: tuple[float, float],
    centre_deg: FloatArray,
    half_width_deg: float,
) -> None:
    for ue in range(len(out)):
        track = tracks[track_indices[ue]]
        _process_sounding(track, floats[ue], 2.0 * floats.shape[1], workspaces, fits)
        min_deg, max_deg = sector_deg
        if len(centre_deg) and not math.isnan(centre_deg[ue]):
            min_deg = max(min_deg, centre_deg[ue] - half_width_deg)
            max_deg = min(max_deg, centre_deg[ue] + half_width_deg)
        write_estimate(out[ue], track, spacing, min_deg, max_deg)


@jit_no_alloc
def _fit_batch(
    tracks: Records,
    floats: FloatArray,
    sample_counts: FloatArray,
    workspaces: Records,
    fits: Records,
) -> None:
    for index in range(len(tracks)):
        _process_sounding(tracks[index], floats[index], sample_counts[index], workspaces, fits)


def validate_geometry(geometry: ArrayGeometry) -> None:
    """Raise an `InputError` unless the estimator supports `geometry`."""
    if geometry.columns < 2 or geometry.rows < 1 or geometry.channel_count > MAX_CHANNELS:
        raise InputError(
            f"MUSIC takes at least 2 columns and at most {MAX_CHANNELS} channels, got "
            f"{geometry.rows} × {geometry.columns} × {geometry.polarisations} "
            "(rows × columns × polarisations)"
        )
    if geometry.polarisations not in (1, 2):
        raise InputError(f"polarisations must be 1 or 2, got {geometry.polarisations}")


class Estimator:
    """Finds the paths in each UE's snapshots, starting from those of its last sounding.

    `antennas` is the number of columns. The polarisations share each path's steering vector, so
    they are processed as additional snapshots.
    """

    def __init__(
        self,
        antennas: int,
        spacing: float = 0.5,
        sector_deg: tuple[float, float] | None = None,
        *,
        rows: int = 1,
        polarisations: int = 1,
    ) -> None:
        self.geometry = ArrayGeometry(antennas, rows, polarisations, float(spacing))
        validate_geometry(self.geometry)
        self.antennas = antennas
        self.spacing = self.geometry.spacing
        self.sector_deg = resolve_sector(spacing, sector_deg)
        self._channel_count = self.geometry.channel_count
        self._workspaces = create_workspaces(antennas, rows)
        self._fits = allocate_aligned_records(2, FIT)
        self._tracks = np.zeros(0, TRACK)

    @classmethod
    def from_geometry(
        cls, geometry: ArrayGeometry, sector_deg: tuple[float, float] | None = None
    ) -> Self:
        return cls(
            geometry.columns,
            geometry.spacing,
            sector_deg,
            rows=geometry.rows,
            polarisations=geometry.polarisations,
        )

    def estimate(
        self,
        snapshots: ComplexArray,
        tracks: IntArray | None = None,
        centre_deg: FloatArray | None = None,
        half_width_deg: float = 10.0,
    ) -> Records:
        """One ESTIMATE for each UE of `snapshots`, whose shape is (UEs, snapshots, channels).

        `tracks` holds the index of each UE's warm-start state; without it every UE starts cold.
        For a UE whose `centre_deg` is not NaN, only the paths whose `aoa_deg` is within
        `half_width_deg` of it are reported.
        """
        floats = self._view_as_floats(snapshots)
        if tracks is None:
            state, tracks = np.zeros(len(floats), TRACK), np.arange(len(floats))
        else:
            tracks = self._reserve_tracks(tracks)
            state = self._tracks
        centres = np.ascontiguousarray(() if centre_deg is None else centre_deg, np.float64)
        if len(tracks) != len(floats) or len(centres) not in (0, len(floats)):
            raise InputError(f"expected a track and a centre for each of {len(floats)} UEs")
        out = np.empty(len(floats), ESTIMATE)
        window = self.spacing, self.sector_deg, centres, float(half_width_deg)
        _estimate_batch(out, state, tracks, floats, self._workspaces, self._fits, *window)
        return out

    def fit_paths(self, snapshots: ComplexArray, independent_count: ArrayLike) -> Records:
        """One TRACK for each frame of `snapshots`, from a cold start and with no sector applied.

        `independent_count` is the number of independent snapshots that each frame represents.
        """
        floats = self._view_as_floats(snapshots)
        sample_counts = np.empty(len(floats))
        sample_counts[:] = 2 * self.geometry.polarisations * np.maximum(independent_count, 1)
        tracks = np.zeros(len(floats), TRACK)
        _fit_batch(tracks, floats, sample_counts, self._workspaces, self._fits)
        return tracks

    def rescan(self, tracks: IntArray) -> Records:
        """ESTIMATEs over the whole sector, from the last snapshots of these tracks."""
        tracks = self._reserve_tracks(tracks)
        return convert_to_estimates(self._tracks[tracks], self.spacing, self.sector_deg)

    def spectrum_db(
        self, snapshots: ComplexArray, aoa_deg: ArrayLike, elevation_deg: ArrayLike = 0.0
    ) -> FloatArray:
        """The pseudo-spectrum 1 / ‖Eₙᴴa‖², of shape (UEs, *angles), for heat maps.

        `aoa_deg` and `elevation_deg` broadcast together. The spectrum is the smoothed one if paths
        are coherent, and 0 dB at every angle for noise.
        """
        sines = np.sin(np.radians(np.broadcast_arrays(aoa_deg, elevation_deg)))
        horizontal, vertical = self.spacing * sines.reshape(2, -1)
        steering = [compute_real_steering(each, horizontal, vertical) for each in self._workspaces]
        spectra = np.zeros((len(snapshots), len(horizontal)))
        for ue, spectrum in enumerate(spectra):
            if path_count := self.estimate(snapshots[ue : ue + 1])["paths"][0]:
                index = int(path_count > self._workspaces["rank"][0])
                workspace = self._workspaces[index]
                signal = workspace["signal"][: workspace["element_count"], : workspace["rank"]]
                projection = np.linalg.qr(signal.astype(np.float64)).Q.T @ steering[index]
                null_spectrum = 1 - (projection**2).sum(axis=0)
                spectrum[:] = -10 * np.log10(np.maximum(null_spectrum, PRECISION))
        return spectra.reshape(len(snapshots), *sines.shape[1:])

    def reset_track(self, track: int) -> None:
        """Clear the state at index `track`, so that another UE can use it."""
        self._tracks[track : track + 1] = 0

    def _view_as_floats(self, snapshots: ComplexArray) -> FloatArray:
        """Interleaved parts, of shape (UEs, snapshots·polarisations, 2·elements + any padding)."""
        shape, polarisations = snapshots.shape, self.geometry.polarisations
        if len(shape) != 3 or shape[2] != self._channel_count or not shape[1]:
            raise InputError(
                f"expected snapshots of shape (UEs, snapshots, {self._channel_count}), got {shape}"
            )
        floats = np.ascontiguousarray(snapshots, np.complex64).view(np.float32)
        if polarisations > 1:
            floats = floats.reshape(shape[0], shape[1] * polarisations, shape[2])
        if floats.shape[2] < LANES:
            padded = np.zeros((*floats.shape[:2], floats.shape[2] + 2 * PADDING), np.float32)
            padded[:, :, PADDING:-PADDING] = floats
            return padded
        return floats

    def _reserve_tracks(self, tracks: IntArray) -> IntArray:
        tracks = np.ascontiguousarray(tracks, np.int64)
        # A negative index is large when viewed as unsigned, so one reduction checks both bounds.
        required_count = int(tracks.view(np.uint64).max(initial=0)) + 1
        if required_count > len(self._tracks):
            if tracks.min(initial=0) < 0:
                raise InputError(f"track indices must not be negative, got {tracks.min()}")
            self._tracks = np.concatenate([self._tracks, np.zeros(required_count, TRACK)])
        return tracks
