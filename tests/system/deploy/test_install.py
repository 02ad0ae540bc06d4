"""The chart, installed on a real API server, and what that server stores run as processes."""

import json
import re
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.paths import ROOT
from tests.system.deploy.chart import CHART, EVERY_OPTION, Helm, get_container, read_descriptor
from tests.system.deploy.cluster import Cluster
from tests.system.deploy.pods import Pods
from tests.system.harness import LocalDeployment

DBAAS = {"DBAAS_SERVICE_HOST": "service-dbaas", "DBAAS_SERVICE_PORT": "6379"}
NODE_ARGUMENTS = ["--ues=2"]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs all of 127.0.0.0/8"),
]


@pytest.fixture(scope="module")
def cluster(program, tmp_path_factory):
    with LocalDeployment(tmp_path_factory.mktemp("cluster")) as local_deployment:
        cluster = Cluster(local_deployment, program("etcd"), program("kube-apiserver"))
        for namespace in ("ricxapp", "bare"):
            cluster.create_namespace(namespace)
        config_map = {"metadata": {"name": "dbaas-appconfig"}, "data": DBAAS}
        cluster.create("/api/v1/namespaces/ricxapp/configmaps", config_map)
        yield cluster


def install_and_remove(cluster, helm, namespace, *revisions):
    """Install, upgrade and remove a release. Returns what the server held at the last revision."""
    before = cluster.list_resources(namespace)
    try:
        for values in revisions:
            helm.run("upgrade", "--install", "beam", CHART, values=values, namespace=namespace)
        return cluster.list_resources(namespace)
    finally:
        # No kubelet runs the hook's Job, so Helm would wait for it.
        helm.try_command("uninstall", "beam", "--no-hooks", namespace=namespace)
        assert cluster.list_resources(namespace) == before


def read_samples(xapp):
    families = text_string_to_metric_families(xapp.get_metrics() or "")
    return [sample for family in families for sample in family.samples]


def wait_for_acknowledged_controls(xapp):
    def has_acknowledgements():
        return any(
            s.labels == {"outcome": "acknowledged"} and s.value >= 5 for s in read_samples(xapp)
        )

    xapp.wait_until(has_acknowledgements)


@pytest.mark.parametrize(
    ("revisions", "deployments"),
    [
        ([{}], {"beam"}),
        ([{"shards": 3}], {"beam-0", "beam-1", "beam-2"}),
        (
            [{}, EVERY_OPTION],
            {"beam-0", "beam-1", "beam-2", "beam-node", "beam-ric", "beam-redis"},
        ),
    ],
    ids=["one shard", "three shards", "upgraded to every option"],
)
def test_it_installs_and_its_pods_are_admitted(
    cluster, helm_program, tmp_path, revisions, deployments
):
    helm = Helm(helm_program, tmp_path, cluster.kubeconfig)
    resources = install_and_remove(cluster, helm, "ricxapp", *revisions)
    assert resources["Deployment"].keys() == deployments
    for name, deployment in resources["Deployment"].items():
        pod = {"metadata": {"name": name}, "spec": deployment["spec"]["template"]["spec"]}
        cluster.create("/api/v1/namespaces/ricxapp/pods?dryRun=All", pod)
        assert get_container(deployment)["securityContext"]["readOnlyRootFilesystem"]


def test_the_deployment_closes_the_loop_on_a_platform_and_the_hook_removes_it(
    cluster, program, tmp_path
):
    helm = Helm(program("helm"), tmp_path, cluster.kubeconfig)
    values = {
        "settings": {"method": "mine:AlphaBeta"},
        "forecasters": {"mine": (ROOT / "examples/alpha_beta.py").read_text()},
        "serviceMonitor": {"enabled": True},
    }
    resources = install_and_remove(cluster, helm, "ricxapp", values)
    controls = read_descriptor("config-file.json")["controls"]
    with LocalDeployment(tmp_path) as local_deployment:
        ric, node = local_deployment.start_ric(), local_deployment.start_nodes(*NODE_ARGUMENTS)
        local_deployment.start_redis(program("redis-server"))
        external = {url: ric.url for name, url in controls.items() if name.endswith("_url")}
        external |= {
            DBAAS["DBAAS_SERVICE_HOST"]: "127.0.0.1",
            "6379": str(local_deployment.redis_port),
        }
        pods = Pods(local_deployment, resources, "ricxapp", program, external)
        xapp = pods.processes["beam"]

        wait_for_acknowledged_controls(xapp)
        node.wait_for_status(lambda status: {ue["source"] for ue in status["ues"]} == {"control"})
        assert [s.value for s in read_samples(xapp) if s.name == "beam_xapp_redis_up"] == [1]
        container = get_container(resources["Deployment"]["beam"])
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert xapp.get_body(container[probe]["httpGet"]["path"])
        (scraped,) = resources["ServiceMonitor"]["beam"]["spec"]["endpoints"]
        assert "beam_xapp_controls_total" in xapp.get_body(scraped["path"])

        xapp.kill()
        job = helm.render(values, release="beam")["Job"]["beam-deregister"]
        cluster.create("/apis/batch/v1/namespaces/ricxapp/jobs?dryRun=All", job)
        pod = {"metadata": {"name": "hook"}, "spec": job["spec"]["template"]["spec"]}
        cluster.create("/api/v1/namespaces/ricxapp/pods?dryRun=All", pod)
        get_container(job)["args"].append("--wait-s=0")
        hook = pods.start_pod("hook", job)
        assert hook.popen.wait(120) == 0, hook.log
        assert (ric.list_subscriptions(), ric.list_instances()) == ([], set())
        assert ric.get_body("/ric/v1/getdebuginfo")["Subscriptions"] == {}


def test_three_shards_close_the_loop_on_a_bare_cluster(cluster, program, tmp_path):
    helm = Helm(program("helm"), tmp_path, cluster.kubeconfig)
    values = EVERY_OPTION | {"node": {"enabled": True, "count": 6, "args": NODE_ARGUMENTS}}
    resources = install_and_remove(cluster, helm, "bare", values)
    with LocalDeployment(tmp_path) as local_deployment:
        processes = Pods(local_deployment, resources, "bare", program).processes
        shards = [processes[f"beam-{number}"] for number in range(3)]

        def is_balanced():
            views = [shard.get_view() or {"shards": [], "nodes": {}} for shard in shards]
            nodes = [node for view in views for node in view["nodes"]]
            all_joined = all(len(view["shards"]) == 3 for view in views)
            return all_joined and len(set(nodes)) == 6 and {len(v["nodes"]) for v in views} == {2}

        shards[0].wait_until(is_balanced)
        for shard in shards:
            wait_for_acknowledged_controls(shard)
        dashboard = resources["ConfigMap"]["beam-dashboard"]["data"]["beam-xapp.json"]
        assert_queries_fit(json.loads(dashboard), shards[0].get_metrics())


def assert_queries_fit(dashboard, metrics):
    """Each query names a metric that the xApp has, and groups by a label of that metric."""
    families = {family.name: family for family in text_string_to_metric_families(metrics)}
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert queries
    for query in queries:
        name, suffix = re.search(r"(beam_xapp_\w+?)(_total|_bucket|)\{", query).groups()
        kind = {"_total": "counter", "_bucket": "histogram", "": "gauge"}[suffix]
        assert families[name].type == kind
        # A counter of faults has no series until the first fault.
        for sample in families[name].samples[:1]:
            assert set(re.findall(r"by \((\w+)\)", query)) <= sample.labels.keys()
