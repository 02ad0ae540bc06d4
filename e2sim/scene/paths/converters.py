"""Path tables from the arrays of Sionna RT 2 and DeepMIMO 4. Neither library is imported.

Both give directions as a zenith angle θ and an azimuth φ in the scene's frame. The array faces
its local +x axis. Its columns and rows are counted along -y and -z, so that positive azimuths lie
to the left of an observer who looks along broadside, and positive elevations lie above it.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from e2sim.scene.paths.table import COLUMNS, PathTable
from xapp.arrays import BoolArray, ComplexArray, FloatArray
from xapp.errors import InputError


def convert_sionna_paths(
    paths: Any,
    time_s: ArrayLike,
    ue: ArrayLike,
    carrier_hz: float,
    orientation_rad: ArrayLike = (0, 0, 0),
    base_station: Literal["tx", "rx"] = "tx",
) -> PathTable:
    """Convert one `sionna.rt.Paths`, traced for a single base station and single antennas.

    `time_s` and `ue` are scalars, or have one value for each device at the other end of the links.
    `orientation_rad` is the base station's `orientation`: its rotations about z, y and x.
    """
    if base_station not in ("tx", "rx"):
        raise InputError(f"base_station must be 'tx' or 'rx', got {base_station!r}")
    real, imag = (np.asarray(part) for part in paths.a)
    rx_count, rx_antenna_count, tx_count, tx_antenna_count, path_count = real.shape
    ue_count, station_count = (rx_count, tx_count) if base_station == "tx" else (tx_count, rx_count)
    if (station_count, rx_antenna_count, tx_antenna_count) != (1, 1, 1):
        raise InputError(
            f"expected one {base_station} and one antenna at each end, but paths.a has the shape "
            f"{real.shape}; trace with 1 × 1 arrays of one polarisation, as e2sim adds the array"
        )

    def get_array(name: str) -> Any:
        return np.asarray(getattr(paths, name), np.float64).reshape(ue_count, path_count)

    delay_s, end = get_array("tau"), base_station[0]
    # `a` is the passband coefficient. `Paths.cir` applies the same factor.
    gain = (real + 1j * imag).reshape(delay_s.shape) * np.exp(-2j * np.pi * carrier_hz * delay_s)
    direction_rad = get_array(f"theta_{end}"), get_array(f"phi_{end}")
    return _build_table(
        time_s,
        ue,
        carrier_hz,
        delay_s >= 0,
        gain,
        delay_s,
        _rotate_to_array_frame(*direction_rad, orientation_rad),
        get_array("doppler"),
    )


def convert_deepmimo_paths(
    dataset: Mapping[str, Any],
    rows: ArrayLike,
    time_s: ArrayLike,
    ue: ArrayLike,
    carrier_hz: float,
    orientation_rad: ArrayLike = (0, 0, 0),
) -> PathTable:
    """Convert some receiver positions of a DeepMIMO `Dataset`, whose transmitter is the array.

    UE `ue[i]` is at the position `rows[i]` at `time_s[i]`. Phases are taken as DeepMIMO's own
    channel generator takes them. `orientation_rad` is the array's rotations about z, y and x.
    """

    def get_array(name: str) -> Any:
        return np.asarray(np.asarray(dataset[name])[np.atleast_1d(rows)], np.float64)

    gain = 10 ** (get_array("power") / 20) * np.exp(1j * np.radians(get_array("phase")))
    # `aod_el` is a zenith angle, despite its name.
    direction_rad = np.radians(get_array("aod_el")), np.radians(get_array("aod_az"))
    return _build_table(
        time_s,
        ue,
        carrier_hz,
        np.isfinite(gain),
        gain,
        get_array("delay"),
        _rotate_to_array_frame(*direction_rad, orientation_rad),
        np.zeros(gain.shape),
    )


def _rotate_to_array_frame(
    zenith_rad: FloatArray, azimuth_rad: FloatArray, orientation_rad: ArrayLike
) -> tuple[FloatArray, FloatArray]:
    """Azimuth and elevation in degrees, by equation 7.1-4 of 3GPP TR 38.901."""
    radius = np.sin(zenith_rad)
    direction = [radius * np.cos(azimuth_rad), radius * np.sin(azimuth_rad), np.cos(zenith_rad)]
    rotation = Rotation.from_euler("ZYX", np.ravel(orientation_rad)).as_matrix()
    x, y, z = np.tensordot(rotation.T, direction, 1)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def _build_table(
    time_s: ArrayLike,
    ue: ArrayLike,
    carrier_hz: float,
    valid: BoolArray,
    gain: ComplexArray,
    delay_s: FloatArray,
    direction_deg: tuple[FloatArray, FloatArray],
    doppler_hz: FloatArray,
) -> PathTable:
    """Flatten arrays of shape (snapshots, paths). A snapshot with no path gets a row of zeros."""
    snapshot_count = len(valid)
    for name, key in ("time_s", time_s), ("ue", ue):
        if np.size(key) not in (1, snapshot_count):
            raise InputError(f"{name} must have 1 or {snapshot_count} values, got {np.size(key)}")
    outages = np.flatnonzero(~valid.any(axis=1))
    snapshots = np.concatenate([np.nonzero(valid)[0], outages])
    keys = (np.broadcast_to(np.ravel(key), snapshot_count)[snapshots] for key in (time_s, ue))
    values = (
        np.pad(column[valid], (0, len(outages)))
        for column in (gain, delay_s, *direction_deg, doppler_hz)
    )
    columns: dict[str, Any] = dict(zip(COLUMNS, (*keys, *values), strict=True))
    return PathTable(**columns, carrier_hz=float(carrier_hz))
