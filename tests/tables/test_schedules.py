import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from eciton.errors import InputError
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from eciton.tables.timestamps.frequency import Frequency
from eciton.timeseries.future_covariates import FutureCovariates
from tests.tables.schedules import (
    EVERY_DAY,
    MONDAY,
    MONTHLY,
    WEEKDAYS,
    WEEKLY,
    list_hours,
    list_monthly_times,
    list_weekly_times,
    on,
)

TIMES = {name: list_weekly_times(hours, 12) for name, hours in WEEKLY.items()}
TIMES |= {name: list_monthly_times(frequencies, 16) for name, frequencies in MONTHLY.items()}
OFFICE, SHOP = TIMES["1 hour (Mon-Fri 09:00-17:00)"], TIMES["1 day (Mon-Sat)"]
DAY, HOUR = dt.timedelta(days=1), dt.timedelta(hours=1)
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def read_times(*series, read_options=None, **options):
    frames = [
        pl.DataFrame({"time": times}).with_columns(y=1.0, unique_id=pl.lit(f"s{index}"))
        for index, times in enumerate(series)
    ]
    return read_panel([pl.concat(frames)], read_options or ReadOptions(**options))


def get_next_times(panel, count=1):
    return panel.compute_timestamps(
        panel.series_offsets[-1:] - 1, np.arange(1, count + 1)
    ).to_list()


@pytest.mark.slow
@pytest.mark.parametrize("name", TIMES)
def test_times_on_schedule_are_right_from_every_row(name):
    times, horizon = TIMES[name], 5
    panel = read_times(times[:-horizon])
    assert str(panel.read_options.step) == name
    assert panel.warnings == []
    rows = np.arange(len(times) - horizon)
    for ahead in range(horizon + 1):
        assert panel.compute_timestamps(rows, ahead).to_list() == times[ahead:][: len(rows)]


@pytest.mark.slow
@pytest.mark.parametrize("name", TIMES)
def test_stored_schedule_with_few_later_rows_gives_next_times(name):
    times = TIMES[name]
    read_options = ReadOptions.model_validate_json(read_times(times).read_options.model_dump_json())
    for start in range(10):
        stop = start + 1 + start % 3
        later = read_times(times[start:stop], read_options=read_options)
        assert later.warnings == []
        assert get_next_times(later, 3) == times[stop : stop + 3]


@pytest.mark.slow
@seeded
@given(name=st.sampled_from(list(WEEKLY)), seed=st.integers(0, 999), jitter=st.booleans())
def test_weekly_schedule_with_holidays_and_missing_rows_is_found(name, seed, jitter):
    random, times = np.random.default_rng(seed), list_weekly_times(WEEKLY[name], 20)
    holidays = {(MONDAY + DAY * int(day)).date() for day in random.integers(140, size=3)}
    kept = [n for n, time in enumerate(times) if time.date() not in holidays]
    kept = [n for n in kept if random.random() > 0.03]
    shifts = random.uniform(-20, 20, len(times)) * (jitter and "day" not in name)
    panel = read_times([times[n] + dt.timedelta(seconds=shifts[n]) for n in kept])
    assert str(panel.read_options.step) == name
    assert_array_equal(panel.absent_step_counts[1:], np.diff(kept) - 1)


@pytest.mark.slow
@seeded
@given(
    hours=st.sampled_from([1, 6, 24]),
    day_count=st.sampled_from([15, 30, 100, 400]),
    missing_share=st.sampled_from([0.02, 0.1, 0.25]),
    outage_length=st.sampled_from([1, 3]),
    seed=st.integers(0, 999),
)
def test_random_gaps_give_no_schedule(hours, day_count, missing_share, outage_length, seed):
    kept = np.random.default_rng(seed).random(day_count * 24 // hours // outage_length)
    rows = np.flatnonzero(np.repeat(kept > missing_share, outage_length))
    panel = read_times(*[[MONDAY + HOUR * hours * int(row) for row in rows]] * 3)
    assert panel.read_options.step == Frequency(size=hours * 3600, unit="second")


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (SHOP[:15], "1 day"),
        (list_weekly_times(on(WEEKDAYS), 12), "1 weekday"),
        (list_weekly_times(on([4]), 60), "7 days"),
        (list_weekly_times(on([4]), 120)[::2], "14 days"),
        (list_weekly_times(on([4]), 40)[::4], "28 days"),
        (list_monthly_times(["MS"], 5), "1 month"),
        (list_monthly_times(["QS"], 5), "3 months"),
        (list_weekly_times(on(EVERY_DAY, list_hours(0, 23)), 3), "1 hour"),
    ],
)
def test_step_without_evidence_of_schedule_is_plain(times, expected):
    assert str(read_times(times).read_options.step) == expected


def test_opening_hours_over_two_weeks_are_found():
    assert get_next_times(read_times(OFFICE[:90])) == [OFFICE[90]]


def test_plain_step_without_defaults_is_stored_as_before():
    stored = Frequency(size=1, unit="month").model_dump_json(exclude_defaults=True)
    assert stored == '{"size":1.0,"unit":"month"}'


@pytest.mark.parametrize(
    ("times", "extra"),
    [(SHOP, [MONDAY + 20 * DAY]), (OFFICE, [MONDAY + 19 * DAY + HOUR * n for n in (10, 11, 12)])],
)
def test_extra_opening_is_noted_and_followed_by_next_slot(times, extra):
    panel = read_times(sorted(times + extra))
    assert panel.read_options.step == read_times(times).read_options.step
    assert not panel.absent_step_counts.any()
    following = next(index for index, time in enumerate(times) if time > extra[-1])
    later = read_times(times[following - 3 : following] + extra, read_options=panel.read_options)
    assert get_next_times(later, 2) == times[following : following + 2]
    for (warning,) in (panel.warnings, later.warnings):
        assert f"{len(extra)} row(s) are outside the schedule" in warning


def test_weekday_opened_recently_is_not_closed():
    times = list_weekly_times(on(range(6)), 100)
    times += [times[-1] + DAY * day for day in range(1, 50)]
    assert get_next_times(read_times(times)) == [times[-1] + DAY]


def test_later_rows_at_another_step_are_refused():
    read_options = read_times(OFFICE).read_options
    half_hourly = list_weekly_times(on([0], list_hours(9, 17, 30)), 1)
    with pytest.raises(InputError, match=r"30 minutes apart.*1 hour \(Mon-Fri"):
        read_times(half_hourly, read_options=read_options)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (on(range(6)), on(EVERY_DAY), "1 day"),
        (on(range(6)), on(WEEKDAYS), "1 day (Mon-Sat)"),
        (on(EVERY_DAY), on([0, 2, 4]), "1 day"),
        (on(range(6)), on([0, 3]), "1 day (Mon-Sat)"),
        (on(WEEKDAYS, list_hours(9, 17)), on(WEEKDAYS, [8, 9, 10]), "1 hour (Mon-Fri 08:00-17:00)"),
        (on(WEEKDAYS, list_hours(9, 17)), on(WEEKDAYS, list_hours(9.5, 17.5)), "1 hour"),
    ],
)
def test_panel_with_different_schedules_uses_their_union(first, second, expected):
    panel = read_times(list_weekly_times(first, 12), list_weekly_times(second, 12))
    assert str(panel.read_options.step) == expected


def test_panel_with_scattered_extra_openings_keeps_schedule():
    stores = [sorted([*SHOP, MONDAY + DAY * (6 + 7 * (store % 11))]) for store in range(33)]
    assert str(read_times(*stores).read_options.step) == "1 day (Mon-Sat)"


def test_panel_with_different_days_of_month_keeps_each():
    firsts = list_monthly_times(["MS"], 3)
    panel = read_times(*[firsts] * 30, [time + 2 * DAY for time in firsts])
    assert get_next_times(panel) == [dt.datetime(2003, 1, 3)]


@pytest.mark.parametrize(("step", "expected"), [("1d", "1 day (Mon-Sat)"), ("1w", "7 days")])
def test_resample_to_days_keeps_weekdays(step, expected):
    times = list_weekly_times(on(range(6), [9.1, 14.7]), 12)
    assert str(read_times(times, resample=step).read_options.step) == expected


def test_resample_of_irregular_records_keeps_opening_hours():
    random = np.random.default_rng(0)
    times = sorted(time + HOUR * fraction for time in OFFICE for fraction in random.random(3))
    panel = read_times(times, resample="1h")
    assert str(panel.read_options.step) == "1 hour (Mon-Fri 10:00-18:00)"
    assert not panel.absent_step_counts.any()


@pytest.mark.parametrize("offset", [pd.offsets.CBMonthBegin, pd.offsets.CBMonthEnd])
def test_business_days_with_annual_holidays_skip_them(offset):
    annual = [(1, 1), (5, 1), (12, 31)]
    holidays = [dt.date(year, *day) for year in range(2000, 2016) for day in annual]
    times = list_monthly_times([offset(holidays=holidays)], 15)
    panel = read_times(times[:120])
    assert panel.warnings == []
    assert get_next_times(panel, 60) == times[120:]


def test_row_shifted_by_holiday_keeps_its_slot():
    times = TIMES["1 month (third Fri)"]
    panel = read_times([*times[:50], times[50] - DAY])
    assert panel.warnings == []
    assert get_next_times(panel, 2) == times[51:53]


def test_day_30_from_february_returns_to_day_30():
    times = [time.replace(day=min(time.day, 30)) for time in TIMES["1 month (last day)"]]
    later = read_times(times[1:2], read_options=read_times(times).read_options)
    assert get_next_times(later) == [dt.datetime(2000, 3, 30)]


def test_paydays_rolled_to_previous_business_day_are_found():
    roll = pd.offsets.BDay().rollback
    times = [roll(time).to_pydatetime() for time in TIMES["1/2 month (day 15, last day)"]]
    panel = read_times(times[:100])
    assert panel.warnings == []
    assert get_next_times(panel, 48) == times[100:148]


def test_later_rows_on_another_day_of_month_keep_it():
    read_options = read_times(TIMES["1 month (last day)"]).read_options
    later = read_times(list_monthly_times(["MS"], 1), read_options=read_options)
    assert get_next_times(later) == [dt.datetime(2001, 1, 1)]


def test_missing_semi_monthly_rows_are_counted():
    times = TIMES["1/2 month (day 1, day 15)"]
    kept = [*range(40), 41, *range(45, 80)]
    panel = read_times([times[index] for index in kept])
    assert_array_equal(panel.absent_step_counts[1:], np.diff(kept) - 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", TIMES)
def test_future_rows_on_schedule_match_steps(name):
    times = TIMES[name]
    history = read_times(times[:-4])
    future = read_times(times[-5:], read_options=history.read_options)
    assert FutureCovariates.from_panels(history, future, 4).row_indices.tolist() == [[1, 2, 3, 4]]


def test_future_rows_in_closed_slots_are_ignored():
    history = read_times(OFFICE[:-1])
    future = read_times(
        [OFFICE[-1] + HOUR * n for n in range(100)], read_options=history.read_options
    )
    assert FutureCovariates.from_panels(history, future, 3).row_indices.tolist() == [[0, 64, 65]]


def test_weekly_row_shifted_by_holiday_returns_to_its_weekday():
    fridays = list_weekly_times(on([4]), 30)
    panel = read_times([*fridays[:27], fridays[27] - DAY])
    assert (str(panel.read_options.step), panel.warnings) == ("7 days (Fri)", [])
    assert get_next_times(panel, 2) == fridays[28:]


@pytest.mark.parametrize(
    "times", [list_weekly_times(on([0]), 60), list_monthly_times(["MS"], 5)], ids=["week", "month"]
)
def test_series_moved_to_another_day_stays_there(times):
    times = times[:50] + [time + 2 * DAY for time in times[50:]]
    assert get_next_times(read_times(times[:-1])) == times[-1:]
