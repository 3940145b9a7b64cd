"""Detects a table without a readable time index whose rows may be newest first."""

import polars as pl

from eciton.errors import InputError
from eciton.tables import value_parsing
from eciton.tables.read_options import ReadOptions
from eciton.tables.table import SAMPLE_ROWS
from eciton.tables.timestamps import column_names as names
from eciton.tables.timestamps.format_inference import (
    UNIX_RANGE,
    infer_first_format,
    is_numeric,
)
from eciton.tables.timestamps.formats import YEAR, YEAR_RANGE
from eciton.tables.timestamps.row_keys import RowDifferences, RowKeys
from eciton.tables.value_parsing import cast_numbers

_MIN_ROWS = 4


def check_row_order(keys: RowKeys, columns: list[str], read_options: ReadOptions) -> None:
    """Raise `InputError` if one of `columns` resembles a time or a row counter and descends.

    Any other column that falls by 1 in each row may be a countdown, so it only adds a warning.
    """
    for name in columns if keys.table.frame.height >= _MIN_ROWS else ():
        if names.search_name(names.COUNTDOWN_WORD, name):
            continue
        column = keys.table.get_cells(name)
        has_numbers = is_numeric(column)
        if (
            _has_descending_numbers(keys, name, read_options)
            if has_numbers
            else (_has_descending_text(keys, name, read_options))
        ):
            text = value_parsing.mask_missing_markers(column, read_options.missing).drop_nulls()
            remedy = "sort them oldest first"
            if has_numbers and keys.is_unique([name]):
                remedy = f"pass --time {name!r}"
            raise InputError(
                f"{keys.table.source_name}: {name!r} descends from {text[0]!r} to {text[-1]!r}, "
                f"but was not recognised as the time. If the rows are newest first, {remedy}. If "
                "they are oldest first, pass --time none."
            )
        if has_numbers and _is_countdown(keys, column):
            keys.table.warnings.append(
                f"{keys.table.source_name}: {name!r} falls by 1 in each row. The rows are taken as "
                f"oldest first; if they are newest first, pass --time {name!r}."
            )


def _has_descending_numbers(keys: RowKeys, name: str, read_options: ReadOptions) -> bool:
    column = keys.table.get_cells(name)
    head = cast_numbers(column.head(SAMPLE_ROWS)).drop_nulls()
    if head.is_empty():
        return False
    is_time, is_counter = _has_time_name(name), names.match_name(names.COUNTER_NAME, name)
    is_first = name == keys.columns[0] and (head % 1 == 0).all()
    is_year = YEAR_RANGE[0] <= head[0] <= YEAR_RANGE[1]
    if not (is_time or is_counter or is_first or is_year or head[0] >= UNIX_RANGE[0]):
        return False
    values = cast_numbers(column)
    moves = keys.compute_differences(values)
    if moves.direction >= 0:
        return False
    if is_time or (is_counter and _changes_most_rows(moves, keys)):
        # One or two letters also name quantities, which may fall in whole numbers: t, h, n.
        is_whole = (values % 1 == 0).all() and len(names.normalize_name_words(name)) not in (1, 2)
        return (
            bool(moves.find_step()) or is_whole or names.normalize_name_words(name) in ("id", "no")
        )
    if head[0] >= UNIX_RANGE[0] and infer_first_format(keys.table, name, read_options) != "number":
        return True
    step = moves.find_step(min_fraction=0.95)
    is_year = is_year and values.is_between(*YEAR_RANGE).all() and -1 <= step < 0
    return is_year or (is_first and step == -1 and _changes_most_rows(moves, keys))


def _has_descending_text(keys: RowKeys, name: str, read_options: ReadOptions) -> bool:
    """Text such as "Spring 2024", "31 März 2024" or, under a time's name, "Week 52"."""
    column = keys.table.get_cells(name)
    head = value_parsing.mask_missing_markers(
        column.head(SAMPLE_ROWS), read_options.missing
    ).drop_nulls()
    year_pattern = rf"(?:^|[^\d.,]|\d\.\d\d?\.)({YEAR})(?:$|[^\d.,])"
    has_years = 2 * head.str.contains(year_pattern).sum() > len(head)
    is_time = has_years or _has_time_name(name)
    if not is_time and not names.match_name(names.COUNTER_NAME, name):
        return False
    text = value_parsing.strip_cells(column)
    # The year decides if it varies, since the first number may be the day of the month.
    for pattern in [year_pattern] * has_years + [r"(\d+)", r"\d\D+(\d+)"]:
        moves = keys.compute_differences(cast_numbers(text.str.extract(pattern)))
        if len(moves.values) >= (1 if pattern == year_pattern else _MIN_ROWS - 1):
            is_descending = moves.direction < 0 or moves.find_step() < 0
            return is_descending and (is_time or _changes_most_rows(moves, keys))
    return False


def _is_countdown(keys: RowKeys, column: pl.Series) -> bool:
    head = cast_numbers(column.head(SAMPLE_ROWS))
    if 2 * (head.diff() == -1).sum() < len(head):
        return False
    return keys.compute_differences(cast_numbers(column)).find_step(min_fraction=0.95) == -1


def _has_time_name(name: str) -> bool:
    if len(name) == 1:  # m, h and q are more often quantities
        return name in "tT"
    return names.is_time_name(name) or names.search_name(names.TIME_WORD, name)


def _changes_most_rows(moves: RowDifferences, keys: RowKeys) -> bool:
    """A row counter does, and the id of a series does not."""
    return 2 * len(moves.values) > keys.table.frame.height
