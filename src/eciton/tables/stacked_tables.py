"""Several tables as one sequence of rows, each assigned to a series and a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from eciton.errors import InputError
from eciton.tables.read_options import NO_TIME_INDEX, ReadOptions
from eciton.tables.series_keys import SeriesIndex, find_key_columns, index_series
from eciton.tables.table import Table, normalize_name
from eciton.tables.timestamps.column_detection import find_timestamp_columns
from eciton.tables.timestamps.index_reading import TimestampedTable, read_time_index
from eciton.tables.timestamps.order import StackedRows
from eciton.tables.timestamps.time_index import TimeIndex
from eciton.utils.arrays import Int64Array


@dataclass(frozen=True)
class StackedTables:
    """Row indices run through `tables` in turn. The other lists have one entry for each table."""

    tables: list[Table]
    key_columns: list[list[str]]
    timestamp_columns: list[list[str]]  # all empty if there is no time index
    read_options: ReadOptions

    @classmethod
    def detect_columns(
        cls, tables: list[Table], read_options: ReadOptions, targets: Sequence[str]
    ) -> StackedTables:
        """Find the series keys and the time index of each table, adding to its warnings."""
        key_columns = [find_key_columns(table, read_options) for table in tables]
        is_disabled = normalize_name(read_options.time or "") == NO_TIME_INDEX
        time_columns = [
            [] if is_disabled else find_timestamp_columns(t, read_options, targets) for t in tables
        ]
        undated = [t for t, columns in zip(tables, time_columns, strict=True) if not columns]
        if 0 < len(undated) < len(tables):
            raise InputError(
                f"{undated[0].source_name} has no column of times, unlike the other data. "
                "Add one, or use --time none."
            )
        if undated and read_options.resample is not None:
            raise InputError(
                f"{undated[0].source_name}: --resample needs a column of times, and none is in "
                "use. " + ("Add the column." if read_options.resolved else "Name it with --time.")
            )
        if undated and read_options.time is not None and not is_disabled:
            undated[0].warnings.append(
                f"{undated[0].source_name} has no {read_options.time!r}, so its rows count as "
                "regular."
            )
        return cls(tables, key_columns, time_columns, read_options)

    @property
    def index_columns(self) -> list[str]:
        """The first table's series keys and timestamp columns, which are not measurements."""
        return [*self.key_columns[0], *self.timestamp_columns[0]]

    @cached_property
    def table_offsets(self) -> Int64Array:
        """[tables + 1] Row offsets."""
        return np.cumsum([0, *(table.frame.height for table in self.tables)])

    @cached_property
    def series(self) -> SeriesIndex:
        return index_series(self.tables, self.key_columns)

    @property
    def timestamped_tables(self) -> list[TimestampedTable]:
        pairs = zip(self.tables, self.timestamp_columns, strict=True)
        return [TimestampedTable(table, columns) for table, columns in pairs if columns]

    @cached_property
    def time_index(self) -> TimeIndex | None:
        """Not yet checked for regular steps."""
        rows = StackedRows(self.series.row_series, self.format_location, self._hash_rows)
        return (
            read_time_index(self.timestamped_tables, rows, self.read_options)
            if self.timestamped_tables
            else None
        )

    def has_column(self, column: str) -> bool:
        return all(table.find_column_name(column) for table in self.tables)

    def parse_target(self, column: str) -> pl.Series:
        """Return the [rows] numbers of a target, which are parsed only once."""
        return pl.concat(
            t.parse_numbers(column, self.read_options, is_cached=True) for t in self.tables
        )

    def format_location(self, row: int) -> str:
        index = int(np.searchsorted(self.table_offsets, row, side="right")) - 1
        return self.tables[index].format_location(int(row - self.table_offsets[index]))

    def select_rows(self, rows: Int64Array, invert: bool = False) -> StackedTables:
        """Return only `rows`, or with `invert` all others. Tables left empty are dropped."""
        is_selected = np.full(self.table_offsets[-1], invert)
        is_selected[rows] = not invert
        masks = np.split(is_selected, self.table_offsets[1:-1])
        indices = [index for index, mask in enumerate(masks) if mask.any()]
        return StackedTables(
            [self.tables[index].filter_rows(masks[index]) for index in indices],
            [self.key_columns[index] for index in indices],
            [self.timestamp_columns[index] for index in indices],
            self.read_options,
        )

    def _hash_rows(self) -> pl.Series:
        flat = ~(pl.selectors.nested() | pl.selectors.object())
        return pl.concat(table.frame.select(flat).hash_rows() for table in self.tables)
