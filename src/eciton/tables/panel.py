"""All series of all sources as one run of rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eciton.errors import InputError
from eciton.tables import value_parsing
from eciton.tables.column_roles import ColumnRoles
from eciton.tables.directories import expand_directories
from eciton.tables.option_resolution import resolve_read_options
from eciton.tables.read_options import NumberFormat, ReadOptions, TimeIndexKind
from eciton.tables.series_detection import check_series_keys
from eciton.tables.sources import TableSource, read_source
from eciton.tables.stacked_tables import StackedTables
from eciton.tables.table import Table, normalize_name
from eciton.tables.timestamps.frequency import (
    JITTER_TOLERANCE,
    SECOND_MICROSECONDS,
    count_elapsed_steps,
)
from eciton.tables.timestamps.resampling import parse_frequency
from eciton.tables.timestamps.time_index import TimeIndex
from eciton.tables.unmeasured_rows import find_unmeasured_rows

__all__ = ["Panel", "TableSource", "expand_directories", "read_panel"]

_NO_ROLES = ColumnRoles()


def read_panel(
    sources: Sequence[TableSource],
    read_options: ReadOptions,
    roles: ColumnRoles = _NO_ROLES,
    keeps_pending_rows: bool = False,
) -> Panel:
    """Read files, directories and frames. Raises `InputError` for anything unreadable or ambiguous.

    Dated rows after a series' last measurement are the rows to forecast. They are left out unless
    `keeps_pending_rows`.
    """
    if not len(sources):
        raise InputError("There is no data. Pass at least one file or frame.")
    if read_options.resample is not None:
        parse_frequency(read_options.resample)  # a bad format is rejected before the files are read
    tables = [
        read_source(
            source,
            f"frame {number}" if len(sources) > 1 else "the frame",
            read_options,
            roles.targets,
        )
        for number, source in enumerate(expand_directories(sources), 1)
    ]
    stack = StackedTables.detect_columns(tables, read_options, roles.targets)
    # Detection comes first, since one series of several may have no values or end early.
    constant_labels = check_series_keys(stack, roles)
    unmeasured = find_unmeasured_rows(stack, roles, keeps_pending_rows)
    warnings = [warning for table in tables for warning in table.warnings]
    warnings += unmeasured.describe_rows(stack, roles)
    pending = stack.select_rows(unmeasured.pending) if len(unmeasured.pending) else None
    if len(dropped := np.concatenate(unmeasured)):
        stack = stack.select_rows(dropped, invert=True)
    return Panel(stack, warnings, constant_labels, pending)


class Panel:
    """Series one after another, each in time order. Columns are converted when asked for.

    Attributes:
        read_options: Resolved, so that it reads further data the same way.
        series_names: [series] The series column's values, or the files' names.
        ids: [series] The columns that identify each series in results, in their own types.
        source_names: The files or frames, for messages.
        series_offsets: [series + 1] Row offsets.
        absent_step_counts: [rows] How many steps the time index passed over to reach the row.
        columns: The first source's columns, without those of the time index and the series.
        warnings: Short sentences on what was done to the data.
    """

    def __init__(
        self,
        stack: StackedTables,
        warnings: Sequence[str] = (),
        constant_labels: tuple[str, ...] = (),
        pending: StackedTables | None = None,
    ) -> None:
        self._stack, self._pending_stack = stack, pending
        self._tables, self._time_index = stack.tables, stack.time_index
        self.source_names = [table.source_name for table in stack.tables]
        self.warnings = list(warnings)
        self.has_series_column = any(stack.key_columns)

        read_options, series = stack.read_options, stack.series.row_series
        self._resample_bins = self._time_index.resample_bins if self._time_index else None
        if self._time_index is None:
            self._row_indices = np.argsort(series, kind="stable")
            self.absent_step_counts: NDArray[np.int64] = np.zeros(len(series), dtype=np.int64)
        else:
            self._time_index.check_regularity(stack.format_location)
            self._row_indices = self._time_index.row_indices
            passed = np.rint(np.minimum(self._time_index.elapsed_steps, 1e15)).astype(np.int64) - 1
            self.absent_step_counts = passed * self._time_index.is_after_gap
            self.warnings += self._time_index.collect_warnings(
                stack.format_location
            ) + _collect_time_zone_warnings(self._time_index, read_options)
        self._record_indices = (
            self._resample_bins.record_indices if self._resample_bins else self._row_indices
        )
        self._is_in_source_order = np.array_equal(self._record_indices, np.arange(len(series)))
        if self._resample_bins and len(self._row_indices) < len(self._record_indices):
            self.warnings.append(
                f"Resampled {len(self._record_indices):,} records to {len(self._row_indices):,} "
                f"rows, one every {read_options.resample}. Each holds its records' mean, not "
                "their sum."
            )
        lengths = np.bincount(series[self._row_indices], minlength=len(stack.series.names))
        self.series_names, self.series_ids = stack.series.select_ids(pl.Series(lengths > 0))
        self.series_offsets: NDArray[np.int64] = np.append(0, np.cumsum(lengths[lengths > 0]))

        self.warnings += self._collect_continuation_warnings()
        first_columns = stack.tables[0].frame.columns
        self.columns = [name for name in first_columns if name not in stack.index_columns]
        self.read_options = resolve_read_options(stack, constant_labels)

    def read_pending_rows(self) -> Panel | None:
        """Return the rows after each series' last measurement, if there are any."""
        return (
            Panel(replace(self._pending_stack, read_options=self.read_options))
            if self._pending_stack
            else None
        )

    def get_trained_units(self, column: str) -> tuple[str, ...]:
        return (
            (self.read_options.number_formats or {})
            .get(normalize_name(column), NumberFormat())
            .units
        )

    def get_units(self, column: str) -> list[str]:
        """Return the units that `parse_numbers` has found in `column`."""
        formats = (
            table.number_formats.get(table.resolve_column_name(column)) for table in self._tables
        )
        return sorted({unit for entry in formats if entry for unit in entry.units})

    def resolve_column_name(self, column: str) -> str:
        """The name as in `columns`, whatever its letter case and padding in any source."""
        name, *_ = (table.resolve_column_name(column) for table in self._tables)
        if name not in self.columns:
            role = "--series" if name in self.read_options.series_columns else "--time"
            raise InputError(
                f"{self.source_names[0]}: {name!r} tells the {role[2:]}, so it cannot also be a "
                f"measurement. Choose another column, or change {role}."
            )
        return name

    def parse_numbers(self, column: str) -> NDArray[np.float64]:
        """[rows] NaN where the cell is missing, infinite or not a number."""
        values = self._gather_column(
            column, lambda table: table.parse_numbers(column, self.read_options)
        ).to_numpy()
        values = np.where(np.isfinite(values), values, np.nan)
        return self._resample_bins.compute_means(values) if self._resample_bins else values

    def parse_labels(self, column: str) -> pl.Series:
        """[rows] Stripped text, null where missing."""
        missing = self.read_options.missing
        labels = self._gather_column(
            column, lambda table: value_parsing.parse_labels(table.get_cells(column), missing)
        )
        return self._resample_bins.get_last_values(labels) if self._resample_bins else labels

    def find_unparsable_cells(self, column: str) -> NDArray[np.bool_]:
        """[rows] Whether the cell holds text that is neither a number nor a missing marker."""
        flags = self._gather_column(
            column, lambda table: table.find_unparsable_cells(column, self.read_options)
        ).to_numpy()
        if self._resample_bins is None:
            return flags
        return (self._resample_bins.count_flags(flags) > 0) & np.isnan(self.parse_numbers(column))

    def format_location(self, row: int) -> str:
        """Where the user will find a row or its last record, such as "plant.csv, line 17"."""
        return self._stack.format_location(self._row_indices[row])

    def compute_timestamps(
        self, rows: NDArray[np.integer[Any]], steps_ahead: NDArray[np.integer[Any]] | int = 0
    ) -> pl.Series | None:
        """The timestamp `steps_ahead` steps after each row, or None without a time index.

        They are Datetime (in UTC where the data has offsets), Time for a time index without
        dates, or numbers for a numeric one.
        """
        if self._time_index is None:
            return None
        index, step_counts = np.broadcast_arrays(
            np.asarray(rows, np.int64), np.asarray(steps_ahead, np.int64)
        )
        return self._time_index.compute_timestamps(index.flatten(), step_counts.flatten())

    @property
    def time_index_kind(self) -> TimeIndexKind | None:
        """Dates, times of day or plain numbers; None without a time index."""
        if self._time_index is None:
            return None
        kind = self._time_index.dtype
        return "numbers" if kind == pl.Float64 else "times" if kind == pl.Time else "dates"

    def compute_seconds(self) -> NDArray[np.float64] | None:
        """[rows] Each row's time as a number, or None without a time index.

        Dates give seconds since 1970, in the zone of `compute_timestamps`. Times of day give
        seconds since the midnight before the first row, and a numeric index gives its own numbers.
        """
        if self._time_index is None:
            return None
        return np.asarray(
            self._time_index.times
            / (1 if self.time_index_kind == "numbers" else SECOND_MICROSECONDS)
        )

    def find_incomplete_last_rows(self) -> NDArray[np.int64]:
        """The series' last rows that average under half the typical number of resampled records."""
        ends = self.series_offsets[1:] - 1
        if self._resample_bins is None:
            return ends[:0]
        counts = self._resample_bins.count_flags(np.ones(len(self._record_indices), np.bool_))
        return ends[2 * counts[ends] < np.median(counts)]

    def _gather_column(self, column: str, read: Callable[[Table], pl.Series]) -> pl.Series:
        name = self.resolve_column_name(column)
        values = pl.concat([read(table) for table in self._tables]).alias(name)
        return values if self._is_in_source_order else values.gather(self._record_indices)

    def _collect_continuation_warnings(self) -> list[str]:
        time_index, files = self._time_index, len(self._tables)
        if (
            time_index is None
            or time_index.frequency is None
            or files == 1
            or self.time_index_kind != "dates"
        ):
            return []
        sources = np.searchsorted(self._stack.table_offsets, self._row_indices, side="right") - 1
        first_times, last_times = np.full(files, np.inf), np.full(files, -np.inf)
        np.minimum.at(first_times, sources, time_index.times)
        np.maximum.at(last_times, sources, time_index.times)
        if not np.isfinite(first_times).all():
            return []
        spans = count_elapsed_steps(
            np.column_stack([first_times, last_times]).ravel(), time_index.frequency
        )[2::2]
        return [
            f"{self.source_names[index + 1]} goes on where {self.source_names[index]} ends, but "
            "each file is a series of its own. Join the files to have them read as one."
            for index in np.flatnonzero(abs(spans - 1) <= JITTER_TOLERANCE)[:1]
        ]


def _collect_time_zone_warnings(time_index: TimeIndex, read_options: ReadOptions) -> list[str]:
    if read_options.utc in (None, time_index.is_utc):
        return []
    return ["Only some of the data has UTC offsets; times without one are taken as UTC."]
