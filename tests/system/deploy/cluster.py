"""A real kube-apiserver and etcd on loopback. With no kubelet, they store pods but run none."""

import json
import secrets
import ssl
import urllib.error
import urllib.request

from tests.system.deploy.chart import group_by_kind
from tests.system.harness import ManagedProcess

_COLLECTIONS = {
    "ConfigMap": "/api/v1/namespaces/{}/configmaps",
    "Service": "/api/v1/namespaces/{}/services",
    "Deployment": "/apis/apps/v1/namespaces/{}/deployments",
    "NetworkPolicy": "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies",
    "ServiceMonitor": "/apis/monitoring.coreos.com/v1/namespaces/{}/servicemonitors",
}
# The Prometheus Operator's kind, without its schema.
_ANY_OBJECT = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_SERVICE_MONITORS = {
    "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
    "spec": {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": _ANY_OBJECT}],
    },
}


class Cluster:
    """Its processes belong to `local_deployment`, and end with it."""

    def __init__(self, local_deployment, etcd, apiserver):
        self._deployment = local_deployment
        self._token = secrets.token_hex(16)
        self._certificate = local_deployment.directory / "apiserver.crt"
        self._port = local_deployment.reserve_port()
        self._url = f"https://127.0.0.1:{self._port}"
        server = self._start_apiserver(apiserver, self._start_etcd(etcd))
        server.wait_until(lambda: self.request("GET", "/readyz")[0] == 200)
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _SERVICE_MONITORS)
        server.wait_until(lambda: self.request("GET", "/apis/monitoring.coreos.com/v1")[0] == 200)
        self.kubeconfig = self._write_kubeconfig()

    def request(self, method, path, body=None):
        """The status and text of an response. The status is 0 if none comes."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, headers, method=method)
        try:
            context = ssl.create_default_context(cafile=self._certificate)
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # its own certificate has no key id
            opener = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
            )
            with opener.open(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.status, error.read().decode()
        except OSError as error:
            return 0, str(error)

    def create(self, path, resource):
        status, text = self.request("POST", path, resource)
        assert status == 201, text

    def create_namespace(self, name):
        """It admits only pods that meet the strictest Pod Security Standard."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})

    def list_resources(self, namespace):
        return group_by_kind(
            {**item, "kind": kind}
            for kind, path in _COLLECTIONS.items()
            for item in json.loads(self.request("GET", path.format(namespace))[1])["items"]
        )

    def _start_process(self, name, command):
        process = ManagedProcess(self._deployment, name, command, {})
        self._deployment.processes.append(process.start())
        return process

    def _start_etcd(self, executable):
        clients, peers = (f"http://127.0.0.1:{self._deployment.reserve_port()}" for _ in range(2))
        options = [
            f"--data-dir={self._deployment.directory / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        ]
        etcd = self._start_process("etcd", [executable, *options])
        etcd.wait_until(lambda: "ready to serve client requests" in etcd.log)
        return clients

    def _start_apiserver(self, executable, etcd_url):
        directory = self._deployment.directory
        (directory / "tokens.csv").write_text(f"{self._token},test,test,system:masters\n")
        options = [
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            f"--cert-dir={directory}",
            f"--token-auth-file={directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
            # No account is used, so the key that the server makes for TLS will do.
            f"--service-account-key-file={directory / 'apiserver.key'}",
            f"--service-account-signing-key-file={directory / 'apiserver.key'}",
            f"--service-account-issuer={self._url}",
            "--disable-admission-plugins=ServiceAccount",
        ]
        return self._start_process("kube-apiserver", [executable, *options])

    def _write_kubeconfig(self):
        cluster = {"server": self._url, "certificate-authority": str(self._certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = self._deployment.directory / "kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path
