"""Infers a monthly schedule from the dates of rows."""

from collections.abc import Iterator

import numpy as np

from eciton.tables.timestamps.schedules.cycle import DAY_SECONDS, MONTH_SECONDS, to_day_numbers
from eciton.tables.timestamps.schedules.monthly import (
    BUSINESS_DAYS,
    MAX_SHIFT_DAYS,
    MONTH_END,
    DayRule,
    Holidays,
    MonthlySchedule,
    get_first_days,
    get_mean_position,
    list_months,
    to_month_numbers,
)
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array

_SAMPLE_ROWS = 1000
_MIN_MATCHES = 5  # dates for each rule
_MAX_RULES = 4
_MIN_DAYS_PER_MONTH = 28
_BUSINESS_WEEKMASKS = (BUSINESS_DAYS, "1111110", "1111001")


def infer_monthly_schedule(seconds: Float64Array) -> MonthlySchedule | None:
    """Return the rules that best explain the last rows, or None if plain months would do."""
    days = np.unique(to_day_numbers(seconds[-_SAMPLE_ROWS:]))
    if len(days) < _MIN_MATCHES or _is_fixed_day(days):
        return None
    months, candidates = list_months(days), list(_list_rules())
    slots = np.array([rule.get_days(months) for rule in candidates])
    chosen: list[int] = []
    unexplained = days
    while len(chosen) < _MAX_RULES:
        matches = np.isin(slots, unexplained).sum(axis=1)
        best = int(matches.argmax())  # the simplest of equals
        min_matches = len(days) / (2 * _MAX_RULES) if chosen else 0
        if matches[best] < max(_MIN_MATCHES, min_matches):
            break
        chosen.append(best)
        unexplained = unexplained[~_is_near(unexplained, slots[best])]
    if not chosen:
        return None
    rules = sorted((candidates[index] for index in chosen), key=get_mean_position)
    shifted = slots[[index for index in chosen if candidates[index].has_business_days]].ravel()
    return MonthlySchedule(rules=tuple(rules), holidays=_find_holidays(days, shifted))


def count_months_per_step(schedule: MonthlySchedule, spans: Float64Array) -> int:
    """Return the typical months between rows, such as 3 for quarters; `spans` is in seconds."""
    months = round(float(np.quantile(spans, 0.25, method="lower")) / MONTH_SECONDS)
    return max(months, 1) if schedule.slot_count == 1 else 1


def is_monthly_rate(mean_span: float) -> bool:
    """Return whether rows `mean_span` seconds apart are few enough for a monthly schedule."""
    return mean_span > MONTH_SECONDS / _MAX_RULES - DAY_SECONDS / 4


def _list_rules() -> Iterator[DayRule]:
    """Yield the candidates, simplest first."""
    days = (MONTH_END, *range(1, MONTH_END))
    yield from (DayRule(day=day) for day in days)
    for weekmask in _BUSINESS_WEEKMASKS:
        for offset in range(5):
            yield DayRule(day=MONTH_END, weekmask=weekmask, roll="backward", offset=-offset)
            yield DayRule(day=1, weekmask=weekmask, offset=offset)
        for day in days:
            yield DayRule(day=day, weekmask=weekmask, roll="backward")
            yield DayRule(day=day, weekmask=weekmask)
    for weekday in range(7):
        weekmask = f"{1 << 6 - weekday:07b}"
        yield DayRule(day=MONTH_END, weekmask=weekmask, roll="backward")
        yield from (DayRule(day=day, weekmask=weekmask) for day in (1, 8, 15, 22))


def _split_dates(days: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Return the month of the year and the day of the month, both from 1."""
    months = to_month_numbers(days)
    return months % 12 + 1, days - get_first_days(months) + 1


def _is_fixed_day(days: Int64Array) -> bool:
    """Return whether all dates have one day of the month, which is never a month's last."""
    _, days_of_month = _split_dates(days)
    return bool(days_of_month.max() == days_of_month.min() < _MIN_DAYS_PER_MONTH)


def _is_near(days: Int64Array, others: Int64Array) -> BoolArray:
    return np.isin(days, others[:, None] + np.arange(-MAX_SHIFT_DAYS, MAX_SHIFT_DAYS + 1))


def _find_holidays(days: Int64Array, slots: Int64Array) -> Holidays:
    """Return the annual dates from which rows were shifted at least twice, and that have none."""
    dates = np.column_stack(_split_dates(slots[_is_near(slots, days)]))
    dates, counts = np.unique(dates, axis=0, return_counts=True)
    present = set(zip(*_split_dates(days), strict=True))
    return tuple(
        (int(month), int(day)) for month, day in dates[counts > 1] if (month, day) not in present
    )
