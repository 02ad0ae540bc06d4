"""NumPy, MATLAB and HDF5 containers, and the order of an array's axes."""

import itertools
import shutil

import numpy as np
import pytest
from pytest import approx
from scipy.io import savemat

from e2sim.ru.music.trials import generate_unit_noise
from tests.e2sim.captures.capture_files import (
    generate_frames,
    run_estimate,
    run_expecting_error,
    save_npz,
)
from tests.paths import FIXTURES
from xapp.radio.geometry import compute_steering_vectors

ANGLES_DEG = [-30, 10, 40]
AXES = np.array(["frames", "antennas", "samples"])
HDF5_DIRECTORY = FIXTURES / "captures"
"""Written with h5py: 3 frames × 4 antennas × 16 samples from `ANGLES_DEG`, at 0.4 wavelengths."""


@pytest.fixture
def snapshots(rng):
    return generate_frames(rng, np.c_[ANGLES_DEG], frames=3, antennas=4)


def assert_angles(table):
    assert table["aoa_deg"].tolist() == approx(ANGLES_DEG, abs=0.5)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat"])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_axes_names_any_order_in_any_container(tmp_path, snapshots, order, suffix):
    path, x = tmp_path / f"capture{suffix}", snapshots.transpose(order)
    {
        ".npy": lambda: np.save(path, x),
        ".npz": lambda: np.savez(path, csi=x, rssi=np.ones(3)),
        ".mat": lambda: savemat(path, {"csi": x, "note": "text"}),
    }[suffix]()
    assert_angles(run_estimate(path, "--axes", ",".join(AXES[list(order)])))


def test_a_mat_file_gives_the_variable_the_spacing_and_the_times(rng, tmp_path):
    x = generate_frames(rng, np.c_[ANGLES_DEG], frames=3, spacing=0.4)
    savemat(
        path := tmp_path / "a.MAT",
        {"a": x[::-1], "b": x, "spacing": 0.4, "time_s": [2, 4, 6]},
        do_compression=True,
    )
    table = run_estimate(path, "--variable", "b")
    assert_angles(table)
    assert table["time_s"].tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("h5py.h5", []),
        (
            "h5py.h5",
            ["--variable", "/radio/compressed", "--axes", "Packets, Subcarriers, Antennas"],
        ),
        ("h5py.h5", ["--variable", "radio/int16", "--axes", "frames,antennas,samples,iq"]),
        ("matlab_7_3.mat", []),
    ],
)
def test_hdf5_files_are_read(tmp_path, name, options):
    table = run_estimate(HDF5_DIRECTORY / name, *options, directory=tmp_path)
    assert_angles(table)
    assert table["time_s"].tolist() == [2, 4, 6]


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".h5"])
def test_a_damaged_or_mislabelled_file_is_refused(tmp_path, snapshots, suffix):
    path = tmp_path / f"capture{suffix}"
    {
        ".npy": lambda: np.save(path, snapshots),
        ".mat": lambda: savemat(path, {"snapshots": snapshots}),
        ".h5": lambda: shutil.copy(HDF5_DIRECTORY / "h5py.h5", path),
    }[suffix]()
    for content in path.read_bytes()[:1000], b"time_s,ue\n" * 100, b"":
        path.write_bytes(content)
        assert f"not a readable {suffix} file" in run_expecting_error("estimate", path)


def test_an_npy_file_is_not_unpickled(tmp_path):
    np.save(path := tmp_path / "capture.npy", np.array([{"snapshots": 1}]))
    assert "Python objects" in run_expecting_error("estimate", path)


@pytest.mark.parametrize("axes", ["antennas,samples", "samples,antennas"])
def test_a_continuous_recording_is_split_into_frames(tmp_path, snapshots, axes):
    x = np.hstack([*snapshots, snapshots[-1, :, :9]])
    path = save_npz(tmp_path, x if axes.startswith("antennas") else x.T.copy())
    assert_angles(run_estimate(path, "--axes", axes, "--frame-samples", 64))


def test_an_array_may_have_no_sample_axis_or_two(tmp_path, snapshots):
    single = 100 * compute_steering_vectors(ANGLES_DEG, 8)
    assert_angles(run_estimate(save_npz(tmp_path, single), "--axes", "frames,antennas"))
    mimo = snapshots.reshape(3, 4, 32, 2).transpose(0, 2, 1, 3)
    assert_angles(
        run_estimate(save_npz(tmp_path, mimo), "--axes", "frames,samples,antennas,samples")
    )


@pytest.mark.parametrize(("antennas", "samples"), [(3, 30), (3, 20), (4, 56), (16, 100), (64, 8)])
def test_swapped_antennas_and_samples_are_refused(rng, tmp_path, antennas, samples):
    path = save_npz(tmp_path, generate_frames(rng, [25], 20, antennas, samples).mT)
    message = run_expecting_error("estimate", path)
    assert f"(20, {samples}, {antennas}) looks transposed" in message
    assert "--axes frames,samples,antennas" in message


def test_swapped_antennas_and_frames_are_refused(rng, tmp_path):
    path = save_npz(tmp_path, generate_frames(rng, [25], 20, 4).transpose(1, 0, 2))
    assert "--axes antennas,frames,samples" in run_expecting_error("estimate", path)


def test_transposed_csi_is_detected_although_its_delay_resembles_a_plane_wave(rng, tmp_path):
    def save_csi(subcarrier_count):
        delays = compute_steering_vectors(rng.uniform(-5, 5, 20), subcarrier_count)
        x = 10 * delays[..., None] * compute_steering_vectors(25, 3)
        return save_npz(tmp_path, x + generate_unit_noise(rng, *x.shape))

    assert "looks transposed" in run_expecting_error("estimate", save_csi(30))
    assert "may be transposed" in run_estimate(save_csi(64)).attrs["summary"]


def test_a_large_array_with_few_snapshots_is_not_classified_as_transposed(rng, tmp_path):
    table = run_estimate(save_npz(tmp_path, generate_frames(rng, [25], 20, 30, 3)))
    assert table["aoa_deg"].tolist() == approx([25] * 20, abs=0.2)
    assert "transposed" not in table.attrs["summary"]
