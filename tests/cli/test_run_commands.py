import io
import json
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest
import typer

from eciton.cli.main import app
from tests.plant import make_plant_frame

SEARCH = "forecast plant.csv --target heat --horizon 2 --evaluations 8 --epochs 5"


@pytest.mark.slow
def test_model_option_applies_to_evaluate_predict_and_train(run_cli):
    assert run_cli(f"{SEARCH} --bounds 0, --out run")[0] == 0
    smallest = json.loads(Path("run/summary.json").read_bytes())["front"][0]
    status, out, _ = run_cli("models run")
    assert status == 0
    assert out.splitlines()[1].split()[:2] == [str(smallest[key]) for key in ("model", "weights")]
    model_option = f"--model {smallest['model']}"

    scores = json.loads(run_cli(f"evaluate run plant.csv --json {model_option}")[1])
    _, out, _ = run_cli(f"predict run plant.csv --every-row {model_option}")
    table = pl.read_csv(io.StringIO(out), try_parse_dates=True)
    table = table.join(make_plant_frame().select("time", observed="heat"), on="time")
    mse = scores["errors"]["mse"]["heat"]
    assert ((table["heat"] - table["observed"]) ** 2).mean() == pytest.approx(mse, rel=1e-4)
    assert f"{mse:.5g}" in run_cli(f"evaluate run plant.csv {model_option}")[1]

    status, out, _ = run_cli(f"train run {model_option} --out final")
    assert status == 0
    assert json.loads(Path("final/summary.json").read_bytes())["weights"] == smallest["weights"]
    assert "up to row 599" in out
    assert "Candidates" not in out


def test_output_paths_create_missing_directories(run_cli):
    assert run_cli("forecast plant.csv --target heat --evaluations 1 --out run")[0] == 0
    assert run_cli("predict run plant.csv --out new/next.csv")[0] == 0
    assert run_cli("report run --out pages/heat.html")[0] == 0
    assert pl.read_csv("new/next.csv").height == 1
    assert "<html" in Path("pages/heat.html").read_text(encoding="utf-8")


def test_version_option_prints_package_version(run_cli):
    assert run_cli("--version") == (0, f"eciton {version('eciton')}\n", "")


def test_commands_and_parameters_have_help_text():
    for name, command in typer.main.get_command(app).commands.items():
        assert command.help, name
        assert [parameter.name for parameter in command.params if not parameter.help] == [], name


def test_predict_known_columns_require_future_values(run_cli):
    make_plant_frame()[:-2].write_csv("past.csv")
    make_plant_frame()[-2:].select("time", "valve").write_csv("next.csv")
    line = "forecast past.csv --target heat --horizon 2 --known valve --strategy fixed"
    assert "known ahead" in run_cli(f"{line} --evaluations 1 --epochs 2 --out run")[1]
    status, _, err = run_cli("predict run past.csv")
    assert (status, "--future" in err) == (2, True)
    status, out, _ = run_cli("predict run past.csv --future next.csv")
    assert (status, out.count("\n")) == (0, 3)


def test_forecast_irregular_directory_requires_resampling(run_cli):
    Path("logs").mkdir()
    for seed in (1, 2):
        table = make_plant_frame(seed=seed)
        jitter = pl.duration(minutes=(table["valve"].abs() * 1000).cast(pl.Int64) % 55)
        table.with_columns(pl.col("time") + jitter).write_csv(f"logs/{seed}.csv")
    line = "forecast logs --target heat --evaluations 1 --epochs 1 --out run"
    status, _, err = run_cli(line)
    assert (status, "--resample" in err) == (2, True)
    assert "every 2 hours" in run_cli(f"{line} --resample 2h")[1]
    assert run_cli("predict run logs")[1].count(":00:00,") == 2
    assert "both training and test" in run_cli(line.replace("run", "other --test logs/1.csv"))[2]


def test_output_inside_data_directory_is_rejected(run_cli):
    Path("logs").mkdir()
    make_plant_frame().write_csv("logs/day.csv")
    original_bytes = Path("logs/day.csv").read_bytes()
    run_cli(f"{SEARCH} --out run")
    for line in (
        "predict run logs --out logs/day.csv",
        "predict run logs --out logs/new.csv",
        "report run --out logs/day.csv",
    ):
        assert run_cli(line)[0] == 2
    assert [path.read_bytes() for path in Path("logs").iterdir()] == [original_bytes]


def test_predict_read_options_override_stored_ones(run_cli):
    run_cli(f"{SEARCH} --out run")
    with_gap = make_plant_frame().with_columns(pl.when(pl.int_range(600) != 590).then("heat"))
    with_gap.write_csv("clean.csv")
    with_gap.write_csv("custom.csv", datetime_format="%Hh %j/%Y %M", null_value="-1")
    custom = run_cli("predict run custom.csv --missing=-1 --time-format", "%Hh %j/%Y %M")[1]
    assert custom.replace("custom", "clean") == run_cli("predict run clean.csv")[1] != ""
