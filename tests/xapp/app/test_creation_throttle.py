import asyncio

import pytest

from xapp.app.creation_throttle import CreationThrottle
from xapp.ric.timers import Timers


@pytest.mark.parametrize(
    ("is_route_failure", "duration_s", "expected_count"),
    [(False, 0.0, 24), (True, 0.0, 24), (True, 600.0, 1)],
)
async def test_a_burst_follows_one_probe_unless_rtmgr_timed_out(
    is_route_failure, duration_s, expected_count
):
    throttle = CreationThrottle(Timers(rtmgr_timeout_s=600, rtmgr_block_s=600))
    waits = [asyncio.create_task(throttle.wait_for_admission(lambda: True)) for _ in range(24)]
    done, _ = await asyncio.wait(waits, timeout=0.05)
    assert len(done) == 1
    throttle.record_result(is_route_failure, duration_s)
    done, pending = await asyncio.wait(waits, timeout=0.05 if expected_count == 1 else 60)
    assert len(done) == expected_count
    for task in pending:
        task.cancel()
