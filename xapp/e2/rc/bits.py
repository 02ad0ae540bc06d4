"""Bit streams with the integer and length forms of aligned PER (ITU-T X.691)."""

from xapp.e2.aper import encode_length_prefixed
from xapp.errors import MalformedError


def _count_octets(value: int) -> int:
    return max((value.bit_length() + 7) // 8, 1)


class BitReader:
    """Every method raises `MalformedError` at the end of the data."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def read_bits(self, count: int) -> int:
        start, end = self._position, self._position + count
        if end > 8 * len(self._data):
            raise MalformedError(f"a PER value is truncated at bit {start}")
        self._position = end
        value = int.from_bytes(self._data[start >> 3 : (end + 7) >> 3])
        return value >> (-end & 7) & ((1 << count) - 1)

    def skip_padding(self) -> None:
        self._position += -self._position & 7

    def read_octets(self, count: int) -> bytes:
        """Read from the next octet boundary."""
        self.skip_padding()
        return self.read_bits(8 * count).to_bytes(count)

    def read_constrained(self, low: int, high: int) -> int:
        span = high - low
        if span < 255:
            offset = self.read_bits(span.bit_length())
        else:
            size = _count_octets(span)
            size = size if size <= 2 else self.read_constrained(1, size)
            offset = int.from_bytes(self.read_octets(size))
        if offset > span:
            raise MalformedError(f"a PER value {low + offset} is not in {low} to {high}")
        return low + offset

    def read_length(self) -> int:
        (first,) = self.read_octets(1)
        if first >= 0xC0:
            raise MalformedError("a PER value is fragmented, and so longer than a PDU")
        return first if first < 0x80 else (first & 0x3F) << 8 | self.read_bits(8)

    def read_length_prefixed(self) -> bytes:
        return self.read_octets(self.read_length())

    def read_small_number(self) -> int:
        if self.read_bits(1):
            raise MalformedError("a PER type has more than 64 extensions")
        return self.read_bits(6)


class BitWriter:
    """The inverse of `BitReader`."""

    def __init__(self) -> None:
        self._value = 0
        self._bit_count = 0

    def write_bits(self, value: int, count: int) -> None:
        self._value = self._value << count | value
        self._bit_count += count

    def write_padding(self) -> None:
        self.write_bits(0, -self._bit_count & 7)

    def write_octets(self, data: bytes) -> None:
        self.write_padding()
        self.write_bits(int.from_bytes(data), 8 * len(data))

    def write_constrained(self, value: int, low: int, high: int) -> None:
        if not low <= value <= high:
            raise ValueError(f"{value} is not in {low} to {high}")
        span, offset = high - low, value - low
        if span < 255:
            self.write_bits(offset, span.bit_length())
            return
        size = _count_octets(span)
        if size > 2:
            self.write_constrained(_count_octets(offset), 1, size)
            size = _count_octets(offset)
        self.write_octets(offset.to_bytes(size))

    def write_length_prefixed(self, data: bytes) -> None:
        self.write_octets(encode_length_prefixed(data))

    def write_small_number(self, value: int) -> None:
        self.write_bits(value, 7)

    def to_bytes(self) -> bytes:
        self.write_padding()
        return self._value.to_bytes(self._bit_count // 8)
