import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from e2sim.__main__ import main
from e2sim.ru.music.trials import generate_snapshots, generate_unit_noise
from tests.command import run
from tests.e2sim.captures.capture_files import (
    generate_frames,
    get_strongest_deg,
    run_estimate,
    run_expecting_error,
    save_npz,
)
from xapp.__main__ import main as xapp_main
from xapp.radio.geometry import ArrayGeometry


def test_median_error_on_a_ray_traced_street(shared, tmp_path):
    path = shared / "captures/street.npz"
    estimated_deg = get_strongest_deg(run_estimate(path, directory=tmp_path))
    with np.load(path) as capture:
        assert np.median(np.abs(estimated_deg - capture["truth_deg"])[capture["los"]]) <= 0.35


def test_two_reflectors_in_one_real_snapshot(shared, tmp_path):
    table = run_estimate(shared / "captures/two_reflectors.npz", directory=tmp_path)
    assert sorted(table["aoa_deg"]) == approx([0, 7], abs=0.2)
    assert "left out" not in table.attrs["summary"], "the nulls of two paths are no dead channels"


def test_rows_are_ranked_skip_noise_and_feed_predict(rng, tmp_path):
    x = generate_frames(rng, [-20, 35], snr_db=[10, 20])
    x[2], x[4] = generate_unit_noise(rng, 8, 64), 0
    table = run_estimate(save_npz(tmp_path, x, time_s=1.7e9 + np.arange(6) / 10), "--ue", "car")
    assert list(table) == ["time_s", "ue", "aoa_deg", "snr_db", "frame", "confidence"]
    assert table["frame"].tolist() == [0, 0, 1, 1, 3, 3, 5, 5]
    assert table["aoa_deg"].tolist() == approx([35, -20] * 4, abs=0.4)
    assert table["snr_db"].tolist() == approx([20, 10] * 4, abs=1.5)
    forecasts = tmp_path / "forecasts.csv"
    options = "--horizon-ms", 40, "--method", "hold", "--out", forecasts
    assert run(xapp_main, "predict", tmp_path / "out.csv", *options).status == 0
    predicted = pd.read_csv(forecasts)
    assert (predicted["time_s"] - 1.7e9).tolist() == approx([0, 0.1, 0.3, 0.5], abs=1e-6)
    assert predicted["predicted_deg"].tolist() == approx([35] * 4, abs=0.2)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x * np.float32(1e-30),
        lambda x: x * np.float32(1e30),
        lambda x: x.astype(complex) * 1e-200,
        lambda x: x * np.logspace(-20, 20, len(x))[:, None, None],
        lambda x: x.astype(">c16"),
        np.asfortranarray,
    ],
)
def test_results_are_independent_of_scale_and_storage(rng, tmp_path, convert):
    x = generate_frames(rng, [-20, 35], snr_db=[10, 20])
    expected = run_estimate(save_npz(tmp_path, x))
    pd.testing.assert_frame_equal(
        run_estimate(save_npz(tmp_path, convert(x))), expected, atol=0.011
    )


def test_reversed_antennas_mirror_the_angle_and_the_option_restores_it(rng, tmp_path):
    path = save_npz(tmp_path, generate_frames(rng, [25])[:, ::-1])
    assert run_estimate(path)["aoa_deg"].tolist() == approx([-25] * 6, abs=0.2)
    assert run_estimate(path, "--reverse")["aoa_deg"].tolist() == approx([25] * 6, abs=0.2)


def test_spacing_comes_from_the_option_then_the_file_and_the_sector_selects_the_alias(
    rng, tmp_path
):
    x = generate_frames(rng, [50], spacing=0.94)
    in_file, misdeclared = (
        save_npz(tmp_path, x, spacing=0.94),
        save_npz(tmp_path, x, "b", spacing=0.5),
    )
    assert get_strongest_deg(run_estimate(in_file)).median() == approx(-17.33, abs=0.1)
    assert get_strongest_deg(run_estimate(in_file, "--sector", 0, 90)).median() == approx(
        50, abs=0.1
    )
    table = run_estimate(misdeclared, "--spacing", 0.94, "--sector", -3, 70)
    assert get_strongest_deg(table).median() == approx(50, abs=0.1)


def test_the_summary_reports_an_assumed_spacing(rng, tmp_path):
    path = save_npz(tmp_path, generate_frames(rng, [25]))
    assert "spacing is assumed" in run_estimate(path).attrs["summary"]
    assert "assumed" not in run_estimate(path, "--spacing", 0.5).attrs["summary"]


def test_a_sine_above_one_gives_endfire_with_low_confidence(rng, tmp_path):
    table = run_estimate(save_npz(tmp_path, generate_frames(rng, [45], antennas=4), spacing=0.25))
    assert table["aoa_deg"].tolist() == [90] * 6
    assert table["confidence"].max() < 0.3


@pytest.mark.parametrize(("options", "sign"), [([], 1), (["--reverse"], -1)])
def test_shape_gives_both_angles_of_each_path(rng, tmp_path, options, sign):
    x = generate_snapshots(
        rng, ArrayGeometry(8, 4, 2), np.full((3, 2), 20.0), [-25, 10], [20, 12]
    ).mT
    table = run_estimate(save_npz(tmp_path, x), "--shape", "4x8x2", *options)
    assert list(table)[2:5] == ["aoa_deg", "elevation_deg", "snr_db"]
    assert table["aoa_deg"].tolist() == approx([sign * 20] * 6, abs=0.2)
    assert table["elevation_deg"].tolist() == approx([-25, 10] * 3, abs=0.3)


def test_sources_keeps_the_strongest(rng, tmp_path):
    path = save_npz(tmp_path, generate_frames(rng, [-20, 35], snr_db=[10, 20]))
    assert run_estimate(path, "--sources", 1)["aoa_deg"].tolist() == approx([35] * 6, abs=0.2)


VALID_SNAPSHOTS = np.ones((2, 4, 8), np.complex64)
INFINITE_SNAPSHOTS = np.where(np.arange(64).reshape(2, 4, 8) == 53, np.inf, VALID_SNAPSHOTS)


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        (
            {"snapshots": VALID_SNAPSHOTS.real},
            ["complex array of frames × antennas × samples", "float32"],
        ),
        ({"snapshots": VALID_SNAPSHOTS[0]}, ["frames × antennas × samples", "(4, 8)"]),
        ({"snapshots": VALID_SNAPSHOTS[:0]}, ["(0, 4, 8)", "empty"]),
        ({"snapshots": VALID_SNAPSHOTS[:, :1]}, ["(2, 1, 8)", "2 to 256 antennas"]),
        ({"snapshots": np.ones((2, 1000, 4), complex)}, ["(2, 1000, 4)", "transposed"]),
        ({"snapshots": INFINITE_SNAPSHOTS}, ["finite", "frame 1, antenna 2, sample 5"]),
        ({"a": VALID_SNAPSHOTS, "b": VALID_SNAPSHOTS}, ["`snapshots`", "--variable", "`b`"]),
        ({"snapshots": VALID_SNAPSHOTS, "spacing": -1}, ["spacing must be above 0"]),
        ({"snapshots": VALID_SNAPSHOTS, "spacing": "half"}, ["`spacing`", "one real number"]),
        (
            {"snapshots": VALID_SNAPSHOTS, "time_s": [0, 1, 2]},
            ["`time_s`", "2 real numbers", "(3,)"],
        ),
        ({"snapshots": VALID_SNAPSHOTS, "time_s": [0, np.inf]}, ["`time_s`", "finite"]),
    ],
)
def test_a_malformed_array_is_refused_by_name(tmp_path, arrays, expected):
    np.savez(tmp_path / "bad.npz", **arrays)
    message = run_expecting_error("estimate", tmp_path / "bad.npz")
    assert all(word in message for word in expected), message


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--sources", 4], "--sources 4 needs more than 4 antennas"),
        (["--sources", 0], "--sources must be from 1"),
        (["--spacing", "nan"], "spacing must be above 0"),
        (["--sector", 30, -30], "sector must increase"),
        (["--spacing", 0.94, "--sector", -90, 90], "are aliases"),
        (["--shape", "2x4"], "--shape 2x4x1 has 8 channels"),
        (["--shape", "4x1"], "at least 2 columns"),
        (["--shape", "4"], "expected ROWSxCOLUMNS"),
        (["--axes", "frames,rows,antennas"], "expected antennas and any of"),
        (["--variable", "csi"], "no array is named `csi`"),
        (["--frame-samples", 4], "is for SigMF"),
    ],
)
def test_an_invalid_option_is_refused_by_name(tmp_path, options, expected):
    assert expected in run_expecting_error(
        "estimate", save_npz(tmp_path, VALID_SNAPSHOTS), *options
    )


class UnpicklingMarker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["snapshots", "spacing"])
def test_nothing_is_unpickled(tmp_path, name):
    marker = np.array([UnpicklingMarker(tmp_path / "unpickled")])
    np.savez(tmp_path / "bad.npz", **{"snapshots": VALID_SNAPSHOTS, name: marker})
    assert "got object" in run_expecting_error("estimate", tmp_path / "bad.npz")


def test_damaged_files_are_refused(rng, tmp_path):
    path = save_npz(tmp_path, generate_frames(rng, [25]))
    intact = path.read_bytes()
    for damaged in b"", b"time_s,ue\n", intact[:2000], intact[:2000] + b"12345678" + intact[2008:]:
        path.write_bytes(damaged)
        assert "not a readable .npz" in run_expecting_error("estimate", path)


@pytest.mark.parametrize("shape", [(10**9, 16, 64), (1, 16, 10**7)])
def test_a_huge_array_is_refused_from_its_header(tmp_path, shape):
    header = {"descr": "<c8", "fortran_order": False, "shape": shape}
    with (
        zipfile.ZipFile(tmp_path / "huge.npz", "w") as file,
        file.open("snapshots.npy", "w") as npy,
    ):
        np.lib.format.write_array_header_1_0(npy, header)
    assert "more than the limit" in run_expecting_error("estimate", tmp_path / "huge.npz")


def test_the_capture_is_not_overwritten(tmp_path):
    path = save_npz(tmp_path, VALID_SNAPSHOTS)
    assert "it is the input file" in run(main, "estimate", path, "--out", path).err


@pytest.mark.slow
def test_a_long_capture_takes_little_memory(rng, tmp_path):
    path = save_npz(
        tmp_path, np.tile(generate_frames(rng, [25], frames=10, samples=1000), (100, 1, 1))
    )
    run_estimate(save_npz(tmp_path, VALID_SNAPSHOTS, "warm-up"))
    tracemalloc.start()
    table = run_estimate(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table["frame"].tolist() == list(range(1000))
    assert peak_bytes < path.stat().st_size / 3
