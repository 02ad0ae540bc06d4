import pytest

from tests.waiting import wait_until_async
from tests.xapp.mock_services import build_function
from tests.xapp.peers import NODE

pytestmark = pytest.mark.slow
KPM_OID = "1.3.6.1.4.1.53148.1.2.2.2"


async def test_the_function_is_found_by_oid_and_other_nodes_are_skipped_once(
    start_xapp, services, caplog
):
    services.nodes = {
        "zero": [build_function(2, KPM_OID), build_function(0)],
        "kpm_only": [build_function(300, KPM_OID)],
        "newer": [build_function(300, revision=2)],
        "resetting": [build_function(300)],
    }
    services.connection_statuses["resetting"] = "UNDER_RESET"
    xapp = await start_xapp(timers={"node_recheck_s": 0})
    await wait_until_async(xapp.get_active_nodes)
    await wait_until_async(lambda: services.get_bodies("get_node").count("kpm_only") > 3)
    requests = services.get_bodies("subscribe")
    assert [(body["Meid"], body["RANFunctionID"]) for body in requests] == [("zero", 0)]
    assert caplog.text.count("skipping kpm_only: it does not offer E2SM-BEAM") == 1
    assert caplog.text.count("skipping newer: it offers E2SM-BEAM version 2") == 1


async def test_an_unknown_name_in_the_filter_lists_the_connected_nodes(
    start_xapp, services, caplog
):
    await start_xapp(nodes=["gnb_typo"])
    expected = f"gnb_typo, named in the setting `nodes`; connected: {NODE}"
    await wait_until_async(lambda: expected in caplog.text)
    assert not services.get_bodies("subscribe")


async def test_subscriptions_follow_connections_and_disconnections(start_xapp, services):
    xapp = await start_xapp()
    await wait_until_async(lambda: xapp.get_active_nodes() == {NODE})
    services.connection_statuses[NODE] = "DISCONNECTED"
    services.nodes["second"] = [build_function(1)]
    await wait_until_async(
        lambda: [body["Meid"] for body in services.subscriptions.values()] == ["second"]
    )
    services.connection_statuses.clear()
    await wait_until_async(lambda: xapp.get_active_nodes() == {NODE, "second"})
