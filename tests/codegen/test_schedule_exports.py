"""Every export counts the absent rows of a schedule as `predict --every-row` does."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from eciton.api.streaming import Stream
from eciton.errors import InputError
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from tests.codegen.plants import ABSENT_ROWS, ROW_COUNT, create_untrained_case
from tests.codegen.runners import RUNNERS
from tests.tables.schedules import MONTHLY, WEEKLY, list_monthly_times, list_weekly_times

pytestmark = pytest.mark.slow

SCHEDULES = {name: list_weekly_times(hours, 220) for name, hours in WEEKLY.items()}
SCHEDULES |= {name: list_monthly_times(frequencies, 110) for name, frequencies in MONTHLY.items()}
EXPORTED_SCHEDULES = [
    "1 day (Mon/Wed/Fri)",
    "30 minutes (Mon-Fri 09:00-18:00; Sat 10:00-13:00)",
    "1 month (third Fri)",
    "1/3 month (day 1, day 11, day 21)",
]


def create_schedule_case(name, directory, **options):
    """Return an untrained model of rows with gaps of many lengths, and one extra row."""
    times = SCHEDULES[name][: 4 * ROW_COUNT if name in WEEKLY else ROW_COUNT]
    present_times = [time for index, time in enumerate(times) if index not in ABSENT_ROWS]
    if name in WEEKLY:
        closure = int(np.diff(times[:400]).argmax())
        present_times.append(times[closure] + (times[closure + 1] - times[closure]) / 2)
    values = np.random.default_rng(0).normal(size=len(present_times))
    frame = pl.DataFrame({"time": present_times, "y": values}).sort("time")
    frame.write_csv(directory / "data.csv")
    case = create_untrained_case(directory / "data.csv", target="y", horizon=2, season=3, **options)
    assert str(case.model.read_options.step) == name
    return case


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("name", EXPORTED_SCHEDULES)
def test_export_with_schedule_matches_predict(name, run, tmp_path):
    case = create_schedule_case(name, tmp_path)
    assert "calendar" in {feature.kind for feature in case.model.used_features}
    case.assert_matched_by(list(run(case, tmp_path)))


@pytest.mark.parametrize("name", SCHEDULES)
def test_stream_schedule_absent_rows_match_panel(name, tmp_path):
    case = create_schedule_case(name, tmp_path)
    stream, panel = Stream(case.model), read_panel([case.path], ReadOptions())
    seconds = panel.compute_seconds()
    counts = [stream.read_row_time({"time": time}, last)[1] for last, time in pairwise(seconds)]
    assert counts == panel.absent_step_counts[1:].tolist()
    assert sum(counts) > 0


def test_resampled_stream_with_schedule_rejects_early_row(tmp_path):
    stream = Stream(
        create_schedule_case("1 hour (Mon-Fri 09:00-17:00)", tmp_path, resample="1h").model
    )
    stream.step({"time": "2024-01-05 17:00", "y": 1})
    stream.step({"time": "2024-01-08 09:00", "y": 1})
    with pytest.raises(InputError, match="by a step"):
        stream.step({"time": "2024-01-08 09:10", "y": 1})
