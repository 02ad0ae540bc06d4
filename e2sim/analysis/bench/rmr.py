"""The throughput and the latency of an xApp process, through its RMR socket."""

import time
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from e2sim.analysis.bench import peer, workload
from e2sim.analysis.bench.feeder import (
    Feeder,
    encode_acknowledgement,
    generate_sounding_frames,
    start_echo,
    start_xapp,
)
from e2sim.analysis.bench.timing import BenchmarkRow, measure_cpu_times
from xapp.ric.rmr import Message

_LATENCY_UE_COUNTS = (8, 128, 1000)
_LATENCY_ROUNDS = 500
_WARM_UP_ROUNDS = 50
_LOAD_UE_COUNT = 2048
_LOAD_DURATION_S = 10.0
_MAX_IN_FLIGHT = 8
_RECEIVE_TIMEOUT_S = 1.0


def run_benchmarks() -> dict[str, BenchmarkRow]:
    nodes = ["saturated", "paced", *(f"ues_{count}" for count in _LATENCY_UE_COUNTS)]
    with start_xapp(nodes) as xapp, start_echo() as echo:
        latencies = {
            f"latency_{count}": _measure_latency(xapp, echo, count) for count in _LATENCY_UE_COUNTS
        }
        return {"xapp_socket": _measure_throughput(xapp), **latencies}


def _measure_throughput(xapp: Feeder) -> BenchmarkRow:
    (peer_s,) = measure_cpu_times(peer.create_job())
    reports_per_s, dropped_count = _run_saturated_load(xapp)
    paced_ue_count = int(np.ceil(100 / peer_s * workload.PERIOD_S))
    details = {
        "dropped": dropped_count,
        "ues_at_100x": paced_ue_count,
        "dropped_at_100x": _run_paced_load(xapp, paced_ue_count),
    }
    description = (
        f"the default method through RMR, with acknowledgements, {_LOAD_UE_COUNT} UEs; {peer.NAME}"
    )
    return BenchmarkRow(reports_per_s, 1 / peer_s, "UE reports/s", description, details)


def _attach_ues(xapp: Feeder, node: str, ue_count: int) -> Iterator[list[bytes]]:
    """Send a node's first sounding, one indication at a time, and return its later soundings."""
    soundings = generate_sounding_frames(node, ue_count)
    for frame in next(soundings):
        _measure_round_trip_s(xapp, [frame], acknowledge=True)
    return soundings


def _run_saturated_load(xapp: Feeder) -> tuple[float, int]:
    """Keep `_MAX_IN_FLIGHT` indications pending. Return UE reports/s and the unanswered count."""
    frames = chain.from_iterable(_attach_ues(xapp, "saturated", _LOAD_UE_COUNT))
    xapp.send(b"".join(islice(frames, _MAX_IN_FLIGHT)))
    pending_count, control_count, start_s = _MAX_IN_FLIGHT, 0, time.perf_counter()
    while pending_count and (controls := xapp.receive(_RECEIVE_TIMEOUT_S)):
        control_count += len(controls)
        refill_count = len(controls) if time.perf_counter() - start_s < _LOAD_DURATION_S else 0
        acknowledgements = map(encode_acknowledgement, controls)
        xapp.send(b"".join(chain(acknowledgements, islice(frames, refill_count))))
        pending_count += refill_count - len(controls)
    return control_count * workload.SCENE_UES / (time.perf_counter() - start_s), pending_count


def _run_paced_load(xapp: Feeder, ue_count: int) -> int:
    """Report every `PERIOD_S` without flow control, as a node does. Return the unanswered count."""
    soundings = _attach_ues(xapp, "paced", ue_count)
    frames, pending_count, start_s = next(soundings), 0, time.perf_counter()
    for step in range(1, round(_LOAD_DURATION_S / workload.PERIOD_S) + 1):
        xapp.send(b"".join(frames))
        pending_count += len(frames)
        frames = next(soundings)
        while (remaining_s := start_s + step * workload.PERIOD_S - time.perf_counter()) > 0:
            controls = xapp.receive(remaining_s)
            xapp.send(b"".join(map(encode_acknowledgement, controls)))
            pending_count -= len(controls)
    while pending_count and (controls := xapp.receive(_RECEIVE_TIMEOUT_S)):
        pending_count -= len(controls)
    return pending_count


def _measure_latency(xapp: Feeder, echo: Feeder, ue_count: int) -> BenchmarkRow:
    """Each process gets a report every `PERIOD_S`, so the time includes its wake-up."""
    xapp_times_s, echo_times_s = [], []
    soundings = generate_sounding_frames(f"ues_{ue_count}", ue_count)
    for frames in islice(soundings, _WARM_UP_ROUNDS + _LATENCY_ROUNDS):
        xapp_times_s.append(_measure_round_trip_s(xapp, frames, acknowledge=True))
        time.sleep(workload.PERIOD_S / 2)
        echo_times_s.append(_measure_round_trip_s(echo, frames, acknowledge=False))
        time.sleep(workload.PERIOD_S / 2)
    times_us = 1e6 * np.array([xapp_times_s, echo_times_s])[:, _WARM_UP_ROUNDS:]
    p50, p99 = np.percentile(times_us, [50, 99], axis=1).tolist()
    details = {"times_echo": p50[0] / p50[1], "p99": p99[0], "echo_p99": p99[1]}
    description = (
        f"median from the first indication out to the last control in, {ue_count} UEs; a bare echo"
    )
    return BenchmarkRow(p50[0], p50[1], "µs", description, details)


def _measure_round_trip_s(feeder: Feeder, frames: list[bytes], acknowledge: bool) -> float:
    replies: list[Message] = []
    data, start_s = b"".join(frames), time.perf_counter()
    feeder.send(data)
    while len(replies) < len(frames) and (received := feeder.receive(_RECEIVE_TIMEOUT_S)):
        replies += received
    elapsed_s = time.perf_counter() - start_s
    if acknowledge:
        feeder.send(b"".join(map(encode_acknowledgement, replies)))
    return elapsed_s
