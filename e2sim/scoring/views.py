"""The state of a cell's UEs in one slot, for display."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from e2sim.ru.arms import Arm
from e2sim.ru.beam_power import BeamPowerMeter
from e2sim.ru.radio_unit import RadioUnit
from e2sim.ru.track import SteeringSource, fill_forecasts
from e2sim.scene.channel_model import ChannelModel
from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import SlotBatch
from e2sim.scoring.metrics import compute_gains_db
from xapp.arrays import FloatArray
from xapp.radio.scan import Scan

_SOURCE_NAMES = np.array([source.name.lower() for source in SteeringSource])
_SCAN_NAMES = np.array([scan.name.lower() for scan in Scan])


@dataclass(frozen=True, slots=True)
class UeView:
    """A UE in the latest slot. `None` is an unknown value."""

    label: str
    ue: int
    attach: int
    x_m: float
    """Along the array, towards positive angles."""
    y_m: float
    """Along broadside."""
    drop_m: float
    """The array's height above the UE: 0 on a trace or a route of angles."""
    blocked: bool
    true_deg: float
    measured_deg: float | None
    """The strongest path of the newest sounding that had one."""
    forecast_deg: float | None
    """The valid control, as the xApp sent it."""
    steered_deg: float
    true_elevation_deg: float | None
    """`None` on a line array, as are the next three."""
    measured_elevation_deg: float | None
    forecast_elevation_deg: float | None
    steered_elevation_deg: float | None
    source: str
    """The name of a `SteeringSource`, in lower case."""
    tapered: bool
    scan: str
    """`full`, `windowed`, or the cause of a fallback: `low_confidence`, `jump` or `residual`."""
    scan_centre_deg: float | None
    """The steered angle at the newest scan, about which a windowed scan searches."""
    confidence: float
    window: int
    """The length of the WLR's window, in soundings."""
    rsrp_loss_db: dict[str, float]
    """By arm."""
    gain_db: dict[str, float]
    """A matched beam's array gain towards the true angle, by arm."""
    snr_db: float | None
    """What the beam achieved at the newest sounding, as are the next two."""
    sinr_db: float | None
    throughput_mbps: float | None


def _replace_nan(values: FloatArray) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def _transpose_arms(values: Mapping[Arm, FloatArray]) -> list[dict[str, float]]:
    rows = zip(*(column.tolist() for column in values.values()), strict=True)
    return [dict(zip(values, row, strict=True)) for row in rows]


def collect_ue_columns(
    scenario: Scenario,
    meter: BeamPowerMeter,
    channel: ChannelModel,
    slots: SlotBatch,
    units: Mapping[Arm, RadioUnit],
) -> dict[str, list[Any]]:
    """A JSON-compatible list for each field of `UeView`, from a batch of one slot."""
    ue_indices, monitor = slots.ue_indices, units["xapp"].monitor
    aims = {arm: unit.compute_aims(slots) for arm, unit in units.items()}
    monitor.select_tapers(ue_indices, aims["xapp"])
    aim, tracks = aims["xapp"][0], units["xapp"].steering.tracks[ue_indices]
    positions, forecast_deg = channel.get_positions(ue_indices), np.empty((2, len(ue_indices)))
    fill_forecasts(tracks, float(slots.time_s[0]), forecast_deg)
    geometry = scenario.array.geometry
    losses_db = meter.compute_rsrp_loss_db(slots.paths, list(aims.values()))[:, 0]
    measured = np.where(tracks["window_length"], 0.0, np.nan)  # added to hide unknown values
    vertical = 0.0 if geometry.rows > 1 else np.nan
    return {
        "label": [channel.labels[ue_index] for ue_index in ue_indices.tolist()],
        "ue": (ue_indices + 1).tolist(),
        "attach": channel.attach[ue_indices].tolist(),
        "x_m": positions.x_m.tolist(),
        "y_m": positions.y_m.tolist(),
        "drop_m": positions.drop_m.tolist(),
        "blocked": positions.blocked.tolist(),
        "true_deg": slots.paths.true_deg[0].tolist(),
        "measured_deg": _replace_nan(tracks["measured_deg"] + measured),
        "forecast_deg": _replace_nan(forecast_deg[0]),
        "steered_deg": aim["aoa_deg"].tolist(),
        "true_elevation_deg": _replace_nan(slots.paths.true_elevation_deg[0] + vertical),
        "measured_elevation_deg": _replace_nan(
            tracks["measured_elevation_deg"] + measured + vertical
        ),
        "forecast_elevation_deg": _replace_nan(forecast_deg[1] + vertical),
        "steered_elevation_deg": _replace_nan(aim["elevation_deg"] + vertical),
        "source": _SOURCE_NAMES[aim["source"]].tolist(),
        "tapered": aim["tapered"].tolist(),
        "scan": _SCAN_NAMES[tracks["scan"]].tolist(),
        "scan_centre_deg": _replace_nan(tracks["centre_deg"]),
        "confidence": tracks["confidence"].tolist(),
        "window": tracks["window_length"].tolist(),
        "rsrp_loss_db": _transpose_arms(dict(zip(aims, losses_db, strict=True))),
        "gain_db": _transpose_arms(
            {arm: compute_gains_db(geometry, slots.paths, aims[arm])[0] for arm in aims}
        ),
        "snr_db": _replace_nan(monitor.snr_db[ue_indices]),
        "sinr_db": _replace_nan(monitor.sinr_db[ue_indices]),
        "throughput_mbps": _replace_nan(monitor.throughput_mbps[ue_indices]),
    }
