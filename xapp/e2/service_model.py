"""The interface between the controller and an E2 service model."""

import math
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from xapp.arrays import IntArray, Records
from xapp.e2.delay import compute_grace_s
from xapp.e2.e2ap import ControlOutcome, Request
from xapp.e2.stats import E2Stats
from xapp.errors import MalformedError
from xapp.prediction.settings import WlrSettings
from xapp.radio.forecasts import FORECAST
from xapp.radio.measurements import Measurements

ATTACH_BITS = 8
"""A UE key is `ue << ATTACH_BITS | attach`, so that a reused UE id has a new key."""
MAX_BATCH_SIZE = 140
RESPONSE_TIMEOUT_S = 2.0
MAX_PENDING_CONTROLS = 8192

TRAJECTORY = np.dtype(
    [
        ("ue_key", np.int64),
        ("basis_s", np.float64),  # the time of the newest sounding that the forecast used
        ("horizon_s", np.float64),  # the forecast time, after `basis_s`
        ("life_s", np.float64),  # the expiry, after `basis_s`
        ("next_sounding_s", np.float64),  # the requested sounding, after `basis_s`; NaN for none
        ("forecast", FORECAST),
        ("is_correctable", np.bool_),
        ("is_observe_only", np.bool_),  # the node must receive no control for it
        ("needs_full_scan", np.bool_),
    ],
    align=True,
)
"""A valid forecast for one UE, with everything else that a control needs."""


class UnusableReportError(MalformedError):
    """A well-formed message that cannot be used. `reason` labels it in the counters."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class VersionError(UnusableReportError):
    """A message of an unsupported version of the service model."""

    def __init__(self, detail: str) -> None:
        super().__init__("version", detail)


class UnsupportedNodeError(ValueError):
    """A node offers no RAN function that the xApp can use. The message gives the reason."""


class RanFunction(NamedTuple):
    """A RAN function, as a node lists it in its E2 Setup."""

    id: int
    definition: bytes
    revision: int
    oid: str


class SubscriptionOptions(NamedTuple):
    owner: str
    """The name of the xApp instance."""
    report_period_ms: int
    wlr: WlrSettings | None
    """The parameters of the O-RU's line, or None to keep the node's."""


class SubscriptionDetail(NamedTuple):
    """One E2 subscription, with one action of type `report`."""

    event_trigger: bytes
    action_definition: bytes


class ControlTiming(NamedTuple):
    """When a control steers, relative to the sounding that it answers."""

    horizon_s: float
    span_s: float
    life_s: float


class ServiceModel(ABC):
    """The E2 exchange with one node. `now_s` is the xApp's monotonic time.

    A report is an array of packed soundings. Only the service model reads its fields, except for
    `time_s`; the controller stores recent reports for checkpoints.
    """

    name: ClassVar[str]
    report_layouts: ClassVar[Mapping[int, np.dtype[np.void]]]
    """The dtype of a report, by the id under which checkpoints store it."""

    def __init__(self, stats: E2Stats, period_s: float) -> None:
        self.period_s = period_s
        """The time between two reports of a UE. It is the requested one until a report arrives."""
        self.loop_delay_s: float | None = None
        """The smoothed time from a sounding to the application of its control."""
        self.clock_id = 0
        """Times under different clock ids cannot be compared."""
        self.sounding_budget_s = 0.0
        """Above 0, the node obeys `next_sounding_s`, within this mean period for each UE."""
        self.request = Request(0, 0, 0)
        """That of the last indication. It routes a control's outcome back to this xApp."""
        self.next_control_s = math.inf
        """No later than this, `poll_controls` must be called."""
        self.departed_ue_keys: Sequence[int] = ()
        """The UEs whose tracks the last report ended. Such a report has no soundings."""
        self._stats = stats
        self._pending_s: OrderedDict[Hashable, float] = OrderedDict()

    @property
    def has_connected_ues(self) -> bool:
        """Whether the node has announced UEs, which must be remembered while it is silent."""
        return False

    @abstractmethod
    def build_subscriptions(self, options: SubscriptionOptions) -> tuple[SubscriptionDetail, ...]:
        """Return the subscriptions that the node must admit."""

    @abstractmethod
    def decode_report(self, pdu: bytes, now_s: float) -> Records:
        """Decode a RIC Indication and update the timing attributes. Raises `MalformedError`."""

    @abstractmethod
    def unpack_report(self, report: Records, counts: Records) -> tuple[IntArray, Measurements]:
        """Return the UE key and the measurement of each usable sounding. This changes no state.

        Other soundings are counted in `counts`, a SOUNDING_COUNTS record. The caller assigns
        `ue_index`, checks the order of times, and may modify both results, which are valid until
        the next call. `report` has at most MAX_BATCH_SIZE rows.
        """

    @abstractmethod
    def encode_control(
        self, trajectories: Records, has_elevation: bool, now_s: float
    ) -> bytes | None:
        """Return the RIC Control Request for the last report's TRAJECTORY records, if any."""

    @abstractmethod
    def match_outcome(self, outcome: ControlOutcome, now_s: float) -> None:
        """Account for a RIC Control Acknowledge or Failure."""

    @abstractmethod
    def get_view(self) -> dict[str, object]:
        """Return the model's own state, for the JSON view."""

    def compute_timing(self, horizon_ms: float | None) -> ControlTiming:
        """By default, aim at the middle of the period that follows the loop delay."""
        delay_s, period_s = self.loop_delay_s or 0.0, self.period_s
        horizon_s = delay_s + period_s / 2 if horizon_ms is None else horizon_ms / 1000
        return ControlTiming(horizon_s, period_s, delay_s + compute_grace_s(period_s))

    def explain_no_control(self, report: Records) -> str:
        """Return the reason to count for the last report, which got no control."""
        return "unusable" if len(report) else "empty"

    def poll_controls(self, now_s: float) -> list[bytes]:
        """Return the controls that have become due since the last report."""
        return []

    def release_ues(self, is_selected: Callable[[int], bool]) -> None:  # noqa: B027
        """Make a release due for the selected UE ids, if controls do not expire by themselves."""

    def expire_controls(self, now_s: float) -> None:
        """Count as unanswered each control that is older than RESPONSE_TIMEOUT_S."""
        pending_s = self._pending_s
        while pending_s and now_s - next(iter(pending_s.values())) > RESPONSE_TIMEOUT_S:
            self._drop_oldest_control()

    def _add_pending_control(self, control_id: Hashable, now_s: float) -> None:
        self._pending_s[control_id] = now_s
        if len(self._pending_s) > MAX_PENDING_CONTROLS:
            self._drop_oldest_control()

    def _complete_control(self, control_id: Hashable, outcome: ControlOutcome) -> float | None:
        """Count `outcome`. Returns the time at which its control was sent, or None if unknown."""
        sent_s = self._pending_s.pop(control_id, None)
        if sent_s is None:
            self._stats.outcomes["unmatched"] += 1
        elif outcome.cause is None:
            self._stats.outcomes["acknowledged"] += 1
        else:
            self._stats.outcomes["failed"] += 1
            self._stats.failures[outcome.cause[1]] += 1
        return sent_s

    def _drop_oldest_control(self) -> None:
        self._pending_s.popitem(last=False)
        self._stats.outcomes["unanswered"] += 1
