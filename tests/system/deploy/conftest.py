import pytest

from tests.system.deploy.chart import Helm


@pytest.fixture(params=["helm3", "helm"])
def helm_program(request, program):
    """`.ci/run` installs Helm 3 as `helm3`, and Helm 4 as `helm`."""
    return program(request.param)


@pytest.fixture
def helm(helm_program, tmp_path):
    return Helm(helm_program, tmp_path)
