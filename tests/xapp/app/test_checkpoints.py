import signal

import pytest

from tests.waiting import wait_until_async
from tests.xapp.peers import NODE, build_report
from xapp.app import checkpoints
from xapp.ric.rmr import RmrType

pytestmark = pytest.mark.slow


async def test_damaged_state_causes_a_cold_start(start_xapp, redis_server, caplog):
    for key in ("shard/other", "policies", f"tracks/{NODE}"):
        redis_server.client.set("{beam-xapp}," + key, "damaged")
    redis_server.client.sadd("{beam-xapp},shards", "other")
    xapp = await start_xapp(redis_server)
    await wait_until_async(xapp.get_active_nodes)
    assert f"starting cold on {NODE}" in caplog.text and not xapp.list_faults()


async def test_a_hanging_redis_does_not_block_control(
    start_xapp, services, peer, redis_server, monkeypatch
):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_PERIOD_S", 0.02)
    xapp = await start_xapp(redis_server, report_period_ms=1000)
    await wait_until_async(xapp.get_active_nodes)
    redis_server.process.send_signal(signal.SIGSTOP)
    controls = peer.received[RmrType.RIC_CONTROL_REQ]
    while not xapp.service_failures["sdl"]:
        count = len(controls)
        peer.send_to(xapp.rmr, build_report(count / 100))
        await wait_until_async(lambda count=count: len(controls) > count)
    assert len(controls) > 2, "controls are sent while a Redis request is pending"
    redis_server.process.send_signal(signal.SIGCONT)
    await wait_until_async(lambda: xapp.checkpoints.events["written"] and xapp.sdl.is_available)

    services.nodes = {}
    await wait_until_async(lambda: not redis_server.client.keys("*tracks*"))
