"""Reads a table's timestamp columns, whose formats are known, as one column of times."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from eciton.errors import InputError
from eciton.tables import value_parsing
from eciton.tables.read_options import ReadOptions
from eciton.tables.table import Table
from eciton.tables.timestamps import parsing
from eciton.tables.timestamps.column_formats import (
    DATE_PARTS,
    DURATION_FORMATS,
    FORMAT_REWRITES,
    TIME_FORMATS,
    UNIX_SCALES,
    WeekNumbering,
    format_date,
)
from eciton.tables.timestamps.formats import DATE_ORDERS, DateOrder
from eciton.tables.timestamps.frequency import SECOND_MICROSECONDS

TimestampsByDateOrder = dict[DateOrder, pl.Series]
_CLEAN_CELL = r"^[0-9][ -~]*[0-9A-Z]$"
_PART_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class TimestampReader:
    table: Table
    columns: Sequence[str]
    formats: Sequence[str]  # [columns]
    read_options: ReadOptions

    def read_timestamps(
        self, ignores_offsets: bool = False, numbering: WeekNumbering = "iso"
    ) -> TimestampsByDateOrder:
        """Return the rows' times under each order of day and month that reads them all.

        They are datetimes, times of day or floats, and null where a cell is missing.
        `ignores_offsets` ignores UTC offsets.
        """
        timestamps_by_order = self._read_base_timestamps(ignores_offsets, numbering)
        for name, column_format in zip(self.columns, self.formats, strict=True):
            if column_format in DURATION_FORMATS:  # added, because some count hours from 1 to 24
                seconds = DURATION_FORMATS[column_format](
                    self.table.parse_numbers(name, self.read_options)
                )
                duration = _to_microseconds(seconds * SECOND_MICROSECONDS).cast(pl.Duration("us"))
                timestamps_by_order = {
                    order: timestamps + duration
                    for order, timestamps in timestamps_by_order.items()
                }
        return timestamps_by_order

    def get_text(self) -> pl.Series:
        """Return the date and the time of day as one text, after the formats' rewrites."""
        formats = dict(zip(self.columns, self.formats, strict=True))
        times = [name for name in self.columns[1:] if formats[name] in TIME_FORMATS]
        first = self.table.get_cells(self.columns[0])
        if self.formats[0] in DATE_PARTS and not first.dtype.is_temporal():
            text = self._join_parts({f: name for name, f in formats.items() if f in DATE_PARTS})
        else:
            first = first.dt.date() if times and first.dtype == pl.Datetime else first
            text = self._rewrite_column(first, self.formats[0])
        for name in times:
            text = text + " " + self._rewrite_column(self.table.get_cells(name), formats[name])
        return text

    def _rewrite_column(self, column: pl.Series, column_format: str) -> pl.Series:
        markers = self.read_options.missing
        # No built-in marker starts with a digit, so a clean column skips three slow passes.
        is_clean = column.dtype == pl.String and column.str.contains(_CLEAN_CELL).all()
        text = (
            column
            if is_clean and not markers
            else value_parsing.mask_missing_markers(column, markers)
        )
        rewrite = FORMAT_REWRITES.get(column_format)
        return parsing.rewrite_column(text, [rewrite] if rewrite else [])

    def _join_parts(self, parts: dict[str, str]) -> pl.Series:
        def convert(joined: str) -> str:
            return format_date(dict(zip(parts, joined.split(_PART_SEPARATOR), strict=False)))

        frame = self.table.frame[:, list(parts.values())]
        distinct = frame.unique()
        labels = [
            value_parsing.parse_labels(column, self.read_options.missing) for column in distinct
        ]
        joined = pl.select(pl.concat_str(labels, separator=_PART_SEPARATOR)).to_series()
        distinct.insert_column(frame.width, parsing.map_distinct_cells(joined, convert).alias(""))
        return frame.join(distinct, on=frame.columns, how="left", maintain_order="left")[:, -1]

    def _read_base_timestamps(
        self, ignores_offsets: bool, numbering: WeekNumbering
    ) -> TimestampsByDateOrder:
        name, raw = self.columns[0], self.table.get_cells(self.columns[0])
        has_time_text = any(column_format in TIME_FORMATS for column_format in self.formats[1:])
        if not has_time_text and raw.dtype in (pl.Date, pl.Datetime) and raw.count():
            raw = raw.cast(pl.Datetime) if raw.dtype == pl.Date else raw.dt.cast_time_unit("us")
            return dict.fromkeys(
                DATE_ORDERS, raw.dt.replace_time_zone(None) if ignores_offsets else raw
            )
        numbers = self._read_numbers(ignores_offsets)
        if numbers and len(raw) == numbers["ymd"].count():
            return numbers
        text = self.get_text()
        if not text.count():
            raise InputError(
                f"{self.table.source_name}: {name!r} holds no times. Name another with --time."
            )
        timestamps_by_order = numbers or self._parse_text(text, ignores_offsets, numbering)
        if whole := {
            order: read
            for order, read in timestamps_by_order.items()
            if read.count() == text.count()
        }:
            return whole
        best = max(timestamps_by_order.values(), key=pl.Series.count, default=text.clear(len(text)))
        row = (best.is_null() & text.is_not_null()).arg_true()[0]
        raise InputError(
            f"{self.table.format_location(row)}: cannot read {text[row]!r} in {name!r} as a time. "
            "Correct it, pass the format with --time-format (such as '%d/%m/%Y %H:%M'), or use "
            "--time none."
        )

    def _read_numbers(self, ignores_offsets: bool) -> TimestampsByDateOrder:
        """Read a numeric time index or Unix times. Empty if the column holds neither."""
        column_format = self.formats[0]
        if column_format != "number" and column_format not in UNIX_SCALES:
            return {}
        values = self.table.parse_numbers(self.columns[0], self.read_options)
        values = values.set(~values.is_finite(), None)
        if column_format in UNIX_SCALES:
            is_naive = ignores_offsets or self.read_options.time_format == "%s"
            values = _to_microseconds(values * (SECOND_MICROSECONDS / UNIX_SCALES[column_format]))
            values = values.cast(pl.Datetime("us", None if is_naive else "UTC"))
        return dict.fromkeys(DATE_ORDERS, values) if values.count() else {}

    def _parse_text(
        self, text: pl.Series, ignores_offsets: bool, numbering: WeekNumbering
    ) -> TimestampsByDateOrder:
        read_options, first_format = self.read_options, self.formats[0]
        if read_options.time_format is not None and first_format not in DATE_PARTS:
            timestamps = parsing.read_with_format(text, read_options.time_format, numbering)
            if (
                timestamps.count() or not read_options.resolved
            ):  # later files may be written differently
                return dict.fromkeys(DATE_ORDERS, timestamps)
        return parsing.parse_by_date_order(text, ignores_offsets, numbering)


def _to_microseconds(values: pl.Series) -> pl.Series:
    return values.round().cast(pl.Int64, strict=False)
