"""The wideband power that matched beams receive through a calibrated array, and the RSRP loss."""

from collections.abc import Sequence

import numpy as np

from e2sim.ru.beam_power_kernels import (
    MAX_PATH_COUNT,
    SUBCARRIER_COUNT,
    WORKSPACE,
    fill_beam_powers,
)
from e2sim.scene.channel_model import Paths
from xapp.arrays import BoolArray, FloatArray, Records
from xapp.radio.geometry import ArrayGeometry
from xapp.radio.simd import LANES

MAX_RSRP_LOSS_DB = 30.0
_MIN_POWER = 1e-30


class BeamPowerMeter:
    """Beams are structured arrays with `aoa_deg` and `elevation_deg`, of the paths' batch shape."""

    def __init__(self, geometry: ArrayGeometry, bandwidth_hz: float) -> None:
        self._is_dual_polarised = geometry.polarisations > 1
        self._workspace = workspace = np.zeros(1, WORKSPACE)
        workspace["columns"], workspace["rows"] = geometry.columns, geometry.rows
        workspace["spacing"] = geometry.spacing
        workspace["subcarrier_hz"] = bandwidth_hz / (SUBCARRIER_COUNT - 1)
        workspace["lane_offsets"] = np.arange(LANES) - (LANES - 1) / 2

    def compute_power(self, paths: Paths, beams: Records) -> FloatArray:
        """The linear SNR of each beam, as the mean over the band and the polarisations."""
        power: FloatArray = self._measure_beams(paths, [beams], search=False)[1][0]
        return power

    def find_best_beams(self, paths: Paths) -> tuple[FloatArray, FloatArray]:
        """The two cone angles in degrees of the matched beam that receives the most power."""
        direction_deg = self._measure_beams(paths, [], search=True)[0][0]
        return direction_deg[0], direction_deg[1]

    def compute_rsrp_loss_db(
        self, paths: Paths, beams: Sequence[Records], selected: BoolArray | None = None
    ) -> FloatArray:
        """The best beam's power over that of each of `beams`, from 0 to MAX_RSRP_LOSS_DB.

        The shape is (len(beams), *batch). It is NaN where `selected` is false.
        """
        power = self._measure_beams(paths, beams, search=True, selected=selected)[1] + _MIN_POWER
        loss_db: FloatArray = 10 * np.log10(power[0] / power[1:])
        return np.minimum(np.maximum(loss_db, 0.0), MAX_RSRP_LOSS_DB)

    def _measure_beams(
        self,
        paths: Paths,
        beams: Sequence[Records],
        search: bool,
        selected: BoolArray | None = None,
    ) -> tuple[FloatArray, FloatArray]:
        """Directions (beams, 2, *batch) and powers (beams, *batch), the best first if `search`."""
        *shape, path_count = paths.gain.shape
        beam_count, row_count = search + len(beams), paths.true_deg.size
        if path_count > MAX_PATH_COUNT or beam_count > LANES:
            raise ValueError(
                f"path_count={path_count} and beam_count={beam_count} must not exceed "
                f"{MAX_PATH_COUNT} and {LANES}"
            )
        direction_deg = np.empty((beam_count, 2, *shape))
        for index, beam in enumerate(beams, start=search):
            direction_deg[index, 0] = beam["aoa_deg"]
            direction_deg[index, 1] = beam["elevation_deg"]
        power = np.full((beam_count, *shape), np.nan)
        per_path = paths.horizontal_sine, paths.vertical_sine, paths.delay_s
        horizontal, vertical, delay_s = (a.reshape(row_count, path_count) for a in per_path)
        gain = paths.gain.reshape(row_count, path_count)
        if self._is_dual_polarised and paths.cross_polar is not None:
            cross_polar = paths.cross_polar.reshape(row_count, path_count)
        else:
            cross_polar = np.empty((row_count, 0), np.complex64)
        fill_beam_powers(
            self._workspace, horizontal, vertical, gain, delay_s, cross_polar,
            np.ones(row_count, np.bool_) if selected is None else selected.ravel(), search,
            direction_deg.reshape(beam_count, 2, row_count), power.reshape(beam_count, row_count),
        )  # fmt: skip
        return direction_deg, power
