from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from polars import DataFrame

from eciton.errors import InputError
from eciton.tables.read_options import ReadOptions
from eciton.tables.table import Table
from eciton.tables.timestamps.column_detection import find_timestamp_columns
from eciton.tables.timestamps.frequency import Frequency

ROWS = np.arange(60)
RANDOM_STEPS = np.random.default_rng(0).integers(1, 9, 60)
UNIX_HOURS = 1_709_251_200 + 3600 * ROWS


def make_csv(columns):
    row_count = len(next(iter(columns.values())))
    return DataFrame({**columns, "y": np.arange(row_count) + 0.5}).write_csv()


def get_next_time(panel):
    return panel.compute_timestamps(panel.series_offsets[-1:] - 1, 1)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("Year", 1965 + ROWS, 2025),
        ("Jahr", 1965 + ROWS, 2025),
        ("fiscal_year", 1900 + 5 * ROWS[:25], 2025),
        ("year", (2000 + ROWS / 4), 2015),
        ("crop_year", 1965 + ROWS, 2025),
        ("decimal date", 2000 + ROWS / 4, 2015),
        ("x", 2020 + ROWS / 12, pytest.approx(2025)),
        ("t", ROWS, 60),
        ("period", ROWS, 60),
        ("week", ROWS + 1, 61),
        ("Day", ROWS + 1, 61),
        ("Time (s)", ROWS / 2, 30),
        ("elapsed_ms", ROWS * 20, 1200),
        ("time_us", 400_000_000 + ROWS * 1000, 400_060_000),
        ("time", ROWS * 20_000_000, 1_200_000_000),
        ("date", 45_700 + ROWS, 45_760),
    ],
)
def test_read_panel_newest_first_numeric_time_index_is_sorted(read, name, values, expected):
    panel = read(make_csv({name: values[::-1]}))
    assert (panel.time_index_kind, get_next_time(panel)) == ("numbers", expected)
    assert panel.parse_numbers("y")[-1] == 0.5


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("meter", 1_700_000_000 + RANDOM_STEPS.cumsum() * 100),
        ("meter", 20_240_101 + RANDOM_STEPS.cumsum()),
        ("meter", 2_024_300 + RANDOM_STEPS.cumsum()),
        ("meter", 202_401 + ROWS[:40]),
        ("order_id", 1_700_000_000 + ROWS),
        ("id", 1950 + ROWS),
        ("cycle", ROWS),
        ("RUL", ROWS[::-1]),
        ("days_to_expiry", ROWS[::-1]),
        ("time_left", ROWS[::-1]),
        ("price", 2000 + RANDOM_STEPS),
        ("price", 2100 - RANDOM_STEPS.cumsum()),
        ("t", (20 + 60 * 0.9**ROWS).round(2)),
        ("month", ROWS % 12 + 1),
        ("hour", ROWS % 24),
        ("year", 1970 + ROWS // 12),
        ("version", [20240301] * 60),
    ],
)
def test_read_panel_measurement_is_not_a_time_index(read, name, values):
    panel = read(make_csv({name: values}))
    assert (panel.time_index_kind, panel.columns) == (None, [name, "y"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", ROWS),
        ("Nummer", ROWS),
        ("sample", 10 * ROWS),
        ("Vuosi", 1965 + ROWS),
        ("year", 1970 + ROWS // 12),
        ("month", ROWS % 12 + 1),
        ("x", 1_700_000_000 + RANDOM_STEPS.cumsum() * 97),
        ("x", [f"{('Spring', 'Autumn')[i % 2]} {1990 + i // 2}" for i in ROWS]),
        ("x", [f"{day}. März 2024" for day in range(1, 32)]),
        ("week", [f"Week {i}" for i in ROWS]),
    ],
)
def test_read_panel_descending_unreadable_time_is_rejected(read, name, values):
    text = make_csv({name: values[::-1]})
    with pytest.raises(InputError, match=f"'{name}' descends.*newest first.*--time none"):
        read(text)
    assert read(text, time="none").parse_numbers("y")[0] == 0.5
    assert read(make_csv({name: values})).time_index_kind is None


@pytest.mark.slow
@pytest.mark.parametrize("is_interleaved", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [("Year", 2020 + ROWS[:4]), ("t", ROWS), ("unix", UNIX_HOURS), ("x", 20240301 + ROWS[:20])],
)
def test_read_panel_time_repeated_for_each_series_is_the_time_index(
    read, name, values, is_interleaved
):
    pairs = [(key, value) for key in "abc" for value in values[::-1]]
    keys, times = zip(*sorted(pairs, key=lambda p: -p[1]) if is_interleaved else pairs, strict=True)
    text = make_csv({"region": keys, name: times})
    panel = read(text, series="region")
    assert (panel.read_options.time, np.diff(panel.series_offsets).tolist()) == (
        name,
        [len(values)] * 3,
    )
    assert panel.parse_numbers("y")[len(values) - 1] == 0.5
    with pytest.raises(InputError, match="--series"):
        read(text)


def test_timestamp_columns_target_or_series_key_is_not_a_time_index():
    table = Table("frame", "frame", DataFrame({"year": 2000 + ROWS, "t": ROWS}))
    assert find_timestamp_columns(table, ReadOptions()) == ["year"]
    assert find_timestamp_columns(table, ReadOptions(), ["Year"]) == ["t"]
    assert find_timestamp_columns(table, ReadOptions(series="year"), ["t"]) == []


def test_read_panel_several_time_columns_prefers_the_finest(read):
    hours = [datetime(2024, 3, 1, tzinfo=UTC) + timedelta(hours=int(i)) for i in ROWS]
    days = [f"{hour:%F}" for hour in hours]
    assert read(make_csv({"date": days, "ts": UNIX_HOURS})).read_options.time == "ts"
    coarse = {"fy": ["FY2024"] * 60, "year": [2024] * 60}
    assert read(make_csv({**coarse, "x": [f"{h:%F %R}" for h in hours]})).read_options.time == "x"
    assert read(make_csv({**coarse, "x": UNIX_HOURS})).read_options.time == "x"


def test_read_panel_annual_rows_keep_a_month_as_a_measurement(read):
    panel = read(make_csv({"year": 1965 + ROWS, "month": RANDOM_STEPS}))
    assert (panel.columns, get_next_time(panel)) == (["month", "y"], 2025)


def test_read_panel_named_part_brings_the_other_parts(read):
    text = make_csv({"Year": 2020 + ROWS // 12, "Month": ROWS % 12 + 1})
    for name in ("Year", "Month"):
        assert get_next_time(read(text, time=name)) == datetime(2025, 1, 1)


def test_read_panel_unreadable_period_beside_a_date_is_named(read):
    text = make_csv({"Date": [f"2024-03-{1 + i // 5:02}" for i in ROWS], "Period": ROWS % 5 + 1})
    with pytest.raises(InputError, match="'Date' repeats, and 'Period'"):
        read(text)
    assert read(text, resample="1d", series="none").series_offsets[-1] == 12


@pytest.mark.parametrize(
    ("values", "step"), [(UNIX_HOURS, 3600), (UNIX_HOURS * 1000, 3_600_000), (202401 + ROWS[:9], 1)]
)
def test_read_panel_stored_numeric_step_keeps_reading_numbers(read, values, step):
    stored = ReadOptions(
        time="date", resolved=True, step=Frequency(size=step, unit="unit"), utc=False
    )
    assert get_next_time(read(make_csv({"date": values}), read_options=stored)) == values[-1] + step


def test_read_panel_stored_layout_without_time_index_keeps_file_order(read):
    panel = read(
        make_csv({"Year": 2024 - ROWS}), read_options=ReadOptions(time="none", resolved=True)
    )
    assert (panel.time_index_kind, panel.parse_numbers("Year")[0]) == (None, 2024)


def test_read_panel_numeric_resample_keeps_unix_times_numeric(read):
    assert read(make_csv({"timestamp": UNIX_HOURS}), resample="7200").time_index_kind == "numbers"


def test_read_panel_fiscal_year_with_calendar_months_keeps_file_order(read):
    panel = read(make_csv({"year": 2020 + ROWS // 12, "month": (ROWS + 3) % 12 + 1}))
    assert (panel.time_index_kind, panel.parse_numbers("y").tolist()) == (
        None,
        (ROWS + 0.5).tolist(),
    )


@pytest.mark.parametrize(("name", "note_count"), [("Zeile", 1), ("cycles_left", 0)])
def test_read_panel_counter_of_unknown_meaning_is_noted(read, name, note_count):
    panel = read(make_csv({"u": RANDOM_STEPS, name: ROWS[::-1]}))
    assert panel.time_index_kind is None
    assert sum(f"'{name}' falls by 1" in warning for warning in panel.warnings) == note_count
