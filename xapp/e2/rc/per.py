"""The ASN.1 types that E2SM-RC uses, in aligned PER.

Every SEQUENCE, CHOICE and ENUMERATED of E2SM-RC is extensible. Extensions stay encoded, under the
name EXTENSION, so that they cost little and survive a round trip.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from xapp.e2.rc.bits import BitReader, BitWriter
from xapp.errors import MalformedError

EXTENSION = "..."


class PerType(ABC):
    @abstractmethod
    def read(self, reader: BitReader) -> Any: ...

    @abstractmethod
    def write(self, writer: BitWriter, value: Any) -> None: ...

    def decode(self, data: bytes) -> Any:
        """Raises `MalformedError`."""
        try:
            return self.read(BitReader(data))
        except RecursionError:
            raise MalformedError("a PER value is nested too deeply") from None

    def encode(self, value: Any) -> bytes:
        writer = BitWriter()
        self.write(writer, value)
        return writer.to_bytes()


class UnsupportedType(PerType):
    """A part of a type that the xApp never requests, and so cannot skip."""

    def read(self, reader: BitReader) -> Any:
        raise MalformedError("an E2SM-RC value has an unsupported format")

    def write(self, writer: BitWriter, value: Any) -> None:
        raise NotImplementedError


class UnboundedInteger(PerType):
    def read(self, reader: BitReader) -> int:
        content = reader.read_length_prefixed()
        if len(content) > 16:
            raise MalformedError(f"an INTEGER has {len(content)} octets")
        return int.from_bytes(content, signed=True)

    def write(self, writer: BitWriter, value: int) -> None:
        size = max(value, ~value).bit_length() // 8 + 1
        writer.write_length_prefixed(value.to_bytes(size, signed=True))


@dataclass(frozen=True)
class Integer(PerType):
    low: int
    high: int
    is_extensible: bool = False

    def read(self, reader: BitReader) -> int:
        if self.is_extensible and reader.read_bits(1):
            return UnboundedInteger().read(reader)
        return reader.read_constrained(self.low, self.high)

    def write(self, writer: BitWriter, value: int) -> None:
        is_extension = self.is_extensible and not self.low <= value <= self.high
        writer.write_bits(is_extension, self.is_extensible)
        if is_extension:
            UnboundedInteger().write(writer, value)
        else:
            writer.write_constrained(value, self.low, self.high)


@dataclass(frozen=True)
class Enumerated(PerType):
    """The value is the index, which is at least `count` for an extension."""

    count: int

    def read(self, reader: BitReader) -> int:
        if reader.read_bits(1):
            return self.count + reader.read_small_number()
        return reader.read_constrained(0, self.count - 1)

    def write(self, writer: BitWriter, value: int) -> None:
        writer.write_bits(0, 1)
        writer.write_constrained(value, 0, self.count - 1)


class Octets(PerType):
    """An OCTET STRING of any size. A REAL and an unbounded string have the same framing."""

    def read(self, reader: BitReader) -> bytes:
        return reader.read_length_prefixed()

    def write(self, writer: BitWriter, value: bytes) -> None:
        writer.write_length_prefixed(value)


@dataclass(frozen=True)
class FixedBits(PerType):
    """A BIT STRING or OCTET STRING of `count` bits, as an integer."""

    count: int

    def read(self, reader: BitReader) -> int:
        if self.count > 16:
            reader.skip_padding()
        return reader.read_bits(self.count)

    def write(self, writer: BitWriter, value: int) -> None:
        if self.count > 16:
            writer.write_padding()
        writer.write_bits(value, self.count)


@dataclass(frozen=True)
class VariableBits(PerType):
    """A BIT STRING, as an integer and its bit count. `sizes` is None if it is unbounded."""

    sizes: tuple[int, int] | None = None

    def read(self, reader: BitReader) -> tuple[int, int]:
        count = reader.read_constrained(*self.sizes) if self.sizes else reader.read_length()
        reader.skip_padding()
        return reader.read_bits(count), count

    def write(self, writer: BitWriter, value: tuple[int, int]) -> None:
        if self.sizes is None:
            raise NotImplementedError
        writer.write_constrained(value[1], *self.sizes)
        writer.write_padding()
        writer.write_bits(*value)


@dataclass(frozen=True)
class Text(PerType):
    """A PrintableString with the extensible size 1 to `max_length`."""

    max_length: int

    def read(self, reader: BitReader) -> str:
        is_extension = reader.read_bits(1)
        size = reader.read_length() if is_extension else reader.read_constrained(1, self.max_length)
        return reader.read_octets(size).decode("latin-1")

    def write(self, writer: BitWriter, value: str) -> None:
        writer.write_bits(0, 1)
        writer.write_constrained(len(value), 1, self.max_length)
        writer.write_octets(value.encode("latin-1"))


@dataclass(frozen=True)
class ListOf(PerType):
    item: PerType
    min_count: int = 1
    max_count: int = 65535

    def read(self, reader: BitReader) -> list[Any]:
        count = reader.read_constrained(self.min_count, self.max_count)
        return [self.item.read(reader) for _ in range(count)]

    def write(self, writer: BitWriter, value: list[Any]) -> None:
        writer.write_constrained(len(value), self.min_count, self.max_count)
        for item in value:
            self.item.write(writer, item)


@dataclass(frozen=True)
class OptionalField:
    type: PerType


class Fields(PerType):
    """A SEQUENCE, as a dict without the absent fields."""

    def __init__(self, **fields: PerType | OptionalField) -> None:
        self._optional = [name for name, f in fields.items() if isinstance(f, OptionalField)]
        self._types = {n: f.type if isinstance(f, OptionalField) else f for n, f in fields.items()}

    def read(self, reader: BitReader) -> dict[str, Any]:
        has_extensions = reader.read_bits(1)
        absent = [name for name in self._optional if not reader.read_bits(1)]
        value = {name: t.read(reader) for name, t in self._types.items() if name not in absent}
        if has_extensions:
            flags = [reader.read_bits(1) for _ in range(reader.read_small_number() + 1)]
            value[EXTENSION] = [reader.read_length_prefixed() if flag else None for flag in flags]
        return value

    def write(self, writer: BitWriter, value: dict[str, Any]) -> None:
        for name in EXTENSION, *self._optional:
            writer.write_bits(name in value, 1)
        for name, field_type in self._types.items():
            if name in value or name not in self._optional:
                field_type.write(writer, value[name])
        if extensions := value.get(EXTENSION):
            writer.write_small_number(len(extensions) - 1)
            for content in extensions:
                writer.write_bits(content is not None, 1)
            for content in extensions:
                if content is not None:
                    writer.write_length_prefixed(content)


class Choice(PerType):
    """A CHOICE, as a name and a value. An extension's value is its index and its encoding."""

    def __init__(self, **alternatives: PerType) -> None:
        self.alternatives = alternatives
        self._names = list(alternatives)

    def read(self, reader: BitReader) -> tuple[str, Any]:
        if reader.read_bits(1):
            return EXTENSION, (reader.read_small_number(), reader.read_length_prefixed())
        name = self._names[reader.read_constrained(0, len(self._names) - 1)]
        return name, self.alternatives[name].read(reader)

    def write(self, writer: BitWriter, value: tuple[str, Any]) -> None:
        name, content = value
        writer.write_bits(name == EXTENSION, 1)
        if name == EXTENSION:
            writer.write_small_number(content[0])
            writer.write_length_prefixed(content[1])
        else:
            writer.write_constrained(self._names.index(name), 0, len(self._names) - 1)
            self.alternatives[name].write(writer, content)
