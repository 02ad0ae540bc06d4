import json
import re
import tomllib

import jsonschema
import pytest
import yaml

from descriptors.generate import build_documents
from tests.system.deploy.chart import CHART, ROOT, get_container, read_descriptor
from xapp.ric.descriptor import Descriptor
from xapp.settings import Settings


def test_the_files_are_what_the_models_give():
    for path, document in build_documents().items():
        stored = json.loads(path.read_text(encoding="utf-8"))
        assert stored == json.loads(json.dumps(document)), "run python descriptors/generate.py"


def test_package_descriptor_and_chart_have_one_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert read_descriptor("config-file.json")["version"] == version
    assert chart["version"] == chart["appVersion"] == version


def test_the_schema_holds_when_nested_as_the_onboarder_nests_it():
    schema = {"properties": {"controls": read_descriptor("schema.json")}}
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    validator.validate(read_descriptor("config-file.json"))
    assert validator.is_valid({"controls": {"paper": {"window": 8}}})
    for controls in ({"paper": {"window": 1}}, {"method": "magic"}, {"methd": "paper"}):
        assert not validator.is_valid({"controls": controls})


def test_the_chart_configures_what_the_descriptor_does(helm, tmp_path):
    resources = helm.render()
    mounted = tmp_path / "config-file.json"
    mounted.write_text(resources["ConfigMap"]["beam-xapp-config"]["data"][mounted.name])
    from_chart, onboarded = (
        Settings.validate_input(Descriptor.read_file(directory).get_settings(), str(directory))
        for directory in (tmp_path, ROOT / "descriptors")
    )
    assert from_chart == onboarded

    config = read_descriptor("config-file.json")
    container = get_container(resources["Deployment"]["beam-xapp"])
    assert container["args"] == config["containers"][0]["args"]
    assert [(port["name"], port["containerPort"]) for port in container["ports"]] == [
        (port["name"], port["port"]) for port in config["messaging"]["ports"]
    ]
    for probe in ("livenessProbe", "readinessProbe"):
        assert container[probe]["httpGet"]["path"] == config[probe]["httpGet"]["path"]


@pytest.mark.parametrize("package", ["xapp", "e2sim"])
def test_the_code_names_no_cluster_host(package):
    host = re.compile(r"\.ric(plt|xapp)\b|\.svc\b")
    sources = list((ROOT / package).rglob("*.py"))
    assert sources
    assert not [path for path in sources if host.search(path.read_text(encoding="utf-8"))]
