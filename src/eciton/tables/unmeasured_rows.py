"""Finds rows that hold no measurement and are not missing steps of a series."""

from typing import NamedTuple

import numpy as np
import polars as pl

from eciton.tables import value_parsing
from eciton.tables.column_roles import ColumnRoles, is_calendar_name
from eciton.tables.stacked_tables import StackedTables
from eciton.tables.table import Table, normalize_name
from eciton.tables.timestamps import frequency
from eciton.tables.timestamps.time_index import TimeIndex
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array
from eciton.utils.formatting import format_list

_MIN_DIFFERENCE_COUNT = 5  # on fewer, a sensor may look constant or regular by chance
_MIN_COUNTER_FRACTION = 0.9  # of a column's differences that are equal, if it counts rows


class UnmeasuredRows(NamedTuple):
    """Indices into the concatenated tables."""

    empty_series: Int64Array  # the rows of series without a value of the target
    events: Int64Array  # between two steps or at another row's time, as a logger's messages are
    pending: Int64Array  # after the last measurement of their series: the rows to forecast

    def describe_rows(self, stack: StackedTables, roles: ColumnRoles) -> list[str]:
        warnings = []
        if len(self.empty_series):
            indices = np.unique(stack.series.row_series[self.empty_series])
            warnings.append(
                f"Dropped {len(indices):,} series without a value of "
                f"{' or '.join(map(repr, roles.targets))}: "
                f"{format_list([*map(repr, stack.series.names.gather(indices))])}."
            )
        for rows, warning in (
            (self.events, "Dropped {} row(s) between steps with no target; the first is {}."),
            (self.pending, "{} final row(s) have no measurement, so forecasts start at {}."),
        ):
            if len(rows):
                warnings.append(warning.format(f"{len(rows):,}", stack.format_location(rows[0])))
        return warnings


def find_unmeasured_rows(
    stack: StackedTables, roles: ColumnRoles, keeps_pending_rows: bool
) -> UnmeasuredRows:
    """Return the rows to leave out. With `keeps_pending_rows`, none is listed as pending."""
    no_rows, row_series, time_index = (
        np.empty(0, np.int64),
        stack.series.row_series,
        stack.time_index,
    )
    if not all(map(stack.has_column, roles.targets)):
        return UnmeasuredRows(no_rows, no_rows, no_rows)
    is_missing = np.array([_find_missing_values(stack, name) for name in roles.targets])
    if not is_missing.any():
        return UnmeasuredRows(no_rows, no_rows, no_rows)

    has_values = np.array([np.bincount(row_series, ~flags) > 0 for flags in is_missing])
    is_kept = has_values.all(axis=0) if roles.requires_all_targets else has_values.any(axis=0)
    is_empty = ~is_kept[row_series] & is_kept.any()
    if time_index is None or not is_kept.any():
        return UnmeasuredRows(np.flatnonzero(is_empty), no_rows, no_rows)

    records = time_index.row_order.record_indices
    series, is_off_step = row_series[records], _find_off_step_records(time_index, stack)
    is_blank = (is_missing.all(axis=0) & ~is_empty)[records]
    is_event = is_blank & is_off_step
    is_blank &= _find_trailing_flags(is_blank, series) & ~is_event
    ignored = {
        normalize_name(name)
        for name in (*stack.index_columns, *roles.targets, *roles.future_covariates)
    }
    is_blank &= ~_find_measured_rows(stack, ignored, records[is_blank])[records]
    is_pending = (
        _find_trailing_flags(is_blank | is_event, series) & is_blank & (not keeps_pending_rows)
    )
    return UnmeasuredRows(np.flatnonzero(is_empty), records[is_event], records[is_pending])


def _find_missing_values(stack: StackedTables, column: str) -> BoolArray:
    """Text that cannot be parsed is not missing here: it stays, so that it is reported."""
    is_missing = ~stack.parse_target(column).is_finite().fill_null(False)
    if is_missing.any():
        is_missing &= ~pl.concat(
            table.find_unparsable_cells(column, stack.read_options) for table in stack.tables
        )
    return is_missing.to_numpy()


def _find_trailing_flags(flags: BoolArray, series: Int64Array) -> BoolArray:
    """Return where `flags` holds from that row to the end of its series. `series` is sorted."""
    unflagged_counts = np.cumsum(~flags)
    last_rows = np.searchsorted(series, series, side="right") - 1
    return np.asarray(flags & (unflagged_counts == unflagged_counts[last_rows]))


def _find_off_step_records(time_index: TimeIndex, stack: StackedTables) -> BoolArray:
    """Return, for each record in time order, whether it is too close to a neighbour or off step."""
    records = time_index.row_order.record_indices
    is_regular = not time_index.irregular_row_count and not len(
        time_index.row_order.repeated_time_rows
    )
    if is_regular or time_index.frequency is None or stack.read_options.resample is not None:
        return np.zeros(len(records), np.bool_)
    spans = frequency.count_elapsed_steps(time_index.row_order.times[records], time_index.frequency)
    spans[np.diff(stack.series.row_series[records], prepend=-1) != 0] = 1
    is_too_close = spans < 1 - frequency.JITTER_TOLERANCE
    is_off_step = is_too_close | (abs(spans - np.rint(spans)) > frequency.JITTER_TOLERANCE)
    return np.asarray(is_off_step | np.roll(is_too_close, -1))


def _find_measured_rows(stack: StackedTables, ignored: set[str], rows: Int64Array) -> BoolArray:
    """Return flags for all rows, set at those of `rows` that have a measured number."""
    row_series = stack.series.row_series
    is_candidate = np.zeros(len(row_series), np.bool_)
    is_candidate[rows] = True
    is_measured = np.zeros_like(is_candidate)
    for table, start in zip(stack.tables, stack.table_offsets[:-1], strict=True):
        table_rows = slice(start, start + table.frame.height)
        indices = np.flatnonzero(is_candidate[table_rows])
        if not len(indices):
            continue
        candidates = table.filter_rows(is_candidate[table_rows])
        for column in table.frame.columns:
            if normalize_name(column) in ignored or is_calendar_name(column):
                continue
            if is_measured[table_rows][indices].all() or not _has_digits(candidates, column):
                continue
            values = table.parse_numbers(column, stack.read_options).to_numpy()
            if _is_measurement(values, row_series[table_rows]):
                is_measured[table_rows][indices] |= np.isfinite(values[indices])
    return is_measured


def _has_digits(table: Table, column: str) -> bool:
    return value_parsing.strip_cells(table.get_cells(column)).str.contains(r"\d").any()


def _is_measurement(values: Float64Array, row_series: Int64Array) -> bool:
    """Return False for a row counter, a flag, or a column that is constant within each series."""
    order = np.flatnonzero(np.isfinite(values))
    order = order[np.argsort(row_series[order], kind="stable")]
    differences = np.diff(values[order])[np.diff(row_series[order]) == 0]
    if len(differences) < _MIN_DIFFERENCE_COUNT:
        return True
    typical = np.median(differences)
    is_counter = typical != 0 and (differences == typical).mean() >= _MIN_COUNTER_FRACTION
    return bool(differences.any() and not is_counter and len(np.unique(values[order])) > 2)
