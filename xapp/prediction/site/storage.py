"""The stored form of site models, for files and for SDL.

Version 1, little-endian: `BEAMSITE`, u16 version, u32 cell count, the cells, and the CRC-32 of all
before it. A cell is a _CELL_HEADER, its name in UTF-8, its EXAMPLE records, and then as f32 the
SVR's vectors, coefficients and intercepts. Examples are in FEATURE_UNITS, at LAGS_S.
"""

import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from xapp.arrays import Records
from xapp.errors import MalformedError, NewerVersionError
from xapp.prediction.site.change import CHANGE_DETECTOR
from xapp.prediction.site.features import FEATURE_COUNT, MAX_LAG_S
from xapp.prediction.site.fusion import CONTEXT_COUNT, SCORE
from xapp.prediction.site.memory import EXAMPLE, MAX_EXAMPLES, build_memory
from xapp.prediction.site.model import SiteModel
from xapp.prediction.site.regression import MAX_SUPPORT_VECTORS, Regression
from xapp.prediction.site.state import LEARNED_FIELDS
from xapp.prediction.site.training import Predictors
from xapp.radio.simd import LANES

VERSION = 1
MAGIC = b"BEAMSITE"

_HEADER = struct.Struct("<8sHI")
_CHECKSUM = struct.Struct("<I")
_CELL_HEADER = np.dtype(
    [
        ("name_length", "<u4"),
        ("example_count", "<u4"),
        ("vector_count", "<u4"),
        ("svr_lag_s", "<f8"),
        ("track_count", "<i8"),
        ("forecast_count", "<i8"),
        ("horizon_s", "<f8"),
        ("weight", "<f8"),
        ("is_trusted", "?"),
        ("detector", CHANGE_DETECTOR),
        ("scores", SCORE, (CONTEXT_COUNT,)),
    ]
)
_MAX_MAGNITUDE = 1e5  # of any stored feature, residual, coefficient or score
_MAX_COUNT = 1 << 60


def encode_site_models(models: Mapping[str, SiteModel]) -> bytes:
    parts = [_HEADER.pack(MAGIC, VERSION, len(models))]
    for name, model in models.items():
        (memory, regression), header = model.predictors, np.zeros(1, _CELL_HEADER)
        for field in LEARNED_FIELDS:
            header[field] = model.state[field]
        header["name_length"], header["example_count"] = len(name.encode()), len(memory.examples)
        header["vector_count"], header["svr_lag_s"] = regression.vectors.shape[1], regression.lag_s
        parts += [header.tobytes(), name.encode(), memory.examples.view(np.uint8).tobytes()]
        parts += [array.astype("<f4").tobytes() for array in regression[1:]]
    data = b"".join(parts)
    return data + _CHECKSUM.pack(zlib.crc32(data))


def is_newer_version(data: bytes) -> bool:
    has_header = len(data) >= _HEADER.size and data.startswith(MAGIC)
    return has_header and _HEADER.unpack_from(data)[1] > VERSION


def decode_site_models(data: bytes) -> dict[str, SiteModel]:
    """Raises `MalformedError`, or its subclass `NewerVersionError`."""
    if len(data) < _HEADER.size + _CHECKSUM.size or not data.startswith(MAGIC):
        raise MalformedError("not a site model of beam-xapp")
    _, version, cell_count = _HEADER.unpack_from(data)
    if version != VERSION:
        error_type = NewerVersionError if version > VERSION else MalformedError
        raise error_type(f"site model version {version} is not supported, only {VERSION}")
    body = memoryview(data)[: -_CHECKSUM.size]
    if _CHECKSUM.pack(zlib.crc32(body)) != data[-_CHECKSUM.size :]:
        raise MalformedError("the site model is truncated or damaged: its CRC-32 does not match")
    reader = _ArrayReader(body[_HEADER.size :])
    return dict(_decode_cell(reader) for _ in range(cell_count))


class _ArrayReader:
    def __init__(self, data: memoryview) -> None:
        self._data = data

    def read_array(self, dtype: Any, count: int) -> Records:
        size = np.dtype(dtype).itemsize * count
        if size > len(self._data):
            raise MalformedError("the site model is shorter than its header declares")
        chunk, self._data = self._data[:size], self._data[size:]
        array: Records = np.frombuffer(chunk, np.uint8).copy().view(dtype)
        return array


def _decode_cell(reader: _ArrayReader) -> tuple[str, SiteModel]:
    header = reader.read_array(_CELL_HEADER, 1)[0]
    example_count, vector_count = int(header["example_count"]), int(header["vector_count"])
    if example_count > MAX_EXAMPLES or vector_count > MAX_SUPPORT_VECTORS or vector_count % LANES:
        raise MalformedError(
            f"the site model has invalid sizes: {example_count} examples, {vector_count} vectors"
        )
    name = reader.read_array(np.uint8, int(header["name_length"])).tobytes()
    examples = reader.read_array(EXAMPLE, example_count)
    regression = Regression(
        float(header["svr_lag_s"]),
        reader.read_array("<f4", FEATURE_COUNT * vector_count).reshape(FEATURE_COUNT, -1),
        reader.read_array("<f4", 2 * vector_count).reshape(2, -1),
        reader.read_array("<f4", 2),
    )
    _check_values(header, examples, regression)
    model = SiteModel()
    model.restore(Predictors(build_memory(examples), regression), header)
    return name.decode(errors="replace"), model


def _check_values(header: Any, examples: Records, regression: Regression) -> None:
    scores = header["scores"]
    arrays = examples["features"], *regression[1:], scores["loss"], scores["gain"], scores["gain2"]
    if not (
        all((np.abs(array) < _MAX_MAGNITUDE).all() for array in arrays)
        and not (np.abs(examples["residual_deg"]) > _MAX_MAGNITUDE).any()
        and min(scores["loss"].min(), scores["gain2"].min()) >= 0
        and (regression.lag_s == 0 or 1e-3 < regression.lag_s <= MAX_LAG_S)
        and all(abs(value) < _MAX_COUNT for value in header["detector"].item())
        and header["detector"]["search_count"] >= 0
        and all(0 <= header[name] < _MAX_COUNT for name in ("track_count", "forecast_count"))
        and all(0 <= header[name] < _MAX_MAGNITUDE for name in ("horizon_s", "weight"))
    ):
        raise MalformedError("the site model holds a value that is out of range")
