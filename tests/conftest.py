import os
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.paths import ROOT

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Every system test starts processes, and so is slow."""
    for item in items:
        if item.path.is_relative_to(ROOT / "tests" / "system"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(scope="session")
def shared():
    """The reference data beside the checkout."""
    directory = ROOT.parent / "shared"
    if not directory.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return directory


@pytest.fixture(scope="session")
def program():
    """Find a program that `.ci/run` installs. Without it a test skips, but fails in CI."""

    def find_program(name):
        if path := shutil.which(name):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")

    return find_program
