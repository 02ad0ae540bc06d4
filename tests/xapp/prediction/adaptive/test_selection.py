import numpy as np
import pytest

from tests.xapp.prediction.helpers import create_track, run_method

PATHS_DEG = np.array([-50.0, -15, 20, 55])


def compute_received_db(rng, doppler_hz, mean_powers):
    """Return the mean power in dB at the path that `adaptive` and `hold` choose, 50 ms ahead."""
    time_s = np.arange(3000) * 0.01
    frequencies_hz = doppler_hz * np.cos(rng.uniform(0, np.pi, (4, 16)))
    waves = np.exp(2j * np.pi * (time_s[:, None, None] * frequencies_hz + rng.random((4, 16))))
    snr_db = 10 * np.log10(100 * np.multiply(mean_powers, np.abs(waves.sum(axis=2) / 4) ** 2))
    records = create_track(time_s, rng.normal(PATHS_DEG, 0.01, (3000, 4)), snr_db)
    means_db = []
    for method in "adaptive", "hold":
        aoa_deg = run_method(method, records, 0.05)["aoa_deg"][:-5]
        path_indices = np.abs(aoa_deg[:, None] - PATHS_DEG).argmin(axis=1)
        means_db.append(snr_db[np.arange(5, 3000), path_indices].mean())
    return means_db


@pytest.mark.parametrize("doppler_hz", [0.5, 2])
def test_slow_fading_selects_by_the_present_power(rng, doppler_hz):
    adaptive_db, hold_db = compute_received_db(rng, doppler_hz, [1, 1, 1, 1])
    assert adaptive_db > hold_db - 0.15


def test_fast_fading_selects_by_the_mean_power(rng):
    adaptive_db, hold_db = compute_received_db(rng, 200, [1, 0.4, 0.4, 0.4])
    assert adaptive_db > hold_db + 1
