import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from e2sim.scene.noise import add_noise
from e2sim.scene.phasors import compute_phase_ramps


def generate_noise(streams, counter=0, samples=100_000, key=7):
    values = np.zeros((len(streams), samples), np.complex64)
    add_noise(values, np.uint64(key), np.array(streams), counter)
    return values


@pytest.fixture(scope="module")
def noise_samples():
    return generate_noise(range(20)).ravel().astype(complex)


def test_noise_is_circular_gaussian_with_unit_power(noise_samples):
    error = len(noise_samples) ** -0.5
    assert np.mean(np.abs(noise_samples) ** 2) == approx(1, abs=4 * error)
    assert abs(noise_samples.mean()) < 4 * error
    assert abs(np.mean(noise_samples**2)) < 4 * 2**0.5 * error
    for part in noise_samples.real, noise_samples.imag:
        assert stats.kstest(part[:500_000] * 2**0.5, "norm").pvalue > 0.01


@pytest.mark.parametrize("power", [4, 8, 11])
def test_noise_power_has_an_exponential_tail(noise_samples, power):
    expected = len(noise_samples) * np.exp(-power)
    assert np.sum(np.abs(noise_samples) ** 2 > power) == approx(expected, abs=4 * expected**0.5)


def test_noise_is_white_and_independent_across_ues_soundings_and_seeds():
    rows = np.concatenate(
        [generate_noise([0, 1]), generate_noise([0, 1], counter=1), generate_noise([0], key=8)]
    )
    spectra = np.fft.fft(rows)
    for first in range(len(rows)):
        correlation = np.abs(np.fft.ifft(spectra[first] * spectra.conj())) / rows.shape[1]
        correlation[first, 0] = 0
        # The squares are exponential, and the largest of 500,000 passes 20 once in 1,000 tries.
        assert correlation.max() ** 2 * rows.shape[1] < 20


def test_noise_eigenvalues_follow_marchenko_pastur():
    x = generate_noise(range(200), samples=6400).reshape(200, 100, 64)
    values = np.linalg.eigvalsh(x.mT @ x.conj() / 100)
    assert np.mean(values**2) == approx(1 + 0.64, rel=0.01)
    edge = (1 + 0.8) ** 2 - 0.19  # less Tracy-Widom's mean
    assert values[:, -1].mean() == approx(edge, abs=0.03)


def test_a_streams_noise_does_not_depend_on_its_batch():
    assert np.array_equal(
        generate_noise([3, 5, 9], samples=333)[1], generate_noise([5], samples=333)[0]
    )


@given(st.floats(-1e4, 1e4), st.integers(1, 64))
def test_phase_ramps_agree_with_the_exponential(turns, steps):
    expected = np.exp(-2j * np.pi * turns * np.arange(steps))
    assert np.abs(compute_phase_ramps(np.array([turns]), steps)[0] - expected).max() < 3e-5
