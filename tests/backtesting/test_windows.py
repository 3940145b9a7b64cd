"""The cutoffs of a backtest, and the series that are forecast from each."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from eciton.backtesting.windows import WindowOptions, WindowPlan
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from eciton.timeseries.timeline import Timeline


def build_plan(times_by_series, horizon, windows, stride, **read_options):
    """Each value of `y` is its row's index within the series."""
    frame = pl.concat(
        pl.DataFrame({"ds": times, "y": np.arange(len(times))}).with_columns(unique_id=pl.lit(name))
        for name, times in times_by_series.items()
    )
    timeline = Timeline(read_panel([frame], ReadOptions(**read_options)))
    options = WindowOptions(windows=windows, stride=stride)
    return WindowPlan.from_timeline(timeline, ["y"], horizon, options)


def to_dates(days):
    return [date(2025, 1, 1) + timedelta(days=day) for day in days]


def test_last_window_ends_at_last_row():
    plan = build_plan({"a": to_dates(range(30))}, horizon=3, windows=3, stride=2)
    assert plan.get_observed_values("y").T.tolist() == [[23, 24, 25], [25, 26, 27], [27, 28, 29]]
    assert plan.describe_omissions() == []


def test_staggered_series_share_cutoffs():
    days = {
        "ended": range(26),
        "full": range(30),
        "gap": [day for day in range(30) if day != 25],
        "late": range(25, 30),
    }
    plan = build_plan({name: to_dates(values) for name, values in days.items()}, 2, 3, 2)
    assert [text[:10] for text in plan.format_cutoffs()] == [*map(str, to_dates([23, 25, 27]))]
    assert plan.history_counts.tolist() == [[24, 26, 26], [24, 26, 28], [24, 25, 27], [0, 1, 3]]
    assert plan.is_forecast.tolist() == [[1, 0, 0], [1, 1, 1], [1, 0, 1], [0, 1, 1]]
    (note,) = plan.describe_omissions()
    assert "4 of 12" in note
    assert "'ended', 'gap', 'late'" in note


def test_without_time_index_cutoffs_count_from_each_end():
    plan = build_plan({"a": to_dates(range(30)), "b": to_dates(range(9))}, 2, 2, 3, time="none")
    assert plan.origin_offsets.tolist() == [24, 27, 3, 6]


def test_cutoff_in_gap_moves_back_and_absent_rows_are_unobserved():
    plan = build_plan({"a": to_dates([*range(26), 28, 29])}, horizon=3, windows=2, stride=1)
    np.testing.assert_equal(
        plan.get_observed_values("y").T, [[25, np.nan, np.nan], [np.nan] * 2 + [26]]
    )


def test_long_gap_counts_as_one_row_of_stride():
    plan = build_plan({"a": to_dates([*range(30), *range(100, 105)])}, 2, 3, 3)
    assert plan.origin_offsets.tolist() == [26, 29, 32]


def test_february_counts_as_one_step():
    months = pl.date_range(date(2022, 1, 1), date(2025, 3, 1), "1mo", eager=True)
    plan = build_plan(
        {"a": months, "b": months[:-1], "c": months.filter(months != months[-2])}, 1, 2, 1
    )
    assert plan.is_forecast.tolist() == [[1, 1], [1, 0], [1, 0]]


@pytest.mark.parametrize("offset_days", [1, 6])
def test_weekly_series_on_other_weekdays_are_all_forecast(offset_days):
    times = {"a": to_dates(range(0, 140, 7)), "b": to_dates(range(offset_days, 140, 7))}
    assert build_plan(times, 2, 2, 2).origin_offsets.tolist() == [15, 17, 15, 17]


def test_schedule_skips_closed_hours():
    hours = (datetime(2025, 1, 6) + timedelta(hours=hour) for hour in range(24 * 26))
    times = [time for time in hours if time.weekday() < 5 and 9 <= time.hour < 17]
    plan = build_plan({"a": times, "b": times[:-8]}, horizon=8, windows=2, stride=8)
    assert plan.is_forecast.tolist() == [[1, 1], [1, 0]]
    assert not np.isnan(plan.get_observed_values("y")).any()
