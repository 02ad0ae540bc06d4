import numpy as np
import pytest

from tools.forecasting.comparison import compare_with_references
from tools.forecasting.routes import ROUTE_GENERATORS, read_routes
from tools.forecasting.suite import SHORT_INTERVAL_SCENES, TEST_SEED, create_datasets
from xapp.prediction.registry import create_forecaster


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTE_GENERATORS)
def test_adaptive_beats_hold_with_a_calibrated_interval(route):
    names = [f"{route}/{scene}" for scene in SHORT_INTERVAL_SCENES]
    for dataset in create_datasets(names, TEST_SEED, 5000).values():
        adaptive, hold = (
            dataset.run_forecaster(create_forecaster(m)) for m in ("adaptive", "hold")
        )
        p95_deg = dataset.compute_p95_deg(adaptive.aoa_deg)
        max_ratio = 0.65 if route == "distant_pedestrian" else 0.55  # there, noise dominates
        assert p95_deg < max_ratio * dataset.compute_p95_deg(hold.aoa_deg)
        # 5,000 correlated errors add about 1% of uncertainty to each end of 90 to 98%.
        assert 0.89 <= dataset.compute_coverage(adaptive) <= 0.99


@pytest.mark.slow
def test_adaptive_beats_an_imm_fitted_to_a_recorded_car(tmp_path, rng):
    np.savetxt(tmp_path / "car.txt", ROUTE_GENERATORS["car"](rng))
    dataset = SHORT_INTERVAL_SCENES["100ms"].create_dataset(rng, read_routes(tmp_path), 2000)
    _, p95_ratio, _, _ = compare_with_references(dataset)
    assert p95_ratio < 1
