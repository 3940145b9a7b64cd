"""Infers a weekly schedule: first the times of day that have rows, then the weekdays."""

import numpy as np

from eciton.tables.timestamps.schedules.cycle import (
    DAY_SECONDS,
    WEEK_SECONDS,
    to_day_numbers,
    to_weekdays,
)
from eciton.tables.timestamps.schedules.weekly import SLOT_TOLERANCE, WeeklySchedule
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array

_MAX_CLOSED_FRACTION = 0.25  # of a closed slot's occurrences may have a row
_RECENT_COUNT = 8  # a slot is open if most of its latest occurrences have a row
_MIN_CLOSURES = 3
_SIGNIFICANCE = 0.01  # the probability that random gaps close any slot
_MAX_RUNS = 70  # each is a term of the exports' routine
_MAX_SLOTS_PER_DAY = 10 * DAY_SECONDS
_ROUND_SECONDS = (3600, 1800, 900, 300, 60, 30, 10, 5, 1, 0.1, 0.001)
_WEEKEND = np.arange(7) >= 5


def infer_weekly_schedule(
    seconds: Float64Array, has_predecessor: BoolArray
) -> WeeklySchedule | None:
    """Return the slots at which any series has rows, or None without evidence of a closure."""
    spans = np.diff(seconds)[has_predecessor[1:]]
    short_span = float(np.quantile(spans, 0.1, method="lower"))
    if not DAY_SECONDS / _MAX_SLOTS_PER_DAY <= short_span < WEEK_SECONDS / 2:
        return None
    is_daily = short_span >= (1 - SLOT_TOLERANCE) * DAY_SECONDS
    if is_daily:
        times_of_day, is_open = np.zeros(1), np.ones((7, 1), np.bool_)
    else:
        times_of_day = _find_times_of_day(seconds, short_span)
        if len(times_of_day) < 2:
            return None
        seconds = seconds + SLOT_TOLERANCE * short_span  # an early 00:00 row joins its own date
        is_open = _find_open_hours(seconds, times_of_day, 2 * SLOT_TOLERANCE * short_span)
    open_seconds = float(is_open.sum()) * short_span
    has_hours = not is_daily and open_seconds < 0.75 * WEEK_SECONDS
    is_open[_find_closed_weekdays(to_day_numbers(seconds), has_predecessor, has_hours)] = False
    offsets = (np.arange(7)[:, None] * DAY_SECONDS + times_of_day)[is_open]
    return _build_schedule(offsets, is_daily) if len(offsets) > 1 else None


def _build_schedule(offsets: Float64Array, is_daily: bool) -> WeeklySchedule | None:
    spans = np.diff(offsets, append=offsets[0] + WEEK_SECONDS).round(6)
    spacing = DAY_SECONDS if is_daily else float(np.quantile(spans, 0.5, method="lower"))
    starts = np.append(0, np.flatnonzero(spans[:-1] != spacing) + 1)
    is_subdaily = spacing < (1 - SLOT_TOLERANCE) * DAY_SECONDS
    if (spans == spacing).all() or len(starts) > _MAX_RUNS or is_daily == is_subdaily:
        return None
    runs = zip(offsets[starts].tolist(), np.diff(starts, append=len(offsets)).tolist(), strict=True)
    return WeeklySchedule(runs=tuple(runs), spacing=spacing)


def _find_times_of_day(seconds: Float64Array, short_span: float) -> Float64Array:
    """Return the centres of the clusters of times of day, ascending."""
    tolerance = SLOT_TOLERANCE * short_span
    times = np.sort((seconds % DAY_SECONDS).round(6))
    # Isolated rows are dropped, so that they cannot chain two clusters together.
    densities = np.searchsorted(times, times + tolerance / 2) - np.searchsorted(
        times, times - tolerance / 2
    )
    times = times[densities >= 0.05 * densities.max()]
    if times[0] + DAY_SECONDS - times[-1] <= tolerance:  # one cluster spans midnight
        times = np.sort(np.where(times > DAY_SECONDS - 2 * tolerance, times - DAY_SECONDS, times))
    starts = np.flatnonzero(np.diff(times, prepend=-np.inf) > tolerance)
    counts = np.diff(starts, append=len(times))
    centres = times[starts + counts // 2]
    jitter = np.quantile(abs(times - np.repeat(centres, counts)), 0.9)
    for unit in _ROUND_SECONDS:
        rounded = np.round(centres / unit) * unit
        if unit <= 2 * short_span and np.quantile(abs(rounded - centres), 0.9) <= jitter:
            # With jitter, a rare cluster is as imprecise as any single row.
            centres = np.where(abs(rounded - centres) <= 2 * jitter, rounded, centres)
            break
    return np.unique((centres % DAY_SECONDS).round(6))


def _find_open_hours(seconds: Float64Array, times_of_day: Float64Array, width: float) -> BoolArray:
    """[weekdays, slots] A row fills a slot if it is at most `width` seconds after it."""
    days = to_day_numbers(seconds)
    dates, row_times = np.unique(days), seconds - days * DAY_SECONDS
    is_open = np.zeros((7, len(times_of_day)), np.bool_)
    if len(dates) * len(times_of_day) > 10 * len(seconds):  # the times of day do not recur
        return is_open
    slots = np.searchsorted(times_of_day, row_times, side="right") - 1
    fills = (slots >= 0) & (row_times - times_of_day[slots] <= width)
    present = np.zeros((len(dates), len(times_of_day)), np.bool_)
    present[np.searchsorted(dates, days[fills]), slots[fills]] = True
    slot_times = dates[:, None] * DAY_SECONDS + times_of_day
    observed = present | ((slot_times > seconds.min()) & (slot_times < seconds.max()))

    weekdays = to_weekdays(dates)
    pooled = _count_occurrences(present, observed)
    by_weekday = np.stack(
        [_count_occurrences(present[weekdays == n], observed[weekdays == n]) for n in range(7)], 1
    )
    row_counts, totals, _ = by_weekday
    is_open = ~_find_closed_slots(pooled) | ((row_counts > 1) & (2 * row_counts > totals))
    is_open[is_open] = ~_find_closed_slots(by_weekday[:, is_open])
    # A time of day that never has a row is a closed slot too, and needs the same evidence.
    never = [[0], [len(dates) - 1], [0]]
    is_evident = _find_closed_slots(np.hstack([by_weekday[:, is_open], never]))[-1]
    return np.asarray(is_open & is_evident)


def _find_closed_weekdays(
    days: Int64Array, has_predecessor: BoolArray, has_hours: bool
) -> BoolArray:
    """[weekdays] Dates are the unit of evidence, since series share their outages."""
    days = days - (days - to_weekdays(days)).min()  # from the first Monday
    length = (days.max() // 7 + 1) * 7
    series_counts = np.bincount(
        days[~has_predecessor | (np.diff(days, prepend=-1) != 0)], minlength=length
    )
    starts, ends = days[~has_predecessor], days[np.roll(~has_predecessor, -1)]
    changes = np.bincount(starts, minlength=length + 1) - np.bincount(ends + 1, None, length + 1)
    fractions = series_counts / np.maximum(np.cumsum(changes)[:-1], 1)
    # In a large panel, some series has an extra opening on nearly every closed date.
    present = fractions >= 0.1 * np.median(fractions[fractions > 0])
    dates = np.flatnonzero(present)
    gaps = np.diff(dates)
    observed = present.copy()
    observed[dates[0] : dates[-1]] |= np.repeat(gaps <= 7, gaps)  # not during a long outage
    weeks = observed.reshape(-1, 7).any(axis=1)
    counts = _count_occurrences(present.reshape(-1, 7)[weeks], observed.reshape(-1, 7)[weeks])

    # Closed weekends are common, so they need less evidence than other weekdays.
    row_counts, totals, _ = counts
    weekend = _WEEKEND & _is_rare(counts) & (totals > 0)
    closure_count, other_count = (
        (totals - row_counts)[weekend].sum(),
        (totals - row_counts)[~weekend].sum(),
    )
    is_evident = closure_count >= max(2 if has_hours else 4, 2 * other_count)
    return np.asarray(_find_closed_slots(counts) | (weekend & is_evident))


def _count_occurrences(present: BoolArray, observed: BoolArray) -> Int64Array:
    """[3, slots] Rows, occurrences and recent rows, from flags of shape [occurrences, slots]."""
    return np.stack([flags.sum(axis=0) for flags in (present, observed, present[-_RECENT_COUNT:])])


def _is_rare(counts: Int64Array) -> BoolArray:
    row_counts, totals, recent_row_counts = counts
    return np.asarray(
        (row_counts <= _MAX_CLOSED_FRACTION * totals) & (2 * recent_row_counts <= _RECENT_COUNT)
    )


def _find_closed_slots(counts: Int64Array) -> BoolArray:
    """[slots] Whether a slot has fewer rows than the other slots' rate of gaps can explain."""
    row_counts, totals, _ = counts
    empty_counts, is_rare = totals - row_counts, _is_rare(counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        empty_rate = (empty_counts[~is_rare].sum() + empty_counts) / (
            totals[~is_rare].sum() + totals
        )
        # The Chernoff bound on the binomial tail, with a Bonferroni correction below.
        log_probability = empty_counts * np.log(empty_rate * totals / empty_counts)
        log_probability += row_counts * np.log(
            (1 - empty_rate) * totals / np.maximum(row_counts, 1)
        )
    is_significant = log_probability < np.log(_SIGNIFICANCE / max(len(row_counts), 1))
    return np.asarray(is_rare & (empty_counts >= _MIN_CLOSURES) & is_significant)
