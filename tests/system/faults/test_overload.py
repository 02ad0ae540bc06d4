"""A real xApp that is sent more than it can answer, or whose controls nobody reads."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from e2sim.analysis.bench.feeder import encode_acknowledgement, generate_sounding_frames
from e2sim.analysis.bench.workload import PERIOD_S, SCENE_UES
from tests.reports import decode_beams
from tests.system.faults.process_metrics import FULL, MIB, group_by_label, read_resident_bytes
from tests.system.faults.standalone_xapp import start_standalone_xapp
from tests.waiting import wait_until
from xapp.control.node import RECENT_SOUNDINGS_PER_UE
from xapp.e2.delay import compute_grace_s

LOAD_S = 60 if FULL else 4
IDLE_S = 2 if FULL else 0.5
CAPACITY_BATCH_COUNT = 16
HEAVY = ("heavy_1", "heavy_2")
ANSWER = np.dtype([("node", "U8"), ("part", int), ("sent_s", float), ("age_s", float)])


class LoadGenerator:
    """Nodes that report every 10 ms regardless of the responses, in parts of 128 UEs."""

    def __init__(self, xapp, parts):
        self.sent = Counter()
        self._xapp = xapp
        self._streams = {
            node: generate_sounding_frames(node, count * SCENE_UES) for node, count in parts.items()
        }
        self._sent_s = {node: [] for node in parts}
        self._answers = []

    def warm_up(self):
        """One report at a time, until each UE has reached its maximum state size."""
        for node, _ in itertools.product(self._streams, range(RECENT_SOUNDINGS_PER_UE + 8)):
            self._sent_s[node].append(time.perf_counter())
            for frame in next(self._streams[node]):
                self._xapp.send(frame)
                self._receive(0.5)

    def run(self, nodes, seconds):
        """The ANSWER records of what was sent in this time, and the time that it really took."""
        self._answers.clear()
        self.sent.clear()
        start_s = time.perf_counter()
        for step in range(1, round(seconds / PERIOD_S) + 1):
            for node in nodes:
                frames = next(self._streams[node])
                self._sent_s[node].append(time.perf_counter())
                self._xapp.send(b"".join(frames))
                self.sent[node] += len(frames)
                self._receive(0)
            while (remaining_s := start_s + step * PERIOD_S - time.perf_counter()) > 0:
                self._receive(remaining_s)
        elapsed_s = time.perf_counter() - start_s
        answers = np.array(self._answers, ANSWER)
        answers["sent_s"] -= start_s
        return answers, elapsed_s

    def _receive(self, timeout_s):
        controls = self._xapp.receive(timeout_s)
        now_s = time.perf_counter()
        for control in (each for each in controls if each.meid in self._streams):
            beam = decode_beams(control.payload)[0]
            sent_s = self._sent_s[control.meid][round(beam["basis_s"] / PERIOD_S)]
            self._answers.append((control.meid, beam["ue"] // SCENE_UES, sent_s, now_s - sent_s))
        self._xapp.send(b"".join(map(encode_acknowledgement, controls)))


def measure_capacity(xapp):
    """UE reports for each second of the xApp's processor time, which other work does not lower."""
    stream, process = (
        generate_sounding_frames("gauge", CAPACITY_BATCH_COUNT * SCENE_UES),
        psutil.Process(xapp.process.pid),
    )

    def measure_totals(steps):
        for frames in itertools.islice(stream, steps):
            xapp.send(b"".join(frames))
            waiting = len(frames)
            while waiting > 0 and (controls := xapp.receive(0.1)):
                xapp.send(b"".join(map(encode_acknowledgement, controls)))
                waiting -= len(controls)
        return np.array([xapp.read_metrics()["soundings:accepted"], sum(process.cpu_times()[:2])])

    first = measure_totals(20)
    soundings, seconds = measure_totals(400 if FULL else 100) - first
    return soundings / seconds


def probe_xapp(xapp, stop):
    """Probe, push routes and read the memory until `stop` is set."""
    found = {"probe": [], "push": [], "memory": []}
    while not stop.wait(0.25):
        for name, send_probe in (("probe", xapp.is_healthy), ("push", xapp.push_routes)):
            start_s = time.perf_counter()
            assert send_probe()
            found[name].append(time.perf_counter() - start_s)
        found["memory"].append(read_resident_bytes(xapp.process))
    return found


def format_latencies(times_s):
    return "median {:.1f} ms, p99 {:.1f}, longest {:.1f}".format(
        *1000 * np.percentile(times_s, [50, 99, 100])
    )


def find_recovery_time_s(before, after):
    """The start of the first tenth of a second whose median is within 1.5 times the usual."""
    for start_s in np.arange(0, IDLE_S, 0.1):
        ages_s = after["age_s"][(start_s <= after["sent_s"]) & (after["sent_s"] < start_s + 0.1)]
        if len(ages_s) >= 9 and np.median(ages_s) <= 1.5 * np.median(before["age_s"]):
            return start_s
    return np.inf


@pytest.mark.exclusive
@pytest.mark.timeout(LOAD_S + 600)
def test_overload_is_shed_fairly_in_bounded_memory():
    with start_standalone_xapp(["gauge", "light", *HEAVY]) as xapp:
        capacity = measure_capacity(xapp)
        parts = int(np.ceil((3 * capacity * PERIOD_S / SCENE_UES - 1) / len(HEAVY)))
        load = LoadGenerator(xapp, {"light": 1, **dict.fromkeys(HEAVY, parts)})
        load.warm_up()
        before, _ = load.run(["light"], IDLE_S)
        initial_metrics, stop = xapp.read_metrics(), threading.Event()
        with ThreadPoolExecutor() as pool:
            probing = pool.submit(probe_xapp, xapp, stop)
            try:
                during, elapsed_s = load.run([*HEAVY, "light"], LOAD_S)
            finally:
                stop.set()
            sent = load.sent.copy()
            after, _ = load.run(["light"], IDLE_S)
        probes = probing.result()
        total = initial_metrics["reports"] + sent.total() + load.sent.total()
        wait_until(lambda: xapp.read_metrics()["reports"] >= total, 60)
        found = xapp.read_metrics() - initial_metrics

    answered = Counter(during["node"].tolist())
    by_part = np.bincount(during["part"][during["node"] == HEAVY[0]], minlength=parts)
    memory = probes["memory"][len(probes["memory"]) // 4 :]
    offered = sent.total() * SCENE_UES / elapsed_s
    print(f"\ncapacity {capacity:,.0f} UE reports/s; {offered / capacity:.2f} times that offered")
    print(f"answered {len(during) * SCENE_UES / elapsed_s:,.0f} a second: {answered} of {sent}")
    print(f"answers for each 128 UEs of {HEAVY[0]}: {by_part.min()} to {by_part.max()}")
    print(f"dropped {group_by_label(found, 'dropped_reports')}")
    print(f"memory {min(memory) / MIB:.1f} to {max(memory) / MIB:.1f} MiB")
    print(f"age of answered reports: {format_latencies(during['age_s'])}")
    print(f"older than their lifetime: {(during['age_s'] > compute_grace_s(PERIOD_S)).sum()}")
    print(
        f"probes: {format_latencies(probes['probe'])}; pushes: {format_latencies(probes['push'])}"
    )
    print(f"before: {format_latencies(before['age_s'])}")
    print(
        f"normal again {find_recovery_time_s(before, after[after['node'] == 'light']):.1f} s after"
    )

    assert found["reports"] == found["controls"] + found["dropped_reports"]
    assert {"stale"} <= group_by_label(found, "dropped_reports").keys() <= {"stale", "overload"}
    assert max(memory) < 1.05 * memory[0]
    assert answered[HEAVY[0]] == pytest.approx(answered[HEAVY[1]], rel=0.25)
    assert answered["light"] / sent["light"] > answered[HEAVY[0]] / sent[HEAVY[0]]
    assert by_part.min() > by_part.mean() / 2, (
        "some UEs of a node get a disproportionate share of its drops"
    )


def test_stalled_e2term_is_reconnected():
    with start_standalone_xapp(["node"]) as xapp:
        stream = generate_sounding_frames("node", SCENE_UES)

        def feed(count):
            for _ in range(count):
                xapp.send(b"".join(next(stream)))

        def count_stalls():
            feed(50)
            return xapp.read_metrics()["rmr_faults:peer_stalled"]

        wait_until(lambda: feed(1) or xapp.receive(0.1))
        memory = read_resident_bytes(xapp.process)
        wait_until(count_stalls)
        wait_until(lambda: count_stalls() > 500)
        assert xapp.is_healthy()
        assert xapp.push_routes()
        assert read_resident_bytes(xapp.process) < memory + 32 * MIB
        xapp.reset_control_connection()
        wait_until(lambda: feed(1) or xapp.receive(0.1))
