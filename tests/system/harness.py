"""The local RIC, nodes, xApps and Redis as real processes on free ports.

    with LocalDeployment(tmp_path) as deployment:
        deployment.start_ric()
        node, xapp = deployment.start_nodes("--ues", "2"), deployment.start_xapp(method="paper")
        node.wait_for_controls()
        xapp.kill()
        node.wait_for_status(lambda status: status["ues"][0]["source"] == "tracker")
        xapp.start()

A restarted process reuses its ports. The Python processes exit when the test run does.
"""

import json
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack

from e2sim.demo.launch import RicPorts, build_child_command, build_child_environment, reserve_ports
from e2sim.e2ap.names import format_ran_name, make_gnb_id
from tests.waiting import wait_until
from xapp.control.policy import POLICY_TYPE_ID, build_policy_type

TIMEOUT_S = 240
"""Covers kernel compilation on a loaded machine."""

_OPENER_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def send_http_request(method, url, body=None):
    """Return the response's status and its JSON or text. The status is 0 on a connection error."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    try:
        try:
            response = _OPENER_WITHOUT_PROXY.open(request, timeout=10)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            text = response.read().decode()
    except OSError:
        return 0, None
    is_json = text and response.headers.get_content_type() == "application/json"
    return response.status, json.loads(text) if is_json else text


class ManagedProcess:
    """`command` and `environment` may be changed between starts."""

    def __init__(self, deployment, name, command, environment):
        self.deployment, self.name = deployment, name
        self.command, self.environment = command, environment
        self.log_path = self.out_path = deployment.directory / f"{name}.log"
        self.popen = None

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def start(self):
        assert not self.running
        with self.out_path.open("ab") as out, self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, env=self.environment, stdin=subprocess.PIPE, stdout=out, stderr=log
            )
        return self

    def stop(self, signal_number=signal.SIGTERM):
        """Signal the process, wait for it to exit and return its exit status."""
        self.popen.send_signal(signal_number)
        self.popen.stdin.close()
        return self.popen.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self):
        self.kill()
        return self.start()

    def pause(self):
        """Send SIGSTOP, so that the process stops reading its sockets."""
        self.popen.send_signal(signal.SIGSTOP)

    def resume(self):
        self.popen.send_signal(signal.SIGCONT)

    def wait_until(self, condition, timeout_s=TIMEOUT_S):
        """`tests.waiting.wait_until`, which also fails as soon as this process exits."""
        format_logs = self.deployment.format_logs

        def check_condition():
            result = condition()
            assert result or self.running, f"{self.name} has exited\n{format_logs()}"
            return result

        return wait_until(check_condition, timeout_s, format_logs)


class HttpProcess(ManagedProcess):
    url = ""

    def get_body(self, path):
        """Return the body of a GET, or None unless the status is 200."""
        status, body = send_http_request("GET", self.url + path)
        return body if status == 200 else None

    def wait_until_ready(self):
        self.wait_until(lambda: self.get_body("/ric/v1/health/ready") is not None)
        return self


class RicProcess(HttpProcess):
    def list_subscriptions(self):
        return self.get_body("/ric/v1/subscriptions")

    def list_instances(self):
        apps = self.get_body("/ric/v1/xapps") or ()
        return {instance["name"] for app in apps for instance in app["instances"]}

    def count_dropped(self, reason):
        return self.get_body("/stats")["dropped"].get(reason, 0)

    def restart_service(self, service, down_s=0.0):
        body = {"service": service, "down_s": down_s}
        assert send_http_request("POST", self.url + "/restart", body)[0] == 202

    def put_policy(self, instance_id="test", **policy):
        """Create the policy type, then create or replace a policy. Returns the HTTP status."""
        self.wait_until_ready()
        send_http_request("PUT", self._build_policy_url(), build_policy_type())
        return send_http_request("PUT", self._build_policy_url(instance_id), policy)[0]

    def delete_policy(self, instance_id="test"):
        return send_http_request("DELETE", self._build_policy_url(instance_id))[0]

    def is_enforced(self, instance_id="test"):
        response = send_http_request("GET", self._build_policy_url(instance_id) + "/status")
        return response == (200, {"enforceStatus": "ENFORCED"})

    def _build_policy_url(self, instance_id=None):
        url = f"{self.url}/A1-P/v2/policytypes/{POLICY_TYPE_ID}"
        return url if instance_id is None else f"{url}/policies/{instance_id}"


class XappProcess(HttpProcess):
    def get_view(self):
        return self.get_body("/ric/v1/view")

    def get_metrics(self):
        return self.get_body("/ric/v1/metrics")


class NodeProcess(ManagedProcess):
    """An `e2sim node` process. A status is an `e2sim.node.status.NodeStatus`."""

    names = ()

    def start(self):
        self.out_path = self.log_path.with_suffix(".jsonl")
        self.out_path.write_bytes(b"")
        self._read_offset, self._latest_statuses = 0, {}
        return super().start()

    def read_statuses(self):
        """Return the latest status of each node that has written one since the last start."""
        with self.out_path.open("rb") as lines:
            lines.seek(self._read_offset)
            for line in lines:
                if line.endswith(b"\n"):
                    self._read_offset += len(line)
                    status = json.loads(line)
                    self._latest_statuses[status["name"]] = status
        return self._latest_statuses

    def wait_for_status(self, condition=bool, name=None, timeout_s=TIMEOUT_S):
        """Return the next status of node `name`, by default the first, that meets `condition`."""
        name = name or self.names[0]
        previous = self.read_statuses().get(name)

        def find_matching_status():
            status = self.read_statuses().get(name)
            return status is not previous and condition(status) and status

        return self.wait_until(find_matching_status, timeout_s)

    def wait_for_controls(self, count=5, timeout_s=TIMEOUT_S):
        """Wait until every node has applied `count` more controls. Returns the first's status."""
        targets = {
            name: self.wait_for_status(name=name)["controls_applied"] + count for name in self.names
        }
        for name in self.names:
            self.wait_for_status(
                lambda status: status["controls_applied"] >= targets[status["name"]],
                name,
                timeout_s,
            )
        return self.read_statuses()[self.names[0]]


class LocalDeployment:
    """Starts processes without waiting for them, and kills them when the block ends."""

    def __init__(self, directory):
        self.directory = directory
        self.processes = []
        self._stack = ExitStack()
        self.ports = RicPorts.reserve(self._stack)
        self.redis_port = None
        self._next_node_id = 1

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self._stack:
            for process in self.processes:
                process.kill()

    def reserve_port(self):
        return reserve_ports(self._stack, 1)[0]

    def start_ric(self, *arguments):
        command = self.ports.build_ric_command(*arguments)
        ric = RicProcess(self, "ric", command, build_child_environment())
        ric.url = self.ports.url
        return self._start_process(ric)

    def start_nodes(self, *arguments, nodes=1):
        """Start one process with `nodes` nodes, whose ids follow those of the previous call."""
        ids = range(self._next_node_id, self._next_node_id + nodes)
        self._next_node_id = ids.stop
        command = self.ports.build_node_command(
            f"--id={ids[0]}", f"--nodes={nodes}", *map(str, arguments)
        )
        process = NodeProcess(self, f"node-{ids[0]}", command, build_child_environment())
        process.names = [format_ran_name(make_gnb_id(number)) for number in ids]
        return self._start_process(process)

    def start_xapp(self, *arguments, environment=(), **settings):
        """`settings` become BEAM_XAPP_* variables. It uses Redis after `start_redis`."""
        ports = {f"{name}_port": self.reserve_port() for name in ("http", "rmr", "route")}
        settings = {"instance": "beam-xapp", **ports, **settings}
        variables = self.ports.build_xapp_environment()
        variables |= {f"BEAM_XAPP_{name.upper()}": str(value) for name, value in settings.items()}
        if self.redis_port:
            variables["DBAAS_SERVICE_HOST"] = "127.0.0.1"
            variables["DBAAS_SERVICE_PORT"] = str(self.redis_port)
        command = build_child_command("xapp", "run", *map(str, arguments))
        xapp = XappProcess(self, settings["instance"], command, variables | dict(environment))
        xapp.url = f"http://127.0.0.1:{settings['http_port']}"
        xapp.rmr_port, xapp.route_port = settings["rmr_port"], settings["route_port"]
        return self._start_process(xapp)

    def start_redis(self, executable):
        """Start a Redis without persistence, and wait until it accepts connections."""
        self.redis_port = self.reserve_port()
        options = ["--bind", "127.0.0.1", "--port", str(self.redis_port), "--save", ""]
        command = [executable, *options, "--dir", str(self.directory)]
        redis = ManagedProcess(self, "redis", command, build_child_environment())
        self._start_process(redis).wait_until(lambda: "Ready to accept connections" in redis.log)
        return redis

    def format_logs(self):
        return "\n".join(f"--- {each.name}\n{each.log[-3000:]}" for each in self.processes)

    def _start_process(self, process):
        self.processes.append(process.start())
        return process
