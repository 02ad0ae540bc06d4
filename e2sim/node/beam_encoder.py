"""Conversion between the O-RU's batches and the packed records of E2SM-BEAM."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from e2sim.ru.batches import BEAM_CONTROL, BeamControls, Soundings
from xapp.arrays import Records
from xapp.e2.beam import codec
from xapp.e2.beam.records import (
    MAX_PANEL_SOUNDINGS_PER_REPORT,
    MAX_SOUNDINGS_PER_REPORT,
    PANEL_SOUNDING,
    SOUNDING,
    UNKNOWN_CDB,
)
from xapp.jit import jit_no_alloc
from xapp.radio.measurements import MAX_PATHS

_MAX_LEVEL_DB = 300.0


def encode_report_messages(
    soundings: Soundings, applied_sequence: int, applied_age_s: float
) -> Iterator[bytes]:
    """Yield the indication messages that carry `soundings`. An empty batch gives one."""
    limit = MAX_PANEL_SOUNDINGS_PER_REPORT if soundings.has_elevation else MAX_SOUNDINGS_PER_REPORT
    for part in split_report(pack_soundings(soundings), limit):
        yield codec.encode_report(codec.Report(part, applied_sequence, applied_age_s))


def pack_soundings(soundings: Soundings) -> Records:
    """Return one SOUNDING or PANEL_SOUNDING record for each row."""
    packed = np.zeros(len(soundings), PANEL_SOUNDING if soundings.has_elevation else SOUNDING)
    _fill_soundings(soundings.records, packed)
    if soundings.has_elevation:
        packed["elevation_deg"] = np.nan_to_num(soundings.records["elevation_deg"])
    return packed


def split_report(soundings: Records, limit: int) -> Iterator[Records]:
    """Split time-ordered records into time-ordered parts of at most `limit` rows.

    The parts divide the UEs, so that each UE gets one control, made from its newest sounding.
    Only a UE with more than `limit` soundings is split by time.
    """
    if len(soundings) <= limit:
        yield soundings
        return
    order = np.argsort(soundings["ue"], kind="stable")
    ues = soundings["ue"][order]
    start = 0
    while start < len(ues):
        end = start + limit
        if end < len(ues) and ues[end] != ues[start]:
            end = int(ues.searchsorted(ues[end]))
        yield soundings.take(np.sort(order[start:end]))
        start = end


def unpack_control(control: codec.Control) -> BeamControls:
    """Convert a decoded control, with its optional fields."""
    records = np.zeros(len(control.beams), BEAM_CONTROL)
    _fill_controls(control.beams, records)
    if control.elevations is not None:
        records["elevation_deg"] = control.elevations["elevation_deg"]
        for name in "rate_dps", "accel_dps2", "sigma_deg":
            records[f"elevation_{name}"] = control.elevations[name]
    if control.next_soundings_s is not None:
        records["next_sounding_s"] = records["basis_s"] + control.next_soundings_s
    if control.full_scan_ues:
        records["full_scan"] = np.isin(records["ue"], control.full_scan_ues)
    return BeamControls(records, has_elevation=control.elevations is not None)


def load_encoder_kernels(has_elevation: bool) -> None:
    """Compile or load the kernels, so that no report or control waits for them."""
    pack_soundings(replace(Soundings.concatenate([]), has_elevation=has_elevation))
    unpack_control(codec.decode_control(b""))


@jit_no_alloc
def _convert_to_cdb(level_db: float) -> int:
    if math.isnan(level_db):
        return UNKNOWN_CDB
    return round(100 * min(max(level_db, -_MAX_LEVEL_DB), _MAX_LEVEL_DB))


@jit_no_alloc
def _fill_soundings(results: Records, soundings: Records) -> None:
    for row in range(len(results)):
        result, sounding = results[row], soundings[row]
        sounding.time_s, sounding.ue, sounding.attach = result.time_s, result.ue, result.attach
        sounding.paths, sounding.scan = result.path_count, result.scan
        sounding.confidence = round(100 * result.confidence)
        for path in range(MAX_PATHS):
            is_present = path < result.path_count
            sounding.aoa_deg[path] = result.aoa_deg[path] if is_present else 0.0
            sounding.snr_cdb[path] = _convert_to_cdb(result.snr_db[path] if is_present else np.nan)
        sounding.wlr_deg, sounding.wlr_rate_dps = result.wlr_deg, result.wlr_rate_dps
        sounding.wlr_mse_deg2 = result.wlr_mse_deg2
        sounding.beam_snr_cdb = _convert_to_cdb(result.beam_snr_db)
        sounding.beam_sinr_cdb = _convert_to_cdb(result.beam_sinr_db)


@jit_no_alloc
def _fill_controls(beams: Records, controls: Records) -> None:
    for row in range(len(beams)):
        beam, control = beams[row], controls[row]
        control.ue, control.attach, control.correctable = beam.ue, beam.attach, beam.correctable
        control.basis_s, control.horizon_s = beam.basis_s, beam.horizon_s
        control.life_s = beam.life_s
        control.aoa_deg, control.rate_dps = beam.aoa_deg, beam.rate_dps
        control.accel_dps2, control.sigma_deg = beam.accel_dps2, beam.sigma_deg
