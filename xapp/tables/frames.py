"""Conversion of a DataFrame or a dict of arrays to a `Table`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xapp.errors import InputError
from xapp.tables.columns import normalise_heading, resolve_columns
from xapp.tables.table import Table, TableFormat
from xapp.tables.values import parse_values


def convert_frame(
    frame: Any, table_format: TableFormat, source: str, renames: Mapping[str, str] | None = None
) -> tuple[Table, dict[str, NDArray[Any]]]:
    """Return the table, whose rows count from 0, and its columns with their original types."""
    if not (isinstance(frame, Mapping) or hasattr(frame, "columns")):
        raise InputError(
            f"{source}: expected a DataFrame or a dict of arrays, got {type(frame).__name__}"
        )
    keys = list(frame if isinstance(frame, Mapping) else frame.columns)
    headings = list(map(normalise_heading, keys))
    columns = resolve_columns(headings, table_format, renames or {}, source)
    arrays = {name: np.asarray(frame[keys[column.position]]) for name, column in columns.items()}
    first_name, series = table_format.required[0], {}
    for name, values in arrays.items():
        if values.ndim != 1 or values.shape != arrays[first_name].shape:
            raise InputError(
                f"{source}: {name} must be one-dimensional and as long as {first_name}, "
                f"got shape {values.shape}"
            )
        if name == "time_s" and values.dtype.kind in "mM":
            elapsed = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
            values = elapsed / np.timedelta64(1, "s")
            columns[name] = columns[name]._replace(divisor=1.0)
        if name not in table_format.labels and values.dtype.kind in "cmM":
            raise InputError(f"{source}: {name} must hold real numbers, got {values.dtype}")
        series[name] = _convert_array(values)
    table = Table(pl.DataFrame(series).with_row_index("row"), source, columns)
    return parse_values(table, table_format), arrays


def _convert_array(values: NDArray[Any]) -> pl.Series:
    if values.dtype.kind != "O":
        return pl.Series(values, nan_to_null=True)
    texts = pl.Series(list(map(str, values)), dtype=pl.String)
    return texts.scatter(np.flatnonzero([_is_missing(value) for value in values]), None)


def _is_missing(value: object) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
