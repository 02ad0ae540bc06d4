"""The xApp's core, from indication bytes to control bytes."""

import tracemalloc
from itertools import islice, product

import numpy as np

from e2sim.analysis.bench import peer, workload
from e2sim.analysis.bench.site import measure_site_model
from e2sim.analysis.bench.timing import BenchmarkRow, measure_cpu_times
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.e2.e2ap import Request
from xapp.prediction.names import DEFAULT_METHOD, Method

_SOUNDING_COUNT = 400
_REQUEST = Request(123, 1, 1)


def run_benchmarks() -> dict[str, BenchmarkRow]:
    return {
        "xapp_paper": _measure_controller("paper", 128),
        "xapp_default": _measure_controller(DEFAULT_METHOD, 128),
        "xapp_default_8": _measure_controller(DEFAULT_METHOD, 8),
        "xapp_default_ues": _measure_controller(DEFAULT_METHOD, 1280),
        "xapp_default_nodes": _measure_controller(DEFAULT_METHOD, 128, node_count=10),
        "xapp_site": measure_site_model(),
    }


def _measure_controller(method: Method, ue_count: int, node_count: int = 1) -> BenchmarkRow:
    reports = list(islice(workload.generate_soundings(ue_count), _SOUNDING_COUNT))
    pdus = [
        pdu
        for step, records in enumerate(reports)
        for pdu in workload.encode_indications(records, _REQUEST, step)
    ]
    node_names = [f"node_{number}" for number in range(node_count)]

    def process_indications() -> Controller:
        controller = Controller(ControlSettings(method=method))
        for pdu, name in product(pdus, node_names):
            controller.on_indication(name, pdu, 0.0)
        return controller

    ours_s, peer_s = measure_cpu_times(process_indications, peer.create_job())
    tracemalloc.start()
    controller = process_indications()
    controller.expire_state(5.0)  # expires pending acknowledgements, but no track
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    description = (
        f"{method}, indication bytes to control bytes at {node_count} × {ue_count} UEs; {peer.NAME}"
    )
    details = {
        "mean_paths": float(np.mean([records["path_count"] for records in reports])),
        "kb_a_ue": allocated_bytes / 1000 / controller.ue_count,
    }
    accepted_count = controller.stats.soundings["accepted"]
    return BenchmarkRow(accepted_count / ours_s, 1 / peer_s, "UE reports/s", description, details)
