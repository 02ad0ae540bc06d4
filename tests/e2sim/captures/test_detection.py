"""Default options on the signals and faults of real receivers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from e2sim.ru.music.trials import generate_snapshots, generate_unit_noise
from tests.e2sim.captures.capture_files import (
    generate_frames,
    generate_receiver_noise,
    get_strongest_deg,
    run_estimate,
    save_npz,
)
from xapp.radio.geometry import ArrayGeometry, compute_steering_vectors

AOA_DEG = 21.0
FRAME_COUNT = 40


def generate_signal(rng, antennas, samples, snr_db=25, frames=FRAME_COUNT, waveform=None):
    """One path at `AOA_DEG`, without noise. The default waveform is Gaussian."""
    waveform = generate_unit_noise(rng, frames, 1, samples) if waveform is None else waveform
    phases = np.exp(2j * np.pi * rng.random((frames, 1, 1)))
    return (
        10 ** (snr_db / 20)
        * phases
        * waveform
        * compute_steering_vectors(AOA_DEG, antennas)[:, None]
    )


def add_noise(rng, signal):
    return signal + generate_unit_noise(rng, *signal.shape)


def assert_one_path(directory, x, tolerance_deg=1.0):
    table = run_estimate(save_npz(directory, x))
    errors_deg = np.abs(get_strongest_deg(table) - AOA_DEG)
    assert np.count_nonzero(errors_deg < tolerance_deg) >= 0.95 * len(x)
    assert len(table) <= 1.05 * len(x)
    return table


def clip_parts(x, level):
    return x.real.clip(-level, level) + 1j * x.imag.clip(-level, level)


@pytest.mark.parametrize(
    "gains", [[1, 3, 1], [1, 2, 2, 1], [1, 1, 2, 2, 2, 2, 1, 1], [4, *[1] * 15]], ids=str
)
def test_unequal_gains_give_one_path(rng, tmp_path, gains):
    assert_one_path(tmp_path, add_noise(rng, generate_signal(rng, len(gains), 64) * np.c_[gains]))


@pytest.mark.parametrize("antennas", [3, 4, 8])
def test_gains_that_jump_between_frames_give_one_path(rng, tmp_path, antennas):
    gains = 2.0 ** rng.integers(0, 3, (FRAME_COUNT, antennas, 1))
    assert_one_path(tmp_path, add_noise(rng, generate_signal(rng, antennas, 30)) * gains)


@pytest.mark.parametrize("fault", ["zero", "nan", "disconnected", "leakage"])
@pytest.mark.parametrize(("antennas", "channel"), [(3, 1), (4, 0), (4, 2), (8, 3)])
def test_a_dead_channel_is_left_out_and_named(rng, tmp_path, antennas, channel, fault):
    signal = generate_signal(rng, antennas, 64)
    signal[:, channel] *= 0.04j if fault == "leakage" else 0
    x = add_noise(rng, signal)
    x[:, channel] *= {"zero": 0, "nan": np.nan}.get(fault, 1)
    assert f"left out: {channel}." in assert_one_path(tmp_path, x).attrs["summary"]


@pytest.mark.parametrize("gains", [[1, 2, 2, 1, 0.5, 1, 2, 1], [1, 1, 0, 1, 1, 1, 1, 1]], ids=str)
def test_channel_faults_do_not_hide_a_second_source(rng, tmp_path, gains):
    x = generate_frames(rng, [-20, 35], snr_db=[20, 5]) * np.c_[gains]
    assert run_estimate(save_npz(tmp_path, x))["aoa_deg"].tolist() == approx([-20, 35] * 6, abs=1)


@pytest.mark.parametrize(
    ("antennas", "aoa_deg", "min_fraction"), [(4, [-10, 25], 0.8), (8, [0, 8], 0.95)]
)
def test_coherent_paths_are_not_classified_as_gain_errors(
    rng, tmp_path, antennas, aoa_deg, min_fraction
):
    x = generate_frames(rng, aoa_deg, 100, antennas, 200, coherent=True)
    path_counts = run_estimate(save_npz(tmp_path, x)).groupby("frame").size()
    assert np.count_nonzero(path_counts == 2) >= 100 * min_fraction


def test_a_panel_with_unequal_gains_and_a_dead_channel_gives_one_direction(rng, tmp_path):
    x = generate_snapshots(rng, ArrayGeometry(4, 4, 2), np.full((10, 1), AOA_DEG), -12, 25).mT
    gains = 2 ** rng.uniform(-1, 1, (32, 1)) * (np.arange(32) != 5)[:, None]
    table = run_estimate(save_npz(tmp_path, x * gains), "--shape", "4x4x2")
    assert table[["aoa_deg", "elevation_deg"]].to_numpy() == approx(
        np.tile([AOA_DEG, -12], (10, 1)), abs=0.2
    )


@pytest.mark.parametrize("antennas", [2, 3, 4, 8])
def test_one_snapshot_on_an_imperfect_small_array_gives_one_path(rng, tmp_path, antennas):
    errors = np.resize(np.exp(1j * np.radians([0, 8, -8, 4])) * [1, 1.15, 0.9, 1], antennas)
    signal = generate_signal(rng, antennas, 1, 30, waveform=1) * errors[:, None]
    assert_one_path(tmp_path, add_noise(rng, signal), tolerance_deg=5)


def test_single_snapshots_of_noise_between_those_of_sources_give_no_bearing(rng, tmp_path):
    truth = rng.uniform(-50, 50, 200)
    signal = (
        30 * compute_steering_vectors(truth, 4) * np.exp(0.15 * generate_unit_noise(rng, 200, 4))
    )
    signal[1::2] = 0
    actual = get_strongest_deg(run_estimate(save_npz(tmp_path, add_noise(rng, signal[..., None]))))
    assert actual.index.tolist() == list(range(0, 200, 2))
    assert np.median(np.abs(actual - truth[::2])) < 1.5


@pytest.mark.parametrize(
    "distort",
    [
        lambda x: clip_parts(x, 150),
        lambda x: clip_parts(x, 10),
        lambda x: np.tanh(x.real / 150) + 1j * np.tanh(x.imag / 150),
        lambda x: x + 0.02 * x.conj(),
    ],
    ids=["light clipping", "heavy clipping", "compression", "iq imbalance"],
)
def test_distortion_gives_one_path(rng, tmp_path, distort):
    assert_one_path(tmp_path, distort(add_noise(rng, generate_signal(rng, 8, 512, 40, frames=10))))


def test_clipping_keeps_two_sources_and_drops_their_intermodulation(rng, tmp_path):
    x = clip_parts(generate_frames(rng, [-20, 35], samples=512, snr_db=[40, 37]), 170)
    assert run_estimate(save_npz(tmp_path, x))["aoa_deg"].tolist() == approx([-20, 35] * 6, abs=0.2)


@pytest.mark.parametrize(
    "offset", [6 + 6j, 0.7, np.c_[[9, -4j, 2 + 7j, -5]]], ids=["large", "small", "unequal"]
)
@pytest.mark.parametrize("snr_db", [10, 35])
def test_a_dc_offset_is_removed(rng, tmp_path, snr_db, offset):
    assert_one_path(tmp_path, add_noise(rng, generate_signal(rng, 4, 256, snr_db)) + offset)


@pytest.mark.parametrize("has_random_phase", [False, True])
def test_a_carrier_at_the_centre_frequency_is_not_removed(rng, tmp_path, has_random_phase):
    signal = generate_signal(rng, 4, 256, 10, waveform=np.ones(256))
    assert_one_path(
        tmp_path, add_noise(rng, signal if has_random_phase else signal[[0] * FRAME_COUNT])
    )


def test_the_dc_options_override_the_default(rng, tmp_path):
    broadside = save_npz(tmp_path, generate_unit_noise(rng, 6, 4, 256) + 10)
    table = run_estimate(broadside)
    assert table.empty
    assert "--keep-dc" in table.attrs["summary"]
    assert run_estimate(broadside, "--keep-dc")["aoa_deg"].tolist() == approx([0] * 6, abs=0.3)
    drifting = generate_frames(rng, [25]) + 30 * generate_unit_noise(rng, 6, 1, 1)
    table = run_estimate(save_npz(tmp_path, drifting), "--remove-dc")
    assert table["aoa_deg"].tolist() == approx([25] * 6, abs=0.2)


SAMPLE_INDICES = np.arange(4096)


@pytest.mark.parametrize(
    ("antennas", "snr_db", "envelope"),
    [
        (32, -20, None),
        (5, -13, None),
        (5, -22, np.exp(0.7j * SAMPLE_INDICES)),
        (5, 8, np.abs(SAMPLE_INDICES - 3000) < 15),
    ],
    ids=["long on 32 antennas", "long on 5 antennas", "tone", "burst"],
)
def test_a_signal_below_the_noise_is_found_with_its_mean_snr(
    rng, tmp_path, antennas, snr_db, envelope
):
    signal = generate_signal(rng, antennas, 4096, snr_db, 8, envelope)
    table = assert_one_path(tmp_path, add_noise(rng, signal), tolerance_deg=4)
    assert table["snr_db"].median() == approx(10 * np.log10(np.mean(np.abs(signal) ** 2)), abs=3)


@pytest.mark.parametrize("frames", [1, FRAME_COUNT])
@pytest.mark.parametrize("placeholder", [np.nan, 0, 1e30, "constants"])
def test_placeholder_subcarriers_are_left_out(rng, tmp_path, placeholder, frames):
    x = add_noise(rng, generate_signal(rng, 4, 64, frames=frames))
    constants = 300 * generate_unit_noise(rng, 4 if frames > 1 else 1, 8)
    x[..., [0, *range(29, 36)]] = constants if placeholder == "constants" else placeholder
    assert assert_one_path(tmp_path, x)["snr_db"].median() == approx(25, abs=1.5)


def generate_coupled_noise(rng, frames, antennas, samples):
    """With a correlation of 0.3 between neighbouring channels."""
    noise = generate_unit_noise(rng, frames, antennas + 1, samples)
    return noise[:, 1:] + noise[:, :-1] / 3


NOISE_GENERATORS = {
    "coloured": generate_receiver_noise,
    "coupled": generate_coupled_noise,
    "dc offsets": lambda rng, *shape: (
        generate_unit_noise(rng, *shape) + 2 * generate_unit_noise(rng, shape[1], 1)
    ),
    "dead channel": lambda rng, *shape: (
        generate_unit_noise(rng, *shape) * np.c_[np.arange(shape[1]) != 1]
    ),
    "impulsive": lambda rng, *shape: (
        generate_unit_noise(rng, *shape) * (1 + 30 * (rng.random((shape[0], 1, shape[2])) < 0.02))
    ),
    "spurs": lambda rng, *shape: (
        generate_unit_noise(rng, *shape)
        + 3 * np.exp(1j * np.outer(np.linspace(1, 5, shape[1]), range(shape[2])))
    ),
}


@pytest.mark.parametrize(("antennas", "samples"), [(4, 128), (4, 2048), (16, 128)])
@pytest.mark.parametrize("kind", NOISE_GENERATORS)
def test_receiver_noise_gives_no_bearing(rng, tmp_path, kind, antennas, samples):
    assert run_estimate(
        save_npz(tmp_path, NOISE_GENERATORS[kind](rng, 60, antennas, samples))
    ).empty


@pytest.mark.parametrize(
    ("antennas", "samples"), [(2, 1), (3, 1), (4, 1), (4, 8), (8, 3), (4, 20), (4, 100), (16, 20)]
)
@pytest.mark.slow
def test_white_noise_keeps_the_false_alarm_rate(rng, tmp_path, antennas, samples):
    assert (
        len(run_estimate(save_npz(tmp_path, generate_unit_noise(rng, 1000, antennas, samples))))
        <= 2
    )


@pytest.mark.parametrize("samples", [1, 64])
@pytest.mark.parametrize("order", [[0, 2, 1, 3], [1, 0, 2, 3], [0, 1, 5, 3, 4, 2, 6, 7]], ids=str)
def test_swapped_cables_give_low_confidence(rng, tmp_path, order, samples):
    x = add_noise(rng, generate_signal(rng, len(order), samples, 30))
    assert run_estimate(save_npz(tmp_path, x))["confidence"].median() > 0.95
    table = run_estimate(save_npz(tmp_path, x[:, order]))
    assert table["confidence"].median() < 0.2
    assert "needs calibrating" in table.attrs["summary"]


@pytest.mark.parametrize("tone", [False, True])
@pytest.mark.parametrize("snr_db", [5, 30])
@pytest.mark.slow
def test_four_imperfect_antennas_are_as_accurate_as_music_given_one_source(
    rng, tmp_path, snr_db, tone
):
    frames, samples, spacing = 100, 4096, 0.94
    truth = rng.uniform(-25, 25, frames)
    echo = (
        0.2
        * generate_unit_noise(rng, frames, 1)
        * compute_steering_vectors(rng.uniform(-70, 70, frames), 4, 0.94)
    )
    coupling = np.eye(4) + 0.1j * (np.eye(4, k=1) + np.eye(4, k=-1))
    response = (compute_steering_vectors(truth, 4, spacing) + echo) @ coupling
    response *= np.exp(0.17 * generate_unit_noise(rng, frames, 4))
    waveform = (
        np.exp(0.2j * np.arange(samples)) if tone else generate_unit_noise(rng, frames, 1, samples)
    )
    x = 10 ** (snr_db / 20) * response[..., None] * waveform + generate_receiver_noise(
        rng, frames, 4, samples
    )
    table = run_estimate(save_npz(tmp_path, x, spacing=spacing))
    grid = np.linspace(-32, 32, 3201)
    principal = np.linalg.eigh(x @ x.conj().mT).eigenvectors[..., -1]
    textbook_deg = grid[
        np.abs(principal @ compute_steering_vectors(grid, 4, spacing).conj().T).argmax(axis=1)
    ]
    assert frames <= len(table) <= 1.1 * frames
    assert np.mean(np.abs(get_strongest_deg(table) - truth)) < 1.1 * np.mean(
        np.abs(textbook_deg - truth)
    )


GEOMETRIES = st.builds(ArrayGeometry, st.integers(2, 6), st.integers(1, 3), st.integers(1, 2))


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=60)
@given(GEOMETRIES, st.sampled_from([1, 2, 5, 16, 70]), st.integers(0, 2**32 - 1))
def test_degenerate_frames_give_finite_rows_and_empty_frames_none(
    tmp_path_factory, geometry, samples, seed
):
    rng = np.random.default_rng(seed)
    x = generate_snapshots(
        rng, geometry, *rng.uniform(-40, 40, (2, 10, 2)), rng.uniform(-20, 90), samples
    ).mT
    x[0], x[1], x[2, 1:], x[3], x[4] = 0, np.nan, 0, 1, x[4, :, :1]
    x[5, :, 1:], x[6, 0], x[7], x[8] = 0, np.nan, np.sign(x[7].real), x[8, :1]
    shape = f"{geometry.rows}x{geometry.columns}x{geometry.polarisations}"
    table = run_estimate(save_npz(tmp_path_factory.mktemp("capture"), x), "--shape", shape)
    assert np.isfinite(table.to_numpy(float)).all()
    assert table["confidence"].between(0, 1).all()
    assert not table["frame"].isin([0, 1, 2]).any()


@pytest.mark.parametrize("samples", [1, 8, 256])
@pytest.mark.parametrize("aoa_deg", [[21], [-20, 35]], ids=str)
def test_a_simulation_without_noise_gives_the_exact_angles(rng, tmp_path, aoa_deg, samples):
    waveforms = (
        np.exp(2j * np.pi * rng.random((3, len(aoa_deg), samples)))
        * np.c_[[1, 0.5][: len(aoa_deg)]]
    )
    table = run_estimate(save_npz(tmp_path, compute_steering_vectors(aoa_deg, 8).T @ waveforms))
    assert table["aoa_deg"].tolist() == approx(aoa_deg * 3, abs=0.01)
    assert "left out" not in table.attrs["summary"]
