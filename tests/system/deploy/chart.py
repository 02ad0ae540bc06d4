"""Running Helm on our chart."""

import json
import os
import subprocess

import yaml

from tests.paths import ROOT

CHART = ROOT / "helm" / "beam-xapp"
EVERY_OPTION = {
    "shards": 3,
    **{name: {"enabled": True} for name in ("node", "localRic", "serviceMonitor", "dashboard")},
}


class Helm:
    """It sees no cluster but the one in `kubeconfig`, and none of the user's configuration."""

    def __init__(self, executable, directory, kubeconfig=os.devnull):
        self._executable = executable
        self._environment = {"HOME": str(directory), "KUBECONFIG": str(kubeconfig)}

    def try_command(self, *arguments, values=None, namespace="ricxapp"):
        command = [self._executable, *map(str, arguments), f"--namespace={namespace}"]
        return subprocess.run(
            command if values is None else [*command, "--values=-"],
            input=json.dumps(values),
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def run(self, *arguments, **options):
        result = self.try_command(*arguments, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def render(self, values=None, release="beam-xapp"):
        return group_by_kind(
            yaml.safe_load_all(self.run("template", release, CHART, values=values))
        )


def group_by_kind(resources):
    """`{kind: {name: resource}}`."""
    kinds = {}
    for resource in filter(None, resources):
        kinds.setdefault(resource["kind"], {})[resource["metadata"]["name"]] = resource
    return kinds


def select_deployments(resources, selector):
    """The names of the Deployments whose pods have all the labels of `selector`."""
    return {
        name
        for name, deployment in resources["Deployment"].items()
        if selector.items() <= deployment["spec"]["template"]["metadata"]["labels"].items()
    }


def get_container(deployment):
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    return container


def read_descriptor(name):
    return json.loads((ROOT / "descriptors" / name).read_text(encoding="utf-8"))
