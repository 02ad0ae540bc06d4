"""Writing a recording, on a separate thread so that the disk never delays a control."""

import threading
import time
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import dpkt

from xapp.control.settings import ControlSettings
from xapp.e2.service_model import RanFunction
from xapp.e2.setup import encode_setup_request
from xapp.errors import InputError
from xapp.recording.destination import open_destination, open_fifo
from xapp.recording.packets import (
    FIRST_NODE_ADDRESS,
    LINKTYPE_RAW,
    MAX_PACKET_BYTES,
    MAX_PAYLOAD_BYTES,
    EndNote,
    FunctionNote,
    NodeNote,
    PduPacket,
    StartNote,
    encode_note,
    encode_pdu,
)

MAX_QUEUED_PDUS = 16384
MAX_NODES = 65000
_FLUSH_PERIOD_S = 0.05
_CLOSE_TIMEOUT_S = 5.0


class Recorder:
    """Appends PDUs to a new pcap. A crash loses at most the last 50 ms."""

    def __init__(self, path: Path, settings: ControlSettings) -> None:
        self.lost_count = 0
        self.fault: str | None = None
        """Why the recording stopped early, such as a full disk."""
        self._queue: deque[tuple[str, bool, bytes, float, RanFunction | None]] = deque()
        self._addresses: dict[str, int] = {}
        self._packet_counts: Counter[tuple[str, bool]] = Counter()
        self._functions: dict[str, RanFunction] = {}
        self._written_functions: dict[str, RanFunction] = {}
        self._closing = threading.Event()
        self._start_packet = encode_note(StartNote.from_settings(settings)), time.time()
        self.path, file = open_destination(path)
        """The file in use. It has a numbered name if the requested one holds data."""
        self._thread = threading.Thread(
            target=self._run_writer, args=[file], name="recorder", daemon=True
        )
        self._thread.start()

    def set_node_function(self, node: str, function: RanFunction) -> None:
        """Name the RAN function of the node's later PDUs."""
        if node in self._functions or len(self._functions) < MAX_NODES:
            self._functions[node] = function

    def record_received(self, node: str, pdu: bytes, wall_s: float) -> None:
        """Record an indication or a control's outcome."""
        self._enqueue_pdu(node, True, pdu, wall_s)

    def record_sent(self, node: str, pdu: bytes, wall_s: float) -> None:
        """Record a control."""
        self._enqueue_pdu(node, False, pdu, wall_s)

    def close(self) -> None:
        """Finish the file. Raises `InputError` if it could not be written to the end."""
        self._closing.set()
        self._thread.join(_CLOSE_TIMEOUT_S)
        if self.fault or self._thread.is_alive():
            timeout = f"cannot finish {self.path}: a write blocked for {_CLOSE_TIMEOUT_S:g} s"
            raise InputError(self.fault or timeout)

    def _enqueue_pdu(self, node: str, from_node: bool, pdu: bytes, wall_s: float) -> None:
        fits = len(self._queue) < MAX_QUEUED_PDUS and len(pdu) <= MAX_PAYLOAD_BYTES
        if fits and (node in self._addresses or len(self._addresses) < MAX_NODES):
            self._queue.append((node, from_node, pdu, wall_s, self._functions.get(node)))
        else:
            self.lost_count += 1

    def _run_writer(self, file: BinaryIO | None) -> None:
        try:
            while file is None:
                if (file := open_fifo(self.path)) is None and self._closing.wait(_FLUSH_PERIOD_S):
                    self.fault = f"nothing was recorded: the FIFO {self.path} had no reader"
                    return
            with file:
                self._write_packets(file)
        except OSError as error:
            self.fault = f"the recording {self.path} stopped early: {error.strerror}"

    def _write_packets(self, file: BinaryIO) -> None:
        pcap = dpkt.pcap.Writer(file, MAX_PACKET_BYTES, LINKTYPE_RAW)
        pcap.writepkt(*self._start_packet)
        is_closing = False
        while not is_closing:
            file.flush()
            is_closing = self._closing.wait(_FLUSH_PERIOD_S)
            while self._queue:
                self._write_pdu(pcap, *self._queue.popleft())
        pcap.writepkt(encode_note(EndNote(lost=self.lost_count)), time.time())

    def _write_pdu(
        self,
        pcap: dpkt.pcap.Writer,
        node: str,
        from_node: bool,
        data: bytes,
        wall_s: float,
        function: RanFunction | None,
    ) -> None:
        if node not in self._addresses:
            address = self._addresses[node] = FIRST_NODE_ADDRESS + len(self._addresses)
            pcap.writepkt(encode_note(NodeNote(name=node, address=address)), wall_s)
        if function is not None and function != self._written_functions.get(node):
            self._written_functions[node], address = function, self._addresses[node]
            with suppress(ValueError):  # a definition too large for a packet
                pcap.writepkt(encode_note(FunctionNote.from_function(address, function)), wall_s)
                setup = encode_setup_request(address - FIRST_NODE_ADDRESS + 1, function)
                self._write_pdu(pcap, node, True, setup, wall_s, None)
        pdu = PduPacket(self._addresses[node], from_node, data)
        pcap.writepkt(encode_pdu(pdu, self._packet_counts[node, from_node]), wall_s)
        self._packet_counts[node, from_node] += 1
