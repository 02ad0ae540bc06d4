import pytest

from tests.system.faults.rig import start_closed_loop


@pytest.fixture(scope="module")
def direct(tmp_path_factory, program):
    """A closed loop shared by the tests of a module."""
    with start_closed_loop(tmp_path_factory.mktemp("direct"), program, proxied=False) as rig:
        yield rig


@pytest.fixture(scope="module")
def _proxied(tmp_path_factory, program):
    with start_closed_loop(tmp_path_factory.mktemp("proxied"), program, proxied=True) as rig:
        yield rig


@pytest.fixture
def proxied(_proxied):
    """A shared closed loop with a proxy on each link."""
    yield _proxied
    _proxied.clear_faults()
