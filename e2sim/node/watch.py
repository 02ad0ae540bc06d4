"""Status lines on standard output and commands on standard input, for the demo and for tests.

Threads do the I/O, so that a slow reader causes dropped lines and never delays the node.
"""

import asyncio
import contextlib
import json
import logging
import os
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from itertools import islice

from pydantic import ValidationError

from e2sim.node.realtime import RealTimeNode
from e2sim.node.status import COLUMN_FIELDS, MAX_SHOWN_UES, ArmTotals, BlockageCommand, NodeStatus
from xapp.errors import InputError
from xapp.validation import describe_validation_error

PERIOD_S = 0.1
MAX_LINES_PER_S = 40
MAX_COMMAND_BYTES = 1024
_FLUSH_TIMEOUT_S = 5.0
_log = logging.getLogger(__name__)


def collect_status(node: RealTimeNode) -> NodeStatus:
    """The node's status. This clears its list of loop delays."""
    node.advance_cell()
    agent = node.agent
    stats, summary = agent.stats, agent.cell.summary()
    loop_ms = [round(1000 * delay_s, 3) for delay_s in stats.loop_delays_s]
    stats.loop_delays_s.clear()
    columns = agent.cell.get_ue_columns()
    shown_rows = islice(zip(*columns.values(), strict=True), MAX_SHOWN_UES)
    return NodeStatus(
        name=agent.name,
        time_s=agent.cell.time_s,
        finished=node.finished,
        behind_s=node.lost_s,
        connected=node.connected,
        subscribers=agent.subscribers,
        indications=stats.indications,
        controls_applied=stats.controls_applied,
        controls_refused=dict(stats.controls_refused),
        dropped={"malformed_pdu": stats.malformed, **node.faults},
        loop_ms=loop_ms,
        totals={
            arm: ArmTotals(
                slots=score.slots,
                gain=score.slots / 10 ** ((score.gain_loss_db or 0) / 10),
                rsrp_loss_db=score.slots * (score.rsrp_loss_db or 0),
            )
            for arm, score in summary.scores.items()
        },
        scans=summary.scans,
        sources=summary.sources,
        fallbacks=summary.fallbacks,
        sounding_period_ms=summary.sounding_period_ms,
        ues=[dict(zip(columns, row, strict=True)) for row in shown_rows],
        ue_columns={name: columns[name] for name in COLUMN_FIELDS},
    )


class StatusChannel:
    def __init__(self, nodes: Sequence[RealTimeNode]) -> None:
        self._nodes = {node.agent.name: node for node in nodes}
        self._loop = asyncio.get_running_loop()
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_lines, daemon=True)
        self._writer.start()
        threading.Thread(target=self._read_commands, daemon=True).start()

    async def run(self) -> None:
        """Write the nodes' lines round-robin until cancelled, and then a last one for each."""
        interval_s = max(PERIOD_S / len(self._nodes), 1 / MAX_LINES_PER_S)
        try:
            while True:
                for node in self._nodes.values():
                    if self._lines.qsize() < MAX_LINES_PER_S:
                        self._enqueue_status(node)
                    await asyncio.sleep(interval_s)
        finally:
            for node in self._nodes.values():
                self._enqueue_status(node)
            self._lines.put(b"")
            self._writer.join(_FLUSH_TIMEOUT_S)

    def _enqueue_status(self, node: RealTimeNode) -> None:
        self._lines.put(json.dumps(collect_status(node), separators=(",", ":")).encode() + b"\n")

    def _write_lines(self) -> None:
        with contextlib.suppress(OSError):
            while line := self._lines.get():
                while line:
                    line = line[os.write(1, line) :]

    def _read_commands(self) -> None:
        # Unbuffered, because a buffer's lock, held by this thread, would abort Python's exit.
        ignore_shutdown = contextlib.suppress(OSError, RuntimeError, CancelledError)
        with ignore_shutdown, open(0, "rb", 0, closefd=False) as stdin:
            while line := stdin.readline(MAX_COMMAND_BYTES):
                asyncio.run_coroutine_threadsafe(self._execute_command(line), self._loop).result()

    async def _execute_command(self, line: bytes) -> None:
        try:
            command = BlockageCommand.model_validate_json(line)
            if command.node not in self._nodes:
                raise InputError(f"there is no node {command.node!r}")
            self._nodes[command.node].advance_cell()
            cell = self._nodes[command.node].agent.cell
            if command.attach is not None and not command.matches_any(cell.get_ue_columns()):
                raise InputError(f"UE {command.ue} with attach={command.attach} has left the cell")
            cell.block_direct_path(command.ue, command.seconds)
        except ValidationError as error:
            _log.warning("invalid command: %s", describe_validation_error(error))
        except InputError as error:
            _log.warning("%s", error)
