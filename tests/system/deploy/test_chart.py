import json

import pytest

from tests.system.deploy.chart import (
    CHART,
    EVERY_OPTION,
    get_container,
    read_descriptor,
    select_deployments,
)


@pytest.mark.parametrize("values", [{}, EVERY_OPTION], ids=["defaults", "every option"])
def test_lint_passes(helm, values):
    assert "0 chart(s) failed" in helm.run("lint", "--strict", CHART, values=values)


def test_each_shard_has_the_two_services_that_appmgr_assumes(helm):
    resources = helm.render({"shards": 3}, release="beam")
    assert len(resources["Service"]) == 6
    for shard in ("beam-0", "beam-1", "beam-2"):
        for role, ports in (("http", {8080}), ("rmr", {4560, 4561})):
            spec = resources["Service"][f"service-ricxapp-{shard}-{role}"]["spec"]
            assert select_deployments(resources, spec["selector"]) == {shard}
            assert {port["port"] for port in spec["ports"]} == ports
            assert spec["publishNotReadyAddresses"]
        variable = {"name": "RMR_SRC_ID", "value": f"service-ricxapp-{shard}-rmr.ricxapp"}
        assert variable in get_container(resources["Deployment"][shard])["env"]


def get_allowed_ports(resources, policy):
    """The ports that each namespace or Deployment may reach. None means all."""
    clients = {}
    for rule in resources["NetworkPolicy"][policy]["spec"]["ingress"]:
        ports = {port["port"] for port in rule["ports"]} if "ports" in rule else None
        for peer in rule["from"]:
            ((kind, selector),) = peer.items()
            labels = selector["matchLabels"]
            names = (
                select_deployments(resources, labels) if kind == "podSelector" else labels.values()
            )
            clients |= dict.fromkeys(names, ports)
    return clients


def test_only_the_platform_and_monitoring_are_admitted(helm):
    resources = helm.render()
    assert get_allowed_ports(resources, "beam-xapp") == {
        "ricplt": {8080, 4560, 4561},
        "monitoring": {8080},
    }


def test_the_local_ric_and_redis_admit_only_their_release(helm):
    resources = helm.render(EVERY_OPTION, release="a")
    shards = {"a-0", "a-1", "a-2"}
    for policy, guarded, clients in (
        ("a", shards, {"a-ric", "monitoring"}),
        ("a-ric", {"a-ric"}, shards | {"a-node"}),
        ("a-redis", {"a-redis"}, shards),
    ):
        selector = resources["NetworkPolicy"][policy]["spec"]["podSelector"]["matchLabels"]
        assert select_deployments(resources, selector) == guarded
        assert get_allowed_ports(resources, policy).keys() == clients


def test_extra_peers_are_admitted(helm):
    peer = {"ipBlock": {"cidr": "192.0.2.5/32"}}
    resources = helm.render({"networkPolicy": {"extraPeers": [peer]}})
    rule = resources["NetworkPolicy"]["beam-xapp"]["spec"]["ingress"][0]
    assert peer in rule["from"] and {"port": 4560} in rule["ports"]


def test_pods_have_the_descriptors_prometheus_annotations(helm):
    metadata = helm.render()["Deployment"]["beam-xapp"]["spec"]["template"]["metadata"]
    expected = read_descriptor("config-file.json")["annotations"]
    assert expected.items() <= metadata["annotations"].items()


def test_the_bare_install_fits_two_cpus_beside_kinds_own_pods(helm):
    deployments = helm.render(EVERY_OPTION | {"shards": 2})["Deployment"].values()
    requests = (get_container(each)["resources"]["requests"]["cpu"] for each in deployments)
    assert 950 + sum(int(request.removesuffix("m")) for request in requests) <= 2000


def test_changed_settings_restart_the_pods(helm):
    def render_annotations(values):
        template = helm.render(values)["Deployment"]["beam-xapp"]["spec"]["template"]
        return template["metadata"]["annotations"]

    assert render_annotations({"node": {"enabled": True}}) == render_annotations({})
    for values in ({"settings": {"method": "paper"}}, {"forecasters": {"mine": "pass"}}):
        assert render_annotations(values) != render_annotations({})


def test_values_arrive_unchanged(helm):
    settings = {"max_ues": 1 << 20, "nodes": ['a"b: {{c}}'], "paper": {"epsilon_deg": 1e-7}}
    node = {"enabled": True, "firstId": 4_000_000_000, "args": ["--trace=a: b #c"]}
    resources = helm.render({"settings": settings, "node": node})
    config = json.loads(resources["ConfigMap"]["beam-xapp-config"]["data"]["config-file.json"])
    assert {name: config["controls"][name] for name in settings} == settings
    arguments = get_container(resources["Deployment"]["beam-xapp-node"])["args"]
    assert {"--id=4000000000", "--trace=a: b #c"} <= set(arguments)
    assert "--e2=sctp://service-ricplt-e2term-sctp-alpha.ricplt:36422" in arguments


@pytest.mark.parametrize(
    ("release", "namespace", "values", "cause"),
    [
        ("a", "default", {}, "--namespace ricxapp"),
        ("my-http", "ricxapp", {}, 'must not contain "http"'),
        ("a.b", "ricxapp", {}, "must not contain a dot"),
        ("a" * 29, "ricxapp", {"shards": 2}, "over 30 characters"),
        ("a", "ricxapp", {"shards": 0}, "shards"),
        ("a", "ricxapp", {"shards": 2, "platform": {"dbaasConfigMap": ""}}, "through Redis"),
        ("a", "ricxapp", {"replicas": 2}, "replicas"),
        ("a", "ricxapp", {"forecasters": {"mine.py": ""}}, "mine.py"),
        ("a", "ricxapp", {"networkPolicy": {"extraPeers": [{"cidr": "a"}]}}, "extraPeers"),
        ("a", "ricxapp", {"settings": {"method": "magic"}}, "method"),
        ("a", "ricxapp", {"settings": {"http_port": 80}}, "http_port"),
        ("a", "ricxapp", {"node": {"e2": "udp://ric:1"}}, "e2"),
    ],
)
def test_what_cannot_work_is_refused_by_name(helm, release, namespace, values, cause):
    result = helm.try_command("template", release, CHART, values=values, namespace=namespace)
    assert result.returncode != 0
    assert cause in result.stderr


def test_an_rc_node_and_the_xapp_get_the_same_grid(helm):
    resources = helm.render({"node": {"enabled": True, "e2sm": "rc", "rcBeams": 16}}, release="a")
    assert {"--e2sm=rc", "--antennas=16"} < set(
        get_container(resources["Deployment"]["a-node"])["args"]
    )
    descriptor = json.loads(resources["ConfigMap"]["a-config"]["data"]["config-file.json"])
    assert descriptor["controls"]["beam_grids"] == [{"columns": 16}]
