"""Locating the recordings in a SigMF file pair, collection or archive.

The sigmf library decodes and hashes the samples. It reads only one recording per archive and one
header per dataset, so this module gives it the byte ranges.
"""

import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from pydantic_core import from_json
from sigmf import hashing, sigmffile

from e2sim.captures.capture import check_unpacked_size
from e2sim.captures.formats.sigmf_metadata import (
    Point,
    SigmfCollection,
    SigmfMetadata,
    SigmfSegment,
)
from xapp.arrays import ComplexArray
from xapp.errors import InputError
from xapp.files.registry import register_inputs
from xapp.files.text import read_json_object

MAX_METADATA_BYTES = 64 << 20
_META, _DATA, _COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf-collection"
_KNOWN_EXTENSIONS = {
    "spatial",
    "antenna",
    "capture_details",
    "signal",
    "traceability",
    "adsb",
    "wifi",
}
"""The specification's own extensions. Only `spatial` affects a bearing."""


@dataclass(frozen=True, slots=True)
class _ByteRange:
    path: Path
    offset: int
    size: int


class _FileStore:
    """Files by name: on disk, or else the `members` of an archive."""

    def __init__(self, path: Path, members: dict[str, _ByteRange] | None = None) -> None:
        self.path, self._members = path, members

    def find_file(self, name: str) -> _ByteRange | None:
        if self._members is not None:
            return self._members.get(name)
        register_inputs(path := self.path.parent / name)
        return _ByteRange(path, 0, path.stat().st_size) if path.is_file() else None

    def read_json(self, name: str) -> Any:
        if (member := self.find_file(name)) is None:
            raise InputError(f"{self.path}: {name} is missing")
        if self._members is None:
            return read_json_object(member.path, MAX_METADATA_BYTES)
        if member.size > MAX_METADATA_BYTES:
            raise InputError(
                f"{self.path}: {name} exceeds the limit of {MAX_METADATA_BYTES:,} bytes"
            )
        data = np.fromfile(member.path, np.uint8, member.size, offset=member.offset)
        return from_json(data.tobytes().decode("utf-8-sig"))


class SigmfStream:
    """One recording. Sample indices count from the start of its dataset."""

    def __init__(self, store: _FileStore, meta_name: str) -> None:
        source = str(store.path) if meta_name == store.path.name else f"{store.path}: {meta_name}"
        metadata = SigmfMetadata.validate_input(store.read_json(meta_name), source)
        self.header, self.segments = metadata.header, metadata.segments or [SigmfSegment()]
        self._check_header(source)
        self._data = self._find_dataset(store, meta_name, source)
        self._header_bytes = np.cumsum([segment.header_bytes for segment in self.segments]).tolist()
        fields = {
            "core:datatype": self.header.datatype,
            "core:num_channels": self.header.channel_count,
        }
        self._recording = sigmffile.SigMFFile(global_info=fields)
        sample_bytes = self._recording.get_sample_size() * self.header.channel_count
        payload_bytes = self._data.size - self._header_bytes[-1] - self.header.trailing_bytes
        self.sample_count, excess_bytes = divmod(payload_bytes, sample_bytes)
        # An interrupted file sink can end within a sample. With several channels, the likelier
        # cause is a wrong channel count.
        if self.sample_count < 1 or (excess_bytes and self.header.channel_count > 1):
            raise InputError(
                f"{source}: {payload_bytes:,} bytes are not a positive integer number of samples "
                f"of {self.header.datatype} × core:num_channels {self.header.channel_count}"
            )
        self._recording.set_data_file(
            self._data.path,
            skip_checksum=True,
            offset=self._data.offset,
            size_bytes=payload_bytes - excess_bytes,
        )
        self.segment_starts = self._locate_segments(source)

    def _check_header(self, source: str) -> None:
        if not self.header.datatype.startswith("c"):
            raise InputError(
                f"{source}: expected complex samples, such as cf32_le or ci16_le, "
                f"got core:datatype {self.header.datatype}"
            )
        for extension in self.header.extensions:
            if not extension.optional and extension.name not in _KNOWN_EXTENSIONS:
                raise InputError(
                    f"{source}: core:extensions requires `{extension.name}`, which is not "
                    "supported; if it does not affect the samples, mark it optional"
                )

    def _find_dataset(self, store: _FileStore, meta_name: str, source: str) -> _ByteRange:
        name = meta_name.removesuffix(_META) + _DATA
        declared = self.header.dataset and _resolve_sibling(meta_name, self.header.dataset)
        # A renamed or archived recording can have a stale core:dataset.
        data = (declared and store.find_file(declared)) or store.find_file(name)
        if not data or not data.size:
            raise InputError(f"{source}: no samples: {declared or name} is missing or empty")
        if expected := self.header.sha512:
            actual = hashing.calculate_sha512(data.path, offset=data.offset, size=data.size)
            if actual != expected.lower():
                raise InputError(f"{source}: the dataset's hash does not match core:sha512")
        return data

    def _locate_segments(self, source: str) -> list[int]:
        """Writers count `core:sample_start` from `core:offset` or from the start of the file."""
        starts = [segment.sample_start for segment in self.segments]
        if starts[0] >= self.header.offset:
            starts = [start - self.header.offset for start in starts]
        if starts != sorted(starts) or starts[0] >= self.sample_count:
            raise InputError(
                f"{source}: expected core:sample_start to increase from within the "
                f"{self.sample_count:,} samples of the data"
            )
        return [min(start, self.sample_count) for start in starts]

    def read_samples(self, segment_index: int, start: int, count: int) -> ComplexArray:
        """Samples × channels, from within one segment."""
        self._recording.data_offset = self._data.offset + self._header_bytes[segment_index]
        samples: ComplexArray = self._recording.read_samples(start, count).reshape(count, -1)
        return samples


@dataclass(frozen=True, slots=True)
class StreamGroup:
    """Simultaneous recordings that form one array, in channel order."""

    streams: list[SigmfStream]
    element_geometry: list[Point | None] | None = None
    """From the collection."""

    @property
    def channel_count(self) -> int:
        return sum(stream.header.channel_count for stream in self.streams)

    @property
    def has_channel_indices(self) -> bool:
        """Whether each stream has its own `spatial:channel_index`."""
        return len({stream.header.channel_index for stream in self.streams} - {None}) == len(
            self.streams
        )


def _resolve_sibling(name: str, sibling: str) -> str:
    return str(PurePosixPath(name).parent / sibling)


def _create_group(
    streams: list[SigmfStream], element_geometry: list[Point | None] | None = None
) -> StreamGroup:
    group = StreamGroup(streams, element_geometry)
    if group.has_channel_indices:
        streams.sort(key=lambda stream: stream.header.channel_index or 0)
    return group


def _open_collection(store: _FileStore, name: str) -> StreamGroup:
    document = store.read_json(name)
    collection = SigmfCollection.validate_input(
        document.get("collection", document), str(store.path)
    )
    streams = []
    for stream_name in collection.stream_names:
        meta_name = _resolve_sibling(
            name, stream_name.removesuffix(_META).removesuffix(_DATA) + _META
        )
        if not store.find_file(meta_name):  # the specification lets each have its own directory
            base = PurePosixPath(meta_name)
            nested_name = str(base.parent / base.stem / base.name)
            meta_name = nested_name if store.find_file(nested_name) else meta_name
        streams.append(SigmfStream(store, meta_name))
    return _create_group(streams, collection.element_geometry)


def _spool_members(
    path: Path, members: Iterable[tuple[str, int, Callable[[], Any]]], spool: IO[bytes]
) -> dict[str, _ByteRange]:
    """Decompress (name, size, opener) members into one temporary file."""
    ranges = {}
    for name, size, open_member in members:
        check_unpacked_size(path, spool.tell() + size)
        ranges[name] = _ByteRange(Path(spool.name), spool.tell(), size)
        with open_member() as member:
            shutil.copyfileobj(member, spool)
    spool.flush()
    return ranges


def _index_archive(path: Path, resources: ExitStack) -> dict[str, _ByteRange]:
    with suppress(tarfile.ReadError), tarfile.open(path, "r:") as plain:
        return {m.name: _ByteRange(path, m.offset_data, m.size) for m in plain if m.isfile()}
    spool = resources.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            entries = (
                (m.filename, m.file_size, partial(archive.open, m)) for m in archive.infolist()
            )
            return _spool_members(path, entries, spool)
    with tarfile.open(path) as tar:
        files = ((m.name, m.size, partial(tar.extractfile, m)) for m in tar if m.isfile())
        return _spool_members(path, files, spool)


def _split_numbers(name: str) -> list[str | int]:
    """A sort key that puts ch2 before ch10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _open_archive(path: Path, resources: ExitStack) -> list[StreamGroup]:
    members = {
        str(PurePosixPath(name)): byte_range
        for name, byte_range in _index_archive(path, resources).items()
        if not PurePosixPath(name).name.startswith("._")  # macOS resource forks
    }
    store, names = _FileStore(path, members), sorted(members, key=_split_numbers)
    if collection_names := [name for name in names if name.endswith(_COLLECTION)]:
        return [_open_collection(store, name) for name in collection_names]
    streams = [SigmfStream(store, name) for name in names if name.endswith(_META)]
    if not streams:
        raise InputError(f"{path}: the archive holds no {_META} file")
    group = _create_group(streams)
    if group.has_channel_indices or group.channel_count == len(streams):
        return [group]
    return [StreamGroup([stream]) for stream in streams]


def open_stream_groups(path: Path, resources: ExitStack) -> list[StreamGroup]:
    """The arrays' recordings in `path`. Only an archive can hold more than one group."""
    if path.suffix.lower() == _COLLECTION:
        return [_open_collection(_FileStore(path), path.name)]
    if path.suffix.lower() in (_META, _DATA):
        return [StreamGroup([SigmfStream(_FileStore(path), path.stem + _META)])]
    return _open_archive(path, resources)
