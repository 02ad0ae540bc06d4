import json

import numpy as np
import pytest
from pytest import approx

from e2sim.__main__ import main
from e2sim.ru.music.trials import generate_snapshots, generate_unit_noise
from tests.command import run
from tests.e2sim.captures.capture_files import (
    generate_frames,
    get_strongest_deg,
    run_calibrate,
    run_estimate,
    run_expecting_error,
    save_npz,
    save_sigmf,
)
from tests.paths import FIXTURES
from xapp.radio.geometry import ArrayGeometry

VERSION_1_PATH = FIXTURES / "version1/calibration.json"
"""Written by release 0.1.0, for a source at 10° on channels with `VERSION_1_ERRORS`."""
VERSION_1_ERRORS = np.c_[[1, 2j, np.exp(-0.25j * np.pi), -1]]
VERSION_1 = json.loads(VERSION_1_PATH.read_text("utf-8"))


@pytest.mark.parametrize(("antennas", "spacing"), [(4, 0.94), (16, 0.5), (64, 0.5)])
@pytest.mark.slow
def test_calibration_restores_the_accuracy_of_an_ideal_array(rng, tmp_path, antennas, spacing):
    offsets = np.exp(2j * np.pi * rng.random((antennas, 1)))
    truth = rng.uniform(-28, 28, 200)
    array = {"antennas": antennas, "spacing": spacing, "snr_db": 10}
    x = generate_frames(rng, truth[:, None], frames=200, **array)
    known = save_npz(
        tmp_path, generate_frames(rng, [-17], 20, **array) * offsets, "a", spacing=spacing
    )

    def compute_rmse_deg(snapshots, *options):
        table = run_estimate(save_npz(tmp_path, snapshots, spacing=spacing), *options)
        return np.sqrt(
            np.mean((get_strongest_deg(table).reindex(range(200), fill_value=90) - truth) ** 2)
        )

    ideal_rmse_deg = compute_rmse_deg(x)
    assert compute_rmse_deg(x * offsets) > 5 * ideal_rmse_deg
    assert (
        compute_rmse_deg(x * offsets, "--calibration", run_calibrate(known, -17))
        < 1.5 * ideal_rmse_deg
    )


def test_a_reversed_sigmf_array_with_gain_errors(rng, tmp_path):
    errors = np.exp(2j * np.pi * rng.random(4)) * [1, 2, 0.5, 1]

    def save_recording(name, aoa_deg):
        x = generate_frames(rng, [aoa_deg], 1, 4, 4096, spacing=0.94)[0].T[:, ::-1] * errors
        return save_sigmf(tmp_path, x.astype("<c8"), 4, name)

    file = run_calibrate(save_recording("known", 12), 12, "--spacing", 0.94, "--reverse")
    assert json.loads(file.read_text())["gain_db"] == approx([0, 6, -6, 0], abs=0.1)
    table = run_estimate(save_recording("unknown", -21), "--calibration", file, "--reverse")
    assert table["aoa_deg"].tolist() == approx([-21] * 4, abs=0.1)


def test_a_calibration_of_the_first_release_is_read(rng, tmp_path):
    x = generate_frames(rng, [30], antennas=4) * VERSION_1_ERRORS
    table = run_estimate(save_npz(tmp_path, x), "--calibration", VERSION_1_PATH)
    assert table["aoa_deg"].tolist() == approx([30] * 6, abs=0.4)


def test_a_line_array_is_still_written_as_version_1(rng, tmp_path):
    x = generate_frames(rng, [10], antennas=4) * VERSION_1_ERRORS
    actual = json.loads(run_calibrate(save_npz(tmp_path, x), 10).read_text())
    assert (list(actual), actual["version"]) == (list(VERSION_1), 1)


def test_a_panel_is_calibrated_and_its_shape_is_reused(rng, tmp_path):
    errors = np.exp(2j * np.pi * rng.random((32, 1))) * 2 ** rng.uniform(-1, 1, (32, 1))
    known = generate_snapshots(rng, ArrayGeometry(4, 4), np.full((4, 1), 10.0), -15, 30).mT
    known = save_npz(tmp_path, np.tile(known, (2, 1)) * errors, "known")
    calibration = run_calibrate(known, 10, "--elevation", -15, "--shape", "4x4x2")
    assert json.loads(calibration.read_text())["version"] == 2
    x = generate_snapshots(rng, ArrayGeometry(4, 4, 2), np.full((4, 1), -32.0), 21, 20).mT
    capture = save_npz(tmp_path, x * errors)
    table = run_estimate(capture, "--calibration", calibration)
    assert table[["aoa_deg", "elevation_deg"]].to_numpy() == approx(
        np.tile([-32, 21], (4, 1)), abs=0.2
    )
    message = run_expecting_error(
        "estimate", capture, "--calibration", calibration, "--shape", "4x8"
    )
    assert "made for --shape 4x4x2" in message


@pytest.mark.parametrize("kind", ["dc offset", "carrier", "clipping", "placeholders"])
def test_receiver_faults_do_not_enter_the_calibration(rng, tmp_path, kind):
    errors = np.exp(1j * np.radians(np.c_[[0, 100, -50, 160]]))
    x = generate_frames(rng, [17], antennas=4, samples=1024, snr_db=15) * errors
    if kind == "dc offset":
        x += 20 * generate_unit_noise(rng, 4, 1)
    elif kind == "carrier":
        x = (
            generate_unit_noise(rng, *x.shape)
            + 5 * errors * ArrayGeometry(4).compute_response(17)[:, None]
        )
    elif kind == "clipping":
        x = x.real.clip(-6, 6) + 1j * x.imag.clip(-6, 6)
    else:
        x[..., :4], x[..., 4:8] = np.nan, 1000
    calibration = json.loads(run_calibrate(save_npz(tmp_path, x), 17).read_text())
    assert calibration["phase_deg"] == approx([0, 100, -50, 160], abs=1)


def test_no_output_replaces_the_calibration(rng, tmp_path):
    capture = save_npz(tmp_path, generate_frames(rng, [10]))
    calibration = run_calibrate(capture, 10)
    expected = calibration.read_bytes(), capture.read_bytes()
    for arguments in (
        ("estimate", capture, "--calibration", calibration, "--out", calibration),
        ("calibrate", capture, "--angle", 10, "--out", capture),
    ):
        assert "it is the input file" in run(main, *arguments).err
    assert (calibration.read_bytes(), capture.read_bytes()) == expected


@pytest.mark.parametrize(
    ("change", "options", "expected"),
    [
        ({"version": 3}, [], "version 3; expected version 1 or 2"),
        ({"phase_deg": [0, 1], "gain_db": [0, 0]}, [], "for 2 antennas, the capture has 4"),
        ({"gain_db": [0]}, [], "the same length"),
        ({"phase_deg": [0, 1, 2, float("nan")]}, [], "phase_deg.3"),
        ({}, ["--spacing", 0.94], "made for a spacing of 0.5"),
        ({}, ["--reverse"], "made without --reverse"),
    ],
)
def test_a_calibration_for_another_array_is_refused(rng, tmp_path, change, options, expected):
    (file := tmp_path / "c.json").write_text(json.dumps(VERSION_1 | change))
    capture = save_npz(tmp_path, generate_frames(rng, [30], antennas=4))
    assert expected in run_expecting_error("estimate", capture, "--calibration", file, *options)


def test_a_capture_without_one_stationary_source_is_refused(rng, tmp_path):
    dead = generate_frames(rng, [10])
    dead[:, 5] = generate_unit_noise(rng, 6, 64)
    for expected, snapshots, angle_deg in [
        ("no source", generate_unit_noise(rng, 6, 8, 64) * np.c_[[5, 1, 1, 1, 1, 1, 1, 1]], 10),
        ("no source", generate_unit_noise(rng, 6, 4, 256) + 5, 10),
        ("no source", np.zeros((2, 4, 64), complex), 10),
        ("one stationary source", generate_frames(rng, [10, -30]), 10),
        ("one stationary source", generate_frames(rng, np.c_[-25:35:10]), 10),
        ("channel 5", dead, 10),
        ("from -90° to 90°", dead, 100),
    ]:
        assert expected in run_expecting_error(
            "calibrate", save_npz(tmp_path, snapshots), "--angle", angle_deg
        )


def test_an_uncalibrated_array_gets_low_confidence_and_a_hint(rng, tmp_path):
    x = generate_frames(rng, [10], antennas=32) * np.exp(2j * np.pi * rng.random((32, 1)))
    result = run(main, "estimate", save_npz(tmp_path, x), "--out", tmp_path / "out.csv")
    assert "needs calibrating" in result.err
