"""RMR, the RIC's message router: its frames, its route tables and two back ends."""

from xapp.net.address import Address
from xapp.ric.rmr.endpoint import Endpoint
from xapp.ric.rmr.frame import FrameReader, encode_frame
from xapp.ric.rmr.message import NO_SUBSCRIPTION, Message, Origin, RmrType
from xapp.ric.rmr.routes import RouteTable

__all__ = [
    "NO_SUBSCRIPTION",
    "Address",
    "Endpoint",
    "FrameReader",
    "Message",
    "Origin",
    "RmrType",
    "RouteTable",
    "encode_frame",
]
