"""Writes a result as CSV, with ISO 8601 timestamps and with spreadsheet formulas escaped."""

from typing import BinaryIO

import polars as pl

from eciton.tables.timestamps.iso_text import format_iso_timestamps

# A spreadsheet evaluates a cell with this prefix as a formula, unless it is a signed number.
_FORMULA_PATTERN, _SIGNED_NUMBER_PATTERN = r"^\s*[=+\-@]|^[\t\r]", r"^[+-]\d+(\.\d+)?$"


def write_escaped_csv(table: pl.DataFrame, file: BinaryIO) -> None:
    text_columns = table.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
    table = table.with_columns(_escape_formulas(column.cast(pl.String)) for column in text_columns)
    table.columns = _escape_formulas(pl.Series(table.columns)).to_list()
    table = table.with_columns(
        format_iso_timestamps(column) for column in table if column.dtype.is_temporal()
    )
    table.write_csv(file)


def _escape_formulas(cells: pl.Series) -> pl.Series:
    is_formula = cells.str.contains(_FORMULA_PATTERN) & ~cells.str.contains(_SIGNED_NUMBER_PATTERN)
    return ("'" + cells).zip_with(is_formula, cells).alias(cells.name)
