"""The reader of every CSV: reports, truth, beam grids and paths."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from xapp.errors import InputError
from xapp.files.text import read_text
from xapp.tables.columns import get_units, normalise_heading
from xapp.tables.header import Header, find_header, split_fields
from xapp.tables.table import Table, TableFormat
from xapp.tables.values import parse_values

# Rows are parsed in blocks, so that empty rows and comments never accumulate in memory.
_CHARACTERS_PER_BLOCK = 1 << 24
_LINES_PER_BLOCK = 1 << 19

_COMMENT_MARKERS = ("#", "%", "//", "```")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?]|#+)")
_NUMBER_OR_TIME = re.compile(r"\s*[+\-−]?[\d.,][\d.,:+\-eETZ ]*")


def read_table(
    path: Path,
    table_format: TableFormat,
    renames: Mapping[str, str] | None = None,
    require_renames: bool = True,
) -> Table:
    """Read the columns of `table_format`, or raise an `InputError` that names the row and column.

    `renames` maps one of our headings, such as `time_ms`, to the heading that the file has for it.
    Without `require_renames`, those that do not fit the file are ignored.

    The result may have no rows, and any of its values may be null.
    """
    text = read_text(path, expected=table_format.description)
    header = find_header(text, table_format, renames or {}, require_renames, str(path))
    numeric_names = [name for name in header.columns if name not in table_format.labels]
    try:
        rows = _parse_rows(text, header, numeric_names, pl.Float64)
    except pl.exceptions.PolarsError:  # some number is not in a programming language's syntax
        try:
            rows = _parse_rows(text, header, numeric_names, pl.String)
        except pl.exceptions.PolarsError:
            raise InputError(f"{path}: not a table; look for an unclosed quotation mark") from None
        rows = _drop_heading_rows(rows, header, numeric_names)
    del text
    table = Table(rows, str(path), header.columns)
    table.reject_rows(pl.col("has_surplus"), None, "more cells than the header has")
    return parse_values(table.replace_rows(rows.drop("has_surplus")), table_format)


def _parse_rows(
    text: str, header: Header, numeric_names: list[str], numeric_type: type[pl.DataType]
) -> pl.DataFrame:
    """Return our columns, `row` and `has_surplus`, without empty rows and comments."""
    positions = {name: column.position for name, column in header.columns.items()}
    # An extra column receives a surplus cell, such as an unquoted decimal comma produces.
    positions["has_surplus"] = header.field_count
    numbered_header = header.separator.join(map(str, range(header.field_count + 1)))
    value_count = pl.sum_horizontal(pl.col(list(positions)).is_not_null())
    is_comment = (value_count == 1) & pl.any_horizontal(pl.col(pl.String).str.starts_with("#"))
    blocks, first_row = [], header.row + 1
    for block in _split_into_blocks(text, header, numeric_names):
        data = block.lstrip("\n")  # much faster than parsing a block of empty lines
        first_row += len(block) - len(data)
        cells = pl.read_csv(
            f"{numbered_header}\n{data}".encode(),
            separator=header.separator,
            columns=sorted(set(positions.values())),
            infer_schema=False,
            schema_overrides={str(positions[name]): numeric_type for name in numeric_names},
            truncate_ragged_lines=True,
        )
        blocks.append(
            cells.lazy()
            .select(pl.col(str(position)).alias(name) for name, position in positions.items())
            .with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
            .with_row_index("row", first_row)
            .filter((value_count > 0) & ~is_comment.fill_null(False))
            .with_columns(pl.col("has_surplus").is_not_null())
            .collect(engine="in-memory")
        )
        first_row += len(cells)
    return pl.concat(blocks)


def _split_into_blocks(text: str, header: Header, numeric_names: list[str]) -> Iterator[str]:
    """Yield one or more runs of whole rows, in which each comment has become an empty line."""
    start, parts, quote_count = header.data_offset, [], 0
    while True:
        size = _CHARACTERS_PER_BLOCK
        while text.count("\n", start, start + size) > _LINES_PER_BLOCK:
            size //= 2
        end = text.find("\n", start + size) + 1 or len(text)
        part = _remove_comments(text[start:end], header, numeric_names)
        if header.separator == " ":
            part = re.sub(r"(?m)^ +| +(?= )", "", part)
        parts.append(part)
        quote_count += part.count('"')
        if end == len(text) or quote_count % 2 == 0:  # otherwise a quoted field continues
            yield "".join(parts)
            parts.clear()
        if end == len(text):
            return
        start = end


def _remove_comments(block: str, header: Header, numeric_names: list[str]) -> str:
    """Empty each comment line before parsing, because it may hold separators and quotes."""
    if not any(marker[0] in block and marker in block for marker in _COMMENT_MARKERS):
        return block
    numeric_positions = [header.columns[name].position for name in numeric_names]

    def replace_comment(match: re.Match[str]) -> str:
        if not (line := match["comment"]):
            return match[0]
        # The first cell of a data row may also start with a marker: `#7`, or `#DIV/0!`.
        fields = split_fields(line, header.separator)
        if 0 in numeric_positions and not _SPREADSHEET_ERROR.fullmatch(fields[0]):
            return ""
        numbers = (fields[position] for position in numeric_positions if position < len(fields))
        return line if any(map(_NUMBER_OR_TIME.fullmatch, numbers)) else ""

    separator, markers = re.escape(header.separator), "|".join(_COMMENT_MARKERS)
    quoted_field = rf'(?<![^\n{separator}])"[^"]*+(?:""[^"]*+)*+"'
    return re.sub(rf"(?m)^ *(?P<comment>(?:{markers}).*)|{quoted_field}", replace_comment, block)


def _drop_heading_rows(
    rows: pl.DataFrame, header: Header, numeric_names: list[str]
) -> pl.DataFrame:
    """Drop rows of units, and the header where it recurs in concatenated files."""
    has_no_digits = pl.all_horizontal(~pl.col(numeric_names).fill_null("").str.contains(r"^\W*\d"))
    heading_rows = []
    for row in rows.filter(has_no_digits).iter_rows(named=True):
        cells = {name: normalise_heading(row[name] or "") for name in header.columns}
        is_header = all(
            cells[name] in (column.heading, column.heading.rpartition("_")[0] or column.heading)
            for name, column in header.columns.items()
        )
        units = {name: cells[name] for name in numeric_names if cells[name]}
        is_units = bool(units) and all(
            unit in get_units(name) and get_units(name)[unit] == header.columns[name].divisor
            for name, unit in units.items()
        )
        if is_header or is_units:
            heading_rows.append(row["row"])
    return rows.filter(~pl.col("row").is_in(heading_rows)) if heading_rows else rows
