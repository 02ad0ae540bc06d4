import numpy as np
import pytest
from scipy.linalg import expm

from xapp.jit import jit
from xapp.prediction.adaptive.forecaster import PARAMETER_FILE
from xapp.prediction.kalman.bank import BANK, forecast_moments, initialise_bank, update_bank
from xapp.prediction.kalman.dynamics import propagate_state
from xapp.prediction.kalman.filters import (
    FILTERS,
    initialise_filters,
    predict_filters,
    propagate_variance,
    update_filters,
)
from xapp.prediction.kalman.matrix import load_vector
from xapp.prediction.kalman.motion_models import ACCEL, JERK, RATE, MotionModel
from xapp.prediction.parameter_file import pack_parameters, read_parameter_tables
from xapp.radio.simd import LANES, store

TABLES = read_parameter_tables(PARAMETER_FILE)
MODELS = list(TABLES["motion_models"].values())[:11]


def pack_bank_parameters(models):
    return pack_parameters(TABLES | {"motion_models": dict(enumerate(models))})[0]["bank"]


def pack_undamped_model(is_on_road, noise_order, noise):
    """Return parameters with that model in the first lane, and other models in the rest."""
    model = MotionModel(is_on_road, noise_order, noise, 0, 0, 0, 0, 0, 1, 1, 1, 20)
    return pack_bank_parameters([model, *MODELS])


@jit
def forecast_first_lane(filters, parameters, t, noise_scale):
    """Return the angle and its variance."""
    lanes = np.empty((2, LANES))
    store(lanes, 0, propagate_state(load_vector(filters.state), parameters.models, t)[0])
    store(lanes, 1, propagate_variance(filters, parameters.models, t, noise_scale))
    return lanes[:, 0]


@jit
def apply_sample(filters, parameters, angle_deg, variance):
    update_filters(filters, parameters, angle_deg, variance)


def get_covariance(filters):
    lower = np.zeros((5, 5))
    lower[np.tril_indices(5)] = filters["covariance"][:, 0]
    return (lower + np.tril(lower, -1).T)[:4, :4]


def discretise_model(noise_order, noise, t):
    """Return F and Q of a chain of integrators, by Van Loan's method."""
    drift, density = np.eye(4, k=1), np.diag(noise**2 * (np.arange(4) == noise_order))
    block = expm(t * np.block([[-drift, density], [np.zeros((4, 4)), drift.T]]))
    return block[4:, 4:].T, block[4:, 4:].T @ block[:4, 4:]


@pytest.mark.parametrize("noise_order", [RATE, ACCEL, JERK])
def test_an_off_road_model_equals_the_textbook_filter(rng, noise_order):
    parameters, state = pack_undamped_model(False, noise_order, 3.0), np.zeros(1, FILTERS)[0]
    initialise_filters(state, parameters, 20.0, 0.04, 0.0)
    x, p = state["state"][:4, 0].copy(), get_covariance(state)
    for t in rng.uniform(0.001, 0.2, 60):
        f, q = discretise_model(noise_order, 6.0, t)  # four times the variance of the model
        x, p = f @ x, f @ p @ f.T + q
        assert forecast_first_lane(state, parameters, t, 4.0)[0] == pytest.approx(x[0])
        assert forecast_first_lane(state, parameters, t, 4.0)[1] == pytest.approx(p[0, 0], rel=1e-5)
        innovation = rng.uniform(-1, 1) * np.sqrt(p[0, 0] + 0.04)
        predict_filters(state, parameters, t, 4.0)
        apply_sample(state, parameters, x[0] + innovation, 0.04)
        gain = p[0] / (p[0, 0] + 0.04)
        x, p = x + gain * innovation, p - np.outer(gain, p[0])
    assert get_covariance(state) == pytest.approx(p, rel=1e-5)


@pytest.mark.parametrize("road_deg", [0.0, 25.0])
def test_a_road_model_follows_a_pass_exactly(road_deg):
    def compute_true_deg(t):
        return road_deg + np.degrees(np.arctan((20 * t + t * t - 15) / 20))

    near = np.linspace(-0.02, 0.02, 9)
    derivatives = np.polynomial.polynomial.polyfit(near, compute_true_deg(near), 6)[:4] * [
        1,
        1,
        2,
        6,
    ]
    parameters, state = pack_undamped_model(True, ACCEL, 0.0), np.zeros(1, FILTERS)[0]
    state["state"][:, 0] = [*derivatives, road_deg]
    assert forecast_first_lane(state, parameters, 0.4, 1.0)[0] == pytest.approx(
        compute_true_deg(0.4), abs=0.005
    )
    predict_filters(state, parameters, 0.2, 1.0)
    assert forecast_first_lane(state, parameters, 0.2, 1.0)[0] == pytest.approx(
        compute_true_deg(0.4), abs=0.02
    )


def test_forecasts_are_independent_of_the_models_in_spare_lanes(rng):
    forecasts = []
    angles = 30 * np.sin(np.arange(200) / 40) + rng.normal(0, 0.1, 200)
    for parameters in pack_bank_parameters(MODELS), pack_bank_parameters(MODELS[::-1]):
        bank = np.zeros(1, BANK)[0]
        initialise_bank(bank, parameters, 0.0, angles[0], 0.01, 0.0)
        for step in range(1, 200):
            update_bank(bank, parameters, step / 25, angles[step], 0.01)
        forecasts.append(forecast_moments(bank, parameters, 8.1))
    assert forecasts[0] == pytest.approx(forecasts[1], abs=1e-6)
