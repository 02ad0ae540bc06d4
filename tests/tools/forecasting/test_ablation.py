import functools

import pytest

from tools.forecasting.ablation import ABLATIONS, Ablation
from tools.forecasting.suite import TEST_SEED, create_datasets


@functools.cache
def create_dataset(scene):
    return create_datasets([scene], TEST_SEED, 6000)[scene]


@pytest.mark.slow
@pytest.mark.parametrize("component", ABLATIONS)
def test_removing_a_component_raises_the_loss(component):
    ablation = ABLATIONS[component]
    assert ablation.compute_loss_ratio(create_dataset(ablation.scene)) > 1.02


def test_removing_nothing_leaves_the_loss_unchanged():
    assert Ablation("car/200ms").compute_loss_ratio(create_dataset("car/200ms")) == 1
