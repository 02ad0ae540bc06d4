"""The recent status of all nodes, as the samples that the page draws."""

import heapq
import json
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from e2sim.node.status import NodeStatus

WINDOW_S = 20.0
MAX_SAMPLES_PER_NODE = 400
MAX_BYTES_PER_NODE = 1 << 23
"""With more than about 500 UEs in a cell, this shortens the window."""
_DECIMALS = 3


class _EncodedSample(NamedTuple):
    sequence: int
    time_s: float
    text: str


class SampleHistory:
    """Each sample is encoded once, for any number of pages."""

    def __init__(self) -> None:
        self.sequence = 0
        """The sequence number of the newest sample."""
        self._samples: defaultdict[str, deque[_EncodedSample]] = defaultdict(deque)
        self._byte_counts: defaultdict[str, int] = defaultdict(int)
        self._previous: dict[str, NodeStatus] = {}

    def add_status(self, status: NodeStatus, epoch: str) -> None:
        """`epoch` identifies the policy and the processes under which the status was measured."""
        node, time_s = status["name"], status["time_s"]
        previous, self._previous[node] = self._previous.get(node), status
        if previous is None or time_s <= previous["time_s"]:
            return
        self.sequence += 1
        text = json.dumps(_build_sample(previous, status) | {"epoch": epoch}, separators=(",", ":"))
        samples = self._samples[node]
        samples.append(_EncodedSample(self.sequence, time_s, text))
        self._byte_counts[node] += len(text)
        while (
            samples[0].time_s < time_s - WINDOW_S
            or len(samples) > MAX_SAMPLES_PER_NODE
            or self._byte_counts[node] > MAX_BYTES_PER_NODE
        ):
            self._byte_counts[node] -= len(samples.popleft().text)

    def encode_samples(self, after_sequence: int) -> str:
        """The JSON array of the samples that are newer than `after_sequence`, oldest first."""
        samples = heapq.merge(*self._samples.values())
        return f"[{','.join(each.text for each in samples if each.sequence > after_sequence)}]"


def _build_sample(previous: NodeStatus, status: NodeStatus) -> dict[str, Any]:
    """The UEs at the time of `status`, and the sums over the interval since `previous`."""
    totals, previous_totals = status["totals"], previous["totals"]
    return {
        "node": status["name"],
        "time_s": status["time_s"],
        "slot_count": totals["xapp"]["slots"] - previous_totals["xapp"]["slots"],
        "rsrp_loss_sum_db": {
            arm: totals[arm]["rsrp_loss_db"] - previous_totals[arm]["rsrp_loss_db"]
            for arm in totals
        },
        "scans": _subtract_counts(status["scans"], previous["scans"]),
        "sources": _subtract_counts(status["sources"], previous["sources"]),
        "loop_ms": status["loop_ms"],
        "ues": {name: _round_floats(column) for name, column in status["ue_columns"].items()},
    }


def _subtract_counts(counts: Mapping[str, int], previous: Mapping[str, int]) -> dict[str, int]:
    return {name: count - previous[name] for name, count in counts.items()}


def _round_floats(column: list[Any]) -> list[Any]:
    return [round(value, _DECIMALS) if isinstance(value, float) else value for value in column]
