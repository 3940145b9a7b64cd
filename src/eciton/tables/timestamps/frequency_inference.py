"""Replaces the plain step of dated rows by a scheduled one, where that describes them better."""

import numpy as np

from eciton.tables.timestamps.frequency import (
    JITTER_TOLERANCE,
    SECOND_MICROSECONDS,
    Frequency,
    count_elapsed_steps,
    is_fixed_length,
)
from eciton.tables.timestamps.schedules.cycle import (
    DAY_SECONDS,
    WEEK_SECONDS,
    to_day_numbers,
    to_weekdays,
)
from eciton.tables.timestamps.schedules.monthly import MAX_SHIFT_DAYS
from eciton.tables.timestamps.schedules.monthly_inference import (
    count_months_per_step,
    infer_monthly_schedule,
    is_monthly_rate,
)
from eciton.tables.timestamps.schedules.weekly import WeeklySchedule
from eciton.tables.timestamps.schedules.weekly_inference import infer_weekly_schedule
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array

_MAX_OFF_SCHEDULE_FRACTION = 0.05
_MAX_SHIFTED_FRACTION = 0.4  # of rows may be moved from their slot by holidays
_MAX_CONSECUTIVE_SHIFTS = 2
_SAMPLE_SPANS = 1000
_WEEKLY_FREQUENCY = Frequency(size=WEEK_SECONDS, unit="second")


def add_schedule(
    step: Frequency, times: Float64Array, has_predecessor: BoolArray, spans: Float64Array
) -> Frequency:
    """Return a step with a schedule, or `step`. `spans` is in units of `step`, for each row."""
    if not has_predecessor.any() or (step.unit == "second" and spans.min() == spans.max()):
        return step
    seconds, plain_errors = times / SECOND_MICROSECONDS, _count_errors(spans, has_predecessor)
    elapsed = np.diff(seconds)[has_predecessor[1:]]

    def count_errors(candidate: Frequency) -> tuple[int, float]:
        return _count_errors(count_elapsed_steps(times, candidate), has_predecessor)

    if is_monthly_rate(float(np.minimum(elapsed, 4 * WEEK_SECONDS).mean())):
        scheduled = _infer_monthly_frequency(seconds, has_predecessor, elapsed)
        # Plain months may have no errors in their spans either, but they misdate forecasts.
        if scheduled and count_errors(scheduled)[0] <= plain_errors[0]:
            return scheduled
    if step == _WEEKLY_FREQUENCY and (
        scheduled := _infer_single_weekday_frequency(seconds, has_predecessor)
    ):
        return scheduled
    if not _has_weekly_gaps(
        seconds[has_predecessor & (abs(spans - 1) > JITTER_TOLERANCE)], seconds, elapsed
    ):
        return step
    scheduled = _infer_weekly_frequency(seconds, has_predecessor)
    return scheduled if scheduled and count_errors(scheduled) < plain_errors else step


def _has_weekly_gaps(gap_ends: Float64Array, seconds: Float64Array, elapsed: Float64Array) -> bool:
    """Return whether many weeks have a gap that ends at one time. This is only a fast filter."""
    if not len(gap_ends):
        return False
    bin_width = np.median(elapsed[-_SAMPLE_SPANS:])
    _, counts = np.unique(np.rint(gap_ends % WEEK_SECONDS / bin_width), return_counts=True)
    covered = min(np.minimum(elapsed, WEEK_SECONDS).sum(), np.ptp(seconds))
    return bool(counts.max() >= max(2, covered / WEEK_SECONDS / 4) or covered < 2 * WEEK_SECONDS)


def _infer_monthly_frequency(
    seconds: Float64Array, has_predecessor: BoolArray, elapsed: Float64Array
) -> Frequency | None:
    sample = elapsed[-_SAMPLE_SPANS:]
    # A fixed length such as 4 weeks can stay on the first Friday for months.
    if is_fixed_length(elapsed, float(np.quantile(sample, 0.5, method="lower"))):
        return None
    if (schedule := infer_monthly_schedule(seconds)) is None:
        return None
    shifts = abs(schedule.measure_shifts(seconds))
    if not _are_holiday_shifts(shifts > 0, has_predecessor):
        return None
    if not _are_extra_rows(shifts > MAX_SHIFT_DAYS, has_predecessor):
        return None
    return Frequency(size=count_months_per_step(schedule, sample), unit="month", schedule=schedule)


def _infer_single_weekday_frequency(
    seconds: Float64Array, has_predecessor: BoolArray
) -> Frequency | None:
    """Return the step of weekly rows that holidays sometimes move to another weekday."""
    weekdays = to_weekdays(to_day_numbers(seconds))
    modal_weekday = int(np.bincount(weekdays).argmax())
    is_shifted = weekdays != modal_weekday
    if not is_shifted.any() or not _are_holiday_shifts(is_shifted, has_predecessor):
        return None
    schedule = WeeklySchedule(runs=((modal_weekday * DAY_SECONDS, 1),), spacing=DAY_SECONDS)
    return _WEEKLY_FREQUENCY.model_copy(update={"schedule": schedule})


def _infer_weekly_frequency(seconds: Float64Array, has_predecessor: BoolArray) -> Frequency | None:
    schedule = infer_weekly_schedule(seconds, has_predecessor)
    if schedule is None or not _are_extra_rows(~schedule.is_on_schedule(seconds), has_predecessor):
        return None
    return Frequency(size=schedule.spacing, unit="second", schedule=schedule)


def _are_holiday_shifts(is_shifted: BoolArray, has_predecessor: BoolArray) -> bool:
    """Return False if shifts are frequent, or if a series has moved to another day for good."""
    starts, stops = _get_bounds(has_predecessor)
    tails = np.maximum(stops[:, None] - 1 - np.arange(_MAX_CONSECUTIVE_SHIFTS + 1), starts[:, None])
    return bool(
        is_shifted.mean() <= _MAX_SHIFTED_FRACTION and not is_shifted[tails].all(axis=1).any()
    )


def _are_extra_rows(is_off_schedule: BoolArray, has_predecessor: BoolArray) -> bool:
    """Return whether rows outside the schedule are rare, overall and in each series."""
    starts, stops = _get_bounds(has_predecessor)
    counts = np.add.reduceat(is_off_schedule, starts, dtype=np.int64)
    is_rare = counts.sum() <= max(1, _MAX_OFF_SCHEDULE_FRACTION * len(has_predecessor))
    return bool(is_rare and (counts <= np.maximum(2, (stops - starts) / 4)).all())


def _get_bounds(has_predecessor: BoolArray) -> tuple[Int64Array, Int64Array]:
    starts = np.flatnonzero(~has_predecessor)
    return starts, np.append(starts[1:], len(has_predecessor))


def _count_errors(spans: Float64Array, has_predecessor: BoolArray) -> tuple[int, float]:
    """Return the number of irregular spans, and the number of rows absent in them."""
    irregular = spans[has_predecessor & (abs(spans - 1) > JITTER_TOLERANCE)]
    return len(irregular), float(np.maximum(np.rint(irregular) - 1, 0).sum())
