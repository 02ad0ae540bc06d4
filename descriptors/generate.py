"""Write the descriptors, and the settings in the chart's values schema, from the models.

Run `python descriptors/generate.py` after a change to a setting, the policy or the version.
"""

import json
from pathlib import Path
from typing import Any

from xapp.control.policy import build_policy_type
from xapp.ric.addresses import XAPP_RMR_PORT, XAPP_ROUTE_PORT
from xapp.ric.descriptor import Descriptor, build_messaging
from xapp.settings import MAX_SHARDS, Settings

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
VALUES_SCHEMA = ROOT / "helm" / "beam-xapp" / "values.schema.json"
HTTP_PORT = 8080

_PLATFORM = {
    "bind": "0.0.0.0",
    "appmgr_url": "http://service-ricplt-appmgr-http.ricplt:8080",
    "e2mgr_url": "http://service-ricplt-e2mgr-http.ricplt:3800",
    # Its Service lists 3800, but is headless, and the REST interface listens on 8088.
    "submgr_url": "http://service-ricplt-submgr-http.ricplt:8088",
    "a1_url": "http://service-ricplt-a1mediator-http.ricplt:10000",
}
# An override file of `dms_cli install` can change only the controls that the descriptor lists.
_OVERRIDABLE_SETTINGS = {
    "method",
    "report_period_ms",
    "horizon_ms",
    "observe_only",
    "nodes",
    "log_level",
}
_SET_BY_CHART = {"instance", "shards", "bind", "rmr_host", "http_host"}
_SET_BY_PORTS = {"http_port", "rmr_port", "route_port"}


def build_config_file() -> Json:
    app = Descriptor()
    image = {"registry": "127.0.0.1:5001", "name": app.name, "tag": app.version}
    return {
        "name": app.name,
        "version": app.version,
        "annotations": {
            "prometheus.io/scrape": "true",
            "prometheus.io/path": "/ric/v1/metrics",
            "prometheus.io/port": str(HTTP_PORT),
        },
        "containers": [{"name": app.name, "image": image, "args": ["beam-xapp", "run"]}],
        "messaging": build_messaging(HTTP_PORT, XAPP_RMR_PORT, XAPP_ROUTE_PORT),
        "livenessProbe": _build_probe("alive", delay_s=30, period_s=10),
        "readinessProbe": _build_probe("ready", delay_s=1, period_s=1),
        "controls": Settings().model_dump(mode="json", include=_OVERRIDABLE_SETTINGS) | _PLATFORM,
    }


def _build_probe(name: str, delay_s: int, period_s: int) -> Json:
    return {
        "httpGet": {"path": f"/ric/v1/health/{name}", "port": HTTP_PORT},
        "initialDelaySeconds": delay_s,
        "periodSeconds": period_s,
        "timeoutSeconds": 5,
    }


def build_controls_schema(excluded_settings: set[str], excluded_keywords: set[str]) -> Json:
    """The settings' schema, with no `$ref`: the onboarder and Helm nest it in their own."""
    schema = Settings.build_draft7_schema()
    definitions = schema.pop("definitions", {})

    def inline_reference(node: Json) -> Json:
        if "$ref" in node:
            node = definitions[node.pop("$ref").rpartition("/")[2]] | node
        return {key: value for key, value in node.items() if key not in excluded_keywords}

    for name in excluded_settings:
        del schema["properties"][name]
    flat: Json = json.loads(json.dumps(schema), object_hook=inline_reference)
    return flat


def build_values_schema() -> Json:
    """The chart's schema, of which only the parts that the models decide are replaced."""
    schema: Json = json.loads(VALUES_SCHEMA.read_text(encoding="utf-8"))
    settings = build_controls_schema(
        _SET_BY_CHART | _SET_BY_PORTS, {"title", "default", "description"}
    )
    del settings["$schema"]
    schema["properties"]["settings"] = settings
    schema["properties"]["shards"]["maximum"] = MAX_SHARDS
    return schema


def build_documents() -> dict[Path, Json]:
    directory = ROOT / "descriptors"
    return {
        directory / "config-file.json": build_config_file(),
        directory / "schema.json": build_controls_schema(_SET_BY_PORTS, {"title"}),
        directory / "policy-type.json": build_policy_type(),
        VALUES_SCHEMA: build_values_schema(),
    }


if __name__ == "__main__":
    for path, document in build_documents().items():
        path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
