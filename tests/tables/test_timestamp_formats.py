"""The table reader and the row-by-row predictor are held to one table of spellings."""

import csv
import io
import math
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eciton.codegen.runtime import timestamp_parser
from eciton.codegen.runtime.timestamp_parser import read_seconds
from eciton.codegen.targets.inlining import inline_modules
from eciton.codegen.timestamp_interface import describe_time_index
from eciton.errors import InputError
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from eciton.tables.timestamps.column_formats import parse_week

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def make_times(start, step, count):
    return [start + index * step for index in range(count)]


def make_months(step, count=30):
    return [datetime(2009 + i * step // 12, i * step % 12 + 1, 1) for i in range(count)]


HOURS = make_times(datetime(2024, 2, 28), HOUR, 80)
HALF_HOURS = make_times(datetime(2024, 2, 28), HOUR / 2, 150)
DAYS = make_times(datetime(2023, 12, 1), DAY, 60)
WEEKS = make_times(datetime(2014, 9, 1), 7 * DAY, 90)  # ISO has 2015-W53, and MMWR 2014-W53
MONTHS, QUARTERS, YEARS = make_months(1), make_months(3), make_months(12)


def get_seconds(timestamp):
    return int(timestamp.replace(tzinfo=UTC).timestamp())


def get_quarter(timestamp):
    return (timestamp.month + 2) // 3


def format_mmwr_week(monday, template):
    wednesday = monday + 2 * DAY  # a week belongs to the year of its fourth day
    return template.format(wednesday.year, (wednesday.timetuple().tm_yday + 6) // 7)


def format_hour_ending(timestamp, template):
    start = timestamp - HOUR
    return template.format(start, start.hour + 1)


# The header, the times, and a `strftime` format or a function that spells one of them.
CASES = [
    ("STN_DAY", DAYS, "%Y%m%d"),
    ("STN_DAY", DAYS, "%Y%m%d.0"),
    ("MESS", make_times(datetime(1881, 1, 1), DAY, 40), "%Y%m%d"),
    ("MESS", HOURS, "%Y%m%d%H"),
    ("MESS", HOURS, "%Y%m%d%H%M"),
    ("MESS", HOURS, "%Y%m%d%H%M%S"),
    ("MESS", HOURS, lambda t: format_hour_ending(t, "{:%Y%m%d}{:02}")),
    ("x", MONTHS, "%Y%m"),
    ("x", DAYS, "%Y%j"),
    ("x", QUARTERS, lambda t: f"{t.year}{get_quarter(t)}"),
    ("x", QUARTERS, lambda t: f"{t.year}-{get_quarter(t)}"),
    ("x", make_months(6), lambda t: f"{t.year}-{1 + t.month // 7}"),
    ("x", MONTHS, lambda t: f"{t.year}-{t.month}"),
    ("x", WEEKS, lambda t: "{}-{}".format(*t.isocalendar())),
    ("x", WEEKS, "%G%V"),
    ("date", WEEKS, "%G%V"),
    ("x", WEEKS, "%G-%V"),
    ("x", WEEKS, "%G-W%V"),
    ("x", WEEKS, "%GW%V"),
    ("x", WEEKS, "Week %V %G"),
    ("x", DAYS, "%G-W%V-%u"),
    ("x", WEEKS, lambda t: format_mmwr_week(t, "{}{:02}")),
    ("x", WEEKS, lambda t: format_mmwr_week(t, "{}-W{}")),
    ("YEAR,WEEK", WEEKS, "%G,%V"),
    ("YEAR,WEEK", WEEKS, lambda t: format_mmwr_week(t, "{},{}")),
    ("Year,Month,Week", WEEKS, "%G,%m,%V"),
    ("period", MONTHS, "%YM%m"),
    ("period", MONTHS, lambda t: f"{t:%Y %b}".upper()),
    ("period", MONTHS, "%Y%b"),
    ("period", MONTHS, "%b-%y"),
    ("period", QUARTERS, lambda t: f"Q{get_quarter(t)} {t.year}"),
    ("period", QUARTERS, lambda t: f"{t.year} Q{get_quarter(t)}"),
    ("period", QUARTERS, lambda t: f"{t.year}q{get_quarter(t)}"),
    ("period", QUARTERS, lambda t: f"Q{get_quarter(t)}-{t:%y}"),
    ("period", QUARTERS, lambda t: f"{get_quarter(t)}Q{t.year}"),
    ("period", make_months(6), lambda t: f"{t.year}-H{1 + t.month // 7}"),
    ("season", YEARS, lambda t: f"{t.year}/{(t.year + 1) % 100:02}"),
    ("season", YEARS[:2], lambda t: f"{t.year}-{(t.year + 1) % 100:02}"),
    ("season", YEARS, lambda t: f"{t.year}-{t.year + 1}"),
    ("x", YEARS, "FY%Y"),
    ("year,month", MONTHS, "%Y,%m"),
    ("Jahr,Monat", MONTHS, "%Y,%m"),
    ("YR,x", MONTHS, "%Y,%B"),
    ("Year,Period", MONTHS, "%Y,M%m"),
    ("Year,Quarter", QUARTERS, lambda t: f"{t.year},Q{get_quarter(t)}"),
    ("yr,qtr", QUARTERS, lambda t: f"{t.year},{get_quarter(t)}"),
    ("YEAR,DOY", DAYS, "%Y,%j"),
    ("year,month,day", DAYS, "%Y,%b,%d"),
    ("YEAR,MO,DY,HR", HOURS, "%Y,%m,%d,%H"),
    ("YY,MM,DD,hh,mm", HALF_HOURS, "%y,%m,%d,%H,%M"),
    ("Year,Month,Day,Time", HALF_HOURS, "%Y,%m,%d,%H:%M"),
    ("YYYYMMDD,HH", HOURS, lambda t: format_hour_ending(t, "{:%Y%m%d},{}")),
    ("Date,Hour Ending", HOURS, lambda t: format_hour_ending(t, "{:%m/%d/%Y},{}")),
    ("Date,Time", HOURS, lambda t: format_hour_ending(t, "{:%m/%d/%Y},{:02}:00")),
    ("x", HOURS, lambda t: format_hour_ending(t, "{:%Y-%m-%d} {:02}:00:00")),
    ("Date,Time", HOURS, "%d/%m/%Y,%H.%M.%S"),
    ("Date,Time", HALF_HOURS, "%d/%m/%Y,%H.%M"),
    ("Date,Time", HALF_HOURS, "%d/%m/%Y,%H%M"),
    ("Date,Time", HALF_HOURS, "%d/%m/%Y,%H%M%S"),
    ("Date,Time", HOURS, lambda t: f"{t:%F,%H:%M}-{t + HOUR:%H:%M}"),
    ("Date,Time", HOURS, lambda t: f"{t:%F,%H:%M} - {t + HOUR:%H:%M}"),
    ("Date,Settlement Period", HALF_HOURS, lambda t: f"{t:%F},{t.hour * 2 + t.minute // 30 + 1}"),
    ("Date,Period", HOURS, lambda t: f"{(t - datetime(1899, 12, 30)).days},{t.hour + 1}"),
    ("x", HOURS, "%d/%m/%Y %H.%M.%S"),
    ("x", HOURS, "%Y%m%d:%H%M"),
    ("x", HOURS, "%Y%m%dT%H%M%SZ"),
    ("x", HOURS, "%Y-%m-%dT%H"),
    ("x", HOURS, "%d%b%Y:%H:%M:%S"),
    ("x", HOURS, "%m/%d/%y %I:%M %p"),
    ("x", HOURS, '"%a, %B %d, %Y %H:%M"'),
    ("x", HOURS, lambda t: f"{t + 2 * HOUR:%d-%b-%Y %H:%M} GMT+02"),
    ("x", HOURS, lambda t: f"{t:%d.%m.%Y %H:%M} - {t + HOUR:%d.%m.%Y %H:%M}"),
    ("x", HOURS, lambda t: f"{t:%d.%m.%Y %H:%M} - {t + HOUR:%d.%m.%Y %H:%M} (CET/CEST)"),
    ("x", HOURS, lambda t: f"{t:%d/%m/%Y %T} (CET) - {t + HOUR:%d/%m/%Y %T} (CET)"),
    ("x", HOURS, lambda t: f"{t + HOUR:%F %R} - {t + 2 * HOUR:%R} +01:00"),
    ("x", HOURS, lambda t: f"{t:%F %R} - {t + HOUR:%R}"),
    ("x", HOURS, lambda t: f"{t:%F %R}-{t + HOUR:%R}"),
    ("x", HOURS, lambda t: f"{t + HOUR:%FT%R}+01:00/{t + 2 * HOUR:%FT%R}+01:00"),
    ("x", WEEKS, lambda t: f"{t:%F}/{t + 6 * DAY:%F}"),
    ("x", WEEKS, lambda t: f"{t:%F} - {t + 6 * DAY:%F}"),
    ("ts", HOURS, get_seconds),
    ("x", HOURS, get_seconds),
    ("x", MONTHS, get_seconds),
    ("unix", DAYS, lambda t: f"{get_seconds(t)}.0"),
    ("open_time", HOURS, lambda t: get_seconds(t) * 10**3),
    ("epoch", HOURS, lambda t: get_seconds(t) * 10**6),
    ("timestamp", HOURS, lambda t: get_seconds(t) * 10**9),
]


def make_csv(header, times, spell):
    timestamps = (f"{time:{spell}}" if isinstance(spell, str) else spell(time) for time in times)
    return f"{header},y\n" + "".join(
        f"{timestamp},{i % 7}.5\n" for i, timestamp in enumerate(timestamps)
    )


def read_row_seconds(row, read_options, last=math.nan):
    time_index = describe_time_index(read_options)
    given = {name: row[name] for name in time_index["parts"]} or row[time_index["name"]]
    return read_seconds(given, time_index, last)


each_case = pytest.mark.parametrize(
    ("header", "times", "spell"),
    CASES,
    ids=[" ".join(make_csv(h, times[:1], spell).split()) for h, times, spell in CASES],
)


@pytest.mark.slow
@each_case
def test_read_panel_each_spelling_gives_its_times_in_either_order(read, header, times, spell):
    for rows in (times, times[::-1]):
        panel = read(make_csv(header, rows, spell))
        assert panel.compute_seconds().tolist() == [*map(get_seconds, times)]
        assert panel.columns[-1] == "y"
        assert len(panel.warnings) == (rows is not times)


@pytest.mark.slow
@each_case
def test_later_rows_each_spelling_match_the_training_data(read, header, times, spell):
    text = make_csv(header, times, spell)
    read_options = ReadOptions.model_validate_json(read(text).read_options.model_dump_json())
    last = math.nan
    for row, time in zip(csv.DictReader(io.StringIO(text)), times, strict=True):
        assert read_row_seconds(row, read_options) == get_seconds(time)
        last = read_row_seconds(row, read_options, last)
        assert last == get_seconds(time)
    time_index = describe_time_index(read_options)
    for time in (times[0], times[len(times) // 4], times[-1]):
        single = read(make_csv(header, [time], spell), read_options=read_options)
        assert single.compute_seconds().tolist() == [get_seconds(time)]
        for cell in (time, time.isoformat(), get_seconds(time), float(get_seconds(time))):
            assert read_seconds(cell, time_index, math.nan) == get_seconds(time)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Float64])
@pytest.mark.parametrize("spell", ["%Y%m%d%H", "%Y%m%d%H%M%S", lambda t: get_seconds(t) * 1000])
def test_read_panel_typed_numbers_are_timestamps(dtype, spell):
    frame = pl.read_csv(make_csv("x", HOURS, spell).encode(), schema_overrides={"x": dtype})
    panel = read_panel([frame], ReadOptions())
    expected = [*map(get_seconds, HOURS)]
    assert panel.compute_seconds().tolist() == expected
    assert [read_row_seconds(row, panel.read_options) for row in frame.to_dicts()] == expected


def test_read_panel_dotted_times_without_dates_are_times_of_day(read):
    panel = read(make_csv("x", HOURS, "%H.%M.%S"))
    assert panel.compute_seconds().tolist() == [3600 * hour for hour in range(80)]
    assert read_row_seconds({"x": "10.05.09"}, panel.read_options) == 36_309


def test_read_panel_unix_milliseconds_are_utc_datetimes(read):
    text = make_csv("timestamp", HOURS, lambda t: get_seconds(t) * 1000)
    assert read(text).compute_timestamps(np.array([0]))[0] == HOURS[0].replace(tzinfo=UTC)
    assert read(text, time_format="%s").compute_timestamps(np.array([0]))[0] == HOURS[0]
    later = read(
        make_csv("timestamp", HOURS[:1], get_seconds), read_options=read(text).read_options
    )
    assert later.compute_seconds().tolist() == [get_seconds(HOURS[0])]


@pytest.mark.parametrize(
    "time_format", ["%Hh%M %j/%Y", "%d%m%y%H%M", "%e %b %Y %I.%M%p", "%FT%T%.3f"]
)
def test_read_seconds_time_format_matches_the_table_reader(read, time_format):
    text = pl.Series(HOURS).dt.strftime(time_format)
    read_options = read(
        "time,y\n" + "".join(f"{t},1\n" for t in text), time_format=time_format
    ).read_options
    assert [read_row_seconds({"time": t}, read_options) for t in text] == [*map(get_seconds, HOURS)]


@pytest.mark.slow
@pytest.mark.parametrize("cell", ["2014-W53", "201560", "soon", "", None, "01/02/2015", "9" * 500])
def test_read_seconds_invalid_or_ambiguous_cell_is_not_finite(read, cell):
    read_options = read(make_csv("x", WEEKS, "%G%V")).read_options
    assert not math.isfinite(read_row_seconds({"x": cell}, read_options))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("year,month,day,y\n2023,2,28,1\n2023,2,29,1\n", r"line 3: cannot read '2023 \| 2 \| 29'"),
        ("x,y\n2024-W01,1\n2024-W54,1\n", "line 3: cannot read '2024-W54'"),
        ("x,y\n2024-03-01 23:30,1\n2024-03-01 24:30,1\n", "line 3: cannot read"),
    ],
)
def test_read_panel_impossible_date_is_rejected(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(rows)


def test_read_panel_files_share_one_week_numbering(read):
    def make_file(mondays):
        return make_csv("x", mondays, lambda t: format_mmwr_week(t, "{}{:02}"))

    panel = read(make_file(WEEKS[30:50]), make_file(WEEKS[:30]), time="x")
    assert panel.compute_seconds().tolist() == [*map(get_seconds, WEEKS[30:50] + WEEKS[:30])]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(day=st.dates(date(1700, 1, 1), date(2190, 1, 1)))
def test_parse_week_any_week_returns_its_monday(day):
    monday = day - day.weekday() * DAY
    assert parse_week(f"{monday:%G-W%V}", "iso") == monday
    assert parse_week(format_mmwr_week(monday, "{}-W{}"), "mmwr") == monday
    has_week_53 = date(day.year, 12, 28).isocalendar().week == 53
    assert (parse_week(f"{day.year}-W53", "iso") is not None) == has_week_53


def test_exported_source_other_month_names_in_the_locale_reads_english(read):
    """`_strptime` takes its names from `calendar`, so replacing them stands in for a locale."""
    time_index = describe_time_index(
        read(make_csv("x", HOURS, "%a %d %B %Y %I:%M %p")).read_options
    )
    program = (
        "import calendar\n"
        "calendar.month_name = calendar.month_abbr = ['', *'abcdefghijkl']\n"
        "calendar.day_name = calendar.day_abbr = [*'mnopqrs']\n"
        f"{inline_modules(timestamp_parser)}\n"
        f"print(read_seconds('Fri 01 March 2024 01:00 PM', {time_index!r}, math.nan))"
    )
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", program], text=True)
    assert float(output) == get_seconds(datetime(2024, 3, 1, 13))
