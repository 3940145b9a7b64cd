"""A monthly schedule: positions such as the last business day, or the 1st and the 15th."""

from typing import Literal

import numpy as np
import pydantic

from eciton.tables.timestamps.schedules.cycle import (
    DAY_SECONDS,
    MONTH_SECONDS,
    SlotCycle,
    format_weekdays,
    to_day_numbers,
)
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array

EVERY_DAY, BUSINESS_DAYS = "1111111", "1111100"
MONTH_END = 31
MAX_SHIFT_DAYS = 4  # a weekend and two holidays
_REFERENCE_MONTHS = np.arange(30 * 12, 58 * 12)  # 2000 to 2027, one full cycle of weekdays
_ORDINALS = ("first", "second", "third", "fourth", "fifth")

type Holidays = tuple[tuple[int, int], ...]  # annual; (month, day), both from 1


class DayRule(pydantic.BaseModel, frozen=True):
    """Day `day` of a month, rolled to a day of `weekmask`, then moved by `offset` such days.

    The third Friday is day 15 rolled forward to a Friday.
    """

    day: int  # clipped to the length of the month
    weekmask: str = EVERY_DAY  # Monday first
    roll: Literal["forward", "backward"] = "forward"
    offset: int = 0

    def __str__(self) -> str:
        anchor = "last day" if self.day == MONTH_END else f"day {self.day}"
        if self.weekmask == EVERY_DAY:
            return anchor
        name = format_weekdays([index for index, flag in enumerate(self.weekmask) if flag == "1"])
        if self.has_business_days:
            name = "business day" if self.weekmask == BUSINESS_DAYS else f"{name} day"
        if self.roll == "backward" and self.day == MONTH_END:
            return f"{_ORDINALS[-self.offset]} last {name}" if self.offset else f"last {name}"
        if self.roll == "forward" and (self.day == 1 or not self.has_business_days):
            return f"{_ORDINALS[self.day // 7 + self.offset]} {name}"
        return f"{anchor} or the {'next' if self.roll == 'forward' else 'previous'} {name}"

    @property
    def has_business_days(self) -> bool:
        return 1 < self.weekmask.count("1") < len(EVERY_DAY)

    def get_days(self, months: Int64Array, holidays: Holidays = ()) -> Int64Array:
        """Return the rule's day number in each month; both count from 1970."""
        anchors = np.minimum(get_first_days(months) + self.day, get_first_days(months + 1)) - 1
        closed = [
            get_first_days(months[months % 12 == month - 1]) + day - 1
            for month, day in (holidays if self.has_business_days else ())
        ]
        dates, skipped = anchors.astype("M8[D]"), np.concatenate([anchors[:0], *closed])
        days = np.busday_offset(
            dates, self.offset, self.roll, self.weekmask, skipped.astype("M8[D]")
        )
        return np.asarray(days.astype(np.int64))


class MonthlySchedule(pydantic.BaseModel, frozen=True):
    """Rows keep their time of day. A holiday may shift a row by a few days from its slot."""

    kind: Literal["monthly"] = "monthly"
    rules: tuple[DayRule, ...]  # ascending
    holidays: Holidays = ()

    def __str__(self) -> str:
        return ", ".join(map(str, self.rules))

    @property
    def slot_count(self) -> int:
        return len(self.rules)

    @property
    def cycle(self) -> SlotCycle:
        """The midpoints between the rules' mean positions, which need no calendar to count."""
        positions = np.array([get_mean_position(rule) for rule in self.rules])
        midpoints = positions + np.diff(positions, append=positions[0] + MONTH_SECONDS) / 2
        runs = [(float(midpoint - midpoints[0]), 1) for midpoint in midpoints]
        return SlotCycle(float(midpoints[0]), MONTH_SECONDS, runs, MONTH_SECONDS)

    def count_steps(self, seconds: Float64Array) -> Float64Array:
        """[rows] Return the slots since the previous row; each row fills the nearest."""
        indices = self.cycle.count_slots(seconds)
        return np.diff(indices, prepend=indices[0]).astype(np.float64)

    def is_on_schedule(self, seconds: Float64Array) -> BoolArray:
        return abs(self.measure_shifts(seconds)) <= MAX_SHIFT_DAYS

    def measure_shifts(self, seconds: Float64Array) -> Int64Array:
        """Return the days from each row's slot to the row."""
        days = to_day_numbers(seconds)
        dates = np.arange(days.min(), days.max() + 1)  # a panel has far more rows than dates
        slots, indices = self._locate_slots(dates, 0)
        return np.asarray((dates - slots[indices])[days - dates[0]])

    def compute_seconds_to_slots(
        self, seconds: Float64Array, slot_counts: Int64Array
    ) -> Float64Array:
        """Return the seconds from each time to the `slot_counts`-th slot after it."""
        days = to_day_numbers(seconds)
        slots, indices = self._locate_slots(days, int(slot_counts.max()))
        return np.asarray((slots[indices + slot_counts] - days) * DAY_SECONDS, np.float64)

    def _locate_slots(self, days: Int64Array, extra_months: int) -> tuple[Int64Array, Int64Array]:
        """Return the slots' day numbers, and the index of the last slot that each day reached."""
        months = list_months(days, extra_months)
        slots = np.sort(np.ravel([rule.get_days(months, self.holidays) for rule in self.rules]))
        leads = np.minimum(np.diff(slots, prepend=slots[0]) // 2, MAX_SHIFT_DAYS)
        return slots, np.searchsorted(slots - leads, days, side="right") - 1


def to_month_numbers(days: Int64Array) -> Int64Array:
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def get_first_days(months: Int64Array) -> Int64Array:
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)


def list_months(days: Int64Array, extra_months: int = 0) -> Int64Array:
    """Return the months that `days` cover, with a margin for slots rolled out of their month."""
    first, last = to_month_numbers(np.array([days.min(), days.max()]))
    return np.arange(first - 2, last + 3 + extra_months)


def get_mean_position(rule: DayRule) -> float:
    """Return the seconds from the start of a month of mean length to noon of the rule's day."""
    noons = (rule.get_days(_REFERENCE_MONTHS) + 0.5) * DAY_SECONDS
    return round(float(np.mean(noons - _REFERENCE_MONTHS * MONTH_SECONDS)))
