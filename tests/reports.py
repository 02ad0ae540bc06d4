"""Indications as a node would send them, and the beams in the answers."""

import numpy as np

from xapp.e2 import e2ap
from xapp.e2.beam import codec
from xapp.e2.beam.records import BEAM, PANEL_SOUNDING, SOUNDING

REQUEST = e2ap.Request(123, 7, 300)


def create_soundings(time_s, angles, rate_dps=0.0, attach=0):
    """One single-path sounding for each `ue: angle`, with an exact WLR."""
    records = np.zeros(len(angles), SOUNDING)
    records["time_s"], records["ue"], records["attach"] = time_s, list(angles), attach
    records["aoa_deg"][:, 0] = records["wlr_deg"] = list(angles.values())
    records["wlr_rate_dps"] = rate_dps
    records["paths"], records["snr_cdb"], records["confidence"] = 1, 2000, 90
    return records


def add_elevations(records, elevation_deg):
    """The same soundings from a planar array."""
    panel = np.zeros(len(records), PANEL_SOUNDING)
    panel[list(SOUNDING.names)] = records
    panel["elevation_deg"][:, 0] = elevation_deg
    return panel


def encode_beam_indication(records, applied=0, age_s=0.0, clock_id=1, epoch=1, period_s=0.01):
    header = codec.encode_report_header(codec.ReportHeader(clock_id, epoch, period_s))
    message = codec.encode_report(codec.Report(records, applied, age_s))
    return e2ap.encode_indication(e2ap.Indication(REQUEST, 1, header, message))


def decode_beams(pdu):
    if pdu is None:
        return np.zeros(0, BEAM)
    return codec.decode_control(e2ap.decode_control_request(pdu).message).beams
