"""The step of a time index: finding it, measuring with it and stepping ahead by it."""

from typing import Literal

import numpy as np
import polars as pl
import pydantic
from numpy.typing import ArrayLike, NDArray

from eciton.tables.timestamps.schedules.cycle import DAY_SECONDS, MONTH_SECONDS
from eciton.tables.timestamps.schedules.monthly import MonthlySchedule
from eciton.tables.timestamps.schedules.weekly import WeeklySchedule

SECOND_MICROSECONDS = 1_000_000  # times are in microseconds
DAY_MICROSECONDS = DAY_SECONDS * SECOND_MICROSECONDS
JITTER_TOLERANCE = 0.25  # a span this close to one step is one step
GAP_THRESHOLD = 1.5  # and a span of more steps than this is a gap
_SAMPLE_SPANS = 100  # checked first, because the remainder of all spans is slow
_MONTH_MICROSECONDS = MONTH_SECONDS * SECOND_MICROSECONDS
_UNIT_LENGTHS = {
    "second": SECOND_MICROSECONDS,
    "weekday": 1,
    "month": _MONTH_MICROSECONDS,
    "unit": 1,
}


class Frequency(pydantic.BaseModel, frozen=True):
    """The time from one row to the next. A numeric time index counts in plain units."""

    size: float
    unit: Literal["second", "weekday", "month", "unit"]
    # The slots at which rows occur. `size` is then the typical span between a weekly schedule's
    # slots, or the months between rows under a monthly one.
    schedule: WeeklySchedule | MonthlySchedule | None = None

    @property
    def counting_schedule(self) -> WeeklySchedule | MonthlySchedule | None:
        """The schedule if its slots count the steps. With one slot, `size` alone does."""
        return self.schedule if self.schedule and self.schedule.slot_count > 1 else None

    def __str__(self) -> str:
        size, unit = self.size, str(self.unit)
        if unit == "second":
            for seconds, name in ((60, "minute"), (3600, "hour"), (86400, "day")):
                if self.size % seconds == 0:
                    size, unit = self.size / seconds, name
        length = f"{size:g} {unit}{'' if size == 1 else 's'}"
        if self.unit == "month" and self.counting_schedule:
            length = f"1/{self.counting_schedule.slot_count} month"
        return f"{length} ({self.schedule})" if self.schedule else length


def infer_frequency(
    times: NDArray[np.float64], has_predecessor: NDArray[np.bool_], numeric: bool
) -> Frequency | None:
    """The typical step between sorted `times`, over the rows that follow one of their series."""
    spans = np.diff(times)[has_predecessor[1:]]
    if not len(spans):
        return None
    median_span = float(np.quantile(spans, 0.5, method="lower"))
    if not numeric:
        months = round(median_span / _MONTH_MICROSECONDS)
        is_near_months = (
            months and abs(median_span - months * _MONTH_MICROSECONDS) < 2.6 * DAY_MICROSECONDS
        )
        if is_near_months and (len(spans) <= 3 or not is_fixed_length(spans, median_span)):
            return Frequency(size=months, unit="month")
        if (
            median_span == DAY_MICROSECONDS
            and (spans >= 3 * DAY_MICROSECONDS).sum() > 1
            and np.is_busday(_to_dates(times)).all()
        ):
            return Frequency(size=1, unit="weekday")
    digits = 9
    if (abs(spans - median_span) <= 1e-6 * median_span).mean() <= 0.5 and len(spans) > 2:
        # With jitter no span is the step, but their mean comes close to a round number.
        median_span, digits = (
            float(spans[abs(spans / median_span - 1) <= JITTER_TOLERANCE].mean()),
            3,
        )
    size = float(f"{median_span if numeric else median_span / SECOND_MICROSECONDS:.{digits}g}")
    return Frequency(size=size, unit="unit" if numeric else "second")


def is_fixed_length(spans: NDArray[np.float64], length: float) -> bool:
    """Return whether every span is a multiple of `length`."""
    return not (spans[:_SAMPLE_SPANS] % length).any() and not (spans % length).any()


def count_elapsed_steps(times: NDArray[np.float64], step: Frequency) -> NDArray[np.float64]:
    if step.counting_schedule:
        return step.counting_schedule.count_steps(times / SECOND_MICROSECONDS)
    if step.unit == "weekday":
        days = _to_dates(times)
        times = np.busday_count(days[0], days) + times % DAY_MICROSECONDS / DAY_MICROSECONDS
    return np.diff(times, prepend=times[0]) / (step.size * _UNIT_LENGTHS[step.unit])


def is_daily_or_longer(step: Frequency) -> bool:
    shortest_day = 23 * 3600  # when summer time starts
    return step.unit in ("weekday", "month") or (
        step.unit == "second" and step.size >= shortest_day
    )


def uses_local_time(step: Frequency, utc: bool | None) -> bool:
    """Return whether UTC offsets are ignored; `utc` is that of the training data's options."""
    return is_daily_or_longer(step) or (step.schedule is not None and not utc)


def advance_timestamps(
    timestamps: pl.Series, steps: NDArray[np.int64], step: Frequency, month_ends: bool
) -> pl.Series:
    """Datetimes or numbers, each moved on by its count of steps."""
    if step.schedule:
        seconds = timestamps.to_physical().to_numpy() / SECOND_MICROSECONDS
        slot_counts = steps * int(step.size) if step.unit == "month" else steps
        shifts = np.where(
            steps == 0, 0, step.schedule.compute_seconds_to_slots(seconds, slot_counts)
        )
        return timestamps + _to_durations(shifts)
    if step.unit == "unit":
        return timestamps + pl.Series(steps * step.size)
    if step.unit == "weekday":
        return timestamps.dt.add_business_days(pl.Series(steps), roll="backward")
    if step.unit == "month":
        later = timestamps.dt.offset_by(pl.Series(steps * int(step.size)).cast(pl.String) + "mo")
        return later.dt.month_end() if month_ends else later
    return timestamps + _to_durations(steps * step.size)


def _to_durations(seconds: ArrayLike) -> pl.Series:
    return pl.Series(np.rint(np.multiply(seconds, SECOND_MICROSECONDS)).astype("m8[us]"))


def _to_dates(times: NDArray[np.float64]) -> NDArray[np.datetime64]:
    return (times // DAY_MICROSECONDS).astype(np.int64).astype("M8[D]")
