"""Resolution of the settings and a set of policies to one rule for each UE."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from xapp.arrays import IntArray
from xapp.control.policy import Policy
from xapp.control.settings import ControlSettings
from xapp.prediction.names import MethodChoice

_MAX_CACHED_UES = 1 << 16


class Rule(NamedTuple):
    """The settings that a policy can override, as they apply to one UE."""

    method: MethodChoice
    report_period_ms: int
    horizon_ms: float | None
    observe_only: bool
    sounding_budget_ms: float | None


class _ParsedPolicy(NamedTuple):
    nodes: frozenset[str] | None
    ues: frozenset[int] | None
    overrides: dict[str, Any]


class NodeRules:
    """The rules of one node. A UE's rule is resolved at its first use."""

    def __init__(self, base: Rule, policies: list[_ParsedPolicy]) -> None:
        self.default = base
        """The rule of each UE that no policy lists."""
        self._ue_overrides = [(p.ues, p.overrides) for p in policies if p.ues is not None]
        for policy in policies:
            if policy.ues is None:
                self.default = self.default._replace(**policy.overrides)
        self._ue_methods = [(ues, o["method"]) for ues, o in self._ue_overrides if "method" in o]
        self.methods = {self.default.method, *(method for _, method in self._ue_methods)}
        self.has_ue_rules = bool(self._ue_overrides)
        self._rules: dict[int, Rule] = {}
        self._distinct_rules: dict[Rule, Rule] = {}

    def get_rule(self, ue: int) -> Rule:
        if not self.has_ue_rules:
            return self.default
        return self._rules.get(ue) or self._resolve_rule(ue)

    def group_rows(self, ues: IntArray) -> list[tuple[Rule, IntArray]]:
        """Return each rule that applies to some of `ues`, with their rows."""
        rows: dict[Rule, list[int]] = {}
        for row, ue in enumerate(ues.tolist()):
            rows.setdefault(self.get_rule(ue), []).append(row)
        return [(rule, np.array(selected)) for rule, selected in rows.items()]

    def has_same_methods(self, other: NodeRules) -> bool:
        return (self.default.method, self._ue_methods) == (other.default.method, other._ue_methods)

    def _resolve_rule(self, ue: int) -> Rule:
        overrides: dict[str, Any] = {}
        for ues, policy_overrides in self._ue_overrides:
            if ue in ues:
                overrides |= policy_overrides
        rule = self.default._replace(**overrides) if overrides else self.default
        if len(self._rules) >= _MAX_CACHED_UES:
            self._rules.clear()
        rule = self._rules[ue] = self._distinct_rules.setdefault(rule, rule)
        return rule


class RuleResolver:
    """Applies policies over the settings. The narrower scope wins, and then the later id."""

    def __init__(self, settings: ControlSettings) -> None:
        self._base = Rule(*(getattr(settings, name) for name in Rule._fields))
        self._parsed: dict[Policy, _ParsedPolicy] = {}
        self._policies: list[_ParsedPolicy] = []
        self._rules: dict[tuple[int, ...], NodeRules] = {}

    def set_policies(self, policies: Mapping[str, Policy]) -> None:
        ordered = [policy for _, policy in sorted(policies.items(), key=_get_precedence)]
        # An unchanged policy keeps its sets, so that `has_same_methods` compares them by identity.
        self._policies = [self._parsed.get(policy) or _parse_policy(policy) for policy in ordered]
        self._parsed = dict(zip(ordered, self._policies, strict=True))
        self._rules = {}

    def resolve_rules(self, node: str) -> NodeRules:
        """Nodes that are in the scope of the same policies share the result."""
        policies = self._policies
        indices = tuple(i for i, p in enumerate(policies) if p.nodes is None or node in p.nodes)
        if indices not in self._rules:
            self._rules[indices] = NodeRules(self._base, [policies[i] for i in indices])
        return self._rules[indices]


def _parse_policy(policy: Policy) -> _ParsedPolicy:
    nodes, ues = policy.scope.nodes, policy.scope.ues
    return _ParsedPolicy(
        None if nodes is None else frozenset(nodes),
        None if ues is None else frozenset(ues),
        policy.model_dump(exclude={"scope"}, exclude_none=True),
    )


def _get_precedence(item: tuple[str, Policy]) -> tuple[bool, bool, str]:
    instance_id, policy = item
    return policy.scope.ues is not None, policy.scope.nodes is not None, instance_id
