"""A resumed search gives the result of an uninterrupted one, whatever interrupted it."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import eciton
from eciton import Forecaster, InputError, SearchFailedError, StorageError
from eciton.forecasting.finalists import FinalistTracker
from eciton.recurrent.problem import ForecastProblem
from eciton.recurrent.strategies import STRATEGIES
from tests.plant import make_plant_frame
from tests.resuming import (
    compute_forecasts,
    disable_save_throttling,
    fit_until_killed,
    get_untimed_journal,
    make_interrupter,
)

DATA = make_plant_frame(300)
SETTINGS = {
    "neat": {"population": 6},
    "examm": {"islands": 2, "island_size": 3},
    "colonies": {"colonies": 2, "exchange_every": 3},
}


def make_options(strategy="auto", **changes):
    defaults = {"target": "heat", "evaluations": 30, "workers": 2, "epochs": 20, "seed": 1}
    settings = SETTINGS.get(strategy, {}) | {"plain": False}
    return defaults | {"strategy": strategy, "settings": settings} | changes


@pytest.fixture
def data(tmp_path):
    DATA.write_csv(tmp_path / "plant.csv")
    return tmp_path / "plant.csv"


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture(scope="module")
def uninterrupted():
    return Forecaster(**make_options()).fit(DATA)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_resume_after_kill_matches_uninterrupted_run(strategy, data, run):
    kill_time = np.random.default_rng(list(strategy.encode())).uniform(8, 24)
    fit_until_killed("Forecaster", make_options(strategy, out=str(run)), data, kill_time)
    assert len(eciton.load(run).predict(DATA)) == 1
    assert eciton.load(run).summary_["interrupted"]
    saved_count = json.loads((run / "progress/state.json").read_text())["entries"]
    progress, expected = [], Forecaster(**make_options(strategy)).fit(data)
    resumed = eciton.resume(run, watch=lambda state: progress.append(state.evaluations))
    assert compute_forecasts(resumed).equals(compute_forecasts(expected))
    assert get_untimed_journal(resumed) == get_untimed_journal(expected)
    assert saved_count >= int(kill_time) - 1
    assert (len(progress), progress[-1]) == (len(get_untimed_journal(resumed)) - saved_count, 30)


@pytest.mark.slow
def test_resume_from_any_intermediate_disk_state_matches(tmp_path, run, monkeypatch):
    def wrap_with_copy(change):
        def change_and_copy(*arguments, **keywords):
            change(*arguments, **keywords)
            if (run / "run.json").exists():
                copies.append(shutil.copytree(run, tmp_path / str(len(copies))))

        return change_and_copy

    copies, options = [], make_options(evaluations=3, workers=1)
    with monkeypatch.context() as patch:
        disable_save_throttling(patch.setattr)
        patch.setattr("eciton.api.estimator.render_report", lambda _: "")
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, wrap_with_copy(getattr(os, name)))
        expected = Forecaster(**options, out=run).fit(DATA)
    monkeypatch.setattr("eciton.api.estimator.render_report", lambda _: "")
    summaries = {json.dumps(summary) for summary in map(load_checked_summary, copies) if summary}
    assert len(summaries) >= 3
    staged = [copy for copy in copies if (copy / "staged").exists()]
    for copy in {*copies[::4], *staged[::3], *copies[-3:]}:
        assert compute_forecasts(eciton.resume(copy, DATA)).equals(compute_forecasts(expected))


def load_checked_summary(directory):
    """Return the summary, if there is one, after checking that it describes the models."""
    if not list(directory.glob("summary.json")) and not list(directory.glob("staged/summary.json")):
        with pytest.raises(InputError, match="no model yet"):
            eciton.load(directory)
        return None
    stored = eciton.load(directory).run_
    assert {n: model.genome.weight_count for n, model in stored.models.items()} == {
        member.model: member.weights for member in stored.summary.front
    }
    return stored.summary.model_dump()


@pytest.mark.slow
def test_resume_after_sigint_continues_at_next_candidate(run, uninterrupted):
    interrupted_run = Forecaster(**make_options(out=run)).fit(DATA, watch=make_interrupter(11))
    assert (interrupted_run.summary_["interrupted"], interrupted_run.summary_["evaluations"]) == (
        True,
        11,
    )
    assert eciton.load(run).export("c", run.with_name("c"))
    progress = []
    resumed = eciton.resume(run, DATA, watch=lambda state: progress.append(state.evaluations))
    assert progress == list(range(12, 31))
    assert compute_forecasts(resumed).equals(compute_forecasts(uninterrupted))
    assert not resumed.summary_["interrupted"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.slow
def test_sigterm_exits_after_storing_run(data, run):
    fit_until_killed("Forecaster", make_options(out=str(run)), data, 9, signal.SIGTERM)
    assert 9 <= eciton.load(run).summary_["evaluations"] < 30
    assert (run / "report.html").exists()


@pytest.mark.slow
def test_command_on_sigterm_prints_resume_command(data, tmp_path):
    command = [sys.executable, "-c", "from eciton.cli.main import main; main()", "forecast", data]
    command += ["--target", "heat", "--budget", "10m", "--out", "my run"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "my run/summary.json").exists() and process.poll() is None:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
        with pytest.raises(InputError, match="Another process is working on"):
            eciton.resume(tmp_path / "my run")
        assert eciton.load(tmp_path / "my run").report(tmp_path).exists()
        process.terminate()
        assert process.communicate()[0].endswith("To resume it: eciton resume 'my run'\n")


@pytest.mark.slow
def test_extension_of_saved_run_matches_longer_run(run):
    Forecaster(**make_options("ants", evaluations=10, workers=1)).fit(DATA).save(run)
    with pytest.raises(InputError, match="in memory"):
        eciton.resume(run, evaluations=5)
    resumed = eciton.resume(run, DATA, evaluations=15)
    assert get_untimed_journal(resumed) == get_untimed_journal(
        Forecaster(**make_options("ants", evaluations=25, workers=1)).fit(DATA)
    )
    assert eciton.load(run).summary_["evaluations"] == resumed.evaluations == 25


@pytest.mark.slow
def test_extension_keeps_finished_model_unless_improved(run, uninterrupted, monkeypatch):
    def on_progress(state):
        assert eciton.load(run).summary_ == uninterrupted.summary_
        monkeypatch.setattr(FinalistTracker, "_iterate_ensembles", lambda _: [])

    uninterrupted.save(run)
    disable_save_throttling(monkeypatch.setattr)
    resumed = eciton.resume(run, DATA, evaluations=3, watch=on_progress)
    assert uninterrupted.run_.summary.model_origin.startswith("team")
    digests = {result.run_.model.genome.compute_digest() for result in (resumed, uninterrupted)}
    assert len(digests) == 1


@pytest.mark.slow
def test_resume_adds_limits_and_leaves_finished_run_unchanged(data, run):
    Forecaster(**make_options(evaluations=4, out=run)).fit(data)
    before = {path: path.read_bytes() for path in run.rglob("*.json*")}
    assert eciton.resume(run).summary_["evaluations"] == 4
    assert {path: path.read_bytes() for path in run.rglob("*.json*")} == before
    timed_count = eciton.resume(run, budget=1.2).summary_["evaluations"]
    assert eciton.resume(run, evaluations=2).summary_["evaluations"] == timed_count + 2
    candidate_ids = [entry.number for entry in eciton.load(run).run_.journal]
    assert len(set(candidate_ids)) == len(candidate_ids) == timed_count + 2


@pytest.mark.slow
@pytest.mark.parametrize(("row", "split"), [(5, "training or validation"), (295, "test")])
def test_resume_with_changed_data_is_rejected_without_writes(data, run, row, split):
    Forecaster(**make_options(evaluations=2, out=run)).fit(data)
    before = {path: path.read_bytes() for path in run.rglob("*.*")}
    DATA.with_columns(pl.col("valve") + 1e-3 * (pl.int_range(300) == row)).write_csv(data)
    with pytest.raises(InputError, match=f"The {split} data is not that of the run"):
        eciton.resume(run, evaluations=1)
    assert {path: path.read_bytes() for path in run.rglob("*.*")} == before


@pytest.mark.slow
def test_resume_with_moved_data_stores_new_path(data, run):
    Forecaster(**make_options(evaluations=2, out=run)).fit(data)
    moved = data.rename(data.with_name("elsewhere.csv"))
    with pytest.raises(InputError, match=r"plant\.csv, which has been moved"):
        eciton.resume(run, evaluations=1)
    eciton.resume(run, moved, evaluations=1)
    assert eciton.resume(run, evaluations=1).summary_["evaluations"] == 4


@pytest.mark.slow
@pytest.mark.parametrize("write_count", [2, 9, 40])
def test_full_disk_raises_storage_error_and_run_resumes(
    run, uninterrupted, monkeypatch, write_count
):
    def fail_fsync(_):
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, "No space remaining_writes on device")

    remaining_writes = iter(range(write_count))
    with monkeypatch.context() as patch:
        disable_save_throttling(patch.setattr)
        patch.setattr(os, "fsync", fail_fsync)
        with pytest.raises(
            StorageError, match=r"No space remaining_writes on device.*eciton resume"
        ):
            Forecaster(**make_options(out=run)).fit(DATA)
    assert not list(run.rglob("*.partial"))
    assert compute_forecasts(eciton.resume(run, DATA)).equals(compute_forecasts(uninterrupted))


@pytest.mark.slow
def test_resume_truncates_partial_journal_line(run, uninterrupted):
    Forecaster(**make_options(out=run)).fit(DATA, watch=make_interrupter(5))
    with (run / "journal.jsonl").open("a") as file:
        file.write('{"number": 5, "sco')
    assert get_untimed_journal(eciton.resume(run, DATA)) == get_untimed_journal(uninterrupted)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["state.json", "0.json"])
def test_corrupt_checkpoint_is_reported_and_model_loads(run, name):
    Forecaster(**make_options(evaluations=2, out=run)).fit(DATA)
    (run / "progress" / name).write_text('{"design": 1')
    with pytest.raises(InputError, match="is corrupt"):
        eciton.resume(run, DATA, evaluations=1)
    assert eciton.load(run).summary_["evaluations"] == 2


def test_resume_without_checkpoint_keeps_model_and_journal(run):
    stopped = Forecaster(**make_options(out=run)).fit(DATA, watch=make_interrupter(5))
    before = get_untimed_journal(stopped)
    shutil.rmtree(run / "progress")
    with pytest.raises(InputError, match="has no checkpoint to resume from in progress/"):
        eciton.resume(run, DATA, evaluations=1)
    assert get_untimed_journal(eciton.load(run)) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"test_fingerprint"', '"other"', "is corrupt"), ('"horizon"', '"horizons"', "horizons")],
)
def test_corrupt_manifest_is_reported(run, old, new, message):
    Forecaster(**make_options(evaluations=2, out=run)).fit(DATA)
    (run / "run.json").write_text((run / "run.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        eciton.resume(run, DATA, evaluations=1)


def test_corrupt_journal_is_reported(run):
    Forecaster(**make_options(evaluations=2, out=run)).fit(DATA)
    (run / "journal.jsonl").write_bytes(b"\0\0\n")
    with pytest.raises(InputError, match=r"journal\.jsonl is corrupt"):
        list(eciton.load(run).run_.journal)


def test_resume_of_refit_or_format_1_is_rejected(run, uninterrupted):
    uninterrupted.train(DATA, out=run)
    old_run = shutil.copytree(
        Path(__file__).parents[1] / "stored/format-1/run", run.with_name("old")
    )
    for directory in (run, old_run):
        with pytest.raises(InputError, match="has no checkpoint to resume from"):
            eciton.resume(directory, DATA, evaluations=1)


def test_all_candidates_failing_raises_search_failed_error(run, monkeypatch):
    monkeypatch.setattr(ForecastProblem, "evaluate_design", lambda *_: 1 / 0)
    with pytest.raises(SearchFailedError, match=r"candidates failed.*division by zero"):
        Forecaster(**make_options(evaluations=2, out=run)).fit(DATA)
    assert not list(run.iterdir())


@pytest.mark.parametrize("name", ["ClusterError", "SearchFailedError", "StorageError"])
def test_specific_errors_are_input_errors(name):
    assert issubclass(getattr(eciton, name), InputError)
