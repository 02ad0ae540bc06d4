"""RMR route tables: parsing of seed files and rtmgr's pushes, and route look-up."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xapp.errors import MalformedError
from xapp.net.address import Address
from xapp.ric.rmr.message import NO_SUBSCRIPTION

MAX_TABLE_ENTRIES = 16_384
MAX_ROUTE_TARGETS = 64
MAX_SECTIONS = 64
"""The number of tables and meid maps in one message. Each gets a response."""

_NO_ID = "<id-missing>"
_COMMENT = re.compile(r"(?:^|\s)#")
_INTEGER = re.compile(r"-?[0-9]{1,10}")
_SECTIONS = ("newrt", "updatert", "meid_map")
_MIN_FIELD_COUNTS = {"mse": 4, "rte": 3, "del": 3, "mme_ar": 3, "mme_del": 2}

type Groups = tuple[Iterator[Address], ...]
"""Each group gets a copy of a message, sent to its members round-robin."""


class TableState(NamedTuple):
    """The result of parsing one table or meid map."""

    table_id: str
    fault: str = ""
    """The reason for rejecting it."""
    skipped: str = ""
    """The error of the first invalid record. As in the C library, the other records apply."""

    def encode(self) -> bytes:
        """The payload of the response to rtmgr."""
        return f"{'ERR' if self.fault else 'OK'} {self.table_id} {self.fault}\n\0".encode()


@dataclass(slots=True)
class _PendingTable:
    """A table between its `start` and `end` lines."""

    kind: str
    table_id: str
    routes: dict[tuple[int, int], Groups | None]
    owners: dict[str, Address]
    record_count: int = 0
    fault: str = ""
    skipped: str = ""


class RouteTable:
    """The routes of the endpoint called `name`. A rejected update changes nothing."""

    def __init__(self, name: Address) -> None:
        self.is_loaded = False
        """Whether any table, a seed included, is loaded."""
        self.is_pushed = False
        """Whether a full table has come from the route manager."""
        self._name = name
        self._routes: dict[tuple[int, int], Groups | None] = {}  # None routes by meid
        self._owners: dict[str, Address] = {}
        self._pending: _PendingTable | None = None

    def resolve_targets(self, mtype: int, sub_id: int, meid: str) -> list[Address]:
        """Return the message's destinations, which are empty if it has no route."""
        key = (mtype, sub_id)
        groups = self._routes.get(key if key in self._routes else (mtype, NO_SUBSCRIPTION), ())
        if groups is None:
            owner = self._owners.get(meid)
            return [owner] if owner else []
        return [next(group) for group in groups]

    def load_seed(self, text: str) -> None:
        """Load a whole seed file, or raise `MalformedError`."""
        states = self.feed(text)
        self.is_pushed = False
        for state in states:
            if fault := state.skipped or state.fault:
                raise MalformedError(fault)
        if self._pending or not self.is_loaded:
            raise MalformedError("expected routes between the lines newrt|start and newrt|end")

    def feed(self, text: str) -> list[TableState]:
        """Parse lines of a table, which may span calls. Returns the tables that ended."""
        states: list[TableState] = []
        for number, line in enumerate(text.partition("\0")[0].splitlines(), 1):
            fields = [field.strip() for field in _COMMENT.split(line, 1)[0].split("|")]
            if fields[0] in _SECTIONS and len(fields) > 1:
                if len(states) >= MAX_SECTIONS:
                    self._pending = None
                    return [*states, TableState(_NO_ID, f"more than {MAX_SECTIONS} tables")]
                states += (
                    self._end_table(fields) if fields[1] == "end" else self._start_table(fields)
                )
            elif fields[0] and (pending := self._pending) and not pending.fault:
                try:
                    self._add_record(pending, fields)
                except MalformedError as error:
                    pending.skipped = pending.skipped or f"line {number}: {error}"
        return states

    def _start_table(self, fields: list[str]) -> list[TableState]:
        kind, abandoned = fields[0], self._pending
        table_id = fields[2][:64] if len(fields) > 2 else _NO_ID
        routes = {} if kind == "newrt" else dict(self._routes)
        self._pending = _PendingTable(kind, table_id, routes, dict(self._owners))
        if kind == "updatert" and not self.is_pushed:
            self._pending.fault = "update before any full table"
        return [TableState(abandoned.table_id, "table not complete")] if abandoned else []

    def _end_table(self, fields: list[str]) -> list[TableState]:
        pending, self._pending = self._pending, None
        if pending is None:
            return []
        count = fields[2] if len(fields) > 2 else ""
        if count and not pending.fault and count != str(pending.record_count):
            pending.fault = (
                f"missing table records: expected {count[:20]} got {pending.record_count}"
            )
        if not pending.fault:
            self._routes, self._owners = pending.routes, pending.owners
            if pending.kind == "newrt":
                self.is_loaded = self.is_pushed = True
        return [TableState(pending.table_id, pending.fault, pending.skipped)]

    def _add_record(self, pending: _PendingTable, fields: list[str]) -> None:
        kind = fields[0]
        if kind not in _MIN_FIELD_COUNTS:
            raise MalformedError(f"unknown record {kind[:20]!r}")
        if len(fields) < _MIN_FIELD_COUNTS[kind]:
            raise MalformedError(f"{kind} needs {_MIN_FIELD_COUNTS[kind]} fields")
        if kind.startswith("mme") == (pending.kind == "meid_map"):
            pending.record_count += 1
        if kind == "mme_ar":
            pending.owners.update(dict.fromkeys(fields[2].split(), Address.parse(fields[1])))
        elif kind == "mme_del":
            for meid in fields[1].split():
                pending.owners.pop(meid, None)
        else:
            self._add_route(pending, fields)
        if max(len(pending.routes), len(pending.owners)) > MAX_TABLE_ENTRIES:
            pending.fault = f"more than {MAX_TABLE_ENTRIES} entries"

    def _add_route(self, pending: _PendingTable, fields: list[str]) -> None:
        mtype, *senders = (part.strip() for part in fields[1].split(","))
        if senders and str(self._name) not in senders:
            return
        if fields[0] == "del":
            pending.routes.pop((_parse_integer(mtype), _parse_integer(fields[2])), None)
        elif fields[0] == "mse":
            pending.routes[_parse_integer(mtype), _parse_integer(fields[2])] = self._parse_groups(
                fields[3]
            )
        else:
            sub_id = _parse_integer(fields[3]) if len(fields) > 3 else NO_SUBSCRIPTION
            pending.routes[_parse_integer(mtype), sub_id] = self._parse_groups(fields[2])

    def _parse_groups(self, targets: str) -> Groups | None:
        if targets == "%meid":
            return None
        if targets.count(",") + targets.count(";") >= MAX_ROUTE_TARGETS:
            raise MalformedError(f"more than {MAX_ROUTE_TARGETS} targets")
        groups = []
        for group in targets.split(";"):
            members = [Address.parse(member) for member in group.split(",") if member.strip()]
            if others := [member for member in members if member != self._name]:
                groups.append(itertools.cycle(others))
        return tuple(groups)


def _parse_integer(text: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise MalformedError(f"expected an integer, got {text[:20]!r}")
    return int(text)
