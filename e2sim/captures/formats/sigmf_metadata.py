"""The fields of SigMF's core and spatial namespaces that affect a bearing."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from xapp.validation import Model

type Point = tuple[float, float, float]


def _unwrap_point(value: Any) -> Any:
    """A `cartesian_point` object becomes its coordinates or None. Early drafts had bare lists."""
    return (
        (None if value.get("unknown") else value.get("point")) if isinstance(value, dict) else value
    )


def _unwrap_stream(value: Any) -> Any:
    """A stream is a {"name", "hash"} object or a [name, hash] pair."""
    if isinstance(value, dict):
        return value.get("name")
    return value[0] if isinstance(value, list) and value else value


def _normalise_extensions(value: Any) -> Any:
    """Before version 1.0, the extensions were an object that maps names to versions."""
    return [{"name": name} for name in value] if isinstance(value, dict) else value


class _SigmfObject(Model):
    model_config = ConfigDict(extra="ignore")


class _GeometryFields(_SigmfObject):
    element_geometry: list[Annotated[Point | None, BeforeValidator(_unwrap_point)]] | None = Field(
        default=None, alias="spatial:element_geometry"
    )


class SigmfExtension(_SigmfObject):
    name: str
    optional: bool = True


class SigmfGlobal(_GeometryFields):
    datatype: str = Field(alias="core:datatype")
    channel_count: int = Field(default=1, alias="core:num_channels", ge=1)
    sample_rate_hz: float | None = Field(default=None, alias="core:sample_rate", gt=0)
    offset: int = Field(default=0, alias="core:offset", ge=0)
    dataset: str | None = Field(default=None, alias="core:dataset")
    trailing_bytes: int = Field(default=0, alias="core:trailing_bytes", ge=0)
    sha512: str | None = Field(default=None, alias="core:sha512")
    extensions: Annotated[list[SigmfExtension], BeforeValidator(_normalise_extensions)] = Field(
        default=[], alias="core:extensions"
    )
    channel_index: int | None = Field(default=None, alias="spatial:channel_index", ge=0)


class SigmfBearing(_SigmfObject):
    azimuth: float = 0.0


class SigmfCalibration(_SigmfObject):
    bearing: SigmfBearing = SigmfBearing()


class SigmfSegment(_GeometryFields):
    sample_start: int = Field(default=0, alias="core:sample_start", ge=0)
    global_index: int | None = Field(default=None, alias="core:global_index")
    time: datetime | None = Field(default=None, alias="core:datetime")
    frequency_hz: float | None = Field(default=None, alias="core:frequency")
    header_bytes: int = Field(default=0, alias="core:header_bytes", ge=0)
    phase_offset_deg: float | list[float] = Field(default=0.0, alias="spatial:phase_offset")
    calibration: SigmfCalibration | None = Field(default=None, alias="spatial:calibration")


class SigmfMetadata(_SigmfObject):
    header: SigmfGlobal = Field(alias="global")
    segments: list[SigmfSegment] = Field(default=[], alias="captures")


class SigmfCollection(_GeometryFields):
    stream_names: list[Annotated[str, BeforeValidator(_unwrap_stream)]] = Field(
        alias="core:streams", min_length=1
    )
