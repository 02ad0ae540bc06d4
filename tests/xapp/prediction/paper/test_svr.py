import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVR

from xapp.prediction.paper.svr import SVR_MODEL, SVR_SOLVER, evaluate_svr, fit_svr
from xapp.prediction.settings import MAX_WINDOW


def fit_model(x, y, width, c, epsilon):
    model, solver = np.zeros(1, SVR_MODEL)[0], np.zeros(1, SVR_SOLVER)[0]
    model["sample_count"], model["width"] = len(x), width
    model["x"][: len(x)], solver["y"][: len(x)] = x, y
    return model, fit_svr(model, solver, float(c), float(epsilon))


@pytest.mark.parametrize("sample_count", range(2, MAX_WINDOW + 1))
def test_agrees_with_scikit_learn(rng, sample_count):
    for trial in range(6):
        x = np.arange(sample_count) + trial % 2 * rng.uniform(0, 0.8, sample_count)
        y = rng.normal(0, 0.5) * x + rng.normal(0, 10 ** rng.uniform(-2.5, 0), sample_count)
        width = 5 + abs(rng.normal())
        model, mse = fit_model(x, y, width, 100, 0.01)
        peer = SVR(C=100, epsilon=0.01, gamma=0.5 / width**2, tol=1e-7).fit(x[:, None], y)
        at = np.r_[x, x[-1] + 1, x[-1] + 2]
        expected = peer.predict(at[:, None])
        assert [evaluate_svr(model, point) for point in at] == pytest.approx(expected, abs=1e-3)
        assert mse == pytest.approx(np.mean((expected[:-2] - y) ** 2), abs=1e-3)


@given(
    y=st.lists(st.floats(-90, 90) | st.sampled_from([0.0, 1.0]), min_size=1, max_size=MAX_WINDOW),
    width=st.floats(0.01, 1000),
    c=st.floats(1e-3, 1e5),
    epsilon=st.floats(0, 10),
)
def test_solution_is_optimal_for_any_allowed_setting(y, width, c, epsilon):
    """The Karush-Kuhn-Tucker conditions, which only the optimum of a convex problem meets."""
    x = np.arange(len(y), dtype=float)
    model, _ = fit_model(x, y, width, c, epsilon)
    beta = model["beta"][: len(y)]
    residual = y - np.array([evaluate_svr(model, point) for point in x])
    slack, tolerance = 1e-9 * c, 1e-4
    assert abs(beta.sum()) <= slack
    assert np.all(np.abs(beta) <= c + slack)
    for sign in 1, -1:
        assert np.all(sign * residual[sign * beta > slack] >= epsilon - tolerance)
        assert np.all(sign * residual[sign * beta < c - slack] <= epsilon + tolerance)
