"""Received power, pointing and link quality: RSRP loss and the paper's metrics (section 4.5)."""

import math
from dataclasses import dataclass

import numpy as np

from e2sim.ru.beam_power import MAX_RSRP_LOSS_DB
from e2sim.scene.channel_model import Paths
from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import SlotBatch
from e2sim.scoring.histogram import LogHistogram, count_value
from xapp.arrays import FloatArray, IntArray, Records
from xapp.jit import jit_no_alloc
from xapp.radio.geometry import ArrayGeometry, compute_matched_gain
from xapp.radio.scan import Scan

_TOTALS = np.dtype(
    [(name, "f8") for name in ("slots", "gain", "error_deg2", "aligned")]
    + [(name, "f8") for name in ("rsrp_slots", "rsrp_loss_db")]
    + [(name, "f8") for name in ("served", "snr_db", "sinr_db", "bits_per_hz", "outages")]
    + [(name, "f8") for name in ("soundings", "fallbacks", "intervals", "interval_slots")]
)

_MAX_ERROR_DEG = 180 * math.sqrt(2)
_MIN_POWER_RATIO = 1e-12


@dataclass(frozen=True, slots=True)
class Score:
    """Means over UEs and slots. A figure is `None` where nothing was measured."""

    slots: int
    """Summed over the UEs."""
    rsrp_loss_db: float | None
    """The best matched beam's wideband power over the steered one's, averaged in decibels."""
    rsrp_loss_p95_db: float | None
    """To within 1%. It is not kept for single UEs, and neither is `p95_deg`."""
    gain_loss_db: float | None
    """The ideal beam's array gain over the mean gain of a matched beam at the steered angle."""
    rmse_deg: float | None
    """On a planar array, the error is the length of the two angles' errors."""
    p95_deg: float | None
    alignment_rate: float | None
    """The share of slots in which the true angle is within the matched beam's half-power width."""
    snr_db: float | None
    """The mean in decibels, over the slots in which the UE was served. So is `sinr_db`."""
    sinr_db: float | None
    throughput_mbps: float | None
    """Of one UE, while it is in the cell."""
    outage_rate: float | None
    """The share of served slots with an SINR below `beams.outage_db`."""
    sounding_period_ms: float | None
    """The mean time between two soundings of a UE, for an arm that steers by soundings."""
    fallback_rate: float | None
    """The share of those soundings whose windowed scan was repeated as a full scan."""


@jit_no_alloc
def convert_to_db(ratio: float) -> float:
    """10·log10, no lower than -120."""
    return 10 * math.log10(max(ratio, _MIN_POWER_RATIO))


class ArmScorer:
    """The running totals of one arm, for each UE index."""

    def __init__(self, scenario: Scenario, ue_count: int) -> None:
        self._geometry = scenario.array.geometry
        self._bandwidth_mhz = scenario.channel.bandwidth_mhz
        self._outage_db = scenario.beams.outage_db
        self._totals = np.zeros(ue_count, _TOTALS)
        self._errors = LogHistogram(_MAX_ERROR_DEG)
        self.rsrp_losses = LogHistogram(MAX_RSRP_LOSS_DB)

    def add_aims(
        self, slots: SlotBatch, aims: Records, rsrp_loss_db: FloatArray, rsrp_weight: int
    ) -> None:
        """Count arrays of shape (slots, UEs). A loss that is not NaN is for `rsrp_weight` slots."""
        gain, error_deg = _compute_pointing(self._geometry, slots.paths, aims)
        counters = self._totals, self._errors.counts, self.rsrp_losses.counts
        _add_slots(*counters, slots.ue_indices, gain, error_deg, rsrp_loss_db, rsrp_weight)

    def add_links(self, ue_indices: IntArray, links: Records) -> None:
        """Count one LINK record for each of `ue_indices`, which may repeat."""
        _add_links(self._totals, ue_indices, links, self._outage_db)

    def add_soundings(
        self, ue_indices: IntArray, interval_slots: IntArray, tracks: Records
    ) -> None:
        """Count one sounding of each UE. `interval_slots` is 0 for a user's first."""
        _add_soundings(self._totals, ue_indices, interval_slots, tracks)

    def compute_score(self, ue_index: int | None = None) -> Score:
        """The score of one UE index, or of all."""
        rows = self._totals if ue_index is None else self._totals[ue_index : ue_index + 1]
        names = _TOTALS.names or ()
        sums = rows.view(np.float64).reshape(len(rows), len(names)).sum(axis=0)
        total = dict(zip(names, sums.tolist(), strict=True))
        slots, served = total["slots"], total["served"]
        has_quantiles = ue_index is None and total["rsrp_slots"] > 0

        def divide_totals(numerator: str, denominator: str) -> float | None:
            return total[numerator] / total[denominator] if total[denominator] else None

        return Score(
            slots=int(slots),
            rsrp_loss_db=divide_totals("rsrp_loss_db", "rsrp_slots"),
            rsrp_loss_p95_db=self.rsrp_losses.compute_quantile(0.95) if has_quantiles else None,
            gain_loss_db=abs(convert_to_db(total["gain"] / slots)) if slots else None,
            rmse_deg=math.sqrt(total["error_deg2"] / slots) if slots else None,
            p95_deg=self._errors.compute_quantile(0.95) if has_quantiles else None,
            alignment_rate=divide_totals("aligned", "slots"),
            snr_db=divide_totals("snr_db", "served"),
            sinr_db=divide_totals("sinr_db", "served"),
            throughput_mbps=self._bandwidth_mhz * total["bits_per_hz"] / slots if served else None,
            outage_rate=divide_totals("outages", "served"),
            sounding_period_ms=divide_totals("interval_slots", "intervals"),
            fallback_rate=divide_totals("fallbacks", "soundings"),
        )


def compute_gains_db(geometry: ArrayGeometry, paths: Paths, aims: Records) -> FloatArray:
    """A matched beam's array gain towards the true direction, for AIM records (slots, UEs)."""
    gain = geometry.element_count * _compute_pointing(geometry, paths, aims)[0]
    gain_db: FloatArray = 10 * np.log10(np.maximum(gain, _MIN_POWER_RATIO))
    return gain_db


def _compute_pointing(
    geometry: ArrayGeometry, paths: Paths, aims: Records
) -> tuple[FloatArray, FloatArray]:
    """The gain towards the true direction over the ideal gain, and the error in degrees."""
    gain, error_deg = np.empty(aims.shape), np.empty(aims.shape)
    array = geometry.columns, geometry.rows, geometry.spacing
    _fill_pointing(aims, paths.true_deg, paths.true_elevation_deg, *array, gain, error_deg)
    return gain, error_deg


@jit_no_alloc
def _fill_pointing(
    aims: Records,
    true_deg: FloatArray,
    true_elevation_deg: FloatArray,
    columns: int,
    rows: int,
    spacing: float,
    gain: FloatArray,
    error_deg: FloatArray,
) -> None:
    for slot in range(len(aims)):
        for ue in range(aims.shape[1]):
            steered, true = aims[slot, ue].aoa_deg, true_deg[slot, ue]
            gain[slot, ue] = compute_matched_gain(steered, true, columns, spacing) / columns
            error_deg[slot, ue] = abs(steered - true)
            if rows > 1:
                steered, true = aims[slot, ue].elevation_deg, true_elevation_deg[slot, ue]
                gain[slot, ue] *= compute_matched_gain(steered, true, rows, spacing) / rows
                error_deg[slot, ue] = math.hypot(error_deg[slot, ue], steered - true)


@jit_no_alloc
def _add_slots(
    totals: Records,
    error_counts: IntArray,
    rsrp_loss_counts: IntArray,
    ue_indices: IntArray,
    gain: FloatArray,
    error_deg: FloatArray,
    rsrp_loss_db: FloatArray,
    rsrp_weight: int,
) -> None:
    for slot in range(len(gain)):
        for ue in range(len(ue_indices)):
            total = totals[ue_indices[ue]]
            total.slots += 1
            total.gain += gain[slot, ue]
            total.error_deg2 += error_deg[slot, ue] ** 2
            total.aligned += gain[slot, ue] >= 0.5
            count_value(error_counts, error_deg[slot, ue], 1)
            if not math.isnan(rsrp_loss_db[slot, ue]):
                total.rsrp_slots += rsrp_weight
                total.rsrp_loss_db += rsrp_weight * rsrp_loss_db[slot, ue]
                count_value(rsrp_loss_counts, rsrp_loss_db[slot, ue], rsrp_weight)


@jit_no_alloc
def _add_links(totals: Records, ue_indices: IntArray, links: Records, outage_db: float) -> None:
    for row in range(len(ue_indices)):
        total, link = totals[ue_indices[row]], links[row]
        sinr_db = convert_to_db(np.float64(link.sinr))
        total.served += 1
        total.snr_db += convert_to_db(np.float64(link.snr))
        total.sinr_db += sinr_db
        total.bits_per_hz += link.bits_per_hz
        total.outages += sinr_db < outage_db


@jit_no_alloc
def _add_soundings(
    totals: Records, ue_indices: IntArray, interval_slots: IntArray, tracks: Records
) -> None:
    for row in range(len(ue_indices)):
        total = totals[ue_indices[row]]
        total.soundings += 1
        total.fallbacks += tracks[ue_indices[row]].scan > Scan.WINDOWED.value
        total.intervals += interval_slots[row] > 0
        total.interval_slots += interval_slots[row]
