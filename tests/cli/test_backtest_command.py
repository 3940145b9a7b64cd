"""`eciton backtest`."""

import json
from pathlib import Path

import polars as pl
import pytest

from tests.plant import make_plant_frame

COMMAND = "backtest plant.csv --target heat --horizon 3 --evaluations 2 --epochs 10 --workers 1"


@pytest.mark.slow
def test_backtest_writes_files_with_series_names_as_text(run_cli):
    names = ["<script>[bold]x", "=1+1"]
    frames = (make_plant_frame(120).with_columns(unique_id=pl.lit(name)) for name in names)
    pl.concat(frames).write_csv("plant.csv")
    status, stdout, stderr = run_cli(f"{COMMAND} --windows 3 --quantiles 0.1 --out result")
    assert (status, stderr) == (0, "")
    files = {path.name: path.read_text() for path in Path("result").iterdir()}
    assert files.keys() == {"forecasts.csv", "summary.json", "report.html"}
    forecasts = pl.read_csv("result/forecasts.csv")
    values = ["heat", "heat_lo", "heat_hi", "heat_q0.1", "heat_observed"]
    assert forecasts.columns == ["series", "cutoff", "step", "time", *values]
    assert forecasts["series"].to_list() == [names[0]] * 9 + ["'=1+1"] * 9
    assert forecasts.row(-1)[1:4] == ("2026-01-05T20:00:00", 3, "2026-01-05T23:00:00")
    assert json.loads(files["summary.json"])["search"]["rows"] == 2 * 111
    assert names[0] in stdout
    assert "heat by window" in stdout
    assert "&lt;script&gt;" in files["report.html"]
    assert "<script>" not in files["report.html"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--windows 0", "windows"),
        ("--windows 2 --stride 0", "stride"),
        ("--windows 200", "too few rows for 200 windows"),
        ("--windows 199", "leaves the search at most 3 rows"),
        ("--windows 2 --stride 1000000", "too few rows for 2 windows"),
        ("--windows 2 --target mode", "'mode' has no numbers"),
        ("--windows 2 --out .", "already exists"),
        ("--windows 2 --out plant.csv/result", "not a writable directory"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(run_cli, arguments, message):
    status, stdout, stderr = run_cli(f"{COMMAND} --out result {arguments}")
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr
    assert [path.name for path in Path().iterdir()] == ["plant.csv"]
