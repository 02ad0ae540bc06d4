"""The beam results of an NR RRC MeasurementReport (3GPP TS 38.331), in unaligned PER.

Decoding stops after the first serving cell, so neighbour cells and extensions are not parsed.
"""

from collections.abc import Sequence

import numpy as np

from xapp.arrays import Record, Records
from xapp.e2.rc.bits import BitWriter
from xapp.jit import jit_no_alloc

MAX_KEPT_BEAMS = 16
RSRP_OFFSET_DBM = -157
"""The reported value v means an RSRP from v - 157 to v - 156 dBm (TS 38.133, table 10.1.6.1-1)."""
NO_BEAM = -1
OTHER_MESSAGE, TRUNCATED = -1, -2

BEAM_REPORT = np.dtype(
    [
        ("time_s", "<f8"),
        ("ue", "<i8"),
        ("beam_count", "u1"),
        ("beams", "u1", (MAX_KEPT_BEAMS,)),  # the SSB or CSI-RS index, strongest first
        ("rsrp", "u1", (MAX_KEPT_BEAMS,)),  # 0 to 127
        ("predicted_beams", "i1", (3,)),  # by the previous forecast, likeliest first; or NO_BEAM
    ]
)
"""One MeasurementReport, as checkpoints store it."""

_QUANTITY_BITS = 7
_HAS_RSRP = 0b100


@jit_no_alloc
def _read_bits(data: bytes, position: int, count: int) -> tuple[int, int]:
    """Return the value and the next position. Bits beyond the end are zero."""
    value = 0
    for bit in range(position, position + count):
        octet = data[bit >> 3] if bit < 8 * len(data) else 0
        value = value << 1 | (octet >> (7 - (bit & 7)) & 1)
    return value, position + count


@jit_no_alloc
def _read_quantities(data: bytes, position: int) -> tuple[int, int]:
    """Read optional RSRP, RSRQ and SINR. Return the RSRP or -1, and the next position."""
    present, position = _read_bits(data, position, 3)
    rsrp = _read_bits(data, position, _QUANTITY_BITS)[0] if present & _HAS_RSRP else -1
    return rsrp, position + _QUANTITY_BITS * ((present >> 2) + (present >> 1 & 1) + (present & 1))


@jit_no_alloc
def _insert_beam(report: Record, beam: int, rsrp: int) -> None:
    """Keep the strongest beams in order, and the first result of a repeated one."""
    row = np.int64(report.beam_count)
    for kept in range(row):
        if report.beams[kept] == beam:
            return
    report.beam_count = min(row + 1, MAX_KEPT_BEAMS)
    while row > 0 and report.rsrp[row - 1] < rsrp:
        if row < MAX_KEPT_BEAMS:
            report.beams[row], report.rsrp[row] = report.beams[row - 1], report.rsrp[row - 1]
        row -= 1
    if row < MAX_KEPT_BEAMS:
        report.beams[row], report.rsrp[row] = beam, rsrp


@jit_no_alloc
def _read_beam_list(
    data: bytes, position: int, index_bits: int, is_kept: bool, report: Record
) -> int:
    last, position = _read_bits(data, position, 6)
    for _ in range(last + 1):
        has_results, position = _read_bits(data, position, 1)
        beam, position = _read_bits(data, position, index_bits)
        if has_results:
            rsrp, position = _read_quantities(data, position)
            if is_kept and rsrp >= 0:
                _insert_beam(report, beam, rsrp)
    return position


@jit_no_alloc
def decode_beam_results(data: bytes, use_csi_rs: bool, reports: Records) -> int:
    """Fill the beams of the BEAM_REPORT `reports[0]` from a UL-DCCH message.

    Returns their number, OTHER_MESSAGE or TRUNCATED.
    """
    report = reports[0]
    report.beam_count = 0
    for row in range(MAX_KEPT_BEAMS):
        report.beams[row] = report.rsrp[row] = 0
    # The first alternative of three choices: message class, message and critical extensions.
    message_type, position = _read_bits(data, 0, 1 + 4 + 1)
    if message_type != 0:
        return OTHER_MESSAGE
    # Two flags of the report; two flags, measurement id and cell count of its results; two flags
    # and the index of the first serving cell; and the extension flag of that cell's result.
    position += 2 + (2 + 6 + 5) + (2 + 5) + 1
    has_cell_id, position = _read_bits(data, position, 1)
    position += 10 * has_cell_id
    has_beams, position = _read_bits(data, position, 1)
    cell_results, position = _read_bits(data, position, 2)
    for _ in range((cell_results >> 1) + (cell_results & 1)):
        position = _read_quantities(data, position)[1]
    lists, position = _read_bits(data, position, 2 * has_beams)
    if lists & 0b10:
        position = _read_beam_list(data, position, 6, not use_csi_rs, report)
    if lists & 0b01:
        position = _read_beam_list(data, position, 7, use_csi_rs, report)
    return TRUNCATED if position > 8 * len(data) else int(report.beam_count)


def encode_measurement_report(beams: Sequence[int], rsrp: Sequence[int], use_csi_rs: bool) -> bytes:
    """Return a UL-DCCH message with measurement id 1 and 1 to 64 beams of serving cell 0."""
    writer, signal_flags = BitWriter(), 0b01 if use_csi_rs else 0b10
    writer.write_bits(0, (1 + 4 + 1) + 2 + (2 + 6 + 5) + (2 + 5) + 2)
    writer.write_bits(0b100 | signal_flags, 3)
    writer.write_bits(_HAS_RSRP << _QUANTITY_BITS | max(rsrp), 3 + _QUANTITY_BITS)
    writer.write_bits(signal_flags << 6 | len(beams) - 1, 2 + 6)
    for beam, value in zip(beams, rsrp, strict=True):
        writer.write_bits(1, 1)
        writer.write_bits(beam, 7 if use_csi_rs else 6)
        writer.write_bits(_HAS_RSRP << _QUANTITY_BITS | value, 3 + _QUANTITY_BITS)
    return writer.to_bytes()
