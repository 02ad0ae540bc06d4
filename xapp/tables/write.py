"""CSV output that a spreadsheet can open safely."""

import sys
from contextlib import nullcontext
from pathlib import Path

import polars as pl

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_PLAIN_NUMBER = r"^[+-]?\d+(\.\d+)?$"
_ROWS_PER_BLOCK = 1 << 16


def write_csv(table: pl.DataFrame, out: Path | None) -> None:
    """Write to `out`, or to standard output."""
    with out.open("wb") if out else nullcontext(sys.stdout.buffer) as file:
        for start in range(0, max(len(table), 1), _ROWS_PER_BLOCK):
            file.write(encode_csv(table.slice(start, _ROWS_PER_BLOCK), header=start == 0))
        file.flush()


def encode_csv(table: pl.DataFrame, header: bool) -> bytes:
    """Encode as UTF-8. Text that a spreadsheet would evaluate as a formula gets a `'` prefix."""
    table = table.with_columns(
        _escape_formulas(name) for name in table.select(pl.col(pl.String)).columns
    )
    return table.write_csv(include_header=header).encode()


def _escape_formulas(name: str) -> pl.Expr:
    text = pl.col(name)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_PLAIN_NUMBER)
    return pl.when(is_formula).then("'" + text).otherwise(text).alias(name)
