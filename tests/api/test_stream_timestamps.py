import runpy

import polars as pl
import pytest

import eciton

ROW_INDICES = pl.int_range(160, eager=True)
ROW_INDICES = ROW_INDICES.filter(~ROW_INDICES.is_between(20, 22))
MONDAYS = (16_314 + 7 * ROW_INDICES).cast(pl.Int32).cast(pl.Date)  # from 1 September 2014


@pytest.mark.slow
@pytest.mark.parametrize(
    "timestamp_columns",
    [
        {"open_time": 1_709_251_200_000 + 3_600_000 * ROW_INDICES},
        {"date": MONDAYS.dt.strftime("%G%V").cast(int)},
        {"Year": MONDAYS.dt.iso_year(), "Week": MONDAYS.dt.week()},
    ],
    ids=" ".join,
)
@pytest.mark.filterwarnings("ignore::eciton.DataWarning")
def test_stream_and_export_encoded_timestamps_match_predict(timestamp_columns, tmp_path):
    table = pl.DataFrame({**timestamp_columns, "y": (ROW_INDICES / 3).sin() + 5})
    forecaster = eciton.Forecaster("y", strategy="fixed", evaluations=1, epochs=2).fit(table)
    expected = forecaster.predict(table, every_row=True)["y"].to_list()
    forecaster.export("python", tmp_path / "export")
    exported = runpy.run_path(tmp_path / "export" / "model.py")["Model"]()
    for predictor in (forecaster.stream(), exported):
        actual = [predictor.step(row)["y"][0].value for row in table.to_dicts()]
        assert actual == pytest.approx(expected, abs=1e-3)
