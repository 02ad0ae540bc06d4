"""Loading of the E2SM-RC kernels before the first report."""

import numpy as np

from xapp.e2.rc import kernels, rrc
from xapp.e2.service_model import TRAJECTORY
from xapp.e2.stats import SOUNDING_COUNTS
from xapp.radio.beam_grid import BeamGrid
from xapp.radio.measurements import MEASUREMENT


def load_rc_kernels() -> None:
    """Call each kernel with the argument types that `RcModel` passes."""
    grid = BeamGrid([-30.0, 30.0]).records
    report, trajectory = np.zeros(1, rrc.BEAM_REPORT), np.zeros(1, TRAJECTORY)
    rrc.decode_beam_results(rrc.encode_measurement_report([0], [60], False), False, report)
    kernels.label_report(report, 0.0, 0)
    kernels.predict_report(trajectory, 1.0, grid, np.zeros(2, np.int64), report)
    kernels.get_steering_life_s(trajectory)
    kernels.plan_beam(trajectory, 1.0, grid["sine"].copy(), 0, 0.0)
    report.flags.writeable = False
    outputs = np.zeros(1, np.int64), np.zeros(1, MEASUREMENT), np.zeros(1, SOUNDING_COUNTS)
    kernels.unpack_beam_reports(report, grid, *outputs)
