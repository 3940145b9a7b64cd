"""Chooses between UTC and local time for timestamps that have UTC offsets."""

from collections.abc import Callable

import numpy as np

from eciton.tables.read_options import ReadOptions
from eciton.tables.timestamps.frequency import is_daily_or_longer, uses_local_time
from eciton.tables.timestamps.time_index import TimeIndex

_MAX_IRREGULAR_FRACTION = 0.2


def select_time_index(read: Callable[[bool], TimeIndex], read_options: ReadOptions) -> TimeIndex:
    """Return `read(False)`, which converts to UTC, or `read(True)`, which ignores offsets.

    Days and months belong to the local calendar: in UTC, midnight falls on the day before.
    Opening hours do too: in UTC, they move when summer time starts.
    """
    time_index = read(False)
    if not time_index.is_utc or time_index.frequency is None:
        return time_index
    if read_options.step is not None:
        return read(True) if uses_local_time(read_options.step, read_options.utc) else time_index
    if is_daily_or_longer(time_index.frequency):
        return read(True)
    # A change of offset can hide a schedule of few slots, whose rows then look irregular.
    if (
        time_index.frequency.schedule
        or time_index.irregular_row_count > _MAX_IRREGULAR_FRACTION * len(time_index.times)
    ):
        local = read(True)
        has_offsets = not np.array_equal(local.times, time_index.times)
        if (
            has_offsets
            and local.frequency
            and local.frequency.schedule
            and local.irregular_row_count <= time_index.irregular_row_count
        ):
            return local
    return time_index
