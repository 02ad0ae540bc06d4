import pytest

from tests.xapp.prediction.helpers import TRACKING_SETS, TrackingSet


@pytest.fixture(scope="session", params=TRACKING_SETS)
def tracking_set(request, shared):
    return TrackingSet(shared / "tracking", request.param)
