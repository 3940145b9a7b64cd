"""Builds the time index of several tables, resolving the order of day and month."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from eciton.errors import InputError
from eciton.tables.read_options import NO_TIME_INDEX, DateOrder, ReadOptions
from eciton.tables.table import Table
from eciton.tables.timestamps import parsing
from eciton.tables.timestamps.column_formats import DATE_PARTS, WeekNumbering
from eciton.tables.timestamps.column_reading import TimestampReader
from eciton.tables.timestamps.format_inference import resolve_column_formats
from eciton.tables.timestamps.formats import DATE_ORDERS, WEEK_FORMAT, get_formats, rewrite_text
from eciton.tables.timestamps.local_time import select_time_index
from eciton.tables.timestamps.order import StackedRows
from eciton.tables.timestamps.time_index import TimeIndex


@dataclass(frozen=True)
class TimestampedTable:
    table: Table
    columns: list[str]


def read_time_index(
    timestamp_tables: list[TimestampedTable], rows: StackedRows, read_options: ReadOptions
) -> TimeIndex:
    """Return the time index of the concatenated tables. The caller checks its regularity."""
    return select_time_index(
        partial(
            _read_most_regular_index,
            _create_readers(timestamp_tables, read_options),
            rows,
            read_options,
        ),
        read_options,
    )


def get_read_option_updates(
    timestamp_tables: list[TimestampedTable],
    time_index: TimeIndex | None,
    read_options: ReadOptions,
) -> dict[str, object]:
    """Return the time-related fields that `read_options` left open and that this data resolves."""
    columns = timestamp_tables[0].columns if timestamp_tables else []
    updates: dict[str, object] = {"time": NO_TIME_INDEX}
    if time_index is not None:
        updates = {"time": columns[0], "step": time_index.frequency, "utc": time_index.is_utc}
        updates["date_order"] = time_index.date_order
    updates = {key: value for key, value in updates.items() if getattr(read_options, key) is None}
    if not read_options.resolved:
        readers = _create_readers(timestamp_tables, read_options)
        formats = readers[0].formats if readers else []
        updates["timestamp_formats"] = tuple(formats)
        updates["week_numbering"] = _choose_week_numbering(readers, read_options)
        updates["has_time_of_day_columns"] = any(entry not in DATE_PARTS for entry in formats[1:])
        updates["timestamp_columns"] = tuple(columns) if columns[1:] else ()
    return updates


def _create_readers(
    timestamp_tables: list[TimestampedTable], read_options: ReadOptions
) -> list[TimestampReader]:
    formats = [
        resolve_column_formats(part.table, part.columns, read_options) for part in timestamp_tables
    ]
    if ["yyyyww"] in formats:  # the weeks of one short file pass for months or numbers
        formats = [["yyyyww"] if entry in (["text"], ["number"]) else entry for entry in formats]
    return [
        TimestampReader(part.table, part.columns, entry, read_options)
        for part, entry in zip(timestamp_tables, formats, strict=True)
    ]


def _choose_week_numbering(
    readers: list[TimestampReader], read_options: ReadOptions
) -> WeekNumbering | None:
    """Return the numbering that suits all tables, or None if no time index counts weeks."""
    weekly = [reader for reader in readers if {"week", "yyyyww"} & {*reader.formats}]
    if not weekly:
        return None
    weeks = parsing.rewrite_column(pl.concat(r.get_text() for r in weekly).drop_nulls().unique())
    stored = read_options.week_numbering
    if stored and not parsing.parse_timestamps(weeks, WEEK_FORMAT, stored).has_nulls():
        return stored
    is_mmwr = re.search("(?i)mmwr|epi", " ".join(weekly[0].columns))
    return parsing.choose_week_numbering(weeks, stored or ("mmwr" if is_mmwr else "iso"))


def _read_most_regular_index(
    timestamp_tables: list[TimestampReader],
    rows: StackedRows,
    read_options: ReadOptions,
    ignores_offsets: bool,
) -> TimeIndex:
    """The order of day and month that was resolved before, or else gives the most even steps."""
    numbering = _choose_week_numbering(timestamp_tables, read_options) or "iso"
    readings = [part.read_timestamps(ignores_offsets, numbering) for part in timestamp_tables]
    first_readings = [next(iter(by_order.values())) for by_order in readings]
    for part, first in zip(timestamp_tables, first_readings, strict=True):
        if first.dtype.base_type() != first_readings[0].dtype.base_type():
            raise InputError(
                f"{part.table.source_name} and {timestamp_tables[0].table.source_name} have "
                "different kinds of time. Write the times alike, or use --time none."
            )
    order_sensitive_tables = [
        index
        for index, (first, by_order) in enumerate(zip(first_readings, readings, strict=True))
        if len(by_order) < len(DATE_ORDERS) or not all(map(first.equals, by_order.values()))
    ]
    if not order_sensitive_tables:
        return TimeIndex(first_readings, rows, read_options)
    orders = [order for order in DATE_ORDERS if all(order in by_order for by_order in readings)]
    if read_options.date_order in orders:
        orders = [read_options.date_order]
    time_indexes = []
    for order in orders or DATE_ORDERS:
        timestamps = [
            by_order.get(order, first)
            for by_order, first in zip(readings, first_readings, strict=True)
        ]
        time_indexes.append(TimeIndex(timestamps, rows, read_options))
        time_indexes[-1].date_order = order
    best, *alternatives = sorted(
        time_indexes, key=lambda time_index: time_index.irregular_row_count
    )
    for alternative in alternatives:
        if alternative.irregular_row_count == best.irregular_row_count:
            if not np.array_equal(alternative.times, best.times):
                raise _create_ambiguous_date_error(
                    timestamp_tables[order_sensitive_tables[0]], readings[order_sensitive_tables[0]]
                )
            best.date_order = None
    return best


def _create_ambiguous_date_error(
    part: TimestampReader, by_order: dict[DateOrder, pl.Series]
) -> InputError:
    timestamps = [*by_order.values()]
    row = (timestamps[0] != timestamps[-1]).arg_max() or 0
    text = part.get_text()[row]
    time_formats = get_formats(rewrite_text(text)).values()
    choices = " or ".join(f"--time-format {time_format!r}" for time_format in time_formats)
    return InputError(
        f"{part.table.format_location(row)}: {text!r} may have the day or the month first, and "
        f"the steps between the rows do not resolve it. Pass {choices}."
    )
