"""The xApp's core on E2SM-RC, against a pipeline of pycrate and the scikit-learn peer."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from itertools import cycle
from typing import Any

from pycrate_asn1dir import E2AP, RRCNR

from e2sim.analysis.bench import peer
from e2sim.analysis.bench.timing import BenchmarkRow, measure_cpu_times
from e2sim.cell import Cell
from e2sim.scene.scenario import load_scenario
from e2sim.virtual import VirtualLoop
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.e2.e2ap import decode_indication
from xapp.e2.rc.roster import UeRoster

_SCENE = {"e2sm": "rc", "ues": 16, "array.antennas": 32, "channel.snr_db": 20, "seconds": 8}
_NODE = "node"


class _CapturingController(Controller):
    def __init__(self) -> None:
        super().__init__(ControlSettings())
        self.indications: list[tuple[bytes, float]] = []

    def on_indication(self, name: str, pdu: bytes, now_s: float) -> bytes | None:
        self.indications.append((pdu, now_s))
        return super().on_indication(name, pdu, now_s)


class _TimedExecutor(Executor):
    """Runs the site model's training at once, and records its CPU time.

    A live xApp trains on another thread, so that time is not part of the control path.
    """

    def __init__(self) -> None:
        self.elapsed_s = 0.0

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        start_s = time.process_time()
        future.set_result(job(*arguments, **keywords))
        self.elapsed_s += time.process_time() - start_s
        return future


def run_benchmarks() -> dict[str, BenchmarkRow]:
    scenario = load_scenario(None, _SCENE)
    loop = VirtualLoop(Cell(scenario, links=False), capture := _CapturingController(), 0.0)
    loop.run(scenario.seconds)

    executors: list[_TimedExecutor] = []

    def process_indications() -> Controller:
        controller = Controller(ControlSettings())
        executors.append(_TimedExecutor())
        controller.sites.executor = executors[-1]
        controller.set_node_function(_NODE, loop.agent.function.ran_function, scenario.beam_grid)
        for pdu, now_s in capture.indications:
            while (due_s := controller.next_control_s) <= now_s:
                controller.poll_controls(due_s)
            controller.on_indication(_NODE, pdu, now_s)
        return controller

    # pycrate ships no E2SM-RC, so the peer is given the RRC message, and encodes no control.
    roster, forecast_angle = UeRoster(), peer.create_job()
    decoded = [
        (p, roster.decode_message(decode_indication(p).message)[1]) for p, _ in capture.indications
    ]
    reports = cycle([(pdu, rrc_message) for pdu, rrc_message in decoded if rrc_message])

    def process_with_peer() -> float:
        pdu, rrc_message = next(reports)
        E2AP.E2AP_PDU_Descriptions.E2AP_PDU.from_aper(pdu)
        RRCNR.NR_RRC_Definitions.UL_DCCH_Message.from_uper(rrc_message)
        return forecast_angle()

    ours_s, peer_s = measure_cpu_times(process_indications, process_with_peer)
    stats = process_indications().stats
    report_count = stats.soundings["accepted"]
    description = (
        f"E2SM-RC, one UE a message, indication bytes to control bytes; pycrate and {peer.NAME}"
    )
    training_s = statistics.median(executor.elapsed_s for executor in executors)
    details = {
        "controls_a_report": (stats.controls + stats.timed_controls) / report_count,
        "training_us_a_report": 1e6 * training_s / report_count,
    }
    row = BenchmarkRow(
        report_count / (ours_s - training_s), 1 / peer_s, "UE reports/s", description, details
    )
    return {"xapp_rc": row}
