"""The measured link of each beam, and the rule for tapering it (section 3.4.5)."""

import numpy as np

from e2sim.scene.scenario import Scenario
from xapp.arrays import IntArray, Records

_TAPER_SIGMA_BEAMWIDTHS = 0.5
_WEAK_SNR_DB = 0.0
_GOOD_SINR_DB = 10.0
_INTERFERENCE_GAP_DB = 6.0
_SMOOTHING = 0.25


class LinkMonitor:
    """Holds each UE's link figures at its newest sounding, or NaN."""

    def __init__(self, scenario: Scenario, ue_count: int) -> None:
        self._taper = scenario.beams.taper
        self._adapt = scenario.ru.adapt
        self._bandwidth_mhz = scenario.channel.bandwidth_mhz
        self.snr_db, self.sinr_db, self.throughput_mbps = np.full((3, ue_count), np.nan)
        self._gap_db = np.zeros(ue_count)  # SNR minus SINR, smoothed
        self._interference_limited = np.zeros(ue_count, np.bool_)

    def remove_ue(self, ue_index: int) -> None:
        self.snr_db[ue_index] = self.sinr_db[ue_index] = self.throughput_mbps[ue_index] = np.nan
        self._gap_db[ue_index], self._interference_limited[ue_index] = 0.0, False

    def update_links(self, ue_indices: IntArray, links: Records) -> None:
        """Store the LINK records of a sounding's slot.

        Lower side lobes help a link whose SINR is good, yet well below its SNR. A poor SINR has
        its cause in or near the main lobe, which a taper would only widen.
        """
        snr_db = self.snr_db[ue_indices] = 10 * np.log10(links["snr"])
        sinr_db = self.sinr_db[ue_indices] = 10 * np.log10(links["sinr"])
        self.throughput_mbps[ue_indices] = self._bandwidth_mhz * links["bits_per_hz"]
        self._gap_db[ue_indices] += _SMOOTHING * (snr_db - sinr_db - self._gap_db[ue_indices])
        # The taper itself narrows the gap, so it stays on down to a smaller one.
        is_limited = self._interference_limited
        threshold_db = _INTERFERENCE_GAP_DB / np.where(is_limited[ue_indices], 4, 1)
        is_limited[ue_indices] = (self._gap_db[ue_indices] > threshold_db) & (
            sinr_db > _GOOD_SINR_DB
        )

    def select_tapers(self, ue_indices: IntArray, aims: Records) -> None:
        """Set `tapered` in AIM records of shape (..., UEs).

        A taper costs gain, so its threshold on `sigma_beamwidths` doubles on a weak link.
        """
        sigma = aims["sigma_beamwidths"]
        if self._taper != "auto":
            aims["tapered"] = self._taper == "always"
        elif not self._adapt:
            aims["tapered"] = sigma >= _TAPER_SIGMA_BEAMWIDTHS
        else:
            weak = self.snr_db[ue_indices] < _WEAK_SNR_DB
            uncertain = sigma >= _TAPER_SIGMA_BEAMWIDTHS * (1 + weak)
            aims["tapered"] = uncertain | self._interference_limited[ue_indices]
