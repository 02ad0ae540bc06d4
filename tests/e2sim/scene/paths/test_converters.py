from types import SimpleNamespace

import numpy as np
import pytest

from e2sim.scene.paths.converters import convert_deepmimo_paths, convert_sionna_paths
from xapp.errors import InputError

CARRIER_HZ = 1e9
NAN = np.nan


def make_sionna_paths(antenna_count=1):
    """Two receivers and one transmitter. The second receiver has no valid path."""
    a = np.array([[2.0, 0.0], [0, 0]]).reshape(2, 1, 1, 1, 2).repeat(antenna_count, axis=3)
    arrays = {
        "tau": [[100.25e-9, -1], [-1, -1]],
        "theta_t": np.radians([[100, 0], [0, 0]]),
        "phi_t": np.radians([[120, 0], [0, 0]]),
        "doppler": [[7.0, 0], [0, 0]],
    }
    arrays = {name: np.reshape(values, (2, 1, 2)) for name, values in arrays.items()}
    return SimpleNamespace(a=(a, 0 * a), **arrays)


def test_sionna_paths_become_baseband_gains_in_the_array_frame():
    table = convert_sionna_paths(make_sionna_paths(), 0.5, [4, 5], CARRIER_HZ, (np.pi / 2, 0, 0))
    assert (table.ue.tolist(), table.time_s.tolist()) == ([4, 5], [0.5, 0.5])
    assert table.gain == pytest.approx([-2j, 0])  # 100.25 carrier periods, and an outage
    assert (table.azimuth_deg[0], table.elevation_deg[0]) == pytest.approx((30, -10))
    assert table.doppler_hz[0] == 7


def test_downtilt_rotates_a_path_below_the_horizon_to_broadside():
    orientation_rad = np.radians([120, 10, 0])
    table = convert_sionna_paths(make_sionna_paths(), 0, [4, 5], CARRIER_HZ, orientation_rad)
    assert (table.azimuth_deg[0], table.elevation_deg[0]) == pytest.approx((0, 0), abs=1e-9)


def test_sionna_paths_of_an_array_or_with_too_many_labels_are_refused():
    with pytest.raises(InputError, match="one antenna at each end"):
        convert_sionna_paths(make_sionna_paths(antenna_count=4), 0, [4, 5], CARRIER_HZ)
    with pytest.raises(InputError, match="ue must have 1 or 2 values, got 3"):
        convert_sionna_paths(make_sionna_paths(), 0, [4, 5, 6], CARRIER_HZ)


def test_deepmimo_positions_become_a_route():
    dataset = {
        "power": [[-80, -100], [NAN, NAN], [-60, NAN]],
        "phase": [[90, 180], [NAN, NAN], [0, NAN]],
        "delay": [[1e-7, 2e-7], [NAN, NAN], [3e-7, NAN]],
        "aod_az": [[10, -40], [NAN, NAN], [25, NAN]],
        "aod_el": [[95, 90], [NAN, NAN], [110, NAN]],
    }
    table = convert_deepmimo_paths(dataset, [2, 1, 0], [0.0, 0.1, 0.2], "car", CARRIER_HZ)
    assert table.time_s.tolist() == [0, 0.2, 0.2, 0.1]
    assert table.gain == pytest.approx([1e-3, 1e-4j, -1e-5, 0])
    assert table.azimuth_deg == pytest.approx([25, 10, -40, 0])
    assert table.elevation_deg == pytest.approx([-20, -5, 0, 0])
