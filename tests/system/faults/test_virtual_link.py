"""Bad links in virtual time, where each UE's beam is compared with the O-RU's own in every slot."""

import heapq
import itertools
import random

import numpy as np
import pytest

from e2sim.cell import Cell
from e2sim.scene.scenario import load_scenario
from e2sim.scene.settings import SLOT_S
from e2sim.virtual import VirtualLoop
from tests.reports import decode_beams
from tests.system.faults.beam_comparison import MAX_EXCESS_LOSS_DB
from tests.system.faults.rig import CELL
from xapp.control.settings import ControlSettings
from xapp.radio.geometry import compute_matched_gain

SECONDS = 8
ANTENNAS = 64
# The delays with which copies of a message arrive, given when it is sent.
LINKS = {
    "lossy": lambda rng, now_s: [0] * (rng.random() < 0.3),
    "temporarily_down": lambda rng, now_s: [0] * (not 2 < now_s % 4 < 3.5),
    "jittery": lambda rng, now_s: [rng.uniform(0, 0.2)],
    "repeating": lambda rng, now_s: [0, 0, rng.uniform(0, 3)],
    "temporarily_slow": lambda rng, now_s: [0.5 if 2 < now_s < 5 else 0],
    "temporarily_very_slow": lambda rng, now_s: [1.8 if 1 < now_s < 5 else 0],
    "stalling": lambda rng, now_s: [max(1.5 - (now_s + 1) % 2.5, 0)],
    "stalled_at_first": lambda rng, now_s: [max(1.9 - now_s, 0)],
}


def run_virtual_loop(link, direction, method):
    """The cell, and for each slot the lifetime of the newest control that had come."""
    scenario, rng = load_scenario(str(CELL), {}), random.Random(1)
    loop = VirtualLoop(Cell(scenario, history=True, links=False), ControlSettings(method=method), 0)
    in_flight, order = [], itertools.count()
    lifetimes_s, newest_s = np.zeros(round(SECONDS / SLOT_S)), -1

    def send(kind, pdu, now_s):
        for delay_s in link(rng, now_s) if kind == direction else [0]:
            heapq.heappush(in_flight, (now_s + delay_s, next(order), kind, pdu))

    for now_s in np.arange(0, SECONDS, 0.005).tolist():
        for report in loop.agent.advance(now_s):
            send("reports", report, now_s)
        while in_flight and in_flight[0][0] <= now_s:
            *_, kind, pdu = heapq.heappop(in_flight)
            if kind == "controls":
                loop.agent.receive(pdu)
                if (beam := decode_beams(pdu)[0])["basis_s"] > newest_s:
                    lifetimes_s[round(now_s / SLOT_S) :], newest_s = beam["life_s"], beam["basis_s"]
            elif control := loop.controller.on_indication(loop.agent.name, pdu, now_s):
                send("controls", control, now_s)
    return loop.cell, lifetimes_s


def compute_loss_db(slots):
    pairs = slots[["steered_deg", "true_deg"]].tolist()
    return -10 * np.log10([compute_matched_gain(*pair, ANTENNAS, 0.5) / ANTENNAS for pair in pairs])


@pytest.mark.parametrize("method", ["adaptive", "paper"])
@pytest.mark.parametrize("direction", ["reports", "controls"])
@pytest.mark.parametrize("link", LINKS)
def test_no_beam_is_worse_than_the_o_rus_for_longer_than_a_lifetime(link, direction, method):
    cell, lifetimes_s = run_virtual_loop(LINKS[link], direction, method)
    controlled, local = cell.history.slots("xapp"), cell.history.slots("ru_tracker")
    assert (controlled["steered_deg"] != local["steered_deg"]).mean() > 0.2
    excess_db, longest = compute_loss_db(controlled) - compute_loss_db(local), 0
    for ue in np.unique(controlled["ue"]):
        worse = np.rint(
            controlled["time_s"][(controlled["ue"] == ue) & (excess_db > MAX_EXCESS_LOSS_DB)]
            / SLOT_S
        )
        for slots in np.split(worse.astype(int), np.flatnonzero(np.diff(worse) > 1) + 1):
            assert len(slots) * SLOT_S <= lifetimes_s[slots].max(initial=0)
            longest = max(longest, len(slots))
    print(f"\n{method}, {link} {direction}: {excess_db.max():.2f} dB at most, for {longest} slots")
