from datetime import UTC, datetime, time, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from eciton.errors import InputError
from eciton.tables.read_options import ReadOptions

START = datetime(2024, 3, 1)
HOURS = [START + timedelta(hours=h) for h in range(60)]


def format_log(timestamps, header="when", time_format="%Y-%m-%d %H:%M:%S.%f"):
    timestamps = [
        f"{timestamp:{time_format}}" if isinstance(timestamp, datetime) else timestamp
        for timestamp in timestamps
    ]
    return f"{header},y\n" + "".join(f"{timestamp},{i}\n" for i, timestamp in enumerate(timestamps))


def get_all_timestamps(panel):
    return panel.compute_timestamps(np.arange(panel.series_offsets[-1])).to_list()


def get_next_timestamp(panel):
    return panel.compute_timestamps(panel.series_offsets[-1:] - 1, 1)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "time_format"),
    [
        ("when", "%Y-%m-%dT%H:%M:%S"),
        ("when", "%Y/%m/%d %H:%M"),
        ("when", "%d.%m.%Y %H:%M"),
        ("when", "%d/%m/%Y %H:%M"),
        ("when", "%m/%d/%Y %I:%M:%S %p"),
        ("when", "%m/%d/%y %H:%M"),
        ("when", "%d-%b-%y %H:%M"),
        ("when", '"%a, %B %d, %Y %H:%M"'),
        ("timestamp", "%Y%m%d%H%M"),
        ("Date,Time", "%d/%m/%Y,%H:%M"),
        ("Uhrzeit,Datum", "%H:%M:%S,%d.%m.%Y"),
        ("date,hour", "%Y-%m-%d,%H"),
        ("year,month,day,hour", "%Y,%m,%d,%H"),
    ],
)
def test_time_index_parses_each_format(read, header, time_format):
    panel = read(format_log(HOURS, header, time_format))
    assert get_all_timestamps(panel) == HOURS
    assert panel.columns == ["y"]
    assert panel.warnings == []
    stored = ReadOptions.model_validate_json(panel.read_options.model_dump_json())
    assert stored == panel.read_options
    assert (
        get_next_timestamp(read(format_log(HOURS[30:31], header, time_format), read_options=stored))
        == HOURS[31]
    )


@pytest.mark.parametrize(
    ("timestamps", "following"),
    [
        (["1949-11", "1949-12"], datetime(1950, 1, 1)),
        (["Nov-68", "Dec-68", "Jan-69"], datetime(1969, 2, 1)),
        (["2023-11-30", "2023-12-31", "2024-01-31", "2024-02-29"], datetime(2024, 3, 31)),
        (["2022-12-28", "2023-01-28", "2023-02-28"], datetime(2023, 3, 28)),
        (["2023Q3", "2023Q4", "2024Q1"], datetime(2024, 4, 1)),
        (["2022-01-01", "2023-01-01", "2024-01-01"], datetime(2025, 1, 1)),
        ([START + timedelta(weeks=4 * i) for i in range(6)], START + timedelta(weeks=24)),
        (
            [f"2024-03-{d:02}" for d in (1, 4, 5, 6, 7, 8, 11, 12, 13, 14, 15)],
            datetime(2024, 3, 18),
        ),
        (["2024-03-01 23:00", "2024-03-02", "2024-03-02 01:00"], datetime(2024, 3, 2, 2)),
        (["23:59:58", "23:59:59", "00:00:00"], time(0, 0, 1)),
        (["2024-03-31T00:00+01:00", "2024-04-01T00:00+02:00"], datetime(2024, 4, 2)),
        (["20240130", "20240131", "20240201"], datetime(2024, 2, 2)),
        (["0.1", "0.2", "0.3", "0.4"], 0.5),
        (["2021", "2022"], 2023),
        (["200012", "200013", "200014"], 200015),
    ],
)
def test_time_index_regular_steps_extend(read, timestamps, following):
    panel = read(format_log(timestamps), time="when")
    assert panel.warnings == []
    assert get_next_timestamp(panel) == following


def test_time_index_changing_offsets_keep_row_order(read):
    local = ["01:30:00+02:00", "02:00:00+02:00", "02:30:00+02:00", "02:00:00+01:00"]
    panel = read(format_log([f"2024-10-27T{timestamp}" for timestamp in local]))
    assert_array_equal(panel.parse_numbers("y"), range(4))
    assert panel.warnings == []
    assert get_next_timestamp(panel) == datetime(2024, 10, 27, 1, 30, tzinfo=UTC)
    assert (
        "UTC" in read(format_log(["2024-11-01 10:00"]), read_options=panel.read_options).warnings[0]
    )


def test_time_index_ambiguous_date_order_is_rejected(read):
    text = format_log(HOURS[:5], time_format="%d/%m/%Y %H:%M")
    with pytest.raises(InputError, match=r"line 2: '01/03/2024 00:00'.*'%d/%m/%Y %H:%M' or"):
        read(text)
    assert get_all_timestamps(read(text, time_format="%d/%m/%Y %H:%M")) == HOURS[:5]
    assert get_all_timestamps(read(text, format_log(["13/03/2024 00:00"])))[:5] == HOURS[:5]


def test_time_index_parses_epoch_seconds(read):
    panel = read(format_log([1709251200, 1709254800], "timestamp"), time_format="%s")
    assert get_all_timestamps(panel) == HOURS[:2]


def test_time_index_without_dates_must_be_monotonic(read):
    assert get_next_timestamp(read(format_log([10, 20, 30], "time"))) == 40
    assert read(format_log([12.5, 11.2, 13.9, 12.0], "time")).columns == ["time", "y"]
    assert read(format_log(["1:23", "1:25", "1:21", "1:40"], "lap")).columns == ["lap", "y"]
    assert read(format_log(["9:58", "9:59", "10:00"], "at")).columns == ["y"]


def test_time_index_daily_rows_ignore_time_of_day(read):
    timestamps = ["2024-03-01,06:50", "2024-03-02,06:48", "2024-03-03,06:45"]
    assert read(format_log(timestamps, "date,sunrise")).columns == ["sunrise", "y"]
    read_options = read(format_log(timestamps, "date,sunrise")).read_options
    assert read(format_log(timestamps[:1], "date,sunrise"), read_options=read_options).columns == [
        "sunrise",
        "y",
    ]


def test_time_index_absent_gives_no_timestamps(read):
    panel = read(format_log(HOURS[::-1]), time="none")
    assert panel.columns == ["when", "y"]
    assert panel.compute_timestamps(np.arange(2)) is None
    assert_array_equal(panel.parse_numbers("y"), range(60))


@pytest.mark.slow
@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    seconds=st.sampled_from([0.02, 1, 600, 86_400]),
    absent=st.sets(st.integers(1, 38), max_size=6),
    jitter=st.sampled_from([0, 0.05]),
    seed=st.integers(0, 1000),
)
def test_time_index_sorts_shuffled_jittered_rows(read, seconds, absent, jitter, seed):
    random = np.random.default_rng(seed)
    ticks = random.permutation([tick for tick in range(40) if tick not in absent])
    offsets = (ticks + random.uniform(-jitter, jitter, len(ticks))) * seconds
    panel = read(format_log([START + timedelta(seconds=offset) for offset in offsets]))
    assert_array_equal(panel.parse_numbers("y"), np.argsort(ticks))
    assert_array_equal(panel.absent_step_counts[1:], np.diff(np.sort(ticks)) - 1)
    assert panel.read_options.step.size == pytest.approx(seconds, rel=jitter / 2)


def test_time_index_few_repeats_or_blanks_warn(read):
    panel = read(format_log([*HOURS[:3], HOURS[2], "", *HOURS[3:]]))
    assert get_all_timestamps(panel) == HOURS
    assert_array_equal(panel.parse_numbers("y")[:4], [0, 1, 3, 5])
    assert [warning[-7:] for warning in panel.warnings] == ["line 6.", "line 5."]


def test_time_index_drops_duplicated_block(read):
    lines = format_log(HOURS).splitlines(keepends=True)
    panel = read("".join(lines[:41] + lines[11:]))
    assert_array_equal(panel.parse_numbers("y"), range(60))
    assert len(panel.warnings) == 1
    assert "30 exact repeat(s)" in panel.warnings[0]


def test_time_index_accepts_repeated_local_hour(read):
    night = [datetime(2024, 10, 27, 1) + timedelta(minutes=10 * i) for i in range(18)]
    panel = read(format_log(night[:12] + night[6:]))
    assert get_all_timestamps(panel) == night
    assert "6 repeat(s), as when summer time ends" in panel.warnings[-1]


@pytest.mark.parametrize(
    ("timestamps", "kind", "seconds"),
    [
        (["1970-01-02 00:00", "1970-01-02 00:01"], "dates", [86_400, 86_460]),
        (["1970-01-01 01:00+01:00", "1970-01-01 03:00+02:00"], "dates", [0, 3600]),
        (["23:59:59.5", "00:00:00"], "times", [86_399.5, 86_400]),
        (["7", "9"], "numbers", [7, 9]),
    ],
)
def test_compute_seconds_matches_timestamps(read, timestamps, kind, seconds):
    panel = read(format_log(timestamps), time="when")
    assert (panel.time_index_kind, panel.compute_seconds().tolist()) == (kind, seconds)
    unclocked = read(format_log(timestamps), time="none")
    assert (unclocked.time_index_kind, unclocked.compute_seconds()) == (None, None)


@pytest.mark.parametrize("resample", [None, "1h"])
@pytest.mark.parametrize(
    ("header", "time_format"), [("ds", "%d/%m/%Y %H:%M"), ("Date,Time", "%d/%m/%Y,%H:%M")]
)
def test_time_index_reads_future_covariates(read, header, time_format, resample):
    history = "".join(f"{name},{hour:{time_format}},1,2\n" for name in "abc" for hour in HOURS)
    read_options = read(f"unique_id,{header},y,price\n{history}", resample=resample).read_options
    times = [HOURS[-1] + timedelta(days=days, hours=1) for days in (-1, 0, 1)]
    rows = "".join(f"{at:{time_format}},5,{name}\n" for name, at in zip("cba", times, strict=True))
    future = read(f"{header},price,unique_id\n{rows}", read_options=read_options)
    assert (future.series_names, future.columns, get_all_timestamps(future)) == (
        [*"cba"],
        ["price"],
        times,
    )
    assert future.warnings == []


@pytest.mark.parametrize(
    ("timestamps", "options", "message"),
    [
        (HOURS * 2, {}, "line 62 repeats.*--series"),
        (
            [START + timedelta(minutes=i**2 % 7 + 7 * i) for i in range(50)],
            {},
            "irregular.*--resample 10min.*none",
        ),
        ([*HOURS[:9], "soon"], {}, "line 11: cannot read 'soon'"),
        ([HOURS[0], "", "", ""], {}, "line 3 has no time"),
        (["2024-03-01 00:00 CET"], {}, "line 2: cannot read.*--time-format"),
        (["", ""], {"time": "when"}, "holds no times"),
        (["a", "b"], {"time": "when"}, "line 2: cannot read 'a'"),
        (HOURS, {"time": "wehn"}, "no column 'wehn'.*'when'"),
        (HOURS, {"time_format": "%d.%m.%Y"}, "line 2: cannot read"),
        (HOURS, {"time_format": "%Y-%m-%d %H"}, "--time-format"),
    ],
)
def test_time_index_bad_timestamps_are_rejected(read, timestamps, options, message):
    with pytest.raises(InputError, match=message):
        read(format_log(timestamps), **options)


def test_time_index_different_step_is_rejected(read):
    hourly = read(format_log(HOURS)).read_options
    with pytest.raises(InputError, match=r"2 hours apart.*1 hour apart"):
        read(format_log(HOURS[::2]), read_options=hourly)
    with pytest.raises(InputError, match=r"plant2\.csv, line 3.*3 hours apart.*--resample 6h"):
        read(format_log(HOURS), format_log(HOURS[::3]))
    with pytest.raises(InputError, match="not of the kind"):
        read(format_log([1, 2, 3]), read_options=hourly)


def test_time_index_later_data_needs_all_or_no_columns(read):
    panel = read("y\n1\n", read_options=read(format_log(HOURS)).read_options)
    assert panel.compute_timestamps(np.arange(1)) is None
    assert "no 'when'" in panel.warnings[0]
    with pytest.raises(InputError, match=r"plant2\.csv has no column of times"):
        read(format_log(HOURS), "y\n1\n")
