import asyncio
import base64
import json
import socket
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.paths import FIXTURES
from tests.waiting import wait_until_async
from tests.xapp.peers import NODE, build_report, find_free_port
from xapp.control.policy import Policy
from xapp.errors import InputError
from xapp.net.address import Address, is_listening
from xapp.ric.addresses import LOOPBACK
from xapp.ric.sdl import RedisLocation, SdlClient, find_redis

CLUSTER = {"DBAAS_SERVICE_HOST": "unused", "DBAAS_CLUSTER_ADDR_LIST": "a,b,c"}
SENTINEL = {"DBAAS_SERVICE_SENTINEL_PORT": "26379", "DBAAS_MASTER_NAME": "master"}


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({}, None),
        ({"DBAAS_SERVICE_HOST": "::1"}, (("::1", 6379), None)),
        ({"DBAAS_SERVICE_HOST": "a", "DBAAS_SERVICE_PORT": "1,2"}, (("a", 1), None)),
        ({"DBAAS_SERVICE_HOST": "a", **SENTINEL}, (("a", 26379), "master")),
        # The CRC-32 of "123456789" is 0xCBF43926, which is 2 modulo 3.
        ({**CLUSTER, "DBAAS_SERVICE_PORT": "1,2"}, (("c", 2), None)),
        ({**CLUSTER, **SENTINEL, "DBAAS_MASTER_NAME": "x,y,z"}, (("c", 26379), "z")),
    ],
)
def test_dbaas_variables_select_the_database_of_the_namespace(environ, expected):
    assert find_redis(environ, "123456789") == expected


def test_a_sentinel_needs_a_master_name():
    with pytest.raises(InputError, match="requires DBAAS_MASTER_NAME"):
        find_redis({"DBAAS_SERVICE_HOST": "a", "DBAAS_SERVICE_SENTINEL_PORT": "1"}, "beam-xapp")


@pytest.mark.slow
async def test_a_sentinel_resolves_the_master_and_keys_have_sdls_layout(
    redis_server, program, tmp_path
):
    address = Address(LOOPBACK, find_free_port())
    (config_path := tmp_path / "sentinel.conf").write_text(
        f"bind {LOOPBACK}\nport {address.port}\n"
        f"sentinel monitor master {LOOPBACK} {redis_server.location.address.port} 1\n"
    )
    sentinel = await asyncio.create_subprocess_exec(
        program("redis-server"), config_path, "--sentinel", stdout=subprocess.DEVNULL
    )
    sdl = SdlClient(RedisLocation(address, "master"), "space", Counter())
    try:
        await wait_until_async(lambda: is_listening(address))
        await sdl.set_value("key", b"\xff")
        await sdl.add_member("group", "member")
    finally:
        await sdl.close()
        sentinel.kill()
        await sentinel.wait()
    assert redis_server.client.get("{space},key") == b"\xff"
    assert redis_server.client.smembers("{space},group") == {b"member"}


@pytest.mark.slow
@pytest.mark.parametrize("master_name", [None, "master"])
async def test_a_silent_server_is_logged_and_does_not_block_start_up(
    start_xapp, master_name, caplog, monkeypatch
):
    monkeypatch.setattr("xapp.ric.sdl.REDIS_TIMEOUT_S", 0.1)
    with socket.create_server((LOOPBACK, 0)) as silent_server:
        address = Address(*silent_server.getsockname())
        xapp = await start_xapp(SimpleNamespace(location=RedisLocation(address, master_name)))
        await wait_until_async(xapp.get_active_nodes)
    assert caplog.text.count(f"Redis request to {address} failed") == 1


@pytest.mark.slow
async def test_the_state_of_release_0_1_is_read_completely(start_xapp, services, redis_server):
    state = json.loads((FIXTURES / "version1/sdl.json").read_text())
    for key, value in state["strings"].items():
        redis_server.client.set(key, base64.b64decode(value))
    for key, members in state["sets"].items():
        redis_server.client.sadd(key, *members)
    [rest_id] = json.loads(redis_server.client.get("{beam-xapp},shard/beam-xapp"))["subscriptions"]
    services.faults["list_policies"] = [503] * 10_000
    xapp = await start_xapp(redis_server)
    await wait_until_async(xapp.get_active_nodes)
    expected = Policy(scope={"nodes": [NODE], "ues": [1]}, method="hold", observe_only=True)
    assert xapp.policy_table.active == {"quiet": expected}
    assert xapp.policy_table.entries["old"].policy is None
    assert xapp.controller.stats.restored_ues == 2
    assert services.get_bodies("unsubscribe") == [rest_id]
    assert [name for name in services.get_state_changes() if name != "register"] == [
        "unsubscribe",
        "subscribe",
    ]


@pytest.mark.slow
async def test_values_of_a_later_version_are_never_changed(
    start_xapp, services, redis_server, peer, put_policy
):
    client = redis_server.client
    json_keys = ("shard/beam-xapp", "shard/other", "policies", "policy/later")
    values = {f"{{beam-xapp}},{key}": b'{"version":99}' for key in json_keys}
    values[f"{{beam-xapp}},tracks/{NODE}"] = b"BEAMCKPT\x63\x00"
    client.mset(values)
    client.sadd("{beam-xapp},shards", "other")
    client.sadd("{beam-xapp},policy-revisions", "later")
    xapp = await start_xapp(redis_server, report_period_ms=1000)
    await wait_until_async(xapp.get_active_nodes)
    await put_policy(xapp, "new", {"method": "hold"})
    peer.send_to(xapp.rmr, build_report())
    await wait_until_async(
        lambda: client.keys("*tracks/*@v*") and len(client.keys("*policy/*")) > 1
    )
    services.nodes = {}
    await wait_until_async(lambda: not client.keys("*tracks/*@v*"))
    await xapp.stop()
    assert client.mget(list(values)) == list(values.values()) and not xapp.list_faults()
    assert client.sismember("{beam-xapp},policy-revisions", "later")
