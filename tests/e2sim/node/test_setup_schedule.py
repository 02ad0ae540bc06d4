import asyncio
import itertools
import time

import numpy as np
import pytest

from e2sim.node.setup_schedule import SLOT_COUNT, SLOT_S, SetupSchedule, compute_slot_offset_s


@pytest.mark.parametrize("first_id", [1, 20, 4_000_000_000])
@pytest.mark.parametrize(("node_count", "min_gap_s"), [(16, 0.015), (64, 0.005)])
def test_consecutive_ids_have_separate_offsets(first_id, node_count, min_gap_s):
    offsets_s = sorted(map(compute_slot_offset_s, range(first_id, first_id + node_count)))
    assert np.diff([*offsets_s, offsets_s[0] + SLOT_COUNT * SLOT_S]).min() > min_gap_s


async def test_simultaneous_waits_return_one_slot_apart():
    schedule = SetupSchedule()

    async def measure_release_s(node_id):
        await schedule.wait_for_slot(node_id)
        return time.monotonic()

    times_s = await asyncio.gather(*map(measure_release_s, range(4)))
    assert min(b - a for a, b in itertools.pairwise(times_s)) > 0.9 * SLOT_S
