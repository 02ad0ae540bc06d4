"""Uplink SNR, SINR and rate through the actual channel, across the band.

With weights w of unit norm, channels h, interferers g and unit noise, UE k has on each subcarrier

    SNR = |wₖᴴhₖ|²        SINR = |wₖᴴhₖ|² / (Σⱼ≠ₖ |wₖᴴhⱼ|² + Σᵢ |wₖᴴgᵢ|² + 1)

and its rate is the mean of log₂(1 + SINR) over the subcarriers. With two polarisations, the two
outputs of each beam are combined by maximum ratio for its own UE.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from e2sim.scene.receiver import ArrayReceiver
from e2sim.scene.scene import SlotBatch
from xapp.arrays import BoolArray, ComplexArray, IntArray, Record, Records
from xapp.jit import jit_no_alloc

LINK_SUBCARRIER_COUNT = 8
"""The points of the band at which a link is evaluated."""

LINK = np.dtype([("snr", "f4"), ("sinr", "f4"), ("bits_per_hz", "f4")])
"""Means over the band. The ratios are linear."""

_MIN_RATIO = 1e-30  # so that every ratio has a logarithm


@dataclass(frozen=True, slots=True)
class LayerSchedule:
    """Groups of UEs that are served at once: arrays of shape (groups, layers)."""

    row: IntArray
    """The slot, from the first one scheduled."""
    column: IntArray
    """The UE, among those scheduled."""
    served: BoolArray
    """False for the padding of a short group."""

    def __getitem__(self, groups: slice) -> LayerSchedule:
        return LayerSchedule(self.row[groups], self.column[groups], self.served[groups])


@dataclass(frozen=True, slots=True)
class LinkBatch:
    """The channels of scheduled groups: one group for each slot, followed by any probes."""

    schedule: LayerSchedule
    slot_count: int
    ue_indices: IntArray
    """Of shape (groups, layers)."""
    channel: ComplexArray
    """(groups, layers, subcarriers, channels), and zero where not served."""
    interference: ComplexArray
    """(groups, interferers, channels)."""
    probed: BoolArray
    """Selects one link of every UE in the last slot, if that slot is probed."""


@functools.lru_cache(maxsize=16)
def _create_ue_groups(ue_count: int, layers: int) -> tuple[IntArray, BoolArray]:
    group_count = -(-ue_count // layers)
    members = np.arange(-(-ue_count // group_count) * group_count).reshape(-1, group_count).T
    return np.minimum(members, ue_count - 1), members < ue_count


def schedule_round_robin(
    first_slot: int, slot_count: int, ue_count: int, layers: int, probe: bool
) -> LayerSchedule:
    """One group of UEs for each slot. With `probe`, the last slot's other groups are appended."""
    column, served = _create_ue_groups(ue_count, layers)
    sequence = np.arange(slot_count + probe * (len(column) - 1))
    group = (first_slot + sequence) % len(column)
    row = np.minimum(sequence, slot_count - 1)[:, None].repeat(column.shape[1], axis=1)
    return LayerSchedule(row, column[group], served[group])


def create_link_batch(
    receiver: ArrayReceiver, slots: SlotBatch, layers: int, probe: bool
) -> LinkBatch:
    """Schedule the UEs of `slots` on at most `layers` layers, and compute their channels."""
    slot_count, ue_count = slots.paths.true_deg.shape
    schedule = schedule_round_robin(slots.first_slot, slot_count, ue_count, layers, probe)
    paths = slots.paths[schedule.row, schedule.column]
    channel = receiver.compute_channel(paths, LINK_SUBCARRIER_COUNT)
    channel[~schedule.served] = 0
    interference = receiver.compute_interference(slots.first_slot + schedule.row[:, 0])
    probed = schedule.served & (schedule.row == slot_count - 1) & probe
    ue_indices = slots.ue_indices[schedule.column]
    return LinkBatch(schedule, slot_count, ue_indices, channel, interference, probed)


@jit_no_alloc
def _compute_power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@jit_no_alloc
def _compute_leakage(received: ComplexArray, k: int, j: int, f: int, signal: float) -> float:
    """The power of UE j on subcarrier f after the polarisations are combined for UE k."""
    if received.shape[2] == 1:
        return _compute_power(received[j, f, 0])
    product = 0j
    for polarisation in range(received.shape[2]):
        product += received[k, f, polarisation].conjugate() * received[j, f, polarisation]
    return _compute_power(product) / (signal + _MIN_RATIO)


@jit_no_alloc
def _fill_link(link: Record, k: int, received: ComplexArray, noise: float) -> None:
    """`received` is beam k's output, of shape (UEs, subcarriers, polarisations)."""
    ue_count, subcarriers, polarisations = received.shape
    snr, sinr, rate_product = _MIN_RATIO, _MIN_RATIO, 1.0
    for f in range(subcarriers):
        signal, interference = 0.0, noise
        for polarisation in range(polarisations):
            signal += _compute_power(received[k, f, polarisation])
        for j in range(ue_count):
            interference += _compute_leakage(received, k, j, f, signal) if j != k else 0.0
        snr += signal
        sinr += signal / interference
        rate_product *= 1 + signal / interference
    link.snr, link.sinr = snr / subcarriers, sinr / subcarriers
    link.bits_per_hz = math.log(rate_product) / (math.log(2) * subcarriers)


@jit_no_alloc
def _fill_links(links: Records, received: ComplexArray, leaked: ComplexArray) -> None:
    for group in range(len(links)):
        for k in range(links.shape[1]):
            noise = 1.0
            for source in range(leaked.shape[2]):
                noise += _compute_power(leaked[group, k, source]) / received.shape[4]
            _fill_link(links[group, k], k, received[group, k], noise)


def compute_links(
    weights: ComplexArray, channel: ComplexArray, interference: ComplexArray
) -> Records:
    """LINK records, of shape (groups, UEs).

    `weights` is (groups, UEs, elements), `channel` is (groups, UEs, subcarriers, channels), and
    `interference` is (groups, interferers, channels).
    """
    groups, ue_count, subcarriers, _ = channel.shape
    element_count = weights.shape[2]
    w_h, links = weights.conj(), np.empty((groups, ue_count), LINK)
    received = w_h @ channel.reshape(groups, -1, element_count).mT
    leaked = w_h @ interference.reshape(groups, -1, element_count).mT
    _fill_links(links, received.reshape(groups, ue_count, ue_count, subcarriers, -1), leaked)
    return links
