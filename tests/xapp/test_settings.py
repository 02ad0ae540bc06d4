import json
import re

import pytest

from tests.paths import ROOT
from xapp.errors import InputError
from xapp.ric.descriptor import build_messaging
from xapp.settings import Settings, find_unknown_variables, load_configuration


@pytest.fixture
def load_with_environment(monkeypatch):
    def load_with_environment(file=None, method=None, **environ):
        for name, value in environ.items():
            monkeypatch.setenv(name, str(value))
        return load_configuration(file, method)

    return load_with_environment


def test_defaults_stay_on_loopback(load_with_environment):
    configuration = load_with_environment()
    settings = configuration.settings
    assert {settings.bind, settings.rmr_host, settings.callback_host} == {"127.0.0.1"}
    assert settings.get_service_url("submgr").startswith("http://127.0.0.1:")
    assert configuration.redis is configuration.route_manager is None


def test_later_sources_override_earlier_ones(load_with_environment, tmp_path):
    controls = {"method": "lr", "horizon_ms": 1, "observe_only": True, "paper": {"c": 1, "beta": 1}}
    descriptor = {"name": "beams", "messaging": build_messaging(8080, 1, 2), "controls": controls}
    (tmp_path / "config-file.json").write_text(json.dumps(descriptor | {"containers": []}))
    file = tmp_path / "tuned.json"
    file.write_text(json.dumps({"method": "paper", "paper": {"c": 3}}), encoding="utf-8-sig")
    settings = load_with_environment(
        file,
        "svr",
        XAPP_DESCRIPTOR_PATH=tmp_path,
        BEAM_XAPP_HORIZON_MS=2,
        BEAM_XAPP_PAPER__C=2,
        BEAM_XAPP_PAPER__WINDOW=9,
        BEAM_XAPP_NODES="a, b",
        BEAM_XAPP_RMR_PORT="",
    ).settings
    assert (settings.method, settings.horizon_ms, settings.observe_only) == ("svr", 2, True)
    assert (settings.paper.c, settings.paper.window, settings.paper.beta) == (3, 9, 1)
    assert (settings.instance, settings.nodes) == ("beams", ("a", "b"))
    assert (settings.http_port, settings.rmr_port, settings.route_port) == (8080, 1, 2)


def test_the_variables_of_the_onboarders_chart(load_with_environment):
    configuration = load_with_environment(
        RMR_SRC_ID="service-ricxapp-beam-xapp-rmr.ricxapp",
        RMR_RTG_SVC=4999,
        DBAAS_SERVICE_HOST="dbaas",
    )
    assert configuration.settings.callback_host == "service-ricxapp-beam-xapp-http.ricxapp"
    assert (configuration.settings.route_port, configuration.route_manager) == (4999, None)
    assert configuration.redis == (("dbaas", 6379), None)


def test_the_table_request_uses_the_control_port(load_with_environment):
    configuration = load_with_environment(RMR_RTG_SVC="rtmgr:4561", RMR_CTL_PORT=5000)
    assert (configuration.route_manager, configuration.settings.route_port) == (
        ("rtmgr", 4561),
        5000,
    )


@pytest.mark.parametrize(
    ("environ", "message"),
    [
        ({"BEAM_XAPP_METHOD": "magic"}, "BEAM_XAPP_METHOD: method: "),
        ({"BEAM_XAPP_HTTP_PORT": 70000}, "BEAM_XAPP_HTTP_PORT: http_port"),
        ({"BEAM_XAPP_PAPER": "{"}, "paper"),
        ({"BEAM_XAPP_PAPER__WINDOWS": 4}, "unknown key 'paper.windows'"),
        ({"BEAM_XAPP_RIC_URL": "localhost:8080"}, "expected a URL such as"),
        ({"BEAM_XAPP_INSTANCE": "my-http-app"}, 'must not contain "http"'),
        ({"BEAM_XAPP_INSTANCE": "x" * 31}, "at most 30"),
        ({"BEAM_XAPP_SHARDS": 3}, "set DBAAS_SERVICE_HOST"),
        ({"RMR_RTG_SVC": "-1"}, "set RMR_SEED_RT"),
        ({"RMR_RTG_SVC": "rtmgr"}, "RMR_RTG_SVC: route_port"),
        ({"DBAAS_SERVICE_HOST": "a", "DBAAS_SERVICE_PORT": "b"}, "expected host:port"),
    ],
)
def test_a_bad_setting_names_its_source(load_with_environment, environ, message):
    with pytest.raises(InputError, match=message):
        load_with_environment(**environ)


def test_a_misspelt_variable_is_reported(load_with_environment):
    load_with_environment(BEAM_XAPP_METOD="hold", BEAM_XAPP_PAPER__C=1)
    assert find_unknown_variables() == ["BEAM_XAPP_METOD"]


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    assert set(Settings.model_fields) <= set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))
