import jsonschema
import pytest
from pytest import approx

from tests.reports import create_soundings, decode_beams, encode_beam_indication
from xapp.control.controller import Controller
from xapp.control.policy import Policy, build_policy_type
from xapp.control.rules import NodeRules, RuleResolver
from xapp.control.settings import ControlSettings
from xapp.e2.beam import codec
from xapp.errors import InputError


class MovingUes:
    """Two UEs that turn at 10° a second, forecast 100 ms ahead."""

    def __init__(self):
        self.controller = Controller(ControlSettings(method="hold", horizon_ms=100))
        self.step = 0
        for _ in range(40):
            self.measure_lead_deg()

    def measure_lead_deg(self, **policies):
        self.controller.set_policies({key: Policy(**value) for key, value in policies.items()})
        self.step += 1
        angle = self.step / 10
        pdu = encode_beam_indication(
            create_soundings(self.step / 100, {1: angle, 2: angle}, rate_dps=10)
        )
        beams = decode_beams(self.controller.on_indication("a", pdu, 0))
        return dict(zip(beams["ue"].tolist(), beams["aoa_deg"] - angle, strict=True))


def test_new_method_is_warm_at_its_first_report_and_deleting_the_policy_undoes_it():
    ues = MovingUes()
    assert ues.measure_lead_deg(p={"method": "adaptive"}) == approx({1: 1, 2: 1}, abs=0.05)
    assert ues.measure_lead_deg() == approx({1: 0, 2: 0}, abs=1e-5)
    assert ues.controller.ue_count == 2


def test_scope_selects_ues_and_nodes():
    ues = MovingUes()
    far = {"scope": {"ues": [2]}, "method": "lr", "horizon_ms": 200}
    assert ues.measure_lead_deg(p=far) == approx({1: 0, 2: 2}, abs=1e-3)
    assert list(ues.measure_lead_deg(p={"scope": {"ues": [1]}, "observe_only": True})) == [2]
    assert len(ues.measure_lead_deg(p={"scope": {"nodes": ["b"]}, "observe_only": True})) == 2


def test_observe_only_continues_tracking():
    ues = MovingUes()
    assert ues.measure_lead_deg(p={"observe_only": True}) == {}
    assert ues.controller.stats.dropped == {"observe_only": 1}
    assert ues.controller.get_view()["a"]["tracks"][0]["soundings"] == 41


def test_narrower_scope_wins_and_then_the_later_id():
    policies = {
        "a": Policy(scope={"ues": [1]}, method="svr"),
        "b": Policy(scope={"nodes": ["n"]}, method="wlr"),
        "d": Policy(method="hold", horizon_ms=2),
        "c": Policy(method="lr", horizon_ms=1),
    }
    resolver = RuleResolver(ControlSettings())
    resolver.set_policies(policies)
    rules = resolver.resolve_rules("n")
    assert [rules.get_rule(ue).method for ue in (0, 1)] == ["wlr", "svr"]
    assert rules.get_rule(1).horizon_ms == 2
    assert resolver.resolve_rules("other").default.method == "hold"


def test_policy_change_resolves_no_ue_until_it_reports(monkeypatch):
    ues, resolved = MovingUes(), []
    resolve = NodeRules._resolve_rule
    monkeypatch.setattr(
        NodeRules, "_resolve_rule", lambda rules, ue: resolved.append(ue) or resolve(rules, ue)
    )
    policies = {
        f"p{n}": {"scope": {"ues": range(2 + 4096 * n, 2 + 4096 * (n + 1))}, "observe_only": True}
        for n in range(16)
    }
    assert list(ues.measure_lead_deg(**policies)) == [1]
    assert resolved == [1, 2]


def test_ue_that_returns_to_a_method_continues_its_track():
    ues = MovingUes()
    for _ in range(5):
        ues.measure_lead_deg(p={"scope": {"ues": [2]}, "method": "lr"})
    ues.measure_lead_deg()
    assert [track["soundings"] for track in ues.controller.get_view()["a"]["tracks"]] == [46, 46]


def test_subscription_follows_the_period_and_a_tuned_wlr():
    controller = Controller(ControlSettings(paper={"window": 9}))
    controller.set_policies({"p": Policy(report_period_ms=80)})
    ((trigger, definition),) = controller.build_subscriptions("a", "me")
    assert codec.decode_event_trigger(trigger) == 80
    assert codec.decode_action_definition(definition).wlr.window == 9


@pytest.mark.parametrize(
    "policy", [{"method": "x"}, {"method": "os:Popen"}, {"horizon": 1}, {"scope": {"ues": [-1]}}]
)
def test_model_and_schema_both_refuse_a_bad_policy(policy):
    validator = jsonschema.Draft7Validator(build_policy_type()["create_schema"])
    assert validator.is_valid({"scope": {"ues": [1]}, "method": "paper"})
    assert not validator.is_valid(policy)
    with pytest.raises(InputError, match=next(iter(policy))):
        Policy.validate_input(policy, "policy")
