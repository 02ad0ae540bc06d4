"""The E2AP Cause: a choice of group, then an enumeration within it."""

from xapp.errors import MalformedError

type Cause = tuple[str, str]
"""The group and the value, by their ASN.1 names."""

CAUSES = {
    "ricRequest": (
        "ran-function-id-invalid",
        "action-not-supported",
        "excessive-actions",
        "duplicate-action",
        "duplicate-event-trigger",
        "function-resource-limit",
        "request-id-unknown",
        "inconsistent-action-subsequent-action-sequence",
        "control-message-invalid",
        "ric-call-process-id-invalid",
        "control-timer-expired",
        "control-failed-to-execute",
        "system-not-ready",
        "unspecified",
    ),
    "ricService": ("ran-function-not-supported", "excessive-functions", "ric-resource-limit"),
    "e2Node": ("e2node-component-unknown",),
    "transport": ("unspecified", "transport-resource-unavailable"),
    "protocol": (
        "transfer-syntax-error",
        "abstract-syntax-error-reject",
        "abstract-syntax-error-ignore-and-notify",
        "message-not-compatible-with-receiver-state",
        "semantic-error",
        "abstract-syntax-error-falsely-constructed-message",
        "unspecified",
    ),
    "misc": ("control-processing-overload", "hardware-failure", "om-intervention", "unspecified"),
}


def encode_cause(cause: Cause) -> bytes:
    """The bits are: no extension, 3 for the group, no extension, and the fewest for the value."""
    group, name = cause
    width = (len(CAUSES[group]) - 1).bit_length()
    bits = list(CAUSES).index(group) << 12 | CAUSES[group].index(name) << (11 - width)
    return bits.to_bytes(2)[: 1 if width <= 3 else 2]


_CAUSE_BY_ENCODING = {encode_cause((g, name)): (g, name) for g in CAUSES for name in CAUSES[g]}


def decode_cause(value: bytes) -> Cause:
    """A cause that a later E2AP version added is returned as misc, unspecified."""
    if value in _CAUSE_BY_ENCODING:
        return _CAUSE_BY_ENCODING[value]
    if value and value[0] & 0x88:
        return "misc", "unspecified"
    raise MalformedError(f"{value[:4].hex()} is not an E2AP cause")
