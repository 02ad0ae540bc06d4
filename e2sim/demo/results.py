"""The demo's results, aggregated from the nodes' status lines."""

import math
import statistics
from collections import Counter
from collections.abc import Collection
from typing import Any

from e2sim.node.status import ArmTotals, NodeStatus

ARM_LABELS = {
    "xapp": "xApp",
    "ru_tracker": "O-RU tracker",
    "ru_only": "O-RU WLR",
    "hold": "hold-last",
}

_MIN_GAIN = 1e-12


def compute_gain_loss_db(totals: ArmTotals) -> float | None:
    """The ideal beam's gain over the mean gain, or None if no UE was there."""
    if totals["slots"] <= 0:
        return None
    return max(0.0, -10 * math.log10(max(totals["gain"] / totals["slots"], _MIN_GAIN)))


def compute_rsrp_loss_db(totals: ArmTotals) -> float | None:
    """The mean over the slots, or None if no UE was there."""
    return totals["rsrp_loss_db"] / totals["slots"] if totals["slots"] > 0 else None


class ResultAggregator:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeStatus] = {}
        """The latest status of each node, by name."""
        self._latency_counts: Counter[float] = Counter()  # three significant digits bound it

    def add_status(self, status: NodeStatus) -> None:
        self.nodes[status["name"]] = status
        self._latency_counts.update(float(f"{delay_ms:.3g}") for delay_ms in status["loop_ms"])

    def compute_results(self) -> dict[str, Any]:
        """Over all nodes, since the start. A value is None where nothing was measured."""
        nodes = self.nodes.values()
        totals = {arm: _sum_totals(nodes, arm) for arm in ARM_LABELS}
        return {
            "seconds": min((node["time_s"] for node in nodes), default=0.0),
            "indications": sum(node["indications"] for node in nodes),
            "controls_applied": sum(node["controls_applied"] for node in nodes),
            "controls_refused": sum(sum(node["controls_refused"].values()) for node in nodes),
            "fallbacks": sum(node["fallbacks"] for node in nodes),
            "behind_real_time_s": max((node["behind_s"] for node in nodes), default=0.0),
            "loop_ms": {
                "p50": self._compute_latency_quantile_ms(0.5),
                "p99": self._compute_latency_quantile_ms(0.99),
            },
            "sounding_period_ms": _pool_sounding_periods_ms(nodes),
            "rsrp_loss_db": {arm: compute_rsrp_loss_db(totals[arm]) for arm in totals},
            "gain_loss_db": {arm: compute_gain_loss_db(totals[arm]) for arm in totals},
        }

    def _compute_latency_quantile_ms(self, quantile: float) -> float | None:
        remaining_count = quantile * self._latency_counts.total()
        for delay_ms, count in sorted(self._latency_counts.items()):
            if (remaining_count := remaining_count - count) <= 0:
                return delay_ms
        return None


def _pool_sounding_periods_ms(nodes: Collection[NodeStatus]) -> float | None:
    """The mean of the nodes' periods, weighted by their sounding counts."""
    pairs = [
        (period_ms, sum(node["scans"].values()))
        for node in nodes
        if (period_ms := node["sounding_period_ms"])
    ]
    return statistics.fmean(*zip(*pairs, strict=True)) if pairs else None


def _sum_totals(nodes: Collection[NodeStatus], arm: str) -> ArmTotals:
    totals = [node["totals"][arm] for node in nodes]
    return ArmTotals(
        slots=sum(each["slots"] for each in totals),
        gain=sum(each["gain"] for each in totals),
        rsrp_loss_db=sum(each["rsrp_loss_db"] for each in totals),
    )
