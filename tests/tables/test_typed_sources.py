"""Parquet files and pandas frames, whose columns have types."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from eciton.tables.sources import read_source


@pytest.fixture
def save_parquet(tmp_path):
    def save(frame):
        frame.to_parquet(tmp_path / "plant.parquet")
        return tmp_path / "plant.parquet"

    return save


def read_times(source):
    panel = read_panel([source], ReadOptions())
    assert panel.columns == ["y"]
    return panel.compute_timestamps(np.arange(4)).to_list()


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+05:45", "+02:00", "Asia/Kolkata"])
@pytest.mark.parametrize("container", ["parquet", "parquet index", "arrow", "arrow index"])
def test_read_panel_time_zone_gives_utc_hours_and_local_days(save_parquet, zone, container):
    def create_source(frequency):
        times = pd.date_range("2024-03-01", periods=4, freq=frequency, tz=zone, unit="us")
        if "arrow" in container:
            times = times.astype(pd.ArrowDtype(pa.timestamp("us", zone)))
        frame = pd.DataFrame({"y": range(4)}, index=times)
        frame = frame if "index" in container else frame.reset_index(names="time")
        return frame if "arrow" in container else save_parquet(frame)

    hours = pd.date_range("2024-03-01", periods=4, freq="h", tz=zone).tz_convert(UTC)
    assert read_times(create_source("h")) == [*hours]
    assert read_times(create_source("D")) == [datetime(2024, 3, day) for day in range(1, 5)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*BDay.*:FutureWarning", r"ignore:.*\[B\].*:FutureWarning")
@pytest.mark.parametrize("start", ["1955-11-17", "2024-03-01"])
@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-FEB", "M", "2M", "W", "W-WED", "B", "D", "h", "15min", "s"]
)
def test_read_panel_parquet_periods_give_their_start_times(save_parquet, frequency, start):
    periods = pd.period_range(start, periods=4, freq=frequency)
    for frame in (pd.DataFrame({"y": 1}, index=periods), pd.DataFrame({"p": periods, "y": 1})):
        assert read_times(save_parquet(frame)) == [*periods.start_time]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.Index([3, 7, 9]), {"y": [1, 2, 3]}),
        (pd.RangeIndex(2000, 2003, name="year"), {"year": [2000, 2001, 2002], "y": [1, 2, 3]}),
        (pd.Index([*"abc"], name="site"), {"site": [*"abc"], "y": [1, 2, 3]}),
    ],
)
def test_read_source_parquet_index_is_read_like_that_of_a_frame(save_parquet, index, expected):
    frame = pd.DataFrame({"y": [1, 2, 3]}, index=index)
    for source in (frame, save_parquet(frame)):
        assert read_source(source, "", ReadOptions()).frame.to_dict(as_series=False) == expected


@pytest.mark.parametrize(
    ("values", "dtype", "expected_dtype"),
    [
        ([2**60 + 1, None], "Int64", pl.Int64),
        ([2**60 + 1, None], "int64[pyarrow]", pl.Int64),
        ([7, 8], object, pl.Int64),
        ([7, None, 8, 7], "category", pl.Int64),
        (["a", None, "b"], "category", pl.String),
        (["a", None], pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())), pl.String),
        (["a", None], pd.ArrowDtype(pa.string()), pl.String),
        ([1.5, None], "Float64", pl.Float64),
        ([1.5, None], "double[pyarrow]", pl.Float64),
        ([True, None], "boolean", pl.Boolean),
        ([date(2024, 3, 1), None], "date32[pyarrow]", pl.Date),
        ([Decimal("1.25"), None], pd.ArrowDtype(pa.decimal128(5, 2)), pl.Decimal),
    ],
)
def test_read_source_pandas_dtype_keeps_type_and_values(values, dtype, expected_dtype):
    frame = pd.DataFrame({"x": pd.Series(values, dtype=dtype)})
    column = read_source(frame, "", ReadOptions()).frame["x"]
    assert column.dtype == expected_dtype
    assert column.to_list() == values
