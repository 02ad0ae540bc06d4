"""A user's text file, plain or gzipped, within a size limit."""

import gzip
import io
import re
import zlib
from pathlib import Path
from typing import Any

lazy from charset_normalizer import from_bytes
lazy from pydantic_core import from_json

from xapp.errors import InputError
from xapp.files.registry import register_inputs

MAX_TEXT_BYTES = 1 << 30
MAX_JSON_BYTES = 1 << 20
MAX_GZIP_RATIO = 200
"""The largest expansion of a gzip file that exceeds `_RATIO_EXEMPT_BYTES`."""

_RATIO_EXEMPT_BYTES = 1 << 26
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_GZIP_MAGIC = b"\x1f\x8b"
_BINARY_FORMATS = {
    b"PK\x03\x04": "a zip archive, such as an .npz or .xlsx file",
    b"\x93NUMPY": "a NumPy .npy file",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB 5.0 MAT": "a MATLAB .mat file",
    b"MATLAB 7.3 MAT": "a MATLAB .mat file",
    b"PAR1": "a Parquet file",
    b"\xd0\xcf\x11\xe0": "an Excel .xls workbook",
    b"%PDF-": "a PDF document",
    b"\xfd7zXZ": "an xz archive",
    b"BZh91AY": "a bzip2 archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"\n\r\r\n": "a pcapng recording",
    b"\xd4\xc3\xb2\xa1": "a pcap recording",
    b"\x4d\x3c\xb2\xa1": "a pcap recording",
    b"\xa1\xb2\xc3\xd4": "a pcap recording",
    b"\xa1\xb2\x3c\x4d": "a pcap recording",
}


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES, expected: str = "a text file") -> str:
    """Read UTF-8, UTF-16 or Windows-1252 text, without a byte-order mark and with `\\n` line ends.

    `expected` describes the format, for the error about a file of another format.
    """
    data = _read_bytes(path, max_bytes)
    for magic, description in _BINARY_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{path}: expected {expected}, got {description}")
    try:
        # An empty sample disables the statistics, so the first strict decoding is taken.
        text = str(
            from_bytes(
                data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
            )[0]
        )
    except IndexError, UnicodeDecodeError:
        text = "\0"
    del data
    if "\0" in text[:16]:
        raise InputError(
            f"{path}: expected {expected} in UTF-8, UTF-16 or Windows-1252, got binary data"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_json_object(path: Path, max_bytes: int = MAX_JSON_BYTES) -> dict[str, Any]:
    """Read a JSON file that holds one object. The parser refuses over 200 levels of nesting."""
    text = read_text(path, max_bytes, "a JSON file")
    try:
        value = from_json(text)
    except ValueError as error:
        raise InputError(f"{path}: not JSON: {error}{describe_invisible_spaces(text)}") from None
    if not isinstance(value, dict):
        raise InputError(f"{path}: expected a JSON object, got {type(value).__name__}")
    return value


def describe_invisible_spaces(text: str) -> str:
    """Return a suffix for a syntax error, if `text` has spaces that look like ordinary ones."""
    if match := re.search("[\xa0\u2000-\u200b\u202f\u3000]", text):
        line = text.count("\n", 0, match.start()) + 1
        return f"; line {line} has a special space, U+{ord(match[0]):04X}"
    return ""


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    """Read the file, and decompress it if it is gzipped."""
    register_inputs(path)
    size_error = InputError(f"{path}: more than the limit of {max_bytes:,} bytes")
    if path.stat().st_size > max_bytes:
        raise size_error
    with path.open("rb") as file:
        data = file.read(-1 if path.is_file() else max_bytes + 1)  # `st_size` is 0 for a pipe
    if len(data) > max_bytes:
        raise size_error
    if not data.startswith(_GZIP_MAGIC):
        return data
    limit = min(max_bytes, max(_RATIO_EXEMPT_BYTES, MAX_GZIP_RATIO * len(data)))
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            size = stream.seek(limit + 1)  # decompresses in constant memory
            if size <= limit:
                stream.seek(0)
                return stream.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: a damaged gzip file: {error}") from None
    if limit == max_bytes:
        raise size_error
    raise InputError(
        f"{path}: expands by more than the limit of {MAX_GZIP_RATIO} times; decompress it first"
    )
