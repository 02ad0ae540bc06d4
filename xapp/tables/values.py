"""Parsing of numbers, times and labels, as people, spreadsheets and loggers write them."""

import logging
import re

import polars as pl

from xapp.tables.columns import get_units
from xapp.tables.table import Table, TableFormat

logger = logging.getLogger(__name__)

_MISSING_PATTERN = r"(?i)^(?:[-–—]*|#?n/a|na|<na>|nan|null|none)$"
_TYPOGRAPHIC = dict(
    zip("０１２３４５６７８９．，－＋−–’′″º˚µ", "0123456789.,-+--''\"°°μ", strict=True)
)
_SPACE_GROUPED = r"^[+-]?\d{1,3}(?:[\s']\d{3})+(?:[.,]\d*)?$"
_MARK_GROUPED = r"^[+-]?\d{1,3}(?:(?:,\d{3})+\.\d*|(?:\.\d{3})+,\d*|(?:[.,]\d{3}){2,})$"
_THOUSANDS_OR_DECIMALS = r"^[+-]?[1-9]\d{0,2}[MARK]\d{3}(?:[^\d.,]|$)"
_SEXAGESIMAL = (
    r"""^([+-]?)(\d+)°\s*([0-5]?\d(?:[.,]\d+)?)'\s*(?:([0-5]?\d(?:[.,]\d+)?)(?:"|''))?$"""
)
_TIME_OF_DAY = r"^\d{1,2}:\d\d:\d\d(?:\.\d+)?$"
_MIN_UNIX_TIME_S, _MAX_UNIX_TIME_S = 1e9, 4e9  # the years 2001 to 2096


def parse_values(table: Table, table_format: TableFormat) -> Table:
    """Convert each column, whether it holds text or numbers, to its type and unit."""
    table, parsed = _drop_placeholder_rows(table), []
    for name, column in table.columns.items():
        values, divisor = table.rows[name], column.divisor
        if name in table_format.labels:
            parsed.append(_normalise_labels(values.cast(pl.String)))
            continue
        if values.dtype == pl.String:
            if name == "time_s" and values.drop_nulls().head(1).str.contains(r":|\dT\d").any():
                values, divisor = _parse_timestamps(table, values), 1.0
            else:
                numeric_names = [
                    other for other in table.columns if other not in table_format.labels
                ]
                values = _parse_numbers(table, name, divisor, numeric_names)
        values = values.cast(pl.Float64).fill_nan(None)
        if name == "time_s" and divisor in (None, 1.0):
            divisor = _infer_time_divisor(table, values, divisor)
        parsed.append(
            (values if divisor in (None, 1.0) else _divide_values(values, divisor)).alias(name)
        )
    return table.replace_rows(table.rows.with_columns(parsed))


def _drop_placeholder_rows(table: Table) -> Table:
    """Drop rows that hold only missing values, such as `-,-,-` or `nan,nan,nan`."""
    rows = table.rows
    for column in sorted(rows.drop("row"), key=lambda column: column.dtype == pl.String):
        values = rows[column.name]  # numbers come first, because they usually leave no candidate
        if values.dtype == pl.String:
            rows = rows.filter(values.str.contains(_MISSING_PATTERN).fill_null(True))
        else:
            rows = rows.filter(values.cast(pl.Float64).is_nan().fill_null(True))
    if rows.is_empty():
        return table
    return table.replace_rows(table.rows.filter(~pl.col("row").is_in(rows["row"].implode())))


def canonicalise_label(label: str) -> str:
    """Turn `7.0` into `7`, because pandas writes an integer column with gaps as floats."""
    return re.sub(r"^(\d+)\.0$", r"\1", label)


def _divide_values(values: pl.Series, divisor: float | None) -> pl.Series:
    """Polars multiplies by the reciprocal, which would turn 350 ms into 0.35000000000000003 s."""
    return pl.Series(values.to_numpy() / (divisor or 1.0), nan_to_null=True)


def _normalise_labels(labels: pl.Series) -> pl.Series:
    """Make labels equal that differ only in white space or in Unicode composition."""
    original = labels.unique().drop_nulls()
    normalised = (
        original.str.normalize("NFC")
        .str.replace_all(r"[\s\x00\u200b\u2060\ufeff]+", " ")
        .str.strip_chars()
        .replace("", None)
    )
    return labels if normalised.equals(original) else labels.replace(original, normalised)


def _infer_time_divisor(table: Table, times: pl.Series, divisor: float | None) -> float:
    """Recognise the unit of Unix times by their size. Other times need a unit in the heading."""
    for unit, candidate in ("s", 1.0), ("ms", 1e3), ("μs", 1e6), ("ns", 1e9):
        if times.is_between(candidate * _MIN_UNIX_TIME_S, candidate * _MAX_UNIX_TIME_S).all():
            if divisor not in (None, candidate):
                heading = table.columns["time_s"].heading
                logger.warning("%s: read %s as Unix time in %s", table.source, heading, unit)
            return candidate
    if divisor is None:
        fault = "has no unit; name the column time_s or time_ms"
        table.reject_rows(times.is_not_null(), "time_s", fault)
    return 1.0


def _parse_timestamps(table: Table, texts: pl.Series) -> pl.Series:
    """Convert ISO 8601 to Unix time, and a time of day to seconds since midnight."""
    texts = (
        texts.str.to_uppercase()
        .str.replace(r"^(\d{4})[/-]?(\d\d)[/-]?(\d\d)[T\s]+(\d\d?):?(\d\d)", "$1-$2-${3}T$4:$5")
        .str.replace(r"(T\d\d?:\d\d):?(\d\d)", "$1:$2")
        .str.replace(",", ".", literal=True)
        .str.replace(r"\s*(?:Z|UTC|GMT)$", "+00:00")
    )
    pattern = "%Y-%m-%dT%H:%M:%S%.f"
    fault = "is not an ISO 8601 time such as 2026-05-04T10:00:00.04"
    first = texts.drop_nulls().head(1)
    if first.str.contains(_TIME_OF_DAY).any():
        texts, fault = "1970-01-01T" + texts, "is not a time of day, as in the first row"
    elif first.str.contains(r"T.*[+-]").any():
        pattern, fault = f"{pattern}%#z", f"{fault}Z, with a time zone as in the first row"
    else:
        fault += ", with no time zone if the first row has none"
    ticks = texts.str.to_datetime(pattern, time_unit="us", strict=False).cast(pl.Int64)
    table.reject_rows(ticks.is_null() & texts.is_not_null(), "time_s", fault)
    return _divide_values(ticks, 1e6)


def _parse_numbers(
    table: Table, name: str, divisor: float | None, numeric_names: list[str]
) -> pl.Series:
    texts = table.rows[name]
    if name == "time_s" or name.endswith("_hz"):
        texts = _resolve_ambiguous_marks(table, name, divisor, numeric_names)
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() == texts.null_count():
        return numbers
    units = [unit for unit, value in get_units(name).items() if value == (divisor or 1.0)]
    numbers = _parse_formatted_numbers(texts, units + ["°"] * ("deg" in units))
    is_missing = texts.str.contains(_MISSING_PATTERN)
    table.reject_rows(~is_missing & numbers.is_null(), name, "is not a number")
    return numbers


def _resolve_ambiguous_marks(
    table: Table, name: str, divisor: float | None, numeric_names: list[str]
) -> pl.Series:
    """Decide from the other values whether `1,200` has thousands or decimals, or reject it."""
    texts, all_texts = table.rows[name], pl.col(numeric_names).cast(pl.String)
    is_subsecond = name == "time_s" and divisor != 1.0
    for mark, other_mark in (".", ","), (",", "."):
        pattern = _THOUSANDS_OR_DECIMALS.replace("MARK", mark)
        if not (is_ambiguous := texts.str.contains(pattern)).any():
            continue
        is_decimal = all_texts.str.contains(rf"\d[{mark}](?:\d\d?|\d{{4,}})\D*$|^\D*0[{mark}]")
        has_decimals, has_other_mark = table.rows.select(
            decimals=pl.any_horizontal(is_decimal.any()),
            other=pl.any_horizontal(all_texts.str.contains(other_mark, literal=True).any()),
        ).row(0)
        if is_subsecond and has_other_mark and not has_decimals:
            return texts.str.replace_all(mark, "", literal=True)
        if has_other_mark or (is_subsecond and mark == "," and not has_decimals):
            fault = "could be thousands or decimals; save the file without digit grouping"
            table.reject_rows(is_ambiguous, name, fault)
    return texts


def _parse_formatted_numbers(texts: pl.Series, units: list[str]) -> pl.Series:
    """Accept decimal commas, digit grouping, a trailing unit or comment, and arc minutes."""
    text = pl.col("text")
    grouping_mark_is_point = text.str.contains(r"\..*[,.]")
    # Each step is its own query, because a nested expression would evaluate its operand repeatedly.
    steps = [
        text.str.replace_many(_TYPOGRAPHIC).str.replace(r"\s+#.*", ""),
        text.str.replace(r"""^=?"(.*)"$|^'(.*)""", "$1$2").str.replace(r"^([+-])\s+", "$1"),
        text.str.replace(rf"(?i)\s*(?:{'|'.join(units)})$", "").str.replace("∞", "inf"),
        pl.when(text.str.contains(_SPACE_GROUPED))
        .then(text.str.replace_all(r"[\s']", ""))
        .when(~text.str.contains(_MARK_GROUPED))
        .then(text)
        .when(grouping_mark_is_point)
        .then(text.str.replace_all(".", "", literal=True))
        .otherwise(text.str.replace_all(",", "", literal=True)),
    ]
    numbers = _parse_decimals(texts)
    indices = (numbers.is_null() & texts.is_not_null()).arg_true()
    if indices.is_empty():
        return numbers
    frame = texts.gather(indices).to_frame("text")
    for step in steps:
        frame = frame.select(step.alias("text"))
    remaining = _parse_decimals(frame["text"])
    if "°" in units:
        sign, *parts = frame["text"].str.extract_groups(_SEXAGESIMAL).struct.unnest()
        degrees, minutes, seconds = map(_parse_decimals, parts)
        magnitude = degrees + minutes / 60 + seconds.fill_null(0) / 3600
        remaining = remaining.fill_null(magnitude * (1 - 2 * (sign == "-").cast(pl.Int8)))
    return numbers.scatter(indices, remaining)


def _parse_decimals(texts: pl.Series) -> pl.Series:
    return texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
