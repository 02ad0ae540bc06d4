"""When nodes connect and send E2 Setup, so that the O-RAN SC RIC admits all of them.

e2term accepts one connection per edge-triggered event, so simultaneous connections stay in its
backlog and block later nodes. e2mgr rejects a Setup within 10 s of that node's disconnection, or of
e2term's restart, and its E2 Setup Failure then has a TimeToWait of 60 s.
"""

import asyncio
import math
import time

SLOT_S = 0.05
SLOT_COUNT = 32

_GOLDEN_FRACTION = (math.sqrt(5) - 1) / 2


def compute_default_holdoff_s(node_count: int) -> float:
    """e2mgr records disconnections one at a time, so the last node's 10 s start later."""
    return 10.5 + 0.1 * node_count


def compute_slot_offset_s(node_id: int) -> float:
    """The node's offset in a wall-clock cycle. Ids that share a slot get different parts of it."""
    group, slot = divmod(node_id, SLOT_COUNT)
    return (slot + group * _GOLDEN_FRACTION % 1) * SLOT_S


class SetupSchedule:
    """Shared by the nodes of one process, which started at the monotonic time `start_s`.

    With `is_staggered`, the wall clock also separates the connections of different processes.
    """

    def __init__(
        self, holdoff_s: float = 0.0, is_staggered: bool = False, start_s: float = 0.0
    ) -> None:
        self.holdoff_s = holdoff_s
        self.is_staggered = is_staggered
        self.start_s = start_s
        self._lock = asyncio.Lock()
        self._last_release_s = -math.inf

    async def wait_for_slot(self, node_id: int) -> None:
        if self.is_staggered:
            cycle_s = SLOT_COUNT * SLOT_S
            await asyncio.sleep((compute_slot_offset_s(node_id) - time.time()) % cycle_s)
        await self.wait_for_spacing()

    async def wait_for_spacing(self) -> None:
        """Return at least `SLOT_S` after the previous call did, even if timers fired together."""
        async with self._lock:
            await asyncio.sleep(self._last_release_s + SLOT_S - time.monotonic())
            self._last_release_s = time.monotonic()
