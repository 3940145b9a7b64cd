import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from tests.codegen.plants import create_untrained_case
from tests.codegen.runners import RUNNERS
from tests.tables.schedules import WEEKLY, list_weekly_times

OFFICE = "1 hour (Mon-Fri 09:00-17:00)"
NAMES = [OFFICE, "1 hour (Mon-Fri 00:00-23:00)", "9 hours (Mon-Sun 08:00, 17:00)"]


def build_frame(times, zone, as_text=True):
    aware = [time.replace(tzinfo=ZoneInfo(zone)) for time in times]
    column = [time.isoformat() for time in aware] if as_text else aware
    return pl.DataFrame({"time": column, "y": np.random.default_rng(0).normal(size=len(times))})


@pytest.mark.slow
@pytest.mark.parametrize("as_text", [True, False])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("week_count", [8, 26])  # before and across the change of offset
def test_opening_hours_with_offsets_use_local_time(name, zone, as_text, week_count):
    times = list_weekly_times(WEEKLY[name], 30)
    row_count = len(times) * week_count // 30
    panel = read_panel([build_frame(times[:row_count], zone, as_text)], ReadOptions())
    assert (str(panel.read_options.step), panel.warnings) == (name, [])
    assert (
        panel.compute_timestamps(np.arange(row_count), 20).to_list() == times[20 : row_count + 20]
    )
    later = read_panel([build_frame(times[-2:-1], zone, as_text)], panel.read_options)
    assert (later.compute_timestamps(np.arange(1), 1).to_list(), later.warnings) == (times[-1:], [])


def test_opening_hours_in_utc_stay_in_utc():
    times = list_weekly_times(WEEKLY[OFFICE], 8)
    read_options = read_panel([build_frame(times, "UTC")], ReadOptions()).read_options
    later = read_panel([pl.DataFrame({"time": ["2024-03-01T18:00+01:00"], "y": [1]})], read_options)
    assert later.compute_timestamps(np.arange(1), 1)[0] == dt.datetime(2024, 3, 4, 9, tzinfo=dt.UTC)


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNNERS)
def test_export_across_change_of_offset_matches_predict(run, tmp_path):
    times = list_weekly_times(WEEKLY[OFFICE], 16)[300:]
    build_frame(times, "Europe/Berlin").write_csv(tmp_path / "data.csv")
    case = create_untrained_case(tmp_path / "data.csv", target="y", season=9)
    assert str(case.model.read_options.step) == OFFICE
    case.assert_matched_by(list(run(case, tmp_path)))
