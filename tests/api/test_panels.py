"""Series keys in results, series without values, and rows without a measurement."""

import runpy
import sys
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from eciton import DataWarning, Forecaster, InputError
from eciton.cli.csv_output import write_csv
from tests.plant import make_plant_frame

DATA = make_plant_frame(200).drop("mode")
NEXT_TIME = datetime(2026, 1, 9, 8)
QUICK = {"strategy": "fixed", "evaluations": 1, "epochs": 2}


def make_panel(**keys):
    rows = pl.DataFrame(keys).with_row_index("offset").join(DATA, how="cross")
    return rows.with_columns(pl.col("heat") + pl.col("offset")).drop("offset")


def append_rows(table, hours, **values):
    times = [NEXT_TIME + timedelta(hours=hour) for hour in hours]
    return pl.concat([table, pl.DataFrame({"time": times, **values})], how="diagonal_relaxed")


@pytest.fixture(scope="module")
def fitted():
    return Forecaster("heat", 2, **QUICK).fit(DATA)


@pytest.mark.parametrize("series", ["store,item", ["store", "item"]])
def test_composite_key_names_series_and_keeps_types(series):
    table = make_panel(store=[1, 1, 2], item=["a/b", "c", "c"])
    forecasts = Forecaster("heat", series=series, **QUICK).fit(table).predict(table)
    expected = [("1/a\\/b", 1, "a/b"), ("1/c", 1, "c"), ("2/c", 2, "c")]
    assert forecasts.select("series", "store", "item").rows() == expected


def test_composite_key_separates_series_in_stream_and_export(tmp_path, monkeypatch, capsys):
    table = make_panel(store=[1, 1], item=["a", "b"])
    fitted = Forecaster("heat", series=["store", "item"], **QUICK).fit(table)
    stream = fitted.stream()
    stream.step(table[0])
    with pytest.raises(InputError, match="of '1/a', not '1/b'"):
        stream.step(table[201])
    table.write_csv(tmp_path / "data.csv")
    monkeypatch.setattr(sys, "argv", ["model.py", str(tmp_path / "data.csv")])
    runpy.run_path(fitted.export("python", tmp_path)[0], run_name="__main__")
    printed = pl.read_csv(capsys.readouterr().out.encode())
    expected = fitted.predict(table, every_row=True).select(printed.columns)
    assert_frame_equal(printed, expected, rel_tol=1e-4)


def test_key_name_with_comma_is_one_column():
    table = make_panel(**{"site, id": ["a", "b"]})
    forecasts = Forecaster("heat", series="site, id", **QUICK).fit(table).predict(table)
    assert forecasts["series"].to_list() == ["a", "b"]


def test_series_ids_keep_their_type(fitted):
    table = make_panel(unique_id=pl.Series([7, 3], dtype=pl.Int32))
    assert fitted.predict(table)["series"].equals(
        table["unique_id"][[0, 0, 200, 200]], check_dtypes=True
    )
    frame = pd.DataFrame(table.to_dict(as_series=False))
    assert fitted.predict(frame)["series"].tolist() == [7, 7, 3, 3]


def test_categorical_id_is_escaped_for_spreadsheets(fitted, tmp_path):
    table = make_panel(unique_id=pl.Series(["=1+1", "b"], dtype=pl.Categorical))
    write_csv(fitted.predict(table), tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["series"][0] == "'=1+1"


def test_series_without_values_is_reported_and_excluded():
    table = make_panel(unique_id=["a", "new", "b"])
    table = table.with_columns(heat=pl.when(pl.col("unique_id") != "new").then("heat"))
    fitted, message = Forecaster("heat", **QUICK).fit(table), "without a value of 'heat': 'new'"
    assert any(message in warning for warning in fitted.summary_["notes"])
    with pytest.warns(DataWarning, match=message):
        assert fitted.predict(table)["series"].to_list() == ["a", "b"]


@pytest.mark.parametrize(
    "extra_columns",
    [
        {},
        {
            "row": pl.int_range(pl.len()),
            "site": 4,
            "promo": pl.int_range(pl.len()) // 5 % 2,
            "weekday": pl.col("time").dt.weekday(),
        },
    ],
)
def test_blank_final_rows_are_forecast(fitted, extra_columns):
    table = append_rows(DATA, range(60)).with_columns(**extra_columns)
    with pytest.warns(DataWarning, match="60 final row.* start at the frame, row 201"):
        assert_frame_equal(fitted.predict(table), fitted.predict(DATA))
    refitted = Forecaster("heat", 2, inputs=["valve"], **QUICK).fit(table)
    assert refitted.summary_["test"] == fitted.summary_["test"]


def test_final_row_with_input_value_is_origin(fitted):
    with pytest.warns(DataWarning, match="'heat' was last recorded 1 row"):
        forecasts = fitted.predict(append_rows(DATA, [0], valve=[0.3]))
    assert forecasts["time"][0] == NEXT_TIME + timedelta(hours=1)


def test_final_rows_with_only_covariates_are_future():
    fitted = Forecaster("heat", 2, known=["valve"], **QUICK).fit(DATA)
    table = append_rows(DATA, [0, 1], valve=[2.0, -1.0])
    with pytest.warns(DataWarning, match="2 final row"):
        assert_frame_equal(fitted.predict(table), fitted.predict(DATA, future=table[-2:]))


def test_predict_future_after_missing_target_succeeds():
    fitted = Forecaster("heat", 2, known=["valve"], **QUICK).fit(DATA)
    table = append_rows(DATA, [0, 1, 2], valve=[2.0, -1.0, 0.5])
    with pytest.warns(DataWarning, match="last recorded 1 row"):
        forecasts = fitted.predict(table[:-2], future=table[-2:])
    assert forecasts["time"].equals(table["time"][-2:])


@pytest.mark.parametrize("hours", [[-0.32, -0.31], [-50.15, -0.5], [-1], [1.4]])
def test_logger_event_rows_are_not_steps(fitted, hours):
    table = append_rows(DATA, hours, event=["Logged"] * len(hours)).sort(
        "time", maintain_order=True
    )
    table = table.with_columns(battery=np.random.default_rng(0).normal(3, 0.1, len(table)))
    with pytest.warns(DataWarning, match="between steps with no target"):
        assert_frame_equal(fitted.predict(table), fitted.predict(DATA))


def test_summary_without_timestamp_column_warns():
    for options, is_reported in (({}, True), ({"time": "none"}, False)):
        warnings = Forecaster("heat", **QUICK, **options).fit(DATA.drop("time")).summary_["notes"]
        assert (
            any("No timestamp column was found" in warning for warning in warnings) == is_reported
        )
