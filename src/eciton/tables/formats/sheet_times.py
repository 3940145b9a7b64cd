"""Converts worksheet columns whose times pass midnight to times of day.

A worksheet stores a time as a number of days. Calamine returns a cell formatted as `hh:mm` as a
time below 1.0 and as a date at the workbook's epoch from 1.0 on, and `[h]:mm` as a duration.
"""

from collections import Counter
from datetime import date, datetime, time, timedelta
from itertools import groupby, pairwise

from eciton.tables.read_options import ReadOptions
from eciton.tables.table import normalize_name

_DAY = timedelta(days=1)
_EPOCH_1900, _EPOCH_1904 = datetime(1899, 12, 31), datetime(1904, 1, 1)
_LAST_EPOCH_YEAR = 1905

type Offsets = dict[int, timedelta]  # the time since the first midnight, by row index


def convert_time_columns(rows: list[list[object]], read_options: ReadOptions) -> None:
    """Replace such times in `rows` by times of day, and add their whole days to the row's date."""
    columns = list(zip(*rows, strict=True))
    offsets_by_column = {index: _get_offsets(column) for index, column in enumerate(columns)}
    date_columns = [
        index
        for index, column in enumerate(columns)
        if not offsets_by_column[index] and 2 * sum(type(c) is date for c in column) > len(column)
    ]
    for index, offsets in offsets_by_column.items():
        if not offsets:
            continue
        days = _group_by_date(offsets, columns[date_columns[0]]) if date_columns else []
        is_duration = any(isinstance(cell, timedelta) for cell in columns[index])
        if is_duration and not _is_time_of_day(offsets, columns[index], bool(days), read_options):
            continue
        for row_index, offset in offsets.items():
            rows[row_index][index] = (datetime.min + offset % _DAY).time()
        for row_indexes in days:
            for row_index in row_indexes:
                day_count = offsets[row_index].days - offsets[row_indexes[0]].days
                if isinstance(day := columns[date_columns[0]][row_index], date):
                    rows[row_index][date_columns[0]] = day + day_count * _DAY


def _get_offsets(column: tuple[object, ...]) -> Offsets:
    """Return the offsets of a column of times or durations; empty for any other column."""
    types = set(map(type, column))
    if timedelta in types:
        return {index: cell for index, cell in enumerate(column) if isinstance(cell, timedelta)}
    if types.isdisjoint({date, datetime}) or types.isdisjoint({time, datetime}):
        return {}
    last_year = max(cell.year for cell in column if isinstance(cell, date))
    if last_year > _LAST_EPOCH_YEAR:
        return {}
    epoch = _EPOCH_1904 if last_year >= _EPOCH_1904.year else _EPOCH_1900
    offsets = {}
    for index, cell in enumerate(column):
        if isinstance(cell, time):
            offsets[index] = datetime.combine(epoch, cell) - epoch
        elif isinstance(cell, datetime):
            offsets[index] = cell - epoch
        elif isinstance(cell, date):
            offsets[index] = cell - epoch.date()
    # Historical timestamps from the epoch's years have no value below 1.0, and start later.
    return offsets if time in types or min(offsets.values()) < 60 * _DAY else {}


def _group_by_date(offsets: Offsets, dates: tuple[object, ...]) -> list[list[int]]:
    """Return the row indexes of each run of one date, if the offsets increase within the runs."""
    runs = [list(run) for _, run in groupby(offsets, key=dates.__getitem__)]
    is_increasing = all(offsets[a] < offsets[b] for run in runs for a, b in pairwise(run))
    return runs if is_increasing and 2 * len(runs) < len(offsets) else []


def _is_time_of_day(
    offsets: Offsets, column: tuple[object, ...], has_dates: bool, read_options: ReadOptions
) -> bool:
    """Return whether durations are the time of day, and not elapsed time or a measurement."""
    if read_options.resolved:
        time_names = set(
            map(normalize_name, [read_options.time or "", *read_options.timestamp_columns])
        )
        is_time_column = any(
            isinstance(c, str) and c and normalize_name(c) in time_names for c in column
        )
        return is_time_column and read_options.step is not None and read_options.step.unit != "unit"
    steps = [later - earlier for earlier, later in pairwise(offsets.values())]
    step_counts = Counter(step % _DAY for step in steps if step % _DAY)
    is_regular = 4 * max(step_counts.values(), default=0) > 3 * len(steps)
    return is_regular and (has_dates or min(steps) < -_DAY / 2)
