from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class EventTrigger(_message.Message):
    __slots__ = ("version", "report_period_ms")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    REPORT_PERIOD_MS_FIELD_NUMBER: _ClassVar[int]
    version: int
    report_period_ms: int
    def __init__(self, version: _Optional[int] = ..., report_period_ms: _Optional[int] = ...) -> None: ...

class ActionDefinition(_message.Message):
    __slots__ = ("version", "owner", "wlr")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    WLR_FIELD_NUMBER: _ClassVar[int]
    version: int
    owner: str
    wlr: Wlr
    def __init__(self, version: _Optional[int] = ..., owner: _Optional[str] = ..., wlr: _Optional[_Union[Wlr, _Mapping]] = ...) -> None: ...

class Wlr(_message.Message):
    __slots__ = ("window", "gamma", "jump_deg")
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    JUMP_DEG_FIELD_NUMBER: _ClassVar[int]
    window: int
    gamma: float
    jump_deg: float
    def __init__(self, window: _Optional[int] = ..., gamma: _Optional[float] = ..., jump_deg: _Optional[float] = ...) -> None: ...

class ReportHeader(_message.Message):
    __slots__ = ("version", "clock_id", "epoch", "period_s", "sounding_budget_s")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CLOCK_ID_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    PERIOD_S_FIELD_NUMBER: _ClassVar[int]
    SOUNDING_BUDGET_S_FIELD_NUMBER: _ClassVar[int]
    version: int
    clock_id: int
    epoch: int
    period_s: float
    sounding_budget_s: float
    def __init__(self, version: _Optional[int] = ..., clock_id: _Optional[int] = ..., epoch: _Optional[int] = ..., period_s: _Optional[float] = ..., sounding_budget_s: _Optional[float] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("soundings", "applied_sequence", "applied_age_s", "elevations")
    SOUNDINGS_FIELD_NUMBER: _ClassVar[int]
    APPLIED_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    APPLIED_AGE_S_FIELD_NUMBER: _ClassVar[int]
    ELEVATIONS_FIELD_NUMBER: _ClassVar[int]
    soundings: bytes
    applied_sequence: int
    applied_age_s: float
    elevations: bytes
    def __init__(self, soundings: _Optional[bytes] = ..., applied_sequence: _Optional[int] = ..., applied_age_s: _Optional[float] = ..., elevations: _Optional[bytes] = ...) -> None: ...

class ControlHeader(_message.Message):
    __slots__ = ("version", "clock_id", "epoch")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CLOCK_ID_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    version: int
    clock_id: int
    epoch: int
    def __init__(self, version: _Optional[int] = ..., clock_id: _Optional[int] = ..., epoch: _Optional[int] = ...) -> None: ...

class Control(_message.Message):
    __slots__ = ("beams", "sequence", "elevations", "next_soundings", "full_scan_ues")
    BEAMS_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    ELEVATIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_SOUNDINGS_FIELD_NUMBER: _ClassVar[int]
    FULL_SCAN_UES_FIELD_NUMBER: _ClassVar[int]
    beams: bytes
    sequence: int
    elevations: bytes
    next_soundings: bytes
    full_scan_ues: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, beams: _Optional[bytes] = ..., sequence: _Optional[int] = ..., elevations: _Optional[bytes] = ..., next_soundings: _Optional[bytes] = ..., full_scan_ues: _Optional[_Iterable[int]] = ...) -> None: ...
