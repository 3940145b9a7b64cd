"""Layouts in which agencies and loggers publish, and ordinary tables that resemble them."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eciton.errors import InputError

START, HOUR, DAY = datetime(2023, 3, 1), timedelta(hours=1), timedelta(days=1)
ROW_COUNT = 120
HOURS = [START + index * HOUR for index in range(ROW_COUNT + 1)]
DAYS = [START + index * DAY for index in range(ROW_COUNT + 1)]
MONTHS = [datetime(2005 + index // 12, index % 12 + 1, 1) for index in range(ROW_COUNT + 1)]
RANDOM = np.random.default_rng(0).integers(0, 1000, 500).tolist()


def make_text(header, rows):
    """Return a CSV whose last column counts the rows from 0.5, after the cells in `rows`."""
    lines = [f"{row},{index + 0.5}" for index, row in enumerate(rows)]
    return "\n".join([*filter(None, [header]), *lines, ""])


def get_next_time(panel):
    return panel.compute_timestamps(panel.series_offsets[-1:] - 1, 1)[0]


@pytest.mark.slow
@pytest.mark.parametrize("is_newest_first", [False, True])
@pytest.mark.parametrize(
    ("header", "row_format", "times"),
    [
        ("", "%Y,%m", MONTHS),
        ("", "%Y,%m,%d", DAYS),
        ("", "%Y,%m,%d,%H", HOURS),
        ("", "%Y,%j,%H", HOURS),
        ("", "%F,%H", HOURS),
        ("sale_year,sale_month,y", "%Y,%m", MONTHS),
        ("date_year,date_month,date_day,y", "%Y,%m,%d", DAYS),
        ("Date,Delivery Hour,y", "%F,%H", HOURS),
        ("YY,MM,DD,hh,mm,y", "%Y,%m,%d,%H,%M", [hour + HOUR * 5 / 6 for hour in HOURS]),
        ("LAST UPDATE,TIME_PERIOD,y", "01/02/24 23:00:00,%Y-%m", MONTHS),
        ("Data As Of,Year,Month,y", "01/15/2024,%Y,%m", MONTHS),
        ("created,valid,y", "2024-01-01 10:00,%F %R", HOURS),
        ("PublishTime,StartTime,y", "%F %H:30,%F %R", HOURS),
        ("stamp,y", "%Y%m%d%H:%M", HOURS),
        ("stamp,y", "%Y年%m月%d日", DAYS),
        ("stamp,y", "%Y年%m月", MONTHS),
    ],
)
def test_read_panel_time_index_layout_gives_the_next_time(
    read, header, row_format, times, is_newest_first
):
    rows = [time.strftime(row_format) for time in times[:-1]]
    target = "y" if header else f"column_{row_format.count(',') + 2}"
    text = make_text(header, rows[::-1] if is_newest_first else rows)
    panel = read(text, targets=[target])
    assert get_next_time(panel) == times[-1]
    assert panel.parse_numbers(target)[-1] == (0.5 if is_newest_first else ROW_COUNT - 0.5)
    last_row = read(make_text(header, rows[-1:]), read_options=panel.read_options, targets=[target])
    assert get_next_time(last_row) == times[-1]


def test_read_panel_named_year_without_header_brings_the_month(read):
    text = make_text("", [f"{month:%Y,%m}" for month in MONTHS[:-1]])
    assert get_next_time(read(text, time="column_1")) == MONTHS[-1]


def test_read_panel_years_without_header_are_the_time_index(read):
    assert get_next_time(read(make_text("", range(2024, 1950, -1)))) == 2025


@pytest.mark.slow
@given(st.integers(0, 400))
def test_read_panel_unordered_year_and_month_are_measurements(read, offset):
    rows = [f"{1950 + number % 60},{number // 60 % 12 + 1}" for number in RANDOM[offset:][:60]]
    for header in ("", "year_built,month_sold,y"):
        assert read(make_text(header, rows)).time_index_kind is None


def test_read_panel_twelve_stores_are_not_months(read):
    rows = [f"{year},{store}" for year in range(2000, 2020) for store in range(1, 13)]
    with pytest.raises(InputError, match="--series Store"):
        read(make_text("Year,Store,y", rows))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("month_format", ["%Y %b", "%Y%m"])
def test_read_panel_years_stacked_with_months_are_rejected(read, month_format, order):
    rows = [*range(2005, 2015), *(month.strftime(month_format) for month in MONTHS[:96])]
    with pytest.raises(InputError, match=r"mixes years|cannot read '20\d\d'"):
        read(make_text("Title,y", rows[::order]))


def test_read_panel_descending_second_number_in_text_is_rejected(read):
    rows = [f"{index // 12 + 1}-{index % 12 + 1:02}" for index in reversed(range(36))]
    with pytest.raises(InputError, match="'Month' descends"):
        read(make_text("Month,y", rows))


@pytest.mark.parametrize("preamble", ["# Carbon dioxide\n#\n# Daily means\n", "Carbon dioxide\n"])
def test_read_panel_preamble_without_header_is_skipped(read, preamble):
    text = preamble + make_text("", [f"{day:%Y,%m,%d}" for day in DAYS])
    assert read(text, targets=["column_4"]).parse_numbers("column_4")[[0, -1]].tolist() == [
        0.5,
        120.5,
    ]


@pytest.mark.parametrize("marker", ["..", "...", ":", "***", "n/e"])
def test_read_panel_final_statistical_marker_is_a_row_to_forecast(read, marker):
    text = make_text("Year,y", range(1990, 2024)) + f"2024,{marker}\n"
    assert get_next_time(read(text, targets=["y"])) == 2024


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("signal", ["0", "1"]),
        ("signal", ["buy", "sell"]),
        ("units", ["1", "2", "3"]),
        ("wind_zone", [*"NESW"]),
        ("event_name", ["fair", "sale", *[""] * 18]),
    ],
)
def test_read_panel_label_input_with_absent_days_is_not_a_series_key(read, name, labels):
    days = [START + index * DAY for index, number in enumerate(RANDOM) if number > 250]
    rows = [f"{day:%F},{labels[n % len(labels)]}" for day, n in zip(days, RANDOM, strict=False)]
    assert read(make_text(f"date,{name},y", rows), targets=["y"]).columns == [name, "y"]


def test_read_panel_set_point_steps_are_not_series(read):
    rows = [f"{number},{20 + index // 40 * 20}" for index, number in enumerate(RANDOM[:120])]
    assert len(read(make_text("u,set_point,y", rows), targets=["y"]).series_names) == 1


def test_read_panel_runs_of_uneven_length_without_header_are_rejected(read):
    lengths = enumerate([30, 45, 25, 38], 1)
    rows = [f"{run},{cycle}" for run, length in lengths for cycle in range(1, length + 1)]
    with pytest.raises(InputError, match="--series column_1"):
        read(make_text("", rows), targets=["column_3"])


def test_read_panel_target_beside_numbered_sensors_is_not_wide(read):
    header = ",".join(["id", *(f"s{number}" for number in range(20)), "y"])
    rows = [",".join([f"r{index}", *map(str, RANDOM[index:][:20])]) for index in range(30)]
    assert read(make_text(header, rows), targets=["y"]).series_offsets.tolist() == [0, 30]


def test_read_panel_one_column_for_each_year_beside_days_is_not_wide(read):
    text = make_text("day,2019,2020,2021,2022", [f"{day},3,5,4" for day in range(1, 31)])
    assert get_next_time(read(text, targets=["2022"])) == 31
