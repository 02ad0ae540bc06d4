"""The faults that a proxy can inject into messages and REST calls."""

import random
import re
from collections import Counter

from tests.system.faults.proxy import encode_e2_frame, read_e2
from xapp.ric.rmr import FrameReader, encode_frame

LATE_S = 0.4
"""Several lifetimes of a control."""


def _drop_message(direction, message, rng):
    pass


def _delay_message(direction, message, rng):
    direction.send_later(LATE_S, message)


def _duplicate_message(direction, message, rng):
    direction.send(message)
    direction.send(message)
    direction.send_later(rng.uniform(0, LATE_S), message)


def _reorder_message(direction, message, rng):
    direction.send_later(rng.uniform(0, LATE_S / 4), message)


def _truncate_payload(direction, message, rng):
    """Send a valid frame that holds a prefix of the payload."""
    if direction.proxy.read is read_e2:
        direction.send(encode_e2_frame(message[4 : rng.randrange(4, len(message))]))
    else:
        (whole,) = FrameReader(Counter()).feed(message)
        part = whole.payload[: rng.randrange(len(whole.payload))]
        direction.send(encode_frame(whole._replace(payload=part), whole.source.encode()))


def _close_mid_frame(direction, message, rng):
    """The connection ends inside the frame."""
    direction.close_connections(message[: rng.randrange(len(message))])


MESSAGE_FAULTS = {
    "drop": _drop_message,
    "delay": _delay_message,
    "duplicate": _duplicate_message,
    "reorder": _reorder_message,
    "truncate": _truncate_payload,
    "disconnect": _close_mid_frame,
}


class MessageFault:
    """Affects the fraction `share` of the messages, in both directions."""

    def __init__(self, name, share=1.0, seed=0):
        self.hit_count = 0
        self._action, self._share, self._rng = MESSAGE_FAULTS[name], share, random.Random(seed)

    def __call__(self, direction, message):
        if self._rng.random() < self._share:
            self.hit_count += 1
            self._action(direction, message, self._rng)
        else:
            direction.send(message)


REST_CALLS = {
    "register": rb"POST /ric/v1/register ",
    "list_nodes": rb"GET /v1/nodeb/states ",
    "read_node": rb"GET /v1/nodeb/gnb",
    "subscribe": rb"POST /ric/v1/subscriptions ",
    "notify": rb"POST /ric/v1/subscriptions/response ",
    "unsubscribe": rb"DELETE /ric/v1/subscriptions/",
    "list_policies": rb"GET /A1-P/",
    "deregister": rb"POST /ric/v1/deregister ",
}


def build_http_response(status, body):
    head = b"HTTP/1.1 %d X\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % (status, len(body)) + body


def _fail_request(direction, request):
    direction.back.send(build_http_response(503, b"{}"))


def _ignore_request(direction, request):
    pass


def _drop_response(direction, request):
    """The call takes effect, but its response is lost."""
    direction.back.muted = True
    direction.send(request)


REST_FAULTS = {"fail": _fail_request, "hang": _ignore_request, "drop_response": _drop_response}


class RestFault:
    """Affects the next attempt at each of `calls`."""

    def __init__(self, name, calls):
        self.pending_calls = set(calls)
        self._action = REST_FAULTS[name]

    def __call__(self, direction, message):
        for call in self.pending_calls:
            if re.match(REST_CALLS[call], message):
                self.pending_calls = self.pending_calls - {call}
                self._action(direction, message)
                return
        direction.send(message)
