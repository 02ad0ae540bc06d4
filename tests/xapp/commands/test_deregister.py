import asyncio
import subprocess
import sys

import pytest

from tests.waiting import wait_until_async

pytestmark = pytest.mark.slow


@pytest.fixture
def run_deregister(services, monkeypatch):
    monkeypatch.setenv("BEAM_XAPP_RIC_URL", services.url)

    async def run_deregister(name):
        command = [sys.executable, "-m", "xapp", "deregister", name]
        result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
        return result.returncode, result.stdout, result.stderr

    return run_deregister


async def test_a_running_instance_is_not_deregistered(start_xapp, services, run_deregister):
    await start_xapp(instance="east")
    await wait_until_async(lambda: services.instances)
    status, _, errors = await run_deregister("east")
    assert status == 1 and "east is running at" in errors and services.instances


async def test_an_xapps_name_selects_all_its_instances(services, peer, run_deregister):
    await peer.close()
    services.instances = {"east": peer.name, "west": peer.name}
    assert (await run_deregister("other"))[:2] == (0, "other is not registered\n")
    status, output, errors = await run_deregister("beam-xapp")
    assert (status, output) == (0, "deregistered east, west\n")
    assert not services.instances and "SDL has no record of east" in errors


async def test_an_unreachable_appmgr_gives_a_one_line_error(services, run_deregister):
    await services.close()
    status, _, errors = await run_deregister("east")
    assert (status, errors) == (1, f"beam-xapp: appmgr at {services.url} cannot be reached\n")
