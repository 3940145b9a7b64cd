from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from eciton.errors import InputError
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions

START = datetime(2024, 3, 1)
HISTORIAN = """time,flow,level,mode
2024-03-01 00:00:10,1,,run
2024-03-01 00:00:10,,5,
2024-03-01 00:00:30,-999,Bad,idle
2024-03-01 00:00:40,inf,stuck,
2024-03-01 00:01:00,3,,
2024-03-01 00:00:10,1,,run
2024-03-01 00:01:01,4,stuck,
2024-03-01 00:03:20,6,,run
"""


def make_irregular_log(seed, rows=200):
    random = np.random.default_rng(seed)
    offsets = np.cumsum(random.exponential(20, rows))
    return pl.DataFrame(
        {
            "time": [START + timedelta(seconds=offset) for offset in offsets],
            "unique_id": random.choice(["a", "b"], rows),
            "y": random.normal(size=rows),
        }
    )


def test_resample_historian_export_gives_regular_rows(read):
    panel = read(HISTORIAN, resample="1min", missing=("-999",))
    assert panel.compute_timestamps(np.arange(3)).to_list() == [
        START.replace(minute=m) for m in (1, 2, 4)
    ]
    assert_array_equal(panel.parse_numbers("flow"), [2, 4, 6])
    assert_array_equal(panel.parse_numbers("level"), [5, np.nan, np.nan])
    assert panel.find_unparsable_cells("level").tolist() == [False, True, False]
    assert panel.parse_labels("mode").to_list() == ["idle", None, "run"]
    assert panel.absent_step_counts.tolist() == [0, 0, 1]
    assert panel.format_location(0).endswith("line 6")
    assert "Resampled 7 records to 3 rows" in panel.warnings[-1]
    stored = ReadOptions.model_validate_json(panel.read_options.model_dump_json())
    assert_array_equal(read(HISTORIAN, read_options=stored).parse_numbers("flow"), [2, 4, 6])


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(seed=st.integers(0, 1000), minutes=st.sampled_from([1, 5]), cut=st.integers(10, 50))
def test_resample_row_averages_earlier_records(seed, minutes, cut):
    frame = make_irregular_log(seed).filter(pl.col("time") <= START + timedelta(minutes=cut))
    panel = read_panel(
        [frame.sample(fraction=1, shuffle=True, seed=0)], ReadOptions(resample=f"{minutes}min")
    )
    expected = frame.group_by_dynamic(
        "time", every=f"{minutes}m", closed="right", label="right", group_by="unique_id"
    ).agg(pl.col("y").mean())
    expected = expected.sort(pl.col("unique_id").cast(pl.Enum(panel.series_names)), "time")
    assert (
        panel.compute_timestamps(np.arange(len(expected))).to_list() == expected["time"].to_list()
    )
    assert_allclose(panel.parse_numbers("y"), expected["y"])


@pytest.mark.parametrize(
    ("step", "timestamp", "label"),
    [
        ("500ms", "2024-03-06 10:00:00.2", datetime(2024, 3, 6, 10, 0, 0, 500_000)),
        ("10s", "2024-03-06 10:00:00.000001", datetime(2024, 3, 6, 10, 0, 10)),
        ("2H", "2024-03-06 23:10", datetime(2024, 3, 7)),
        ("1h", "2024-03-06 10:10+02:00", datetime(2024, 3, 6, 9, tzinfo=UTC)),
        ("1d", "2024-03-06 00:10+02:00", datetime(2024, 3, 6)),
        ("1d", "1960-03-06 23:59", datetime(1960, 3, 6)),
        ("1w", "2024-03-10 23:00", datetime(2024, 3, 4)),
        ("1mo", "2024-03-31 23:00", datetime(2024, 3, 1)),
        ("3mo", "2024-06-30", datetime(2024, 4, 1)),
        ("0.1", "0.3", 0.3),
        ("5", "11.5", 15),
    ],
)
def test_resample_labels_keep_last_value(read, step, timestamp, label):
    panel = read(f"time,y\n{timestamp},1\n", time="time", resample=step)
    assert panel.compute_timestamps(np.arange(1)).to_list() == [label]


def test_resample_preserves_constants_and_weekdays():
    hours = pl.datetime_range(START, START + timedelta(days=20), "7h", eager=True)
    frame = pl.DataFrame({"time": hours.filter(hours.dt.weekday() < 6), "y": 0.1})
    panel = read_panel([frame], ReadOptions(resample="1d"))
    assert set(panel.parse_numbers("y")) == {0.1}
    assert not panel.absent_step_counts.any()


def test_read_irregular_log_suggests_working_step():
    frame = make_irregular_log(0).drop("unique_id")
    with pytest.raises(InputError, match=r"irregular.*--resample 1min"):
        read_panel([frame], ReadOptions())
    assert read_panel([frame], ReadOptions(resample="1min")).absent_step_counts.mean() < 0.1
    assert "suits --resample 1min" in " ".join(
        read_panel([frame], ReadOptions(resample="1s")).warnings
    )


@pytest.mark.parametrize("step", ["", "0", "0s", "-1min", "1m", "fast", "1.5mo", "99999999w"])
def test_resample_invalid_step_is_rejected(read, step):
    with pytest.raises(InputError, match=r"--resample.*is not a step"):
        read(HISTORIAN, resample=step)


@pytest.mark.parametrize(
    ("text", "step", "message"),
    [
        (HISTORIAN, "5", "need a unit"),
        ("time,y\n1,2\n3,4\n", "1min", "plain numbers"),
        ("y\n1\n2\n", "1min", "needs a column of times"),
    ],
)
def test_resample_step_of_wrong_kind_is_rejected(read, text, step, message):
    with pytest.raises(InputError, match=message):
        read(text, resample=step)
