"""Compares a node's beams with the O-RU's local steering, from its status lines."""

import json
import math
from collections import defaultdict

from xapp.e2.delay import compute_grace_s

LIFETIME_S = compute_grace_s(0.02)
"""Of a control in `cell.toml`, with no loop delay."""
MAX_EXCESS_LOSS_DB = 0.1
"""2% of the array gain, the loss at a pointing error of a twelfth of the beamwidth."""


def compute_excess_loss_db(before, after):
    """How much more gain the xApp's beams lost than the O-RU's own, between two statuses."""
    xapp, local_gain = (
        after["totals"][arm]["gain"] - before["totals"][arm]["gain"]
        for arm in ("xapp", "ru_tracker")
    )
    return 10 * math.log10(local_gain / xapp) if min(xapp, local_gain) > 1e-6 else 0.0


def count_controlled_slots(status):
    return status["sources"]["control"] + status["sources"]["corrected"]


class BeamComparison:
    """All times are the scene's, so the machine's load does not count."""

    def __init__(self, node):
        self.worst_db = 0.0
        self.longest_s = 0.0
        """The longest run of status lines in each of which the xApp's beams were worse."""
        self.longest_interior_s = 0.0
        """The same without its first and last line, which may each cover only one worse slot."""
        self._node, self._popen = node, None

    def read_statuses(self):
        """Read the new status lines. Call this before restarting the node."""
        if self._popen is not self._node.popen:
            self._popen, self._offset = self._node.popen, 0
            self._last, self._runs = {}, defaultdict(list)
        with self._node.out_path.open("rb") as lines:
            lines.seek(self._offset)
            for line in lines:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    self._add_status(json.loads(line))

    def check_invariants(self):
        """Fail if the beams were worse for longer than a lifetime since the last check."""
        self.read_statuses()
        found = f"at most {self.worst_db:.3f} dB below the O-RU; worse for {self.longest_s:.2f} s"
        longest_interior_s = self.longest_interior_s
        self.worst_db = self.longest_s = self.longest_interior_s = 0.0
        assert longest_interior_s <= LIFETIME_S, found
        return found

    def _add_status(self, status):
        before, run = self._last.get(status["name"], status), self._runs[status["name"]]
        self._last[status["name"]] = status
        assert all(0 <= ms <= 1000 * status["time_s"] + 1 for ms in status["loop_ms"])
        if status["time_s"] == before["time_s"]:
            return
        excess = compute_excess_loss_db(before, status)
        self.worst_db = max(self.worst_db, excess)
        if excess > MAX_EXCESS_LOSS_DB:
            run.append(status["time_s"] - before["time_s"])
            self.longest_s = max(self.longest_s, sum(run))
            self.longest_interior_s = max(self.longest_interior_s, sum(run[1:-1]))
        else:
            run.clear()
