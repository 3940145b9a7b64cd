import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from eciton.errors import InputError
from eciton.tables.panel import expand_directories, read_panel
from eciton.tables.read_options import ReadOptions

TWO_SERIES = "unique_id,ds,y\nNA,2024-01-02,2\nEU,2024-01-01,5\nNA,2024-01-01,1\nEU,2024-01-02,6\n"
DAYS = [datetime(2024, 1, day) for day in (1, 2, 3)]
COLUMNS = {"y": [1.5, -999.0, None], "on": [True, False, True], "mode": [" a", None, "b"]}


def test_read_series_column_separates_series(read):
    panel = read(TWO_SERIES)
    assert (panel.series_names, panel.columns, panel.series_offsets.tolist()) == (
        ["NA", "EU"],
        ["y"],
        [0, 2, 4],
    )
    assert_array_equal(panel.parse_numbers("y"), [1, 2, 5, 6])
    assert panel.format_location(0).endswith("line 4")
    assert panel.compute_timestamps(np.array([1, 2]), np.array([1, 0])).to_list() == [
        DAYS[2],
        DAYS[0],
    ]
    assert read("ds,y\n2024-02-01,3\n", read_options=panel.read_options).series_names == ["plant"]


def test_read_undated_series_keep_row_order(read):
    panel = read("pump,y\nb,1\na,2\nb,3\n", series="Pump")
    assert_array_equal(panel.parse_numbers("y"), [1, 3, 2])
    with pytest.raises(InputError, match="line 3: 'pump' is blank"):
        read("pump,y\nb,1\n,2\n", series="pump")


def test_read_several_files_matches_columns_by_name(read):
    panel = read("flow_in,Level,extra\n1,2,0\n", " level ;Flow In\n4;3\n")
    assert (panel.series_names, panel.resolve_column_name(" LEVEL")) == (
        ["plant", "plant2"],
        "Level",
    )
    assert_array_equal(panel.parse_numbers("flow_in"), [1, 3])
    with pytest.raises(InputError, match=r"plant2\.csv has no column 'extra'"):
        panel.parse_numbers("extra")
    with pytest.raises(InputError, match="nearest name is 'Level'"):
        panel.resolve_column_name("levle")


def test_panel_columns_exclude_timestamp_column(read):
    with pytest.raises(InputError, match="'ds' tells the time"):
        read(TWO_SERIES).resolve_column_name("ds")


def test_parse_numbers_sentinels_are_missing(read):
    panel = read("y\n1\n-999.0\n-999\nOffline\nbroken\n2\n", missing=("-999", "offline"))
    assert_array_equal(panel.parse_numbers("y"), [1, *[np.nan] * 4, 2])
    assert panel.find_unparsable_cells("y").nonzero()[0].tolist() == [4]
    assert panel.parse_labels("y").to_list() == ["1", None, None, None, "broken", "2"]
    single = pl.DataFrame({"y": pl.Series([-999.9, 1], dtype=pl.Float32)})
    assert_array_equal(
        read_panel([single], ReadOptions(missing=("-999.9",))).parse_numbers("y"), [np.nan, 1]
    )


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"at": [date(2024, 1, day) for day in (1, 2, 3)], **COLUMNS}),
        pl.DataFrame({"at": DAYS, **COLUMNS}).cast({"mode": pl.Categorical}),
        pd.DataFrame({"at": DAYS, **COLUMNS}),
        pd.DataFrame({"at": DAYS, **COLUMNS}).convert_dtypes(),
        pd.DataFrame({"at": DAYS, **COLUMNS}).astype(object),
        pd.DataFrame(COLUMNS, pd.DatetimeIndex(DAYS)).astype({"mode": "category"}),
        pd.DataFrame(COLUMNS, pd.DatetimeIndex(DAYS, tz="Europe/Paris")),
        pd.DataFrame(COLUMNS, pd.DatetimeIndex(DAYS, tz="+02:00")),
        pd.DataFrame(COLUMNS, pd.period_range("2024-01-01", periods=3, freq="D")),
    ],
)
def test_read_frames_match_files(frame):
    panel = read_panel([frame], ReadOptions(missing=("-999",)))
    assert (panel.columns, panel.format_location(1)) == ([*COLUMNS], "the frame, row 2")
    assert_array_equal(panel.parse_numbers("y"), [1.5, np.nan, np.nan])
    assert_array_equal(panel.parse_numbers("on"), [1, 0, 1])
    assert panel.parse_labels("on").to_list() == ["true", "false", "true"]
    assert panel.parse_labels("mode").to_list() == ["a", None, "b"]
    assert panel.find_unparsable_cells("mode").tolist() == [True, False, True]
    assert panel.compute_timestamps(np.arange(3)).to_list() == DAYS


def test_read_literal_paths_give_unique_names(tmp_path):
    paths = [tmp_path / "run[1].v2.parquet", tmp_path / "run[1].v2.CSV"]
    pl.DataFrame({"y": [1], "nested": [[1]]}).write_parquet(paths[0])
    paths[1].write_text("y,nested\n2,\n")
    panel = read_panel(paths, ReadOptions())
    assert panel.series_names == ["run[1].v2", "run[1].v2 (2)"]
    assert_array_equal(panel.parse_numbers("y"), [1, 2])
    assert np.isnan(panel.parse_numbers("nested")).all()
    with pytest.raises(InputError, match="does not exist"):
        read_panel([tmp_path / "*.CSV"], ReadOptions())


def test_read_directory_uses_natural_order(tmp_path):
    tables = [tmp_path / name for name in ("day2.csv", "Day10.TSV", "day11.txt")]
    (tmp_path / "old.csv").mkdir()
    for name in (".day1.csv", "~$day2.xlsx", "plot.png", "README.txt", "old.csv/day0.csv"):
        (tmp_path / name).write_text("stray")
    with pytest.raises(InputError, match="holds no CSV"):
        read_panel([tmp_path], ReadOptions())
    for value, path in enumerate(tables):
        path.write_text(f"y\n{value}\n")
    assert expand_directories([str(tmp_path), "other.csv"]) == [*tables, "other.csv"]
    panel = read_panel([tmp_path], ReadOptions())
    assert (panel.series_names, panel.parse_numbers("y").tolist()) == (
        ["day2", "Day10", "day11"],
        [0, 1, 2],
    )


def test_read_many_short_series_keeps_values():
    values = np.outer(np.logspace(-6, 9, 3000), [1, 2, 3])
    frame = pl.DataFrame(
        {
            "unique_id": np.tile(range(3000), 3),
            "ds": np.repeat(DAYS, 3000).tolist(),
            "y": values.T.ravel(),
        }
    )
    panel = read_panel([frame], ReadOptions())
    assert (len(panel.series_names), panel.warnings) == (3000, [])
    assert_array_equal(panel.parse_numbers("y"), values.ravel())


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([], "There is no data"),
        ([np.ones(3)], "Cannot read a ndarray"),
        ([pl.DataFrame()], "has no rows of data"),
        ([pd.DataFrame({"y": []})], "has no rows of data"),
    ],
)
def test_read_panel_source_without_rows_is_rejected(sources, message):
    with pytest.raises(InputError, match=message):
        read_panel(sources, ReadOptions())


@pytest.mark.slow
def test_read_pandas_frame_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
from eciton.tables.read_options import ReadOptions
from eciton.tables.panel import read_panel
assert "pandas" not in sys.modules
import pandas as pd
frame = pd.DataFrame({"mode": ["a", "b"]}, pd.date_range("2024", periods=2, tz="UTC"))
assert read_panel([frame], ReadOptions()).parse_labels("mode").to_list() == ["a", "b"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_parse_numbers_long_column_keeps_values_and_order():
    values = np.arange(120_000) / 8
    cells = pl.Series("y", values).cast(pl.String).scatter(70_000, "Bad")
    values[70_000] = np.nan
    np.testing.assert_array_equal(
        read_panel([cells.to_frame()], ReadOptions()).parse_numbers("y"), values
    )
