import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import eciton
from eciton.reports.comparison import compute_running_best_scores
from tests.plant import make_plant_frame

FIXED_VARIANT = "fixed:cells=gru,lstm,width=3"
BUDGET = "--evaluations 4 --epochs 40"
COMPARE = (
    f"compare plant.csv --target heat --strategy {FIXED_VARIANT} --strategy neat {BUDGET} --out cmp"
)


def read_summaries(name, seed_count):
    return [
        json.loads(Path(f"cmp/runs/{name}/seed-{s}/summary.json").read_text())
        for s in range(seed_count)
    ]


@pytest.mark.slow
def test_compare_table_matches_run_summaries(run_cli):
    status, out, err = run_cli(COMPARE, "--seeds", "4")
    assert (status, err) == (0, "")
    assert Path("cmp/table.md").read_text() in out
    assert Path("cmp/progress.png").read_bytes().startswith(b"\x89PNG")
    table = pl.read_csv("cmp/table.csv")
    assert table["strategy"].to_list() == [FIXED_VARIANT, "neat", "random"]
    row, runs = table.row(1, named=True), read_summaries("neat", 4)
    errors = [
        r["test"]["mse"]["heat"] / r["baselines"]["test"]["last_value"]["mse"]["heat"] for r in runs
    ]
    assert (row["test"], row["spread"]) == pytest.approx((np.mean(errors), np.std(errors, ddof=1)))
    assert (row["candidates"], row["weights"]) == (4, np.mean([run["weights"] for run in runs]))
    # Untrained networks lose to all four random-search runs. 2 of 70 orderings are that extreme.
    assert (row["p"], table["p"][2]) == (pytest.approx(2 / 70), None)

    stored = eciton.load("cmp/runs/fixed,cells=gru,lstm,width=3/seed-2")
    assert stored.settings["cells"] == ["gru", "lstm"]
    assert (stored.settings["width"], stored.seed) == (3, 2)
    curve = compute_running_best_scores(stored.run_, np.array([-1, 1e9]))
    assert curve.tolist() == [np.inf, min(entry.score for entry in stored.run_.journal)]


@pytest.mark.slow
def test_compare_resumes_and_extends_without_repeating_runs(run_cli):
    run_cli(COMPARE, "--seeds", "2")
    deleted_summary = read_summaries("neat", 2)[1]
    shutil.rmtree("cmp/runs/neat/seed-1")
    modification_times = {
        path: path.stat().st_mtime_ns for path in Path("cmp/runs").rglob("*.json*")
    }
    assert run_cli(COMPARE, "--seeds", "3", "--strategy", "examm")[0] == 0
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}
    assert read_summaries("neat", 3)[1]["test"] == deleted_summary["test"]
    assert pl.read_csv("cmp/runs.csv").height == 4 * 3


def test_compare_interrupted_run_is_removed(run_cli, monkeypatch):
    from eciton.recurrent.strategies.neat import NeatStrategy

    def tell(self, candidate_id, outcome, rng):
        if candidate_id == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(NeatStrategy, "tell", tell)
    assert run_cli(COMPARE)[0] == 130
    assert list(Path("cmp/runs/neat").iterdir()) == []


@pytest.mark.slow
def test_compare_changed_options_or_data_are_rejected(run_cli):
    run_cli(COMPARE, "--seeds", "1")
    assert "differs in: evaluations" in run_cli(COMPARE, "--evaluations", "5")[2]
    make_plant_frame().with_columns(pl.col("heat") + (pl.int_range(600) > 590)).write_csv(
        "plant.csv"
    )
    assert "differs in: data" in run_cli(COMPARE)[2]
    assert "holds a comparison, not a forecast" in run_cli("predict cmp plant.csv")[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--strategy ants:jumpin=false", "Did you mean 'jumping'?"),
        ("--strategy ants:jumping", "KEY=VALUE"),
        ("--set islands=3", "None of the strategies has the setting 'islands'"),
        ("--seeds 0", "at least 1"),
    ],
)
def test_compare_invalid_options_are_rejected_before_running(run_cli, options, message):
    status, _, err = run_cli(f"{COMPARE} {options}")
    assert (status, message in err, Path("cmp").exists()) == (2, True, False)


@pytest.mark.slow
def test_compare_function_without_test_data_shares_settings(tmp_path):
    forecaster = eciton.Forecaster("heat", evaluations=2, epochs=2, settings={"width": 2})
    table = eciton.compare(
        forecaster,
        make_plant_frame(),
        ["fixed", "neat"],
        tmp_path,
        seeds=2,
        validation=make_plant_frame(99, 1),
    )
    assert table["test"].null_count() == 3
    assert eciton.load(tmp_path / "runs/random/seed-0").settings["width"] == 2


def test_strategies_command_lists_every_setting(run_cli):
    status, out, _ = run_cli("strategies")
    assert status == 0
    for name, info in eciton.strategies().items():
        assert f"\n{name}: " in f"\n{out}"
        assert all(
            f" {key}=" in out and setting.description for key, setting in info.settings.items()
        )
    neat_output = run_cli("strategies neat")[1]
    assert ("population=150" in neat_output, "learning_rate" in neat_output) == (True, False)
