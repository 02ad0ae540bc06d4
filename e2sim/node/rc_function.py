"""The node's side of E2SM-RC."""

from e2sim.cell import Cell
from e2sim.e2ap.messages import SubscriptionRequest
from e2sim.node import rc_encoder
from e2sim.node.function import NodeFunction, NodeSubscription, RefusedError
from e2sim.ru.batches import Soundings
from e2sim.ru.grid_unit import GridRadioUnit
from xapp.e2.e2ap import ControlRequest
from xapp.e2.rc import definition as ids
from xapp.e2.service_model import RanFunction

FUNCTION_ID = 3
MAX_LISTED_UES = 200
"""What fits in one PDU of REPORT style 5."""


class RcSubscription(NodeSubscription):
    """Raises `MalformedError` for a request that the node cannot serve."""

    def __init__(self, message: SubscriptionRequest) -> None:
        super().__init__(message, f"a subscriber of {ids.NAME}")
        self.style, self.header = rc_encoder.decode_subscription(
            message.event_trigger, message.actions[0].definition
        )


class RcFunction(NodeFunction[RcSubscription]):
    def __init__(self, cell: Cell) -> None:
        self._settings = cell.scenario.rc
        definition = rc_encoder.encode_function_definition(self._settings.control)
        super().__init__(RanFunction(FUNCTION_ID, definition, 1, ids.OID))
        unit = cell.radio_units["xapp"]
        if not isinstance(unit, GridRadioUnit):
            raise TypeError("E2SM-RC needs a cell whose scenario has e2sm='rc'")
        self._unit = unit
        self._channel = cell.scene.channel
        self._use_csi_rs = cell.scenario.beam_grid.signal == "csi-rs"
        self._attach_by_ue: dict[int, int] = {}

    def add_subscription(self, message: SubscriptionRequest) -> list[bytes]:
        subscription = self.subscriptions[message.request] = RcSubscription(message)
        if subscription.style != ids.ON_DEMAND_STYLE:
            return []
        ue_ids = map(rc_encoder.create_ue_id, list(self._attach_by_ue)[:MAX_LISTED_UES])
        ue_list = rc_encoder.encode_ue_list(ue_ids)
        return [subscription.encode_indication(subscription.header, ue_list)]

    def create_indications(self, soundings: Soundings) -> list[bytes]:
        changes = self._update_connected_ues(soundings)
        messages = [
            (
                ids.UE_INFORMATION_STYLE,
                rc_encoder.encode_state_change(rc_encoder.create_ue_id(ue), state),
            )
            for ue, state in changes
        ]
        messages += [
            (
                ids.MESSAGE_COPY_STYLE,
                rc_encoder.encode_beam_report(ue_index + 1, beams, rsrp_dbm, self._use_csi_rs),
            )
            for ue_index, beams, rsrp_dbm in self._unit.take_reports()
        ]
        return [
            subscription.encode_indication(subscription.header, message)
            for style, message in messages
            for subscription in self.subscriptions.values()
            if subscription.style == style
        ]

    def apply_control(self, request: ControlRequest) -> float | None:
        if not self._settings.control:
            raise RefusedError("action-not-supported", "the node lists no CONTROL style")
        ue, beam = rc_encoder.decode_beam_control(request.header, request.message)
        if beam is not None and not 0 <= beam < self._unit.beam_count:
            detail = f"beam index {beam + 1} is not in 0 to {self._unit.beam_count}"
            raise RefusedError("control-message-invalid", detail)
        if not (ue in self._attach_by_ue and self._unit.force_beam(ue - 1, beam)):
            raise RefusedError("control-failed-to-execute", f"there is no UE {ue}")
        return None

    def _update_connected_ues(self, soundings: Soundings) -> list[tuple[int, bool]]:
        """Return the UE ids that left, and then those that were sounded for the first time."""
        connected, present, attach = self._attach_by_ue, self._channel.present, self._channel.attach
        left = [
            ue for ue, count in connected.items() if not present[ue - 1] or attach[ue - 1] != count
        ]
        for ue in left:
            del connected[ue]
        arrived = [ue for ue in soundings.records["ue"].tolist() if ue not in connected]
        connected |= {ue: int(attach[ue - 1]) for ue in arrived}
        return [(ue, False) for ue in left] + [(ue, True) for ue in arrived]
