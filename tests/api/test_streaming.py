import datetime as dt
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import eciton
from eciton.api.streaming import Stream
from eciton.errors import InputError
from tests.codegen.plants import create_untrained_case, write_plant_csv
from tests.plant import make_plant_frame

STORED_DIRECTORY = Path(__file__).parents[1] / "stored/format-1"
TABLE = pl.read_csv(STORED_DIRECTORY / "data.csv", try_parse_dates=True).head(30)
ROWS = TABLE.to_dicts()


@pytest.fixture(scope="module")
def forecaster():
    return eciton.load(STORED_DIRECTORY / "run")


def step_rows(stream, rows):
    return [stream.step(row) for row in rows]


def test_stream_forecasts_match_predict(forecaster):
    expected = forecaster.predict(TABLE, every_row=True)[:, -3:].to_numpy()
    actual = [forecasts["heat"] for forecasts in step_rows(forecaster.stream(), ROWS)]
    np.testing.assert_allclose(np.reshape(actual, expected.shape), expected, atol=1e-3)
    assert actual[-1][0].lo < actual[-1][0].value < actual[-1][0].hi


@pytest.mark.parametrize(
    "convert_row",
    [
        pd.Series,
        lambda row: pl.DataFrame([row]),
        lambda row: pd.DataFrame([row]).set_index("time"),
        lambda row: {f" {name.upper()}": str(value) for name, value in row.items()},
        lambda row: row | {"time": row["time"].replace(tzinfo=dt.UTC).timestamp()},
        lambda row: row | {"time": np.datetime64(row["time"], "ns")},
    ],
)
def test_step_any_row_type_gives_same_forecasts(forecaster, convert_row):
    expected = step_rows(forecaster.stream(), ROWS)
    assert step_rows(forecaster.stream(), map(convert_row, ROWS)) == expected


@pytest.mark.parametrize("missing_value", [None, "Bad", "", np.nan, pd.NA])
def test_step_all_values_missing_equals_absent_row(forecaster, missing_value):
    missing_row = dict.fromkeys(ROWS[0], missing_value) | {"time": ROWS[9]["time"]}
    expected = step_rows(forecaster.stream(), ROWS[:9] + ROWS[10:])
    assert step_rows(forecaster.stream(), [*ROWS[:9], missing_row, *ROWS[10:]])[10:] == expected[9:]


@pytest.mark.parametrize("row_count", [0, 11])
def test_stream_saved_state_resumes(forecaster, row_count):
    stream = forecaster.stream()
    step_rows(stream, ROWS[:row_count])
    restored = forecaster.stream(state=json.loads(json.dumps(stream.state, allow_nan=False)))
    assert step_rows(restored, ROWS[row_count:]) == step_rows(stream, ROWS[row_count:])


def test_stream_foreign_or_corrupt_state_is_rejected(forecaster):
    model, state = forecaster.run_.model, forecaster.stream().state
    other_model = model.model_copy(update={"interval_half_widths": 2 * model.interval_half_widths})
    with pytest.raises(InputError, match="not saved by this model"):
        Stream(other_model, state)
    with pytest.raises(InputError, match="corrupt"):
        Stream(model, state | {"kept": state["kept"][:-1]})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROWS[2], "not after the last"),
        ({"time": ROWS[3]["time"]}, "has no 'heat'"),
        (ROWS[3] | {"time": "soon"}, "Cannot read 'soon'"),
        (ROWS[3] | {"time": pd.NaT}, "Cannot read NaT"),
        (TABLE, "one row"),
        ([1, 2], "not a list"),
    ],
)
def test_step_rejected_row_leaves_state_unchanged(forecaster, row, message):
    stream = forecaster.stream()
    step_rows(stream, ROWS[:3])
    state = stream.state
    with pytest.raises(InputError, match=message):
        stream.step(row)
    assert stream.state == state


@pytest.mark.slow
def test_step_known_column_requires_future_values(tmp_path):
    path = write_plant_csv(tmp_path / "a.csv", None)
    case = create_untrained_case(path, target="heat", known="price", horizon=2)
    row, future = case.read_series()[0][5], {"price": [0.5, None]}
    expected = Stream(case.model).step(row, future)
    for equivalent in (pl.DataFrame(future), pd.DataFrame(future), {"price": np.full(3, 0.5)}):
        assert Stream(case.model).step(row, equivalent) == expected
    for invalid in (None, {"price": [0.5]}, {"price": 0.5}):
        with pytest.raises(InputError, match=r"`future`.*'price'"):
            Stream(case.model).step(row, invalid)


TIME = pl.col("time").dt
DATES = (TIME.epoch("s") // 3600 - 480_000).cast(pl.Int32).cast(pl.Date)  # a day for each hour
TIMESTAMP_COLUMNS = {
    "parts": {unit: getattr(TIME, unit)() for unit in ("year", "month", "day", "hour")},
    "date and time": {"Date": TIME.strftime("%d.%m.%Y"), "Time": TIME.strftime("%H:%M")},
    "month first": {"time": TIME.strftime("%m/%d/%Y %-H:%M")},
    "date and hour": {"date": TIME.date(), "hour": TIME.hour()},
    "whole numbers": {"date": DATES.dt.strftime("%Y%m%d").cast(int)},
}


@pytest.mark.slow
@pytest.mark.parametrize("format_name", TIMESTAMP_COLUMNS)
def test_stream_training_timestamp_format_matches_predict(format_name):
    table = make_plant_frame(400).filter(~pl.int_range(pl.len()).is_between(20, 23))
    table = table.select("heat", **TIMESTAMP_COLUMNS[format_name])
    forecaster = eciton.Forecaster("heat", strategy="fixed", evaluations=1, epochs=2).fit(table)
    with pytest.warns(eciton.DataWarning, match="gap"):
        expected = forecaster.predict(table[:40], every_row=True)["heat"].to_list()
    streamed = step_rows(forecaster.stream(), table[:40].to_dicts())
    actual = [forecasts["heat"][0].value for forecasts in streamed]
    assert actual == pytest.approx(expected, abs=2e-3)


def test_stream_resampled_model_rejects_raw_records():
    stream = (
        eciton.Forecaster("heat", resample="2h", evaluations=1, epochs=1)
        .fit(make_plant_frame())
        .stream()
    )
    first, second, third = make_plant_frame()[:3].to_dicts()
    stream.step(first)
    with pytest.raises(InputError, match="by a step"):
        stream.step(second)
    assert len(stream.step(third)["heat"]) == 1
