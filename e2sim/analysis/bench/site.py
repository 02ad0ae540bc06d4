"""The xApp's core with a trained site model."""

from concurrent.futures import Executor, Future
from itertools import pairwise
from typing import Any

import numpy as np

from e2sim.analysis.bench import peer, workload
from e2sim.analysis.bench.timing import BenchmarkRow, measure_cpu_times
from e2sim.cell import Cell
from e2sim.scene.scenario import load_scenario
from xapp.arrays import Records
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.e2.e2ap import Request

_PERIOD_MS = 80
_REPORT_COUNT = 400
_NODE = "node"


class _IdleExecutor(Executor):
    """Runs no job, which leaves the control path's own cost."""

    def submit(self, *arguments: Any, **keywords: Any) -> Future[Any]:
        return Future()


def measure_site_model() -> BenchmarkRow:
    """Train on half of the bundled site's vehicles, and time the reports of the other half."""
    passes = _simulate_passes()
    trainer = Controller(ControlSettings())
    for pdu in _encode_traffic(passes[: len(passes) // 2]):
        trainer.on_indication(_NODE, pdu, 0.0)
    model, pdus = trainer.sites.encode_model(_NODE), _encode_traffic(passes[len(passes) // 2 :])

    def process_indications(executor: Executor | None) -> Controller:
        controller = Controller(ControlSettings())
        controller.sites.executor = executor
        controller.sites.restore_model(_NODE, model)
        for step, pdu in enumerate(pdus):
            controller.on_indication(_NODE, pdu, step * _PERIOD_MS / 1000)
        return controller

    ours_s, training_s, peer_s = measure_cpu_times(
        lambda: process_indications(_IdleExecutor()),
        lambda: process_indications(None),
        peer.create_job(),
    )
    controller = process_indications(_IdleExecutor())
    status, count = controller.sites.get_statuses()[_NODE], controller.stats.soundings["accepted"]
    description = (
        f"adaptive with a trained site model, indication bytes to control bytes at "
        f"{workload.SCENE_UES} UEs; {peer.NAME}"
    )
    details = {
        "examples": status.examples,
        "support_vectors": status.support_vectors,
        "site_weight": status.weight,
        "training_us_a_report": 1e6 * (training_s - ours_s) / count,
    }
    return BenchmarkRow(count / ours_s, 1 / peer_s, "UE reports/s", description, details)


def _simulate_passes() -> list[Records]:
    """Return the SOUNDING_RESULT records of each vehicle."""
    scenario = load_scenario(
        "site", {"sounding.period_ms": _PERIOD_MS, "sounding.schedule": "fixed"}
    )
    records = Cell(scenario, links=False).advance(scenario.seconds).records
    records = records[np.lexsort((records["time_s"], records["attach"], records["ue"]))]
    starts = np.flatnonzero(np.diff(256 * records["ue"] + records["attach"], prepend=-1))
    passes = [records[start:stop] for start, stop in pairwise([*starts, len(records)])]
    return sorted(passes, key=lambda soundings: soundings["time_s"][0])


def _encode_traffic(passes: list[Records]) -> list[bytes]:
    """Return the indications of a full cell, in which each UE id drives the passes in turn."""
    stream = np.concatenate(passes)
    stream["attach"] = np.arange(len(passes)).repeat([len(soundings) for soundings in passes])
    offsets = np.linspace(0, len(stream), workload.SCENE_UES, endpoint=False).astype(int)
    pdus: list[bytes] = []
    for step in range(_REPORT_COUNT):
        records = stream[(offsets + step) % len(stream)]
        records["ue"], records["time_s"] = np.arange(len(records)), step * _PERIOD_MS / 1000
        pdus += workload.encode_indications(records, Request(123, 1, 1), step, _PERIOD_MS / 1000)
    return pdus
