"""Run directories of every released format must keep opening. Never regenerate the fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import eciton
from eciton.recurrent.cells import HIDDEN_CELLS, MAX_CELL_PARAMETERS
from eciton.runs.directory import RunDirectory
from eciton.runs.manifest import FORMAT_VERSION

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_run_gives_stored_forecasts(version):
    directory = STORED / f"format-{version}"
    forecaster = eciton.load(directory / "run")
    expected = pl.read_csv(
        directory / "forecasts.csv", try_parse_dates=True, schema_overrides={"boiler": pl.String}
    )
    actual = forecaster.predict(directory / "data.csv", every_row=True)
    assert_frame_equal(actual, expected, rel_tol=1e-5, abs_tol=1e-4)
    assert len(forecaster.run_.journal) == forecaster.summary_["evaluations"] == 3


def test_format_1_auto_strategy_trains_as_ants():
    directory = STORED / "format-1"
    assert (
        eciton.load(directory / "run").train(directory / "data.csv").summary_["strategy"] == "ants"
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format-2", "format-2-sliced", "format-3"])
def test_stored_search_resumes_to_its_limit(tmp_path, name):
    run = shutil.copytree(STORED / name / "run", tmp_path / "run")
    before = eciton.load(run).run_.journal
    resumed = eciton.resume(run, STORED / name.removesuffix("-sliced") / "data.csv")
    assert (resumed.summary_["evaluations"], resumed.summary_["interrupted"]) == (6, False)
    assert resumed.run_.journal[: len(before)] == before
    assert eciton.load(run).run_.manifest.format == FORMAT_VERSION


@pytest.mark.slow
def test_stored_classifier_predicts_and_resumes_final_training(tmp_path):
    directory = STORED / "format-2-classifier"
    run = shutil.copytree(directory / "run", tmp_path / "run")
    with np.load(directory / "data.npz") as data:
        images, labels = data["images"], data["labels"]
    expected = np.array(json.loads((directory / "probabilities.json").read_bytes()))
    assert eciton.load(run).predict_proba(images[:6]) == pytest.approx(expected, abs=1e-4)
    progress = []
    resumed = eciton.resume(
        run, images, labels, watch=lambda state: progress.append(state.final_training_progress)
    )
    assert (resumed.summary_["evaluations"], resumed.summary_["interrupted"]) == (4, False)
    assert 0.25 < progress[0] < progress[-1] == 1


def test_cell_constants_match_stored_arrays():
    assert MAX_CELL_PARAMETERS == 11
    assert HIDDEN_CELLS == ("simple", "ugrnn", "mgu", "gru", "lstm", "delta")


@pytest.mark.parametrize("name", ["format-2", "format-2-sliced", "format-2-classifier", "format-3"])
def test_manifest_round_trip_gives_identical_file(tmp_path, name):
    manifest = RunDirectory(STORED / name / "run").read_manifest()
    RunDirectory(tmp_path).write_manifest(manifest)
    assert (tmp_path / "run.json").read_bytes() == (STORED / name / "run/run.json").read_bytes()


@pytest.mark.slow
def test_stored_refitted_run_trains_and_extends(tmp_path):
    directory = STORED / "format-4"
    run = shutil.copytree(directory / "run", tmp_path / "run")
    stored = eciton.load(run)
    assert stored.train(directory / "data.csv").summary_["weights"] == stored.summary_["weights"]
    extended = eciton.resume(run, directory / "data.csv", evaluations=1)
    assert extended.summary_["evaluations"] == 4
