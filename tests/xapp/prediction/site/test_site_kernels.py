"""The site model's parts, each against a direct computation."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from pytest import approx
from sklearn.svm import SVR

from tests.mutations import mutate_bytes
from xapp.errors import MalformedError, NewerVersionError
from xapp.prediction.site import fusion, regression
from xapp.prediction.site.features import ANGLE, FEATURE_COUNT, FEATURE_UNITS, LAGS_S, RATE
from xapp.prediction.site.memory import (
    EXAMPLE,
    NEIGHBOURS,
    build_memory,
    find_mode,
    find_neighbours,
)
from xapp.prediction.site.model import SiteModel
from xapp.prediction.site.outcomes import LOG_ENTRY, fill_examples
from xapp.prediction.site.storage import decode_site_models, encode_site_models
from xapp.prediction.site.training import Predictors


def create_examples(count, seed=0):
    examples = np.zeros(count, EXAMPLE)
    examples["features"] = np.random.default_rng(seed).normal(0, 5, (count, FEATURE_COUNT))
    examples["residual_deg"] = np.sin(examples["features"][:, RATE, None] / 5) * LAGS_S**2
    return examples


def search_memory(memory, features):
    neighbours = np.zeros(1, NEIGHBOURS).view(np.recarray)[0]
    find_neighbours(neighbours, memory, np.array(features, np.float32))
    return neighbours


def compute_outcomes(time_s, aoa_deg, row):
    log, examples = np.zeros(len(time_s), LOG_ENTRY), np.zeros(1, EXAMPLE)
    log["time_s"], log["aoa_deg"] = time_s, aoa_deg
    log["features"][:, ANGLE] = aoa_deg / FEATURE_UNITS[ANGLE]
    fill_examples(examples, log, np.array([row]))
    return aoa_deg[row] + examples["residual_deg"][0]


def test_outcomes_follow_a_parabola_between_irregular_soundings():
    time_s = np.cumsum(np.random.default_rng(0).uniform(0.2, 0.7, 12))
    outcomes_deg = compute_outcomes(time_s, 2 * time_s**2 - 20, row=1)
    assert outcomes_deg == approx(2 * (time_s[1] + LAGS_S) ** 2 - 20, abs=1e-3)


def test_outcomes_stay_on_either_side_of_a_jump_and_end_with_the_track():
    time_s = np.arange(6) * 0.4
    outcomes_deg = compute_outcomes(time_s, 5 * time_s + 40 * (time_s > 1), row=0)
    expected_deg = np.where(LAGS_S > 2, np.nan, 5 * LAGS_S + 40 * (LAGS_S > 1))
    assert outcomes_deg == approx(expected_deg, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("count", [1, 20, 256])
def test_the_search_finds_the_nearest_example(count):
    memory = build_memory(create_examples(count))
    for query in create_examples(20, seed=1)["features"]:
        distances2 = ((memory.examples["features"] - query) ** 2).sum(1)
        neighbours = search_memory(memory, query)
        assert distances2[neighbours.row[neighbours.similarity.argmax()]] == approx(
            distances2.min(), abs=0.02
        )


def test_the_likeliest_outcome_is_the_majority_and_never_the_mean():
    examples = np.zeros(16, EXAMPLE)
    examples["residual_deg"][:10] = 30 * (LAGS_S > 0.5)
    memory = build_memory(examples)
    neighbours = search_memory(memory, np.zeros(FEATURE_COUNT))
    modes_deg = [find_mode(neighbours, memory, lag_s, 3.0) for lag_s in np.arange(0.3, 0.7, 0.01)]
    assert {round(mode_deg) for mode_deg in modes_deg} == {0, 30}


def test_the_compiled_svr_equals_scikit_learns(monkeypatch):
    fitted = []

    def record_svr(**parameters):
        fitted.append(SVR(**parameters))
        return fitted[-1]

    monkeypatch.setattr(regression, "SVR", record_svr)
    examples, scratch = create_examples(300), np.zeros(16, np.float32)
    result = regression.fit_regression(examples, LAGS_S[5])
    queries = create_examples(50, seed=1)["features"].copy()
    scale_deg = np.median(np.abs(examples["residual_deg"][:, 5]))
    expected_deg = scale_deg * fitted[0].predict(queries * regression.KERNEL_SCALES)
    values = [regression.evaluate_regression(result, x, scratch, LAGS_S[5])[0] for x in queries]
    assert np.ptp(expected_deg) > 0.1
    assert values == approx(expected_deg, abs=1e-4)


def test_trust_needs_a_gain_beyond_chance():
    scores = np.zeros(fusion.CONTEXT_COUNT, fusion.SCORE)
    trusts = []
    for win_count in range(5):
        scores["gain"][0] = scores["gain2"][0] = win_count
        trusts.append(fusion.compute_trust(scores, 0))
    assert trusts[:2] == [0, 0]
    assert 0 < trusts[2] < trusts[4] == 1
    assert fusion.compute_trust(scores, fusion.JUMP) == 0


def encode_example_model():
    model, examples = SiteModel(), create_examples(40)
    model.predictors = Predictors(build_memory(examples), regression.fit_regression(examples, 0.3))
    model.state["scores"]["gain"] = 2.0
    return encode_site_models({"gnb é": model, "": SiteModel()})


STORED = encode_example_model()


def test_the_stored_form_round_trips():
    models = decode_site_models(STORED)
    assert [(name, model.get_status().examples) for name, model in models.items()] == [
        ("gnb é", 40),
        ("", 0),
    ]
    assert encode_site_models(models) == STORED


def test_a_later_version_and_a_truncation_are_named():
    with pytest.raises(NewerVersionError, match="version 2"):
        decode_site_models(STORED[:8] + b"\2" + STORED[9:])
    with pytest.raises(MalformedError, match="truncated"):
        decode_site_models(STORED[:-9])


@given(mutate_bytes(STORED[:-4]))
def test_damaged_content_is_refused_or_usable(body):
    try:
        models = decode_site_models(body + zlib.crc32(body).to_bytes(4, "little"))
    except MalformedError:
        return
    for model in models.values():
        assert np.isfinite(model.predictors.memory.features).all()
