import numpy as np
import pytest
from pytest import approx

from xapp.radio.geometry import (
    compute_alias_free_deg,
    compute_array_gain,
    compute_matched_gain,
    compute_steering_vectors,
)


def test_steering_vector_follows_the_stated_convention():
    assert compute_steering_vectors(30.0, 4) == approx([1, -1j, -1, 1j])


@pytest.mark.parametrize("antennas", [4, 16, 64])
def test_matched_beam_gains_the_number_of_antennas(antennas):
    assert compute_array_gain(compute_steering_vectors(-37.0, antennas), -37.0) == approx(antennas)
    assert compute_matched_gain(-37.0, -37.0, antennas, 0.5) == antennas


def test_closed_form_gain_equals_the_sum(rng):
    for steered, aoa in rng.uniform(-90, 90, (50, 2)):
        weights = compute_steering_vectors(steered, 16, 0.7)
        assert compute_matched_gain(steered, aoa, 16, 0.7) == approx(
            compute_array_gain(weights, aoa, 0.7)
        )


def test_edges_of_the_alias_free_sector_are_aliases():
    edge = compute_alias_free_deg(0.94)
    assert compute_steering_vectors(edge, 4, 0.94) == approx(
        compute_steering_vectors(-edge, 4, 0.94)
    )
    assert compute_alias_free_deg(0.4) == 90
    assert np.isclose(edge, 32.13, atol=0.01)
