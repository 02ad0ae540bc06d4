import json
import tarfile
import zipfile

import numpy as np
import pytest
import sigmf
from pytest import approx

from e2sim.__main__ import main
from e2sim.captures import capture
from e2sim.captures.options import CaptureOptions
from e2sim.captures.reading import open_capture
from tests.command import run
from tests.e2sim.captures.capture_files import (
    generate_frames,
    run_calibrate,
    run_estimate,
    run_expecting_error,
    save_sigmf,
)

ANGLES_DEG = [-30, -10, 15, 40]
ONE_METRE_HZ = 299_792_458
"""The frequency at which a wavelength is 1 m."""


@pytest.fixture
def iq(rng):
    """Samples × channels: four frames of 1,024 samples, one for each of `ANGLES_DEG`."""
    x = generate_frames(rng, np.c_[ANGLES_DEG], frames=4, antennas=4, samples=1024)
    return x.mT.reshape(-1, 4).copy()


@pytest.mark.parametrize(
    ("datatype", "encode"),
    [
        ("cf32_le", lambda parts: parts),
        ("cf64_be", lambda parts: parts.astype(">f8")),
        ("ci16_le", lambda parts: np.round(500 * parts).astype("<i2")),
        ("cu8", lambda parts: np.round(3 * parts + 128).astype("u1")),
    ],
)
def test_each_datatype_gives_the_angles_and_times(tmp_path, iq, datatype, encode):
    meta = save_sigmf(tmp_path, encode(iq.view("f4")), 4, datatype=datatype, sample_rate=1e5)
    table = run_estimate(meta)
    assert table["aoa_deg"].tolist() == approx(ANGLES_DEG, abs=0.1)
    assert table["time_s"].tolist() == approx(np.arange(4) * 0.01024)


@pytest.mark.parametrize("name", ["a.sigmf", "a.sigmf.gz", "a.sigmf.zip", "capture.sigmf-data"])
def test_archives_and_the_data_file_give_the_same_rows(tmp_path, iq, name):
    meta = save_sigmf(tmp_path, iq, 4)
    if name.startswith("a."):
        sigmf.fromfile(meta).tofile(tmp_path / name)
    assert run_estimate(tmp_path / name).equals(run_estimate(meta))


def test_a_collection_holds_one_antenna_per_stream(tmp_path, iq):
    metas = [save_sigmf(tmp_path, iq[:, n], 1, f"antenna.{n}").name for n in range(4)]
    sigmf.SigMFCollection(metas, base_path=tmp_path).tofile(tmp_path / "array")
    table = run_estimate(tmp_path / "array.sigmf-collection")
    assert table["aoa_deg"].tolist() == approx(ANGLES_DEG, abs=0.1)


def test_frames_stay_within_segments_and_take_their_times(tmp_path, iq):
    segments = [
        {"sample_start": 1024 * n, "datetime": f"2026-01-01T00:00:0{2 * n}.5Z"} for n in range(4)
    ]
    meta = save_sigmf(tmp_path, iq, 4, captures=segments, sample_rate=1000)
    table = run_estimate(meta, "--frame-samples", 400)
    assert table["frame"].tolist() == list(range(8))
    assert table["aoa_deg"].tolist() == approx(np.repeat(ANGLES_DEG, 2), abs=0.2)
    assert table["time_s"].tolist() == approx([0, 0.4, 2, 2.4, 4, 4.4, 6, 6.4])


def test_metadata_with_numbers_as_floats_or_strings_is_read(tmp_path, iq):
    meta = save_sigmf(tmp_path, iq, 4.0, sample_rate="1e6", captures=[{"sample_start": 0.0}])
    meta.write_text(meta.read_text(), encoding="utf-8-sig")
    assert run_estimate(meta)["aoa_deg"].tolist() == approx(ANGLES_DEG, abs=0.1)


def test_a_recording_shorter_than_a_frame_is_one_frame(tmp_path, iq):
    assert run_estimate(save_sigmf(tmp_path, iq[:50], 4))["aoa_deg"].tolist() == approx(
        [-30], abs=0.5
    )


def test_a_long_recording_is_read_in_blocks(tmp_path, iq):
    meta = save_sigmf(tmp_path, np.tile(iq, (50, 1)), 4)
    with open_capture(meta, CaptureOptions()) as recording:
        blocks = list(recording.blocks)
    assert max(block.samples.size for block in blocks) <= capture.BLOCK_VALUES < 50 * iq.size
    assert run_estimate(meta)["aoa_deg"].tolist() == approx(ANGLES_DEG * 50, abs=0.1)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"datatype": "rf32_le"}, "expected complex samples"),
        ({"datatype": "complex"}, "Unrecognized datatype"),
        ({"num_channels": 1}, "expected 2 to 256 channels"),
        ({"num_channels": 3}, "integer number of samples"),
        ({"num_channels": "four"}, "core:num_channels"),
        ({"sample_rate": -1}, "core:sample_rate"),
        ({"sha512": "0" * 128}, "hash does not match"),
        ({"captures": [{"sample_start": 10**6}]}, "core:sample_start"),
        ({"extensions": [{"name": "scrambler", "optional": False}]}, "requires `scrambler`"),
    ],
)
def test_invalid_metadata_is_refused_by_name(tmp_path, iq, fields, expected):
    assert expected in run_expecting_error("estimate", save_sigmf(tmp_path, iq, 4, **fields))


def test_a_missing_or_damaged_file_is_refused_by_name(tmp_path, iq):
    meta = save_sigmf(tmp_path, iq, 4)
    meta.with_suffix(".sigmf-data").unlink()
    assert "capture.sigmf-data is missing" in run_expecting_error("estimate", meta)
    meta.write_text(json.dumps({"captures": []}))
    assert "global: Field required" in run_expecting_error("estimate", meta)
    meta.write_text("{,}")
    assert "not JSON" in run_expecting_error("estimate", meta)


@pytest.mark.parametrize("name", ["a.sigmf.gz", "a.sigmf.xz", "a.sigmf.zip"])
def test_an_archive_past_the_limit_is_refused(tmp_path, iq, name, monkeypatch):
    sigmf.fromfile(save_sigmf(tmp_path, 0 * iq, 4)).tofile(tmp_path / name)
    monkeypatch.setattr(capture, "MAX_UNPACKED_BYTES", iq.nbytes // 2)
    assert "unpacks to more than the limit" in run_expecting_error("estimate", tmp_path / name)


def test_neither_file_of_a_recording_is_overwritten(tmp_path, iq):
    meta = save_sigmf(tmp_path, iq, 4)
    data = meta.with_suffix(".sigmf-data")
    assert "it is the input file" in run(main, "estimate", meta, "--out", data).err
    assert "it is the input file" in run(main, "estimate", data, "--out", meta).err
    assert data.read_bytes() == iq.tobytes()


def save_collection(directory, streams, style="objects", **fields):
    """`streams` holds each recording's samples and its keyword arguments for `save_sigmf`."""
    names = [f"antenna{index}" for index in range(len(streams))]
    for name, (samples, options) in zip(names, streams, strict=True):
        save_sigmf(directory, samples, 1, name, **options)
    entries = [[name, "0"] if style == "pairs" else {"name": name, "hash": "0"} for name in names]
    body = {"core:version": "1.2.0", "core:streams": entries, **fields}
    path = directory / "array.sigmf-collection"
    path.write_text(json.dumps(body if style == "top level" else {"collection": body}))
    return path


def save_archive(directory, name):
    """Move every file of `directory` into an archive."""
    files = sorted(directory.iterdir())
    is_zip = name.endswith(".zip")
    path = directory / name
    with (
        zipfile.ZipFile(path, "w")
        if is_zip
        else tarfile.open(path, "w:gz" if name.endswith(".gz") else "w") as archive
    ):
        for file in files:
            (archive.write if is_zip else archive.add)(file, f"./recording/{file.name}")
            file.unlink()
    return path


def format_points(positions):
    return [{"point": point} for point in np.array(positions, float).tolist()]


@pytest.mark.parametrize("style", ["objects", "pairs", "top level"])
def test_each_spelling_of_a_collection_is_read(tmp_path, iq, style):
    path = save_collection(tmp_path, [(channel, {}) for channel in iq.T], style)
    assert run_estimate(path)["aoa_deg"].tolist() == approx(ANGLES_DEG, abs=0.1)


def test_no_file_of_a_collection_is_overwritten(tmp_path, iq):
    path = save_collection(tmp_path, [(channel, {}) for channel in iq.T])
    for name in "antenna2.sigmf-data", "antenna2.sigmf-meta", path.name:
        assert "it is the input file" in run(main, "estimate", path, "--out", tmp_path / name).err


@pytest.mark.parametrize("field", ["offset", "absolute offset", "global_index"])
def test_streams_are_aligned_and_trimmed_to_their_common_samples(tmp_path, iq, field):
    streams = []
    for channel, start, stop in zip(iq.T, [0, 1024, 7, 300], [4096, 4096, 3072, 3500], strict=True):
        segment = {"sample_start": start if field == "absolute offset" else 0}
        fields = {"offset": start}
        if field == "global_index":
            segment, fields = {"global_index": 5000 + start}, {}
        streams.append((channel[start:stop], {"captures": [segment], **fields}))
    table = run_estimate(save_collection(tmp_path, streams))
    assert table["aoa_deg"].tolist() == approx(ANGLES_DEG[1:3], abs=0.1)
    assert table["time_s"].tolist() == [0, 1]


def test_samples_that_one_stream_lost_are_skipped_in_all(tmp_path, iq):
    streams = [(channel, {}) for channel in iq.T]
    segments = [{"sample_start": 0}, {"sample_start": 1024, "global_index": 2048}]
    streams[2] = np.delete(iq[:, 2], np.s_[1024:2048]), {"captures": segments}
    table = run_estimate(save_collection(tmp_path, streams))
    assert table["aoa_deg"].tolist() == approx([-30, 15, 40], abs=0.1)
    assert table["time_s"].tolist() == [0, 2, 3]


def test_an_omitted_global_index_equals_the_sample_start(tmp_path, iq):
    segments = [{"sample_start": 0}, {"sample_start": 2048, "global_index": 10_240}]
    table = run_estimate(save_sigmf(tmp_path, iq, 4, captures=segments, sample_rate=1024))
    assert table["time_s"].tolist() == [0, 1, 10, 11]


@pytest.mark.parametrize("first_start", [0, 10**6])
def test_sample_start_may_be_relative_or_absolute(tmp_path, iq, first_start):
    segments = [
        {"sample_start": first_start + 2048 * n, "datetime": f"2026-01-01T00:00:0{5 * n}Z"}
        for n in range(2)
    ]
    table = run_estimate(
        save_sigmf(tmp_path, iq, 4, captures=segments, sample_rate=1024, offset=10**6)
    )
    assert table["time_s"].tolist() == [0, 1, 5, 6]


def test_header_and_trailing_bytes_are_skipped(tmp_path, iq):
    segments = [{"sample_start": 1024 * n, "header_bytes": 13 + n} for n in range(4)]
    meta = save_sigmf(tmp_path, iq[:0], 4, captures=segments, dataset="raw.bin", trailing_bytes=5)
    chunks = [b"\xff" * (13 + n) + chunk.tobytes() for n, chunk in enumerate(np.split(iq, 4))]
    (tmp_path / "raw.bin").write_bytes(b"".join(chunks) + b"\xff" * 5)
    assert run_estimate(meta)["aoa_deg"].tolist() == approx(ANGLES_DEG, abs=0.1)


@pytest.mark.parametrize("has_collection", [False, True])
@pytest.mark.parametrize("name", ["a.sigmf", "a.sigmf.gz", "a.sigmf.zip"])
def test_an_archive_may_hold_one_recording_per_antenna(rng, tmp_path, name, has_collection):
    (x,) = generate_frames(rng, [25], 1, 12, 1024)  # antenna10 must follow antenna9
    collection = save_collection(tmp_path, [(channel, {}) for channel in x])
    if not has_collection:
        collection.unlink()
    assert run_estimate(save_archive(tmp_path, name))["aoa_deg"].tolist() == approx([25], abs=0.1)


def test_an_archive_of_multichannel_recordings_is_read_in_sequence(tmp_path, iq):
    for n, half in enumerate(np.split(iq, 2)):
        segment = {"datetime": f"2026-01-01T00:0{n}:00Z"}
        save_sigmf(tmp_path, half, 4, f"take{n}", [segment], sample_rate=1024)
    table = run_estimate(save_archive(tmp_path, "a.sigmf"))
    assert table["aoa_deg"].tolist() == approx(ANGLES_DEG, abs=0.1)
    assert table["time_s"].tolist() == [0, 1, 60, 61]


def test_the_spacing_follows_each_segments_frequency(rng, tmp_path):
    ratios = [1, 0.9, 1, 0.8]
    x = np.concatenate(
        [generate_frames(rng, [45], 1, 4, 1024, spacing=0.5 * r)[0].T for r in ratios]
    )
    segments = [{"sample_start": 1024 * n, "frequency": 2e9 * r} for n, r in enumerate(ratios)]
    assert run_estimate(save_sigmf(tmp_path, x, 4, captures=segments))[
        "aoa_deg"
    ].tolist() == approx([45] * 4, abs=0.2)


def test_the_geometry_gives_the_spacing_and_the_channel_order(rng, tmp_path):
    order = [0, 2, 1, 3]
    (x,) = generate_frames(rng, [25], 1, 4, 1024, spacing=0.35)
    points = format_points([[0, -0.35 * index, 1] for index in order])
    segment = {"frequency": ONE_METRE_HZ, "spatial_element_geometry": points}
    table = run_estimate(save_sigmf(tmp_path, x[order].T, 4, captures=[segment]))
    assert table["aoa_deg"].tolist() == approx([25], abs=0.2)
    assert "at 0.35 wavelengths" in table.attrs["summary"]


def test_an_upright_panel_gives_a_positive_elevation_above_the_horizon(rng, tmp_path):
    points = np.array([[0, -0.4 * column, 0.4 * row] for row in range(2) for column in range(3)])
    sines = np.sin(np.radians([20, 30]))
    response = np.exp(2j * np.pi * (points[:, 1] * sines[0] + points[:, 2] * sines[1]))
    x = np.outer(rng.normal(size=1024), response).astype("<c8")
    segment = {"frequency": ONE_METRE_HZ, "spatial_element_geometry": format_points(points)}
    table = run_estimate(save_sigmf(tmp_path, x, 6, captures=[segment]))
    assert table[["aoa_deg", "elevation_deg"]].to_numpy() == approx(np.array([[20, 30]]), abs=0.01)


def test_channel_indices_phase_offsets_and_collection_geometry_are_applied(rng, tmp_path):
    (x,) = generate_frames(rng, [25], 1, 4, 1024, spacing=0.3)
    streams = []
    for index, offset_deg in (2, 70), (0, 0), (3, -130), (1, 25):
        segment = {"frequency": ONE_METRE_HZ, "spatial_phase_offset": offset_deg}
        samples = (x[index] * np.exp(1j * np.radians(offset_deg))).astype("<c8")
        streams.append((samples, {"captures": [segment], "spatial_channel_index": index}))
    geometry = {"spatial:element_geometry": format_points([[0, 0.3 * n, 0] for n in range(4)])}
    assert run_estimate(save_collection(tmp_path, streams, **geometry))[
        "aoa_deg"
    ].tolist() == approx([25], abs=0.2)


def test_calibration_segments_serve_calibrate_and_give_no_bearing(rng, tmp_path):
    x = generate_frames(rng, np.c_[[0, 25]], 2, 4, 1024).mT.reshape(-1, 4)
    x *= np.exp(1j * np.array([0, 2, -1, 1]))
    segments = [{"spatial_calibration": {"caltype": "other"}}, {"sample_start": 1024}]
    meta = save_sigmf(tmp_path, x, 4, captures=segments)
    table = run_estimate(meta, "--calibration", run_calibrate(meta, 0))
    assert table[["time_s", "aoa_deg"]].to_numpy() == approx(np.array([[1, 25]]), abs=0.2)


@pytest.mark.parametrize(
    ("positions", "frequency_hz", "expected"),
    [
        ([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]], 1e8, "neither a uniform line array"),
        ([[0, y, 0] for y in (0, 1, 2, 4)], 1e8, "neither a uniform line array"),
        ([[0, y, 0] for y in (0, 1, 2.2, 3)], 1e8, "neither a uniform line array"),
        ([[0, y, 0] for y in range(3)], 1e8, "has 3 points"),
        ([[0, y, 0] for y in range(4)], None, "core:frequency is missing"),
    ],
)
def test_a_geometry_that_cannot_be_applied_is_refused(
    tmp_path, iq, positions, frequency_hz, expected
):
    segment = {"frequency": frequency_hz, "spatial_element_geometry": format_points(positions)}
    meta = save_sigmf(tmp_path, iq, 4, captures=[segment])
    assert expected in run_expecting_error("estimate", meta)
    assert run_estimate(meta, "--shape", "1x4")["aoa_deg"].tolist() == approx(ANGLES_DEG, abs=0.1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"sample_rate": 2e6}, "one core:sample_rate"),
        ({"captures": [{"frequency": 2e9}]}, "one core:frequency"),
        ({"offset": 10**6}, "do not overlap"),
        ({"spatial_channel_index": 5}, "not consecutive"),
    ],
)
def test_streams_that_form_no_array_are_refused(tmp_path, iq, options, expected):
    common = {"sample_rate": 1e6, "captures": [{"frequency": 1e9}]}
    streams = [(iq[:, n], common | {"spatial_channel_index": n}) for n in range(4)]
    streams[3][1].update(options)
    assert expected in run_expecting_error("estimate", save_collection(tmp_path, streams))
