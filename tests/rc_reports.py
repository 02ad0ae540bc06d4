"""E2SM-RC indications as a gNB would send them, and the beams in the controls."""

import math

import numpy as np

from e2sim.node import rc_encoder
from xapp.e2 import e2ap
from xapp.e2.rc import rrc
from xapp.e2.rc.definition import OID
from xapp.e2.service_model import RanFunction

BEAM_COUNT = 32
BEAM_GRIDS = [{"columns": BEAM_COUNT}]
_HEADER = bytes.fromhex("080000")


def create_rc_function(has_beam_control=True):
    return RanFunction(3, rc_encoder.encode_function_definition(has_beam_control), 1, OID)


def encode_rc_indication(message):
    return e2ap.encode_indication(e2ap.Indication(e2ap.Request(123, 7, 3), 1, _HEADER, message))


def encode_beam_report(ue, position):
    """The four strongest beams of one path at the fractional beam `position`. `ue` may be None."""
    gain = np.sinc(np.arange(BEAM_COUNT) - position) ** 2 + 1e-4
    beams = np.argsort(-gain)[:4].tolist()
    rsrp = [round(80 + 10 * math.log10(gain[beam])) for beam in beams]
    rrc_message = rrc.encode_measurement_report(beams, rsrp, use_csi_rs=False)
    ue_id = None if ue is None else rc_encoder.create_ue_id(ue)
    return encode_rc_indication(rc_encoder.encode_message_copy(rrc_message, ue_id))


def encode_state_change(ue, is_connected):
    message = rc_encoder.encode_state_change(rc_encoder.create_ue_id(ue), is_connected)
    return encode_rc_indication(message)


def decode_beam_control(pdu):
    """The UE, and its beam or None for a release."""
    control = e2ap.decode_control_request(pdu)
    return rc_encoder.decode_beam_control(control.header, control.message)


def encode_outcome(control_pdu, cause=None):
    request = e2ap.decode_control_request(control_pdu).request
    return e2ap.encode_control_outcome(e2ap.ControlOutcome(request, cause=cause))
