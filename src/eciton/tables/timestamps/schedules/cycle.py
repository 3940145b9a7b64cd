"""Slots that repeat with a fixed period. Exports count them with the same arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eciton.utils.arrays import Float64Array, Int64Array

DAY_SECONDS = 86_400
WEEK_SECONDS = 7 * DAY_SECONDS
MONTH_SECONDS = 30.436875 * DAY_SECONDS  # the Gregorian mean
FIRST_MONDAY_SECONDS = 4 * DAY_SECONDS  # 1970-01-05
WEEKDAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True)
class SlotCycle:
    """Slot 0 is the first slot of the period that starts at `origin`."""

    reference_time: float
    period: float
    runs: Sequence[tuple[float, int]]  # (offset within the period, slot count), ascending
    spacing: float  # between the slots of a run

    @cached_property
    def offsets(self) -> Float64Array:
        """[slots] Within the period."""
        return np.concatenate(
            [start + self.spacing * np.arange(count, dtype=float) for start, count in self.runs]
        )

    def count_slots(self, seconds: Float64Array) -> Int64Array:
        """Return the index of the first slot after each time."""
        elapsed = seconds - self.reference_time
        periods = np.floor(elapsed / self.period)
        within = np.searchsorted(self.offsets, elapsed - periods * self.period, side="right")
        return periods.astype(np.int64) * len(self.offsets) + within

    def get_slot_times(self, indices: Int64Array) -> Float64Array:
        periods, within = np.divmod(indices, len(self.offsets))
        return np.asarray(self.reference_time + periods * self.period + self.offsets[within])


def to_day_numbers(seconds: Float64Array) -> Int64Array:
    """Return whole days since 1970-01-01."""
    return np.floor(seconds / DAY_SECONDS).astype(np.int64)


def to_weekdays(days: Int64Array) -> Int64Array:
    """Return the weekday of each day number. Monday is 0."""
    return (days - FIRST_MONDAY_SECONDS // DAY_SECONDS) % 7


def format_weekdays(weekdays: Sequence[int]) -> str:
    """Return a range such as "Sun-Thu" for 3 or more consecutive days, else a list. Monday is 0."""
    for first in weekdays:
        consecutive = [(first + index) % 7 for index in range(len(weekdays))]
        if len(weekdays) > 2 and set(consecutive) == set(weekdays):
            return f"{WEEKDAY_NAMES[first]}-{WEEKDAY_NAMES[consecutive[-1]]}"
    return "/".join(WEEKDAY_NAMES[weekday] for weekday in weekdays)
