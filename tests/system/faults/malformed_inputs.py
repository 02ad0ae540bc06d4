"""Generators of messages that are malformed by construction, independently of our decoders."""

import json
import math

import numpy as np

from xapp.control.policy import POLICY_TYPE_ID
from xapp.e2 import e2ap
from xapp.e2.beam import codec
from xapp.e2.beam import e2sm_beam_pb2 as pb
from xapp.e2.beam.records import BEAM, SOUNDING

NOT_FINITE = (math.nan, math.inf, -math.inf)
INVALID_SOUNDING_VALUES = {
    "time_s": (*NOT_FINITE, 1e300),
    "aoa_deg": (*NOT_FINITE, 90.5, -1e30),
    "wlr_deg": (*NOT_FINITE, 1e6),
    "wlr_rate_dps": NOT_FINITE,
    "wlr_mse_deg2": (*NOT_FINITE, -1),
    "paths": (5, 255),
    "scan": (5, 255),
    "confidence": (101, 255),
}
INVALID_BEAM_VALUES = {
    "basis_s": (*NOT_FINITE, 1e9),
    "aoa_deg": (*NOT_FINITE, 90.5, -1e30),
    "rate_dps": NOT_FINITE,
    "accel_dps2": NOT_FINITE,
    "sigma_deg": (*NOT_FINITE, -1),
    "horizon_s": (*NOT_FINITE, -1),
    "life_s": (*NOT_FINITE, 0, 1e6),
    "correctable": (2, 255),
}


def corrupt_pdu(rng, pdu):
    """Truncate or extend `pdu`, change its IE count, or replace it by random bytes."""
    count_offset = 6 if pdu[3] < 128 else 7
    return rng.choice(
        [
            pdu[: rng.randrange(1, len(pdu))],
            pdu + rng.randbytes(rng.choice([1, 2, 50, 9000])),
            pdu[:count_offset] + bytes([rng.randrange(20, 256)]) + pdu[count_offset + 1 :],
            b"\x60" + rng.randbytes(rng.randrange(200)),  # an invalid PDU choice index
        ]
    )


def _corrupt_protobuf(rng, data):
    return rng.choice(
        [
            data + b"\x7a\x40" + rng.randbytes(rng.randrange(64)),  # a field that runs past the end
            data + b"\x78" + b"\xff" * rng.randrange(1, 30),  # an unterminated varint
            data + b"\x7f",  # an invalid wire type
            b"\x7b" * rng.choice([1, 50, 2000]) + data,  # unterminated groups
        ]
    )


def _corrupt_header(rng, header):
    """The last value of a field wins, and the version is field 1."""
    other_version = header + bytes([8, rng.choice([0, 2, 3, 127])])
    return rng.choice([other_version, _corrupt_protobuf(rng, header)])


def _set_invalid_value(rng, records, values):
    records, field = records.copy(), rng.choice(list(values))
    records[field] = rng.choice(values[field])
    return records


def _append_partial_record(rng, records, dtype):
    return np.frombuffer(records.tobytes() + rng.randbytes(rng.randrange(1, dtype.itemsize)), "u1")


def corrupt_indication(rng, pdu):
    good = e2ap.decode_indication(pdu)
    report = codec.decode_report(good.message)
    match rng.randrange(5):
        case 0:
            return corrupt_pdu(rng, pdu)
        case 1:
            return e2ap.encode_indication(good._replace(header=_corrupt_header(rng, good.header)))
        case 2:
            message = _corrupt_protobuf(rng, good.message)
        case 3:
            bad = _set_invalid_value(rng, report.soundings, INVALID_SOUNDING_VALUES)
            message = codec.encode_report(report._replace(soundings=bad))
        case _:
            packed = _append_partial_record(rng, report.soundings, SOUNDING).tobytes()
            message = good.message + pb.Report(soundings=packed).SerializeToString()
    return e2ap.encode_indication(good._replace(message=message))


def corrupt_control(rng, pdu):
    good = e2ap.decode_control_request(pdu)
    content = codec.decode_control(good.message)
    match rng.randrange(5):
        case 0:
            return corrupt_pdu(rng, pdu)
        case 1:
            header = _corrupt_header(rng, good.header)
            return e2ap.encode_control_request(good._replace(header=header))
        case 2:
            message = _corrupt_protobuf(rng, good.message)
        case kind:
            bad = _set_invalid_value(rng, content.beams, INVALID_BEAM_VALUES)
            bad = bad if kind == 3 else _append_partial_record(rng, content.beams, BEAM)
            message = codec.encode_control(content._replace(beams=bad))
    return e2ap.encode_control_request(good._replace(message=message))


def corrupt_frame(rng, good):
    """An RMR frame with another version, or with a length inside that points past its end."""
    offset = rng.choice([54, 58, 246, 250, 254, 258])
    return good[:offset] + rng.randrange(1 << 16, 1 << 32).to_bytes(4) + good[offset + 4 :]


def make_malformed_table(rng):
    """A route table that would delete all routes if its entry count were correct."""
    junk = rng.randbytes(rng.randrange(60)).translate(None, b"\0")
    lines = rng.choices([b"rte|x|y", b"mse|1", b"del|12040|-1", b"mme_ar||", junk], k=4)
    kind = rng.choice([b"newrt", b"updatert", b"meid_map"])
    return b"\n".join([kind + b"|start", *lines, kind + b"|end|%d\n" % rng.randrange(5, 1 << 40)])


def corrupt_json(rng, good):
    """JSON that is truncated, not an object, too deeply nested, or random bytes."""
    text = json.dumps(good).encode()
    return rng.choice(
        [
            text[: rng.randrange(len(text))],
            json.dumps(rng.choice([None, 5, "x", [good], {key: [] for key in good}])).encode(),
            rng.choice([b"[", b'{"a":']) * rng.choice([10, 300, 3000]),
            b"\xff" + rng.randbytes(rng.randrange(100)),
        ]
    )


def make_malformed_policy_request(rng):
    request = {
        "operation": "CREATE",
        "policy_type_id": str(POLICY_TYPE_ID),
        "policy_instance_id": f"bad-{rng.randrange(1 << 30)}",
        "payload": corrupt_json(rng, {"method": "hold"}).decode("latin-1"),
    }
    return rng.choice([json.dumps(request).encode(), corrupt_json(rng, request)])
