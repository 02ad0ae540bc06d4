"""Selection of a service model from the RAN functions of a node."""

from collections.abc import Iterable

from xapp.e2.beam import codec as beam
from xapp.e2.rc import definition as rc
from xapp.e2.service_model import RanFunction, UnsupportedNodeError
from xapp.errors import MalformedError


def select_function(functions: Iterable[RanFunction]) -> RanFunction:
    """Return E2SM-BEAM if the node offers it, else E2SM-RC. Raises `UnsupportedNodeError`."""
    reasons = []
    for function in sorted(functions, key=lambda f: f.oid != beam.OID):
        if function.oid in (beam.OID, rc.OID):
            if (reason := _explain_unsupported(function)) is None:
                return function
            reasons.append(reason)
    absent = f"it does not offer {beam.NAME} (OID {beam.OID}) or {rc.NAME} (OID {rc.OID})"
    raise UnsupportedNodeError("; ".join(reasons[:4]) or absent)


def _explain_unsupported(function: RanFunction) -> str | None:
    if function.oid == beam.OID:
        if function.revision == beam.VERSION:
            return None
        return (
            f"it offers {beam.NAME} version {function.revision}, "
            f"and only version {beam.VERSION} is supported"
        )
    try:
        capabilities = rc.decode_capabilities(function.definition)
    except MalformedError as error:
        return f"its {rc.NAME} function definition is malformed: {error}"
    if capabilities.can_report(rc.MESSAGE_COPY_STYLE, rc.RRC_MESSAGE_PARAMETER):
        return None
    return f"its {rc.NAME} function cannot copy RRC messages (REPORT style 1, parameter 3)"
