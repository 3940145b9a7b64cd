"""Files that a first reading of the rules would refuse or misread."""

from datetime import date, datetime, timedelta

import polars as pl

from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions


def format_daily_rows(*numbers):
    return [date(2024, 1, 1) + timedelta(days=number) for number in numbers]


def test_read_intermittent_series_has_gaps():
    busy = pl.DataFrame({"unique_id": "busy", "ds": format_daily_rows(*range(40)), "y": range(40)})
    slow = pl.DataFrame(
        {"unique_id": "slow", "ds": format_daily_rows(0, 3, 15, 17, 39), "y": range(5)}
    )
    assert read_panel([pl.concat([busy, slow])], ReadOptions()).absent_step_counts[
        -4:
    ].tolist() == [
        2,
        11,
        1,
        21,
    ]


def test_read_consecutive_files_warns():
    first, second, later = (
        pl.DataFrame({"ds": format_daily_rows(n, n + 1, n + 2), "y": 1}) for n in (0, 3, 9)
    )
    assert (
        "frame 2 goes on where frame 1 ends"
        in read_panel([first, second], ReadOptions()).warnings[0]
    )
    assert read_panel([first, later, first], ReadOptions()).warnings == []


def test_read_decimal_comma_in_seconds_is_parsed(tmp_path):
    (tmp_path / "de.csv").write_text(
        "Zeit;y\n01.07.2016 00:00:00,250;1,5\n01.07.2016 00:00:00,750;2\n"
    )
    panel = read_panel([tmp_path / "de.csv"], ReadOptions())
    assert panel.compute_timestamps([1])[0] == datetime(2016, 7, 1, 0, 0, 0, 750_000)


def test_resample_equal_records_are_averaged():
    sales = pl.DataFrame({"ds": format_daily_rows(0, 0, 0, 0, 1), "y": [1, 1, 1, 5, 2]})
    assert read_panel([sales], ReadOptions(resample="1d")).parse_numbers("y").tolist() == [2, 2]
