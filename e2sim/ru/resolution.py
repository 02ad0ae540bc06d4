"""An array's angular resolution: beamwidths, distances between directions, and estimation noise."""

import math

import numpy as np

from e2sim.scene.scenario import Scenario
from xapp.arrays import Record, Records
from xapp.jit import jit_no_alloc

BEAMWIDTH = 1.772
"""A matched beam's width at half power, in sine, times the number of elements on that axis."""

APERTURE = np.dtype([("columns", "i8"), ("rows", "i8"), ("sample_count", "i8")])
"""`sample_count` is the channels times the snapshots of a sounding."""


def create_aperture(scenario: Scenario) -> Records:
    """The one APERTURE record of a cell."""
    geometry = scenario.array.geometry
    sample_count = geometry.channel_count * scenario.sounding.snapshots
    return np.array([(geometry.columns, geometry.rows, sample_count)], APERTURE)


@jit_no_alloc
def compute_beamwidth_deg(angle_deg: float, element_count: int) -> float:
    """The half-power width of a matched beam, which grows towards the ends of the array."""
    width_rad = BEAMWIDTH / element_count
    cosine = max(math.cos(math.radians(angle_deg)), math.sqrt(width_rad / 2))
    return math.degrees(width_rad / cosine)


@jit_no_alloc
def compute_distance_deg(horizontal_deg: float, vertical_deg: float, aperture: Record) -> float:
    """The length of a difference in direction, with the vertical part scaled by the aspect ratio.

    So equal distances lose about equal gain. A line array has no vertical part.
    """
    if aperture.rows == 1:
        return abs(horizontal_deg)
    return math.sqrt(horizontal_deg**2 + (vertical_deg * aperture.rows / aperture.columns) ** 2)


@jit_no_alloc
def compute_estimate_variance(snr_db: float, model_error: float, aperture: Record) -> float:
    """An estimate's variance in beamwidths², with a floor of `model_error` beamwidths.

    The Cramér-Rao bound is 0.19 / (sample_count·snr). This is twice the bound.
    """
    variance: float = 0.39 / (aperture.sample_count * 10 ** (snr_db / 10)) + model_error**2
    return variance
