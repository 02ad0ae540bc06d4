"""The compiled methods against the paper's equations, implemented directly for one UE."""

import numpy as np
import pytest
from sklearn.svm import SVR

from tests.xapp.prediction.helpers import create_track, run_method
from xapp.prediction.settings import PaperSettings

INTERVAL_S = 0.04
STEPS_AHEAD = 2.25


def fit_line(x, y, gamma):
    return np.poly1d(np.polyfit(x, y, min(len(x) - 1, 1), w=np.exp(gamma * x / 2)))


def fit_svr(x, y, p, beta):
    curvature = np.diff(y[-3:], 2).sum()
    sigma = p.alpha + beta * abs(curvature)
    svr = SVR(C=p.c, epsilon=p.epsilon_deg, gamma=0.5 / sigma**2, tol=1e-7)
    svr.fit(x[:, None], y - y[-1])
    return lambda at: y[-1] + svr.predict(np.reshape(at, (-1, 1))).reshape(np.shape(at))


def fuse_forecasts(forecasts, mse, last, snr_db, p):
    if abs(forecasts[0] - forecasts[1]) > 10:
        return forecasts[np.argmin(np.abs(forecasts - last))]
    if p.selection_margin_deg2 is not None and np.ptp(mse) >= p.selection_margin_deg2:
        return forecasts[np.argmin(mse)]
    confidence = 1 / (mse + 1e-6)
    confidence = p.snr_weight * snr_db / 30 + (1 - p.snr_weight) * confidence / confidence.max()
    dominance = [0.65, 0.35] if mse[0] <= mse[1] else [0.35, 0.65]
    return np.average(forecasts, weights=dominance * confidence)


def run_reference(method, angles, snr_db, p):
    is_adaptive = method in ("paper", "wlr", "svr")
    cluster, validation_errors, fits = [], [], ()
    for angle in angles:
        if cluster:
            validation_errors.append([(fit(1.0) - angle) ** 2 for fit in fits])
            if is_adaptive and abs(angle - cluster[-1]) > p.jump_deg:
                cluster, validation_errors = [], []
        cluster.append(angle)
        windows = [np.array(cluster[-length:]) for length in (p.window, p.svr_window or p.window)]
        data = [(np.arange(1.0 - len(y), 1), y) for y in windows]
        fits = fit_line(*data[0], p.gamma * is_adaptive), fit_svr(*data[1], p, p.beta * is_adaptive)
        mse = np.array([np.mean((fit(x) - y) ** 2) for fit, (x, y) in zip(fits, data, strict=True)])
        if p.out_of_sample and validation_errors:
            mse = np.mean(validation_errors[-p.window :], axis=0)
        both = np.array([fit(STEPS_AHEAD) for fit in fits])
        results = {"hold": angle, "lr": both[0], "wlr": both[0], "svr": both[1]}
        results |= {"baseline": both.mean(), "paper": fuse_forecasts(both, mse, angle, snr_db, p)}
        yield np.clip(results[method], -90, 90)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        *((method, {}) for method in ("paper", "baseline", "hold", "lr", "wlr", "svr")),
        ("paper", {"out_of_sample": True}),
        ("paper", {"snr_weight": 0.4}),
        ("paper", {"svr_window": 9}),
        ("paper", {"selection_margin_deg2": 0.0, "out_of_sample": True}),
        ("paper", {"selection_margin_deg2": 0.01}),
        ("paper", {"window": 9, "gamma": 0.2, "alpha": 3, "beta": 2, "c": 30, "jump_deg": 25}),
    ],
)
def test_agrees_with_the_reference_implementation(rng, method, changes):
    step = np.arange(120)
    angles = 30 * np.sin(step / 15) + rng.normal(0, 0.1, 120)
    angles[40:] -= 30  # a jump
    angles[70] += 20  # a wrong peak
    angles[90:105] += 4 * (-1) ** step[90:105]  # the two forecasts differ by more than 10°
    records = create_track(step * INTERVAL_S, angles, 12.0)
    actual = run_method(method, records, STEPS_AHEAD * INTERVAL_S, **changes)["aoa_deg"]
    expected = list(run_reference(method, angles, 12.0, PaperSettings(**changes)))
    assert actual == pytest.approx(expected, abs=2e-3)


def test_divergent_forecasts_give_the_one_nearer_the_last_sample():
    records = create_track(np.arange(5.0), [0, 4, 8, 12, 16])
    line, svr, fused = (
        run_method(m, records, 12.0)["aoa_deg"][-1] for m in ("wlr", "svr", "paper")
    )
    assert line - svr > 10
    assert fused == pytest.approx(svr)


def test_sigma_is_the_recent_forecast_error():
    time_s = np.arange(100) * 0.01
    assert run_method("hold", create_track(time_s, 20 * time_s), 0.05)["sigma_deg"][
        -1
    ] == pytest.approx(1)
    assert run_method("hold", create_track(time_s, 2 * time_s), 0.1)["sigma_deg"][
        -1
    ] == pytest.approx(0.2)


@pytest.mark.parametrize("method", ["paper", "hold"])
def test_matches_the_reference_figures(tracking_set, method):
    actual = tracking_set.score_method(method)
    for figure, expected in tracking_set.reference["methods"][method].items():
        assert actual[figure] == pytest.approx(expected, rel=0.02)


def test_a_jump_in_elevation_restarts_both_lines():
    records = create_track(np.arange(5.0), [0, 1, 2, 3, 8], elevation_deg=[-5, -5, -5, -5, -30])
    last = run_method("wlr", records, 1.0)[-1]
    assert (last["aoa_deg"], last["elevation_deg"]) == (8, -30)
