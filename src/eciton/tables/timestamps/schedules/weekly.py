"""A weekly schedule: a set of weekdays, or opening hours on each of them."""

import datetime as dt
from collections import defaultdict
from typing import Literal

import numpy as np
import pydantic

from eciton.tables.timestamps.schedules.cycle import (
    DAY_SECONDS,
    FIRST_MONDAY_SECONDS,
    WEEK_SECONDS,
    SlotCycle,
    format_weekdays,
)
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array

SLOT_TOLERANCE = 0.25  # of the shortest span between slots


class WeeklySchedule(pydantic.BaseModel, frozen=True):
    """With a `spacing` of one day, a slot is a whole date and rows keep their time of day.

    A row outside every slot counts as one step, and is followed by the next slot.
    """

    kind: Literal["weekly"] = "weekly"
    runs: tuple[tuple[float, int], ...]  # (seconds since Monday 00:00, slot count), ascending
    spacing: float  # seconds between the slots of a run

    def __str__(self) -> str:
        weekdays_by_hours = defaultdict(list)
        for weekday, times in self._group_by_weekday().items():
            weekdays_by_hours[self._format_hours(times)].append(weekday)
        return "; ".join(
            f"{format_weekdays(weekdays)} {hours}".strip()
            for hours, weekdays in weekdays_by_hours.items()
        )

    @property
    def cycle(self) -> SlotCycle:
        return SlotCycle(FIRST_MONDAY_SECONDS, WEEK_SECONDS, self.runs, self.spacing)

    @property
    def is_daily(self) -> bool:
        return self.spacing == DAY_SECONDS

    @property
    def slot_count(self) -> int:
        return sum(count for _, count in self.runs)

    @property
    def slots_per_day(self) -> int | None:
        """None unless every open weekday has the same number."""
        counts = {len(times) for times in self._group_by_weekday().values()}
        return counts.pop() if len(counts) == 1 else None

    @property
    def min_span(self) -> float:
        offsets = self.cycle.offsets
        return float(np.diff(offsets, append=offsets[0] + WEEK_SECONDS).min(initial=self.spacing))

    @property
    def window(self) -> tuple[float, float]:
        """(lag, lead): a row at time t fills the slot in (t - lag, t + lead], if there is one."""
        if self.slot_count == 1:  # a holiday moves a weekly row, rather than removing it
            return 4 * DAY_SECONDS, 3 * DAY_SECONDS
        tolerance = SLOT_TOLERANCE * self.min_span
        return (DAY_SECONDS, 0) if self.is_daily else (tolerance, tolerance)

    def count_steps(self, seconds: Float64Array) -> Float64Array:
        """[rows] Return the steps since the previous row; a fraction if it is too recent."""
        before, through = self._count_slots(seconds)
        absent = np.maximum(before - np.roll(through, 1), 0)
        elapsed = np.diff(seconds, prepend=seconds[0]) / self.min_span
        return np.where(elapsed < 1 - SLOT_TOLERANCE, elapsed, absent + 1.0)

    def is_on_schedule(self, seconds: Float64Array) -> BoolArray:
        before, through = self._count_slots(seconds)
        return through > before

    def compute_seconds_to_slots(
        self, seconds: Float64Array, slot_counts: Int64Array
    ) -> Float64Array:
        """Return the seconds from each time to the `slot_counts`-th slot after it."""
        _, through = self._count_slots(seconds)
        starts = seconds - seconds % DAY_SECONDS if self.is_daily else seconds
        return self.cycle.get_slot_times(through + slot_counts - 1) - starts

    def _count_slots(self, seconds: Float64Array) -> tuple[Int64Array, Int64Array]:
        """Return the number of slots before each row, without and with its own."""
        cycle, (lag, lead) = self.cycle, self.window
        return cycle.count_slots(seconds - lag), cycle.count_slots(seconds + lead)

    def _group_by_weekday(self) -> dict[int, Float64Array]:
        weekdays, times = np.divmod(self.cycle.offsets, DAY_SECONDS)
        return {int(weekday): times[weekdays == weekday] for weekday in np.unique(weekdays)}

    def _format_hours(self, times: Float64Array) -> str:
        if self.is_daily:
            return ""
        parts = []
        for run in np.split(times, np.flatnonzero(~np.isclose(np.diff(times), self.spacing)) + 1):
            if len(run) > 2:
                parts.append(f"{_format_time(run[0])}-{_format_time(run[-1])}")
            else:
                parts += map(_format_time, run)
        return ", ".join(parts)


def _format_time(seconds: float) -> str:
    time = (dt.datetime.min + dt.timedelta(seconds=seconds)).time()
    return time.isoformat("auto" if seconds % 60 else "minutes")
