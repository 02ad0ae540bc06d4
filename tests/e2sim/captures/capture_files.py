"""Capture files, and the commands that read them."""

import json

import numpy as np
import pandas as pd
from scipy.signal import firwin, lfilter

from e2sim.__main__ import main
from e2sim.ru.music.trials import generate_unit_noise, plane_waves
from tests.command import run


def generate_frames(rng, aoa_deg, frames=6, antennas=8, samples=64, snr_db=20, **options):
    """Frames × antennas × samples, as in an .npz capture."""
    truth = np.broadcast_to(np.array(aoa_deg, float), (frames, np.shape(aoa_deg)[-1]))
    return plane_waves(rng, truth, snr_db, antennas, samples, **options).mT.copy()


def generate_receiver_noise(rng, frames, antennas, samples):
    """Oversampled six times, with gains that differ by 2 dB rms between the channels."""
    white = generate_unit_noise(rng, frames, antennas, samples + 40)
    noise = lfilter(firwin(41, 1 / 6) * 6**0.5, 1, white)[..., 40:]
    return noise * 10 ** (rng.normal(0, 2, (frames, antennas, 1)) / 20)


def save_npz(directory, snapshots, name="capture", **arrays):
    np.savez(directory / f"{name}.npz", snapshots=snapshots, **arrays)
    return directory / f"{name}.npz"


def save_sigmf(directory, data, channel_count, name="capture", captures=None, **fields):
    """Write the two files from the specification, without the library.

    A key that starts with `spatial_` is in that namespace, and any other in `core`.
    """
    header = {"datatype": "cf32_le", "num_channels": channel_count, "version": "1.0.0", **fields}
    header, *segments = (
        {
            key.replace("_", ":", 1) if key.startswith("spatial_") else f"core:{key}": value
            for key, value in part.items()
        }
        for part in [header, *(captures or [{"sample_start": 0}])]
    )
    meta = directory / f"{name}.sigmf-meta"
    meta.write_text(json.dumps({"global": header, "captures": segments, "annotations": []}))
    meta.with_suffix(".sigmf-data").write_bytes(data.tobytes())
    return meta


def run_estimate(capture, *options, directory=None):
    """The output table, with the summary line in `attrs["summary"]`."""
    out = (directory or capture.parent) / "out.csv"
    result = run(main, "estimate", capture, "--out", out, *options)
    assert result.status == 0, result.err
    table = pd.read_csv(out)
    table.attrs["summary"] = result.err
    return table


def run_calibrate(capture, angle_deg, *options):
    out = capture.parent / "calibration.json"
    result = run(main, "calibrate", capture, "--angle", angle_deg, "--out", out, *options)
    assert result.status == 0, result.err
    return out


def get_strongest_deg(table):
    return table.groupby("frame")["aoa_deg"].first()


def run_expecting_error(command, capture, *options):
    """The one-line error of a command that must fail and leave its directory unchanged."""
    files_before = set(capture.parent.iterdir())
    result = run(main, command, capture, "--out", capture.parent / "refused", *options)
    assert result.status != 0
    assert result.err.count("\n") == 1
    assert set(capture.parent.iterdir()) == files_before
    return result.err
