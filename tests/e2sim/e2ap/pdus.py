"""What an xApp would send to a node."""

import numpy as np

from e2sim.e2ap.messages import Action, SubscriptionRequest
from e2sim.node.beam_function import FUNCTION_ID
from xapp.e2 import e2ap
from xapp.e2.beam import codec
from xapp.e2.beam.records import BEAM

CLOCK = 99


def create_subscription(instance_id=1, period_ms=10, owner="test", wlr=None):
    action = Action(1, "report", codec.encode_action_definition(codec.ActionDefinition(owner, wlr)))
    request = e2ap.Request(123, instance_id, FUNCTION_ID)
    return SubscriptionRequest(request, codec.encode_event_trigger(period_ms), (action,))


def encode_control(
    cell, aoa_deg, *, sequence=1, epoch=1, clock_id=CLOCK, function_id=FUNCTION_ID, **beam
):
    """The PDU that holds the first UE's beam at `aoa_deg`."""
    ue = cell.get_ue_views()[0]
    fields = {"ue": ue.ue, "attach": ue.attach, "basis_s": cell.time_s, "life_s": 5, **beam}
    beams = np.zeros(1, BEAM)
    for name, value in {**fields, "aoa_deg": aoa_deg}.items():
        beams[name] = value
    return e2ap.encode_control_request(
        e2ap.ControlRequest(
            e2ap.Request(123, 1, function_id),
            codec.encode_control_header(codec.ControlHeader(clock_id, epoch)),
            codec.encode_control(codec.Control(beams, sequence)),
            sequence.to_bytes(4),
        )
    )
