"""Runs the pods of a release as processes, with their own commands, variables and files.

Each pod has a loopback address of its own, and each port of the chart becomes a free one. The
name of a Service becomes the address of the pod that it selects, so a wrong name, selector or
port leaves the loop open.
"""

import os
import re

from e2sim.demo.launch import build_child_command, build_child_environment
from tests.system.deploy.chart import get_container, select_deployments
from tests.system.harness import XappProcess

_PACKAGES = {"beam-xapp": "xapp", "e2sim": "e2sim"}


class Pods:
    """`external` maps what the release expects of the cluster to its stand-in on loopback."""

    def __init__(self, local_deployment, resources, namespace, program, external=()):
        self._deployment, self._resources, self._program = local_deployment, resources, program
        deployments = resources["Deployment"]
        self._addresses = {name: f"127.0.1.{n}" for n, name in enumerate(deployments, 1)}
        self._replacements = dict(external)
        for service in resources["Service"].values():
            self._resolve_service(service, namespace)
        self.processes = {name: self.start_pod(name, each) for name, each in deployments.items()}

    def _resolve_service(self, service, namespace):
        (pod,) = select_deployments(self._resources, service["spec"]["selector"])
        name = service["metadata"]["name"]
        self._replacements[name] = self._replacements[f"{name}.{namespace}"] = self._addresses[pod]
        listening = _get_ports(get_container(self._resources["Deployment"][pod]))
        for port in service["spec"]["ports"]:
            assert listening[port["targetPort"]] == port["port"]
            self._replacements.setdefault(str(port["port"]), str(self._deployment.reserve_port()))

    def _substitute_addresses(self, text, pod):
        words = {**self._replacements, "0.0.0.0": self._addresses.get(pod, "127.0.0.1")}
        choice = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        local = re.sub(rf"(?<![\w.-])({choice})(?![\w.-])", lambda word: words[word[0]], text)
        assert "service-" not in local, f"no Service or stand-in answers for a host in {local}"
        return local

    def start_pod(self, name, deployment):
        container = get_container(deployment)
        variables = {}
        for source in container.get("envFrom", ()):
            variables |= self._get_config_map(source["configMapRef"])
        variables |= {each["name"]: each["value"] for each in container.get("env", ())}
        mounts = self._mount_volumes(name, deployment)
        variables = {
            key: mounts.get(value) or self._substitute_addresses(value, name)
            for key, value in variables.items()
        }
        executable, *arguments = (
            self._substitute_addresses(word, name) for word in container["args"]
        )
        if executable in _PACKAGES:
            command = build_child_command(_PACKAGES[executable], *arguments)
        else:
            command = [self._program(executable), *arguments]
        environment = build_child_environment() | variables
        if "PYTHONPATH" in variables:  # the source tree may be on ours
            environment["PYTHONPATH"] += os.pathsep + os.environ.get("PYTHONPATH", "")
        process = XappProcess(self._deployment, name, command, environment)
        if port := _get_ports(container).get("http"):
            process.url = self._substitute_addresses(f"http://0.0.0.0:{port}", name)
        self._deployment.processes.append(process.start())
        return process

    def _mount_volumes(self, name, deployment):
        """Write the pod's config maps as files. Returns the directory for each mount path."""
        spec = deployment["spec"]["template"]["spec"]
        volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
        directories = {}
        for mount in get_container(deployment).get("volumeMounts", ()):
            if reference := volumes[mount["name"]].get("configMap"):
                directory = self._deployment.directory / name / mount["name"]
                directory.mkdir(parents=True)
                for file, text in self._get_config_map(reference).items():
                    (directory / file).write_text(self._substitute_addresses(text, name))
                directories[mount["mountPath"]] = str(directory)
        return directories

    def _get_config_map(self, reference):
        return self._resources["ConfigMap"][reference["name"]]["data"]


def _get_ports(container):
    return {port["name"]: port["containerPort"] for port in container.get("ports", ())}
