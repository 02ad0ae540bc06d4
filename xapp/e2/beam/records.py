"""The packed records of E2SM-BEAM. `e2sm_beam.proto` defines each field."""

import numpy as np

from xapp.e2.service_model import MAX_BATCH_SIZE
from xapp.radio.measurements import MAX_PATHS

SOUNDING = np.dtype(
    [
        ("time_s", "<f8"),
        ("ue", "<u4"),
        ("aoa_deg", "<f4", (MAX_PATHS,)),
        ("wlr_deg", "<f4"),
        ("wlr_rate_dps", "<f4"),
        ("wlr_mse_deg2", "<f4"),
        ("snr_cdb", "<i2", (MAX_PATHS,)),
        ("beam_snr_cdb", "<i2"),
        ("beam_sinr_cdb", "<i2"),
        ("paths", "u1"),
        ("scan", "u1"),
        ("confidence", "u1"),
        ("attach", "u1"),
    ]
)

PATH_ELEVATIONS = np.dtype([("elevation_deg", "<f4", (MAX_PATHS,))])

PANEL_SOUNDING = np.dtype(PATH_ELEVATIONS.descr + SOUNDING.descr)
"""A sounding joined with its elevations. On the wire they are in separate fields."""

BEAM = np.dtype(
    [
        ("basis_s", "<f8"),
        ("ue", "<u4"),
        ("horizon_s", "<f4"),
        ("life_s", "<f4"),
        ("aoa_deg", "<f4"),
        ("rate_dps", "<f4"),
        ("accel_dps2", "<f4"),
        ("sigma_deg", "<f4"),
        ("attach", "u1"),
        ("correctable", "u1"),
        ("zero", "<u2"),
    ]
)

BEAM_ELEVATION = np.dtype(
    [(name, "<f4") for name in ("elevation_deg", "rate_dps", "accel_dps2", "sigma_deg")]
)
NEXT_SOUNDING = np.dtype("<f4")

UNKNOWN_CDB = -32768
MAX_LIFE_S = 10.0
MAX_SOUNDINGS_PER_REPORT = MAX_BATCH_SIZE
MAX_PANEL_SOUNDINGS_PER_REPORT = 108
"""What fits in one PDU. A control needs fewer bytes for each sounding, so it fits too."""
