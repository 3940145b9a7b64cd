"""The routine that counts the rows absent between two timestamps."""

import math

from eciton.codegen import ir
from eciton.codegen.ir import Op, Routine, Value
from eciton.tables.timestamps.frequency import GAP_THRESHOLD, JITTER_TOLERANCE, Frequency
from eciton.tables.timestamps.schedules.cycle import SlotCycle
from eciton.tables.timestamps.schedules.weekly import SLOT_TOLERANCE, WeeklySchedule
from eciton.timeseries.features.calendar import SECONDS_PER_DAY, get_mean_step_seconds

_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday


def build_absent_rows_routine(frequency: Frequency, is_resampled: bool) -> Routine:
    """Lower `Panel.absent_step_counts` for the arguments `last_time` and `time`.

    `last_time` is NaN before the first row. The result is -1 if `time` is rejected.
    """
    last_time, time = ir.create_argument("last_time"), ir.create_argument("time")
    steps = _count_steps(frequency, last_time, time).set_name("step_count")
    half_up = _round_down(steps + 0.5).set_name("rounded_step_count")
    half_even = ir.select_if_equal(half_up - steps, 0.5, _round_down(half_up / 2) * 2, half_up)
    count = ir.select_if_less(GAP_THRESHOLD, steps, half_even - 1, 0)
    count = ir.select_if_less(last_time.fill_nan(-math.inf), time, count, -1)
    if is_resampled:  # raw records arrive faster than the grid, and would each count as a step
        count = ir.select_if_less(steps, 1 - JITTER_TOLERANCE, -1, count)
    return Routine({"absent_row_count": ir.select_if_less(time, math.inf, count, -1)})


def _count_steps(frequency: Frequency, last_time: Value, time: Value) -> Value:
    """Return the number of steps from `last_time` to `time`, which may be fractional."""
    schedule = frequency.counting_schedule
    if isinstance(schedule, WeeklySchedule):
        cycle, (lag, lead) = schedule.cycle, schedule.window
        skipped = _count_slots(cycle, time - lag) - _count_slots(cycle, last_time + lead)
        steps = ir.select_if_less(skipped.set_name("skipped_slots"), 0, 1, skipped + 1)
        elapsed = ((time - last_time) / schedule.min_span).set_name("elapsed_spans")
        return ir.select_if_less(elapsed, 1 - SLOT_TOLERANCE, elapsed, steps)
    if schedule:
        return _count_slots(schedule.cycle, time) - _count_slots(schedule.cycle, last_time)
    if frequency.unit == "weekday":
        return (_count_weekdays(time) - _count_weekdays(last_time)) / frequency.size
    return (time - last_time) / get_mean_step_seconds(frequency)


def _count_slots(cycle: SlotCycle, time: Value) -> Value:
    """Lower `SlotCycle.count_slots`, with one term for each run of consecutive slots."""
    elapsed = (time - cycle.reference_time).set_name("elapsed_seconds")
    periods = _round_down(elapsed / cycle.period).set_name("whole_periods")
    offset = (elapsed - periods * cycle.period).set_name("period_offset")
    total = periods * len(cycle.offsets)
    for start, slot_count in cycle.runs:
        run_slots = _round_down((offset - start) / cycle.spacing) + 1
        total += run_slots.set_name("run_slots").clip(0, slot_count)
    return total


def _count_weekdays(time: Value) -> Value:
    days = (time / SECONDS_PER_DAY + _EPOCH_WEEKDAY).set_name("elapsed_days")
    whole_days = _round_down(days).set_name("whole_days")
    weeks = _round_down(days / 7).set_name("whole_weeks")
    day_of_week = (whole_days - weeks * 7).set_name("day_of_week")
    return weeks * 5 + day_of_week.clip(0, 5) + (days - whole_days)


def _round_down(value: Value) -> Value:
    return ir.apply_op(Op.FLOOR, value)
