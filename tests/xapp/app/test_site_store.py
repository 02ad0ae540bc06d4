import pytest

from tests.waiting import wait_until_async
from tests.xapp.peers import NODE
from tests.xapp.prediction.site.blockage import generate_pass_reports
from xapp.api import SiteModels
from xapp.app.metrics import MetricsCollector
from xapp.app.view import build_view

pytestmark = pytest.mark.slow

KEY = f"{{beam-xapp}},site/{NODE}"


def get_site(xapp):
    return build_view(xapp)["nodes"][NODE]["site"]


async def train_site(xapp):
    await wait_until_async(xapp.get_active_nodes)
    for ue in range(5):
        for time_s, pdu in generate_pass_reports(ue):
            xapp.controller.on_indication(NODE, pdu, time_s)
    xapp.controller.sites.get_model(NODE).finish_training()


async def test_the_next_owner_of_a_node_resumes_its_model(start_xapp, redis_server, tmp_path):
    await train_site(first := await start_xapp(redis_server, timers={"site_save_period_s": 600}))
    example_count = get_site(first)["examples"]
    await first.stop()
    second = await start_xapp(redis_server)
    await wait_until_async(second.get_active_nodes)
    assert get_site(second)["examples"] == example_count > 100
    metrics = MetricsCollector(second).render_metrics().decode()
    assert f'beam_xapp_site_examples{{node="{NODE}"}} {example_count}.0' in metrics

    (tmp_path / "site.bin").write_bytes(redis_server.client.get(KEY))
    assert SiteModels.load(tmp_path / "site.bin").get_status()[NODE].examples == example_count


async def test_a_model_is_kept_when_its_node_disconnects(start_xapp, services, redis_server):
    await train_site(xapp := await start_xapp(redis_server, timers={"site_save_period_s": 600}))
    services.nodes = {}
    await wait_until_async(lambda: not xapp.controller.sites.get_statuses())
    assert redis_server.client.exists(KEY)


@pytest.mark.parametrize(
    ("stored", "key"), [(b"damaged", KEY), (b"BEAMSITE\2\0" + bytes(20), KEY + "@v1")]
)
async def test_a_damaged_model_is_replaced_and_a_later_version_kept(
    start_xapp, redis_server, stored, key
):
    redis_server.client.set(KEY, stored)
    await train_site(xapp := await start_xapp(redis_server))
    await wait_until_async(lambda: xapp.site_store.events["written"])
    assert redis_server.client.get(key).startswith(b"BEAMSITE\1\0")
    assert (redis_server.client.get(KEY) == stored) == (key != KEY)
