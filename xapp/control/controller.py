"""The xApp's core: E2AP indications in, E2AP controls out."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from xapp.arrays import Records
from xapp.control.checkpoint import decode_checkpoint, encode_checkpoint
from xapp.control.node import NodeState
from xapp.control.policy import Policy
from xapp.control.rules import RuleResolver
from xapp.control.settings import ControlSettings
from xapp.control.sites import NodeSites
from xapp.control.stats import Stats
from xapp.control.tracker import UeQuota
from xapp.e2.beam.model import BeamModel, encode_example_reports
from xapp.e2.delay import compute_grace_s
from xapp.e2.e2ap import decode_control_outcome
from xapp.e2.rc.definition import OID as RC_OID
from xapp.e2.rc.settings import BeamGridSettings, find_beam_grid
from xapp.e2.service_model import (
    RanFunction,
    ServiceModel,
    SubscriptionDetail,
    SubscriptionOptions,
    UnusableReportError,
)
from xapp.errors import MalformedError
from xapp.prediction.names import METHODS, MethodChoice
from xapp.prediction.settings import WlrSettings
lazy from xapp.e2.rc.model import RcModel
lazy from xapp.e2.rc.warm_up import load_rc_kernels

# The node's clock decides when a track restarts, so that a replay makes the same decision.
# The xApp's clock only frees the memory, and so must act later.
_EXPIRY_MARGIN = 1.2


class NodeControl(NamedTuple):
    """A control that answers no report. `instance_id` is its subscription id on RMR."""

    node: str
    pdu: bytes
    instance_id: int


class Controller:
    """Serves any number of nodes. `now_s` is any monotonic clock, never compared with a node's.

    With `use_node_wlr` false, forecasters fit their own line and ignore the one in the reports.
    `unix_offset_s` is Unix time less `now_s`; it dates E2SM-RC's reports for checkpoints.
    """

    def __init__(
        self, settings: ControlSettings, *, use_node_wlr: bool = True, unix_offset_s: float = 0.0
    ) -> None:
        self.settings = settings
        self.stats = Stats()
        self.faults: dict[str, str] = {}
        """The details of the last refused report, for the reasons in `stats.dropped` with any."""
        self.next_control_s = math.inf
        """No later than this, `poll_controls` must be called. Any other call may lower it."""
        self.on_report: Callable[[str, ServiceModel, Records], None] | None = None
        """Receives the node's name, its service model and each decoded report."""
        self._unix_offset_s = unix_offset_s
        self._use_node_wlr = use_node_wlr
        self._resolver = RuleResolver(settings)
        self._quota = UeQuota(settings.max_ues)
        self._functions: dict[str, tuple[RanFunction, BeamGridSettings | None]] = {}
        self._nodes: dict[str, NodeState] = {}
        self.sites = NodeSites(settings, self._nodes)

    @property
    def ue_count(self) -> int:
        return self.settings.max_ues - self._quota.remaining

    def warm_up(self, methods: Iterable[MethodChoice] | None = None) -> None:
        """Compile or load the kernels of `methods`, by default all that a policy can select."""
        if methods is None:
            methods = dict.fromkeys([*METHODS, self.settings.method])
        for method in methods:
            controller = Controller(self.settings.model_copy(update={"method": method}))
            for pdu in encode_example_reports():
                controller.on_indication("", pdu, 0.0)
            controller.sites.warm_up_training()
        if self.settings.beam_grids:
            load_rc_kernels()

    def set_node_function(
        self, name: str, function: RanFunction, default_grid: BeamGridSettings | None = None
    ) -> None:
        """Select a node's service model by the result of `select_function`. The default is `beam`.

        `default_grid` serves an E2SM-RC node for which the settings have no grid.
        """
        was_rc, previous = self._is_rc(name), self._functions.get(name)
        selected = function, find_beam_grid(self.settings.beam_grids, name) or default_grid
        self._functions[name] = selected
        if selected != previous and (was_rc or self._is_rc(name)):
            self._remove_state(name)

    def is_periodic(self, name: str) -> bool:
        """Return whether a node reports even when it has no UE, so that silence is a fault."""
        return not self._is_rc(name)

    def build_subscriptions(self, name: str, owner: str) -> tuple[SubscriptionDetail, ...]:
        """Return the E2 subscriptions that the xApp instance `owner` needs on a node."""
        period_ms = self._resolver.resolve_rules(name).default.report_period_ms
        wlr = self.settings.wlr
        options = SubscriptionOptions(owner, period_ms, None if wlr == WlrSettings() else wlr)
        return self._create_model(name, period_ms).build_subscriptions(options)

    def on_indication(self, name: str, pdu: bytes, now_s: float) -> bytes | None:
        """Return the Control Request that answers a node's indication, or None if there is none."""
        stats = self.stats
        stats.reports += 1
        node = self._nodes.get(name)
        try:
            if node is not None:
                report = node.model.decode_report(pdu, now_s)
            elif len(self._nodes) < self.settings.max_nodes:
                node = self._create_node(name)
                report = node.model.decode_report(pdu, now_s)
                self._nodes[name] = node
            else:
                self._count_refusal("node_limit", name, f"max_nodes is {self.settings.max_nodes}")
                return None
            if self.on_report:
                self.on_report(name, node.model, report)
            control = node.answer_report(report, stats, float(now_s))
        except MalformedError as error:
            reason = error.reason if isinstance(error, UnusableReportError) else "malformed"
            self._count_refusal(reason, name, error)
            return None
        if control is not None:
            stats.controls += 1
        if node.model.next_control_s < self.next_control_s:
            self.next_control_s = node.model.next_control_s
        return control

    def poll_controls(self, now_s: float) -> list[NodeControl]:
        """Return the controls that are due by `now_s`."""
        due = [name for name, node in self._nodes.items() if node.model.next_control_s <= now_s]
        controls = [control for name in due for control in self._poll_node(name, now_s)]
        self._update_next_control()
        return controls

    def release_node(self, name: str, now_s: float) -> list[NodeControl]:
        """Return the controls that release the beams of a node, before it is removed."""
        if name not in self._nodes:
            return []
        self._nodes[name].model.release_ues(lambda _: True)
        return self._poll_node(name, now_s)

    def on_outcome(self, name: str, pdu: bytes, now_s: float) -> None:
        """Match a Control Acknowledge or Failure with its control."""
        try:
            outcome = decode_control_outcome(pdu)
        except MalformedError:
            self.stats.outcomes["malformed"] += 1
            return
        if node := self._nodes.get(name):
            node.model.match_outcome(outcome, now_s)
        else:
            self.stats.outcomes["unmatched"] += 1

    def count_dropped_report(self, name: str, pdu: bytes, reason: str) -> None:
        """Account for a report that the transport drops."""
        self.stats.reports += 1
        self.stats.dropped[reason] += 1

    def get_report_lifetime_s(self, name: str) -> float:
        """Return the queueing time after which a report's control would arrive expired."""
        node = self._nodes.get(name)
        period_s = node.model.period_s if node else self.settings.report_period_ms / 1000
        return compute_grace_s(period_s)

    def set_policies(self, policies: Mapping[str, Policy]) -> None:
        """Replace all policies. Each node applies them from its next report."""
        self._resolver.set_policies(policies)
        for name, node in self._nodes.items():
            node.set_rules(self._resolver.resolve_rules(name))
        self._update_next_control()

    def expire_state(self, now_s: float) -> None:
        """Remove silent UEs and nodes, and unanswered controls. Call it about once a second."""
        before_s = now_s - _EXPIRY_MARGIN * self.settings.ue_timeout_s
        for name, node in list(self._nodes.items()):
            node.model.expire_controls(now_s)
            node.expire_tracks(before_s)
            if node.last_report_s < before_s and not node.model.has_connected_ues:
                self._remove_state(name)
        self._update_next_control()

    def remove_node(self, name: str) -> None:
        self._remove_state(name)
        self._functions.pop(name, None)
        self.sites.remove_model(name)

    def save_checkpoint(self, name: str) -> bytes | None:
        """Return a node's tracks in their stored form, or None if it has not reported."""
        node = self._nodes.get(name)
        return encode_checkpoint(node.create_checkpoint()) if node else None

    def restore_checkpoint(self, name: str, data: bytes, now_s: float) -> None:
        """Resume a node's tracks, unless it already has some. Raises `MalformedError`."""
        checkpoint = decode_checkpoint(data)
        if name in self._nodes and self._nodes[name].ue_count:
            return
        self._remove_state(name)
        if len(self._nodes) < self.settings.max_nodes:
            node = self._create_node(name)
            node.restore_checkpoint(checkpoint, float(now_s))
            self._nodes[name] = node
            self.stats.restored_ues += node.ue_count

    def get_view(self) -> dict[str, dict[str, Any]]:
        """Return each node's rule, loop delay and tracks, as JSON values."""
        return {name: node.get_view() for name, node in self._nodes.items()}

    def _is_rc(self, name: str) -> bool:
        return name in self._functions and self._functions[name][0].oid == RC_OID

    def _poll_node(self, name: str, now_s: float) -> list[NodeControl]:
        model = self._nodes[name].model
        pdus = model.poll_controls(float(now_s))
        self.stats.timed_controls += len(pdus)
        return [NodeControl(name, pdu, model.request.instance_id) for pdu in pdus]

    def _update_next_control(self) -> None:
        times_s = (node.model.next_control_s for node in self._nodes.values())
        self.next_control_s = min(times_s, default=math.inf)

    def _create_model(self, name: str, report_period_ms: int) -> ServiceModel:
        if self._is_rc(name):
            function, grid = self._functions[name]
            timeout_s = self.settings.ue_timeout_s
            return RcModel(self.stats, function.definition, grid, timeout_s, self._unix_offset_s)
        return BeamModel(self.stats, report_period_ms / 1000, self._use_node_wlr)

    def _create_node(self, name: str) -> NodeState:
        rules = self._resolver.resolve_rules(name)
        model = self._create_model(name, rules.default.report_period_ms)
        return NodeState(
            model, rules, self.settings, self._quota, partial(self.sites.get_model, name)
        )

    def _remove_state(self, name: str) -> None:
        if node := self._nodes.pop(name, None):
            node.model.expire_controls(math.inf)
            node.expire_tracks(math.inf)

    def _count_refusal(self, reason: str, name: str, detail: object) -> None:
        self.stats.dropped[reason] += 1
        self.faults[reason] = f"{name}: {detail}"
