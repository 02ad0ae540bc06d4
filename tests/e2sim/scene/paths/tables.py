"""Path tables of straight-line motion, whose channel is known at every instant."""

import numpy as np

from e2sim.scene.paths.table import PathTable
from e2sim.scene.settings import LIGHT_MPS

CARRIER_HZ = 28e9
SPEED_MPS = 20.0


def make_passing_table(time_s, range_m=40.0, amplitude=1.0, ue=1, with_doppler=False):
    """One path from a source that moves along the array, `range_m` in front of it."""
    time_s = np.asarray(time_s, float)
    x_m = SPEED_MPS * time_s - 20
    distance_m = np.hypot(x_m, range_m)
    delay_s = distance_m / LIGHT_MPS
    return PathTable(
        time_s,
        np.full(len(time_s), ue),
        amplitude * np.exp(-2j * np.pi * CARRIER_HZ * delay_s),
        delay_s,
        np.degrees(np.arctan2(x_m, range_m)),
        np.zeros(len(time_s)),
        with_doppler * -SPEED_MPS * x_m / distance_m * CARRIER_HZ / LIGHT_MPS,
        CARRIER_HZ,
    )
