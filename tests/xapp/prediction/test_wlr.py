import numpy as np
import pytest

from xapp.prediction.wlr import WINDOW, fit_line, push_sample


def fit_each_sample(time_s, aoa_deg, length=5, gamma=0.5):
    """Return the angle, the rate and the MSE of the line after each sample."""
    window, lines = np.zeros(1, WINDOW)[0], []
    for sample in zip(time_s, aoa_deg, strict=True):
        push_sample(window, *sample, 10.0)
        lines.append(fit_line(window, length, gamma))
    return np.array(lines)


@pytest.mark.parametrize(("length", "gamma"), [(2, 0.5), (5, 0.5), (9, 0.0), (32, 0.1)])
def test_agrees_with_polyfit_on_irregular_epoch_times(rng, length, gamma):
    time_s = 1.8e9 + np.cumsum(rng.uniform(0.001, 0.2, 80))
    aoa_deg = np.cumsum(rng.normal(0, 1, 80))
    lines = fit_each_sample(time_s, aoa_deg, length, gamma)
    for row in range(1, 80):
        rows = np.arange(max(row + 1 - length, 0), row + 1)
        t, y = time_s[rows] - time_s[row], aoa_deg[rows]
        rate, angle = np.polyfit(t, y, 1, w=np.exp(gamma * (rows - row) / 2))
        expected = (angle, rate, np.mean((angle + rate * t - y) ** 2))
        assert lines[row] == pytest.approx(expected, abs=1e-8)


def test_a_jump_starts_a_new_line():
    lines = fit_each_sample(np.arange(6.0), [77.5, 78.5, 79.5, 46.9, 44.9, 42.9])
    assert lines[2:, 0] == pytest.approx([79.5, 46.9, 44.9, 42.9])
    assert lines[2:, 1] == pytest.approx([1, 0, -2, -2])
