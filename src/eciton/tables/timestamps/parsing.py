"""Reads columns of timestamp text, in every order of day and month that the text allows."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import get_args

import polars as pl

from eciton.errors import InputError
from eciton.tables.timestamps.column_formats import WeekNumbering, parse_week
from eciton.tables.timestamps.formats import (
    END_OF_DAY,
    MAX_TWO_DIGIT_YEAR,
    REWRITES,
    WEEK_FORMAT,
    ZONE,
    DateOrder,
    Rewrite,
    get_formats,
    is_time_of_day,
    rewrite_text,
)

_MAX_FORMATS_PER_COLUMN = 6  # in one column; spreadsheets, for one, drop the time at midnight
_STRIP_ZONE: Rewrite = (rf"(:\d\d(?:\.\d+)?(?:\s?[AaPp][Mm])?){ZONE}$", "${1}")
_WEEK_NUMBERINGS: tuple[WeekNumbering, ...] = get_args(WeekNumbering)


def rewrite_column(text: pl.Series, rewrites: Iterable[Rewrite] = REWRITES) -> pl.Series:
    """`rewrite_text` for a column."""
    for pattern, replacement in rewrites:
        text = text.str.replace(pattern, replacement)
    return text


def map_distinct_cells(text: pl.Series, convert: Callable[[str], str | None]) -> pl.Series:
    """Apply `convert` once to each distinct cell. Null stays null."""
    distinct = text.drop_nulls().unique()
    converted = pl.Series([convert(cell) for cell in distinct], dtype=pl.String)
    return text.replace_strict(distinct, converted, default=None, return_dtype=pl.String)


def parse_by_date_order(
    text: pl.Series, ignores_offsets: bool = False, numbering: WeekNumbering = "iso"
) -> dict[DateOrder, pl.Series]:
    """The timestamps under each order that the first cell allows, null where unreadable.

    `ignores_offsets` ignores UTC offsets.
    """
    final_rewrites = [_STRIP_ZONE] if ignores_offsets else []
    first_cell = text.drop_nulls()[0]
    if rewrite_text(first_cell) == first_cell:  # a clean column is spared the rewrites
        timestamps_by_order = _parse_with_inferred_formats(
            rewrite_column(text, final_rewrites), numbering
        )
        if any(timestamps.count() == text.count() for timestamps in timestamps_by_order.values()):
            return timestamps_by_order
    text = rewrite_column(text, [*REWRITES, *final_rewrites])
    return _read_end_of_day(text, lambda cells: _parse_with_inferred_formats(cells, numbering))


def read_with_format(text: pl.Series, time_format: str, numbering: WeekNumbering) -> pl.Series:
    """Like `parse_timestamps`, but accept 24:00 and the formats of `REWRITES`."""
    timestamps = parse_timestamps(text, time_format, numbering)
    if timestamps.count() == text.count():
        return timestamps
    rewritten = _read_end_of_day(
        rewrite_column(text), lambda cells: {"ymd": parse_timestamps(cells, time_format, numbering)}
    )
    return timestamps.fill_null(rewritten["ymd"]) if timestamps.count() else rewritten["ymd"]


def parse_timestamps(
    text: pl.Series, time_format: str, numbering: WeekNumbering = "iso"
) -> pl.Series:
    """Datetimes, in UTC if `format` has an offset, or times of day if it has no date."""
    requested_format = time_format
    if time_format == WEEK_FORMAT:
        text, time_format = (
            map_distinct_cells(text, lambda cell: _format_monday(cell, numbering)),
            "%F",
        )
    elif re.search("%-?[mbB]", time_format) and not re.search("%-?[dejH]", time_format):
        # Without a day, Polars rejects JAN and unpadded months.
        text, time_format = text + " 1", time_format + " %d"
    try:
        if is_time_of_day(time_format):
            return text.str.to_time(time_format, strict=False)
        timestamps = _convert_to_datetimes(text, time_format)
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"--time-format {requested_format!r} cannot be used. {reason}") from None
    if "%y" in time_format:
        return timestamps.zip_with(
            timestamps.dt.year() <= MAX_TWO_DIGIT_YEAR, timestamps.dt.offset_by("-100y")
        )
    return timestamps.set(timestamps.dt.year() < 1000, None)  # %Y also takes two digits


def _convert_to_datetimes(text: pl.Series, time_format: str) -> pl.Series:
    # The cache of equal cells takes longer than parsing a log's distinct ones.
    convert = partial(text.str.to_datetime, time_unit="us", strict=False, cache=False)
    # Polars' fast parser takes only formats of fixed length, which optional fractions are not.
    if "%.f" in time_format and not text.head(1).str.contains(r":\d\d\.").any():
        whole_seconds = convert(time_format.replace("%.f", ""))
        if whole_seconds.count() == text.count():
            return whole_seconds
    return convert(time_format)


def choose_week_numbering(weeks: pl.Series, preferred: WeekNumbering) -> WeekNumbering:
    """Return the numbering under which all distinct `weeks` exist and the fewest gaps appear."""

    def count_faults(numbering: WeekNumbering) -> tuple[int, bool, int, bool]:
        mondays = parse_timestamps(weeks, WEEK_FORMAT, numbering)
        gap_count = (mondays.drop_nulls().sort().diff().dt.total_days() > 7).sum()
        # "us" has a week 53 in every year, so it would explain away a true gap.
        return mondays.null_count(), numbering == "us", int(gap_count), numbering != preferred

    return min(_WEEK_NUMBERINGS, key=count_faults)


def _format_monday(cell: str, numbering: WeekNumbering) -> str | None:
    monday = parse_week(cell, numbering)
    return monday.isoformat() if monday else None


def _read_end_of_day(
    text: pl.Series, read: Callable[[pl.Series], dict[DateOrder, pl.Series]]
) -> dict[DateOrder, pl.Series]:
    """Call `read` with 24:00 as 00:00, and move those rows to the next day."""
    days = (text.str.contains(END_OF_DAY[0]).cast(pl.Int64) * 86_400_000).cast(pl.Duration("ms"))
    return {
        order: timestamps
        if timestamps.dtype == pl.Time
        else timestamps + days.dt.cast_time_unit("us")
        for order, timestamps in read(rewrite_column(text, [END_OF_DAY])).items()
    }


def _parse_with_inferred_formats(
    text: pl.Series, numbering: WeekNumbering
) -> dict[DateOrder, pl.Series]:
    parsed: dict[str, pl.Series] = {}  # most formats are the same in every order
    timestamps_by_order = {}
    for order in get_formats(text.drop_nulls()[0]):
        timestamps, unread = None, text.drop_nulls()
        for _ in range(_MAX_FORMATS_PER_COLUMN):
            time_format = get_formats(unread[0]).get(order)
            if time_format is None:
                break
            if time_format not in parsed:
                parsed[time_format] = parse_timestamps(text, time_format, numbering)
            if timestamps is not None and timestamps.dtype != parsed[time_format].dtype:
                break
            timestamps = (
                parsed[time_format]
                if timestamps is None
                else timestamps.fill_null(parsed[time_format])
            )
            unread = text.filter(timestamps.is_null()).drop_nulls()
            if unread.is_empty():
                break
        if timestamps is not None:
            timestamps_by_order[order] = timestamps
    return timestamps_by_order
