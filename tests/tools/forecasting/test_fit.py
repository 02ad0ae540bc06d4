import tomllib

import numpy as np
import pytest

from tools.forecasting.fit import ParameterSpace, compute_cost, fit_parameters, replace_values
from tools.forecasting.suite import FIRST_FITTING_SEED, TEST_SEED, create_datasets
from xapp.prediction.adaptive.forecaster import PARAMETER_FILE
from xapp.prediction.parameter_file import pack_parameters, read_parameter_tables


def test_rewriting_the_file_changes_the_values_and_keeps_the_comments(rng):
    text, space = PARAMETER_FILE.read_text(), ParameterSpace(read_parameter_tables(PARAMETER_FILE))
    tables = space.create_tables(rng.normal(0, 0.5, len(space)))
    rewritten = replace_values(text, tables)
    actual, expected = (
        pack_parameters(t).view(np.float64) for t in (tomllib.loads(rewritten), tables)
    )
    assert actual == pytest.approx(expected, rel=0.006)
    comments = [[line.partition("#")[2] for line in t.splitlines()] for t in (text, rewritten)]
    assert comments[0] == comments[1]


@pytest.mark.slow
def test_fitting_repairs_a_wrong_parameter_on_other_data(rng):
    start = read_parameter_tables(PARAMETER_FILE)
    start["sigma"]["short_gain"] /= 10
    fitting, test = (
        create_datasets(["car/40ms"], seed, 400)["car/40ms"]
        for seed in (FIRST_FITTING_SEED, TEST_SEED)
    )
    *_, fitted = fit_parameters(rng, start, [fitting], 6)
    assert fitted["sigma"]["short_gain"] > start["sigma"]["short_gain"]
    assert compute_cost(test, pack_parameters(fitted)) < compute_cost(test, pack_parameters(start))
