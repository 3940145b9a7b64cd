from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from eciton.timeseries.features.calendar import CalendarFeature
from eciton.timeseries.features.season import (
    SeasonalFeature,
    compute_seasonal_naive_changes,
    find_period,
)
from eciton.timeseries.timeline import Timeline
from tests.tables.schedules import WEEKLY, list_monthly_times, list_weekly_times


def make_split(values, step=None, **columns):
    if step:
        columns["time"] = [datetime(2024, 1, 1) + n * step for n in range(len(values))]
    panel = read_panel([pl.DataFrame({"y": values, **columns})], ReadOptions())
    return Timeline(panel).select_split()


def make_noise(row_count, seed):
    return np.random.default_rng(seed).normal(size=row_count)


@pytest.mark.parametrize("period", [2, 3, 7, 12, 50, 288])
@pytest.mark.parametrize("trend", [0, 0.01])
def test_find_period_without_timestamps_detects_season(period, trend):
    row_count = max(12 * period, 200)
    season = np.tile(2 * np.cos(2 * np.pi * np.arange(period) / period), row_count)[:row_count]
    detected = find_period(
        make_split(season + trend * np.arange(row_count) + 0.2 * make_noise(row_count, period)), "y"
    )
    assert detected == pytest.approx(period, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [40, 150, 3000])
def test_find_period_non_seasonal_series_rarely_detects_season(row_count):
    transforms = (lambda n: n, np.cumsum, lambda n: n + np.arange(row_count) / 5)
    periods = [
        find_period(make_split(transform(make_noise(row_count, seed))), "y")
        for transform in transforms
        for seed in range(10)
    ]
    assert sum(period is not None for period in periods) <= 1


def test_find_period_calendar_period_uses_looser_threshold():
    hours = np.arange(5000)
    values = np.cumsum(make_noise(5000, 0)) + 2.2 * np.sin(2 * np.pi * hours / 24)
    assert find_period(make_split(values), "y") is None
    assert find_period(make_split(values, timedelta(hours=1)), "y") == 24


def test_seasonal_inputs_and_baseline_match_manual_values():
    split = make_split([1.0, 2, 4, 8, 16, 32, 64, 3, 5], unique_id=[*"aaaaaaabb"])
    inputs = np.ones((3, 9), np.float32)
    feature = SeasonalFeature(name="y", period=3, steps=2, scale=4, relative=False)
    feature.encode_inputs(split, inputs)
    assert (4 * inputs[:, 4]).tolist() == [16 - 2, 4 - 2, 8 - 2]
    assert not inputs[:, [0, 1, 2, 7, 8]].any()
    changes = [compute_seasonal_naive_changes(split, "y", 3, step)[4] for step in (1, 2, 3, 4)]
    assert changes == [4 - 16, 8 - 16, 0, 4 - 16]


@pytest.mark.parametrize(
    ("row_count", "step", "harmonics"),
    [
        (48, timedelta(hours=1), None),
        (100, timedelta(hours=1), [("day", 1), ("day", 2)]),
        (1000, timedelta(hours=1), [("day", 1), ("day", 2), ("week", 1)]),
        (800, timedelta(days=1), [("week", 1), ("week", 2), ("week", 3), ("year", 1), ("year", 2)]),
    ],
)
def test_calendar_includes_only_cycles_repeated_in_training(row_count, step, harmonics):
    calendar = CalendarFeature.from_training_split(make_split(make_noise(row_count, 0), step))
    assert (calendar and list(calendar.harmonics)) == harmonics


def test_calendar_inputs_match_manual_values():
    inputs = np.zeros((2, 4), np.float32)
    split = make_split([1.0, 2, 3, 4], timedelta(hours=6))
    CalendarFeature(harmonics=(("day", 1),)).encode_inputs(split, inputs)
    assert inputs == pytest.approx(np.array([[0, 1, 0, -1], [1, 0, -1, 0]]), abs=1e-6)


def test_find_period_monthly_rows_returns_12():
    months = pl.date_range(date(2010, 1, 1), date(2017, 12, 1), "1mo", eager=True)
    values = (100 + 3 * np.arange(96)) * (1 + 0.2 * np.tile(make_noise(12, 1), 8)) + make_noise(
        96, 2
    )
    assert find_period(make_split(values, month=months), "y") == 12


@pytest.mark.parametrize(
    ("name", "period"),
    [
        ("1 day (Mon-Sat)", 6),
        ("1 day (Mon/Wed/Fri)", 3),
        ("1 hour (Mon-Fri 09:00-17:00)", 9),
        ("1 hour (Mon-Fri 09:00-17:00)", 45),
        ("30 minutes (Mon-Fri 09:00-18:00; Sat 10:00-13:00)", 102),
    ],
)
def test_find_period_weekly_schedule_counts_open_slots(name, period):
    times = list_weekly_times(WEEKLY[name], 30)
    values = np.resize(make_noise(period, 4), len(times)) + 0.3 * make_noise(len(times), 1)
    assert find_period(make_split(values, time=times), "y") == period


def test_find_period_semi_monthly_rows_returns_24():
    times = list_monthly_times(["SMS"], 8)
    values = np.resize(make_noise(24, 4), len(times)) + 0.3 * make_noise(len(times), 1)
    assert find_period(make_split(values, time=times), "y") == 24


@pytest.mark.parametrize(
    ("name", "harmonics"),
    [
        ("1 day (Mon-Sat)", [("week", 1), ("week", 2), ("week", 3)]),
        ("1 hour (Mon-Fri 09:00-17:00)", [("day", 1), ("day", 2), ("week", 1)]),
    ],
)
def test_calendar_weekly_schedule_includes_week_harmonics(name, harmonics):
    times = list_weekly_times(WEEKLY[name], 5)
    calendar = CalendarFeature.from_training_split(
        make_split(make_noise(len(times), 0), time=times)
    )
    assert list(calendar.harmonics) == harmonics
