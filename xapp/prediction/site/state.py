"""The mutable state of a site model: one record for the cell, and one for each UE."""

import numpy as np

from xapp.prediction.site.change import CHANGE_DETECTOR
from xapp.prediction.site.features import FEATURE_COUNT, SMOOTHED_STATE
from xapp.prediction.site.fusion import CONTEXT_COUNT, EXPERTS, SCORE
from xapp.prediction.site.memory import NEIGHBOURS

PENDING_COUNT = 4

UE_STATE = np.dtype(
    [
        ("track_number", np.int64),
        ("logged_s", np.float64),
        ("scored_s", np.float64),  # of the newest sounding whose forecast is to be scored
        ("uneventful_s", np.float64),  # until then, the last search found no jump or turn
        ("example_s", np.float64),
        ("example_deg", np.float64),
        ("gain", np.float64),  # a bounded sum of the site model's gains over the tracker
        ("smoothed", SMOOTHED_STATE),
        ("features", np.float32, (FEATURE_COUNT,)),
        ("pending", EXPERTS, (PENDING_COUNT,)),
    ],
    align=True,
)
"""All zeros is a new UE."""

CELL_STATE = np.dtype(
    [
        ("track_count", np.int64),
        ("track_stride", np.int64),  # only every n-th track is logged
        ("log_length", np.int64),
        ("forecast_count", np.int64),
        ("horizon_s", np.float64),  # a running mean
        ("weight", np.float64),  # a running mean of the site model's share of a forecast
        ("is_trusted", np.bool_),  # not suspended, and some context has trust
        ("detector", CHANGE_DETECTOR),
        ("scores", SCORE, (CONTEXT_COUNT,)),
        ("neighbours", NEIGHBOURS),  # scratch space
        ("experts", EXPERTS),  # likewise
    ],
    align=True,
)

LEARNED_FIELDS = (
    "track_count", "forecast_count", "horizon_s", "weight", "is_trusted", "detector", "scores",
)  # fmt: skip
"""The fields of CELL_STATE that are stored with a model."""
