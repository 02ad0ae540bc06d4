"""The RAN function definition of E2SM-RC, which lists the services that a node offers."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from xapp.e2.rc.per import (
    Fields,
    Integer,
    ListOf,
    OptionalField,
    PerType,
    Text,
    UnboundedInteger,
)

NAME = "E2SM-RC"
OID = "1.3.6.1.4.1.53148.1.1.2.3"

MESSAGE_COPY_STYLE, UE_INFORMATION_STYLE, ON_DEMAND_STYLE = 1, 4, 5
RRC_MESSAGE_PARAMETER, UE_ID_PARAMETER = 3, 4
RRC_STATE_PARAMETER = 202
UE_CONTEXT_PARAMETER = 1
BEAMFORMING_STYLE, GRID_OF_BEAMS_ACTION, BEAM_INDEX_PARAMETER = 10, 2, 46

NUMBER = UnboundedInteger()
SHORT_ID = Integer(1, 65535, is_extensible=True)
PARAMETER_ID = Integer(1, (1 << 32) - 1, is_extensible=True)

_NAME = Text(150)
_PARAMETER = Fields(id=PARAMETER_ID, name=_NAME)
_PARAMETERS = OptionalField(ListOf(_PARAMETER))
_ACTION = Fields(id=SHORT_ID, name=_NAME, parameters=_PARAMETERS)


def _create_style_list(**fields: PerType | OptionalField) -> ListOf:
    return ListOf(Fields(style=NUMBER, name=_NAME, **fields), max_count=63)


_TRIGGERS = Fields(
    styles=_create_style_list(format=NUMBER),
    l2_parameters=_PARAMETERS,
    call_processes=OptionalField(
        ListOf(Fields(id=SHORT_ID, name=_NAME, breakpoints=ListOf(_ACTION)))
    ),
    ue_parameters=_PARAMETERS,
    cell_parameters=_PARAMETERS,
)
_REPORT_STYLES = _create_style_list(
    trigger_style=NUMBER,
    action_format=NUMBER,
    header_format=NUMBER,
    message_format=NUMBER,
    parameters=_PARAMETERS,
)
_INSERT_STYLES = _create_style_list(
    trigger_style=NUMBER,
    action_format=NUMBER,
    indications=OptionalField(ListOf(_ACTION)),
    header_format=NUMBER,
    message_format=NUMBER,
    call_process_format=NUMBER,
)
_CONTROL_STYLES = _create_style_list(
    actions=OptionalField(ListOf(_ACTION)),
    header_format=NUMBER,
    message_format=NUMBER,
    call_process_format=OptionalField(NUMBER),
    outcome_format=NUMBER,
    outcome_parameters=OptionalField(ListOf(_PARAMETER, max_count=255)),
)
_POLICY_ACTION = Fields(
    id=SHORT_ID, name=_NAME, format=NUMBER, parameters=_PARAMETERS, conditions=_PARAMETERS
)
_POLICY_STYLES = _create_style_list(
    trigger_style=NUMBER, actions=OptionalField(ListOf(_POLICY_ACTION))
)
DEFINITION = Fields(
    name=Fields(short=_NAME, oid=Text(1000), description=_NAME, instance=OptionalField(NUMBER)),
    triggers=OptionalField(_TRIGGERS),
    reports=OptionalField(Fields(styles=_REPORT_STYLES)),
    inserts=OptionalField(Fields(styles=_INSERT_STYLES)),
    controls=OptionalField(Fields(styles=_CONTROL_STYLES)),
    policies=OptionalField(Fields(styles=_POLICY_STYLES)),
)


class RcCapabilities(NamedTuple):
    reports: Mapping[int, frozenset[int]]
    """The parameter ids of each REPORT style."""
    has_beam_control: bool
    """Whether CONTROL style 10, action 2 lists the beam index."""

    def can_report(self, style: int, parameter: int) -> bool:
        return parameter in self.reports.get(style, ())


@lru_cache(maxsize=64)
def decode_capabilities(definition: bytes) -> RcCapabilities:
    """Raises `MalformedError`. Format numbers are ignored, because FlexRIC counts them from 0."""
    value = DEFINITION.decode(definition)
    reports = {
        style["style"]: _get_parameter_ids(style)
        for style in value.get("reports", {}).get("styles", ())
    }
    has_beam_control = any(
        (style["style"], action["id"]) == (BEAMFORMING_STYLE, GRID_OF_BEAMS_ACTION)
        and BEAM_INDEX_PARAMETER in _get_parameter_ids(action)
        for style in value.get("controls", {}).get("styles", ())
        for action in style.get("actions", ())
    )
    return RcCapabilities(reports, has_beam_control)


def _get_parameter_ids(item: dict[str, Any]) -> frozenset[int]:
    return frozenset(parameter["id"] for parameter in item.get("parameters", ()))
