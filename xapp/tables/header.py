"""Detection of a CSV's header row and separator."""

import csv
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xapp.errors import InputError
from xapp.tables.columns import UNITS, list_headings, normalise_heading, resolve_columns
from xapp.tables.table import Column, TableFormat

MAX_TITLE_ROWS = 100
MAX_HEADER_CHARACTERS = 65536
_SEPARATORS = ",;\t| "


class Header(NamedTuple):
    row: int
    """The row number, from 1."""
    data_offset: int
    """The index in the text of the next row."""
    separator: str
    field_count: int
    columns: dict[str, Column]


class _Line(NamedTuple):
    row: int
    end_offset: int
    text: str


def find_header(
    text: str,
    table_format: TableFormat,
    renames: Mapping[str, str],
    require_renames: bool,
    source: str,
) -> Header:
    """Select the leading row, and the separator, that give the most required columns."""
    renames = {normalise_heading(key): normalise_heading(value) for key, value in renames.items()}
    required_headings = [
        {heading for key in list_headings(name) for heading in (key, renames.get(key, key))}
        for name in table_format.required
    ]
    best: tuple[tuple[int, bool, bool], _Line, str, list[str]] | None = None
    best_possible_score = len(required_headings), True, True
    for line in _read_lines(text, 0, MAX_TITLE_ROWS + 1):
        next_text = "".join(each.text for each in _read_lines(text, line.end_offset, 1))
        for separator in _SEPARATORS:
            headings = _parse_headings(line.text, next_text, separator)
            match_count = sum(not choices.isdisjoint(headings) for choices in required_headings)
            # A title or a comment may mention the columns too.
            score = match_count, separator != " ", not line.text.startswith("#")
            if best is None or score > best[0]:
                best = score, line, separator, headings
        if best and best[0] == best_possible_score:
            break
    if best is None:
        raise InputError(
            f"{source}: empty; expected the columns {', '.join(table_format.required)}"
        )
    score, line, separator, headings = best
    if score != best_possible_score and text[:1] in "{[" and '":' in text[:200]:
        raise InputError(f"{source}: expected {table_format.description}, got JSON")
    if not require_renames:
        renames = {
            key: heading
            for key, heading in renames.items()
            if heading in headings and key not in headings
        }
    columns = resolve_columns(headings, table_format, renames, f"{source}, row {line.row}")
    return Header(line.row, line.end_offset, separator, len(headings), columns)


def split_fields(line: str, separator: str) -> list[str]:
    fields = csv.reader([line[:MAX_HEADER_CHARACTERS]], delimiter=separator, skipinitialspace=True)
    return next(fields, [])


def _read_lines(text: str, offset: int, line_count: int) -> Iterator[_Line]:
    """Yield the non-blank lines among the `line_count` that start at `offset`."""
    for row in range(1, line_count + 1):
        end = text.find("\n", offset) + 1 or len(text)
        if line := text[offset : min(end, offset + MAX_HEADER_CHARACTERS)].strip(" \n"):
            yield _Line(row, end, line)
        offset = end


def _parse_headings(line: str, next_line: str, separator: str) -> list[str]:
    """Normalise a row's fields. A heading with no unit takes one from the row below it."""
    headings = list(map(normalise_heading, split_fields(line, separator)))
    units = list(map(normalise_heading, split_fields(next_line, separator)))
    if separator == " " and line.startswith("# ") and len(units) < len(headings):
        del headings[0]  # the comment marker of `numpy.savetxt`
    if not any(unit[:1].isdigit() for unit in units):
        for index, (heading, unit) in enumerate(zip(headings, units, strict=False)):
            if _is_unit(unit) and not _is_unit(heading.rpartition("_")[2]):
                headings[index] = f"{heading}_{unit}"
    return headings


def _is_unit(text: str) -> bool:
    return any(text in units for units in UNITS.values())
