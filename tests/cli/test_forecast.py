import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from eciton import Forecaster
from tests.plant import QUICK_SEARCH_OPTIONS, make_plant_frame

SEARCH = "--evaluations 3 --workers 1 --epochs 20"
FORECAST = f"forecast plant.csv --target heat --out run {SEARCH}"
COMMAND = Path(sysconfig.get_path("scripts")) / "eciton"


@pytest.mark.slow
def test_forecast_command_matches_python_api(run_cli):
    status, out, err = run_cli(FORECAST, "--horizon", "2")
    summary = json.loads(Path("run/summary.json").read_text())
    assert (status, err, summary["evaluations"]) == (0, "", 3)
    assert len(Path("run/journal.jsonl").read_text().splitlines()) == 3
    for errors in (summary["test"], *summary["baselines"]["test"].values()):
        assert f"{errors['mse']['heat']:.5g}" in out
        assert f"{errors['mae']['heat']:.5g}" in out
    assert summary["verdicts"]["heat"] in out

    _, output, _ = run_cli("predict run plant.csv --every-row")
    expected = (
        Forecaster("heat", 2, **QUICK_SEARCH_OPTIONS)
        .fit("plant.csv")
        .predict("plant.csv", every_row=True)
    )
    assert_frame_equal(pl.read_csv(io.StringIO(output), try_parse_dates=True), expected)
    assert run_cli("predict run plant.csv --every-row --out out.csv") == (0, "", "")
    assert Path("out.csv").read_text() == output


def test_forecast_without_test_data_warns_of_optimistic_scores(run_cli):
    make_plant_frame(100, 1).write_csv("other.csv")
    assert "no test data" in run_cli(FORECAST, "--validation", "other.csv")[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (None, "gone.csv --target heat", "gone.csv does not exist"),
        (None, "plant.csv --target haet", "no column 'haet'. The nearest name is 'heat'"),
        (None, "plant.csv --target heat --inputs valve,x", "no column 'x'"),
        (None, "plant.csv --target mode", "mostly text ('auto' at plant.csv, line 2)"),
        (None, "plant.csv --target heat --horizon 500", "too few rows for a horizon of 500"),
        (None, "plant.csv --target heat --horizon 0", "horizon cannot be 0"),
        (None, "plant.csv --target heat --horizon 5000", "less than or equal to 1000"),
        (None, "plant.csv --target heat --test ./plant.csv", "both training and test"),
        (None, "plant.csv --target heat --set pheremone=1", "Did you mean 'pheromone'?"),
        (None, "plant.csv --target heat --set scouts=2", "scouts cannot be '2'"),
        (None, "plant.csv --target heat --horizon 9 --max-weights 8", "Raise --max-weights"),
        (None, "plant.csv --target heat --set ants", "KEY=VALUE"),
        (None, "plant.csv --target heat --strategy ant", "Did you mean 'ants'?"),
        (None, "plant.csv --target heat --budget soon", "such as 30s"),
        (
            make_plant_frame().write_csv(),
            "plant.csv --target heat --test bad.csv",
            "both training and test",
        ),
        ("y\n" + "50\n-9999\n52\n" * 20, "bad.csv --target y", "pass --missing=-9999"),
        ("y,x\n", "bad.csv --target y", "no rows"),
        ("y\n1\n2\n", "bad.csv --target y", "too few rows"),
        ("y,x\n" + ",1\n" * 40, "bad.csv --target y", "'y' is empty"),
        ("y\n" + "7\n" * 40, "bad.csv --target y", "'y' is constant"),
        ("y,s\n" + "7,a\n8,b\n" * 20, "bad.csv --target y --series s", "constant within each"),
        ("y,x\n" + "1,1\n2,1\n" * 10 + ",1\n" * 20, "bad.csv --target y", "no usable validation"),
        ("y\n" + "1\n2\n1e300\n" * 20, "bad.csv --target y", "line 4: 'y' holds 1e+300"),
        ("y\n" + "1\n2\n" * 20 + "1e300\n", "bad.csv --target y", "line 42: 'y' is too far"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_forecast_bad_input_prints_one_error_without_run(run_cli, data, options, message):
    Path("bad.csv").write_text(data or "")
    status, out, err = run_cli(f"forecast {options} --out run")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not Path("run").exists()


def test_commands_never_overwrite_data_or_runs(run_cli):
    run_cli(FORECAST)
    files = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for line in (
        f"{FORECAST} --seed 1",
        f"{FORECAST} --out plant.csv",
        "predict run plant.csv --out plant.csv",
        "predict run plant.csv --out run/summary.json",
    ):
        status, _, err = run_cli(line)
        assert (status, "overwrit" in err) == (2, True)
    assert files == {path: path.read_bytes() for path in Path().rglob("*.*")}


def test_predict_invalid_run_reports_the_problem(run_cli):
    assert "not a run directory" in run_cli("predict run plant.csv")[2]
    run_cli(FORECAST)
    assert run_cli("predict run plant.csv --out plant.csv/out.csv")[0] == 2
    Path("run/summary.json").unlink()
    assert "has no model yet" in run_cli("predict run plant.csv")[2]


def test_predict_warns_on_stale_and_rejects_missing_target(run_cli):
    run_cli(FORECAST)
    make_plant_frame().with_columns(pl.when(pl.int_range(600) < 597).then("heat")).write_csv(
        "stale.csv"
    )
    status, _, err = run_cli("predict run stale.csv")
    assert (status, "line 601: 'heat' was last recorded 3 row(s) earlier" in err) == (0, True)
    make_plant_frame().with_columns(heat=pl.lit("offline")).write_csv("off.csv")
    status, _, err = run_cli("predict run off.csv")
    assert (status, "'heat' has no number" in err) == (2, True)


@pytest.mark.slow
def test_forecast_failed_search_leaves_directory_reusable(run_cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr("eciton.recurrent.problem.train_genome")
        assert "All 3 candidates failed" in run_cli(FORECAST)[2]
    assert run_cli(FORECAST)[0] == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs signals, and any bytes in a file name")
def test_commands_handle_closed_pipes_sigint_and_undecodable_names(run_cli):
    data_path = Path("plant.csv").rename(os.fsdecode(b"caf\xe9.csv"))
    assert (
        run_cli(f"forecast --target heat --out run {SEARCH} --horizon 20", str(data_path))[0] == 0
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [COMMAND, "predict", "run", data_path, "--every-row"], **pipes
    ) as process:
        assert process.stdout.readline().startswith(b"series,row")
        process.stdout.close()
        assert process.stderr.read() == b""

    options = "--target heat --out slow --epochs 1000000 --evaluations 1"
    with subprocess.Popen([COMMAND, "forecast", data_path, *options.split()], **pipes) as process:
        while process.poll() is None and not Path("slow/journal.jsonl").exists():
            time.sleep(0.05)
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert list(Path("slow").iterdir()) == []


def test_output_escapes_markup_and_spreadsheet_formulas(run_cli):
    name = "=[/bold]:fire:"
    parts = [make_plant_frame(60).with_columns(unit=pl.lit(unit)) for unit in ("@SUM(A1)", "-5")]
    pl.concat(parts).rename({"heat": name}).write_csv("names.csv")
    assert name in run_cli(f"forecast names.csv --series unit --out run {SEARCH} --target", name)[1]
    header, first, second = run_cli("predict run names.csv")[1].splitlines()
    assert header.endswith(f",'{name},'{name}_lo,'{name}_hi")
    assert (first.split(",")[0], second.split(",")[0]) == ("'@SUM(A1)", "-5")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_forecast_on_terminal_shows_progress(run_cli):
    master_fd, slave_fd = os.openpty()
    line = "forecast plant.csv --target heat --out run --evaluations 20 --epochs 300"
    with subprocess.Popen(
        [COMMAND, *line.split()], stderr=slave_fd, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(slave_fd)
        output = b""
        with contextlib.suppress(OSError):  # Linux raises when the other end has closed
            while chunk := os.read(master_fd, 4096):
                output += chunk
    os.close(master_fd)
    assert process.returncode == 0
    assert b"20 evaluated" in output
