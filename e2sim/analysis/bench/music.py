"""MUSIC against its peers, and `e2sim estimate` on small and large files."""

import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from e2sim.analysis.bench.command import measure_command
from e2sim.analysis.bench.music_peers import create_doa_py_estimator, create_numpy_panel_estimator
from e2sim.analysis.bench.timing import BenchmarkRow, measure_cpu_times
from e2sim.ru.music import Estimator
from e2sim.ru.music.bound import compute_cramer_rao_deg
from e2sim.ru.music.trials import compute_direction_errors_deg, generate_snapshots
from xapp.arrays import ComplexArray, FloatArray, Records
from xapp.radio.geometry import ArrayGeometry

PEER = "doa_py's MUSIC on a 0.1° grid, given the number of paths"
_PANEL_PEER = "vectorised NumPy 2-D MUSIC on a 0.5° grid, given the number of paths"

_DIRECTIONS_DEG = np.array([[-42.0, -12.0, 14.0, 44.0], [-20.0, 12.0, -30.0, 5.0]])
"""Axis × path."""
_SNR_DB = (20, 17, 14, 11)
_PATH_COUNT = len(_SNR_DB)
_SNAPSHOT_COUNT = 100
_UE_COUNT, _SOUNDING_COUNT = 8, 24
_OSCILLATION_DEG = 4.0  # the amplitude of each angle, which moves up to 1° between soundings
_FILE_FRAME_COUNTS = {"small": 200, "medium": 2000, "large": 20_000}


def create_peer_job(antennas: int) -> Callable[[], object]:
    """One estimate by doa_py, for `measure_cpu_times`."""
    estimate_angles = create_doa_py_estimator(antennas, _PATH_COUNT)
    frames = itertools.cycle(_generate_scene(ArrayGeometry(antennas))[1])
    return lambda: estimate_angles(next(frames))


def _generate_scene(
    geometry: ArrayGeometry, coherent: bool = False
) -> tuple[FloatArray, ComplexArray]:
    """The angles (axes, frames, paths) and snapshots of one period of the paths' oscillation.

    Frames are ordered by sounding and then by UE.
    """
    rng = np.random.default_rng(geometry.channel_count)
    phases = rng.random((2, 1, _UE_COUNT, _PATH_COUNT))
    turns = phases + np.arange(_SOUNDING_COUNT)[:, None, None] / _SOUNDING_COUNT
    offsets_deg = _OSCILLATION_DEG * np.sin(2 * np.pi * turns).reshape(2, -1, _PATH_COUNT)
    aoa_deg, elevation_deg = truth_deg = _DIRECTIONS_DEG[:, None] + offsets_deg
    snapshots = generate_snapshots(
        rng, geometry, aoa_deg, elevation_deg, _SNR_DB, _SNAPSHOT_COUNT, coherent
    )
    return truth_deg[: 1 + (geometry.rows > 1)], snapshots


def _compute_rms(values: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _measure_estimator(
    geometry: ArrayGeometry, warm: bool = True, coherent: bool = False
) -> BenchmarkRow:
    truth_deg, snapshots = _generate_scene(geometry, coherent)
    if geometry.rows > 1:
        run_peer, peer_name = create_numpy_panel_estimator(geometry, _PATH_COUNT), _PANEL_PEER
        array_name = f"a {geometry.rows} × {geometry.columns} × {geometry.polarisations} panel"
    else:
        run_peer, peer_name = create_doa_py_estimator(geometry.columns, _PATH_COUNT), PEER
        array_name = f"{geometry.columns} antennas"
    estimator, tracks = Estimator.from_geometry(geometry), np.arange(_UE_COUNT) if warm else None
    soundings = itertools.cycle(np.split(snapshots, _SOUNDING_COUNT))
    frames = itertools.cycle(snapshots)

    def estimate_sounding() -> Records:
        return estimator.estimate(next(soundings), tracks)

    estimates = np.concatenate([estimate_sounding() for _ in range(_SOUNDING_COUNT)])
    angles_deg = [estimates["aoa_deg"], estimates["elevation_deg"]][: len(truth_deg)]
    peer_deg = np.stack([np.atleast_2d(run_peer(frame)) for frame in snapshots], axis=1)
    details = {
        "rmse_deg": _compute_rms(compute_direction_errors_deg(angles_deg, truth_deg)),
        "peer_rmse_deg": _compute_rms(compute_direction_errors_deg(peer_deg, truth_deg)),
    }
    if not coherent:
        aoa_deg, elevation_deg = _DIRECTIONS_DEG
        details["bound_deg"] = _compute_rms(
            compute_cramer_rao_deg(geometry, aoa_deg, elevation_deg, _SNR_DB, _SNAPSHOT_COUNT)
        )
    sounding_s, peer_s = measure_cpu_times(estimate_sounding, lambda: run_peer(next(frames)))
    description = (
        f"{'tracking' if warm else 'cold starts on'} four moving {'coherent ' * coherent}paths, "
        f"{array_name}, {_SNAPSHOT_COUNT} snapshots, {_UE_COUNT} UEs a call; {peer_name}"
    )
    return BenchmarkRow(sounding_s / _UE_COUNT * 1e6, peer_s * 1e6, "µs", description, details)


def _measure_estimate_command(frame_count: int, peer_s: float) -> BenchmarkRow:
    antennas = 16
    scene = _generate_scene(ArrayGeometry(antennas))[1]
    snapshots = np.resize(scene.mT, (frame_count, antennas, _SNAPSHOT_COUNT))
    with tempfile.TemporaryDirectory() as directory:
        capture, out = Path(directory, "capture.npz"), Path(directory, "out.csv")
        np.savez(capture, snapshots=snapshots)
        cost = measure_command("e2sim", "estimate", capture, "--out", out)
    description = (
        f"the whole command on {frame_count:,} frames of {antennas} × {_SNAPSHOT_COUNT} "
        f"({snapshots.nbytes / 1e6:.0f} MB); {PEER}, with no start-up or file"
    )
    rate = frame_count / cost.seconds
    return BenchmarkRow(rate, 1 / peer_s, "frames/s", description, cost._asdict())


def run_benchmarks() -> dict[str, BenchmarkRow]:
    rows = {f"music_{count}": _measure_estimator(ArrayGeometry(count)) for count in (16, 32, 64)}
    for count in 16, 32:
        rows[f"music_cold_{count}"] = _measure_estimator(ArrayGeometry(count), warm=False)
        rows[f"music_coherent_{count}"] = _measure_estimator(ArrayGeometry(count), coherent=True)
    rows["music_coherent_cold_16"] = _measure_estimator(ArrayGeometry(16), False, coherent=True)
    rows["music_panel"] = _measure_estimator(ArrayGeometry(8, 8, 2))
    rows["music_panel_cold"] = _measure_estimator(ArrayGeometry(8, 8, 2), warm=False)
    (peer_s,) = measure_cpu_times(create_peer_job(16))
    for size, frame_count in _FILE_FRAME_COUNTS.items():
        rows[f"estimate_{size}"] = _measure_estimate_command(frame_count, peer_s)
    return rows
