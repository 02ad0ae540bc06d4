"""A parsed table, and errors that name its rows and columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import polars as pl

from xapp.errors import InputError


@dataclass(frozen=True, slots=True)
class TableFormat:
    """The columns to read. The suffix of a numeric column's name is its unit."""

    description: str
    """For error messages, as in "a reports CSV"."""
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    labels: tuple[str, ...] = ("ue", "cell", "beam")
    """The columns that hold text. All others hold numbers."""
    hints: tuple[tuple[str, str], ...] = ()
    """Pairs of a heading and advice, for a table that has it but lacks a required column."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.required + self.optional


class Column(NamedTuple):
    """Where a column is in the input, and the unit of its values."""

    position: int
    heading: str
    """Normalised, such as `time_ms` for the column `time_s`."""
    divisor: float | None
    """Converts the values to the unit in the column's name. None if the heading has no unit."""
    is_renamed: bool = False


@dataclass(frozen=True, slots=True)
class Table:
    """The columns of a `TableFormat` that the input has. Missing values, also NaN, are null."""

    rows: pl.DataFrame
    """Labels are String and numbers Float64. The column `row` is the row number in the input."""
    source: str
    columns: Mapping[str, Column]

    def __contains__(self, name: str) -> bool:
        return name in self.rows

    def replace_rows(self, rows: pl.DataFrame) -> Self:
        return replace(self, rows=rows)

    def drop_empty_column(self, name: str) -> Self:
        """Treat an optional column with no values as absent."""
        is_empty = name in self and self.rows[name].is_null().all()
        return self.replace_rows(self.rows.drop(name)) if is_empty else self

    def create_error(self, row: int, column: str | None, fault: str) -> InputError:
        location = f", column {self.columns[column].heading}" if column else ""
        return InputError(f"{self.source}, row {row}{location}: {fault}")

    def reject_rows(self, is_invalid: pl.Expr | pl.Series, column: str | None, fault: str) -> None:
        """Raise an `InputError` for the first row where `is_invalid` holds, with its value."""
        is_invalid = self.rows.select(is_invalid).to_series()
        if is_invalid.any():
            row = self.rows.row(is_invalid.arg_true()[0], named=True)
            value = "" if column is None or row[column] is None else f"{repr(row[column])[:40]} "
            raise self.create_error(row["row"], column, value + fault)

    def require_values(self, *names: str) -> None:
        """Reject a missing value in any of these columns."""
        for name in names:
            if self.rows[name].has_nulls():
                self.reject_rows(pl.col(name).is_null(), name, "is empty")

    def check_magnitude(self, name: str, limit: float) -> None:
        """Reject a value beyond ±`limit`, if the table has the column."""
        if name in self:
            self.reject_rows(self.rows[name].abs() > limit, name, f"is beyond ±{limit:g}")
