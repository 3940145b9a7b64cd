"""The final refit: which rows it reads, what it changes, and how it is interrupted."""

import json
import shutil
import signal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import eciton
from eciton import Forecaster, InputError
from eciton.forecasting.refits.refitter import Refitter
from eciton.forecasting.refits.row_hashes import hash_rows, keep_smallest_hashes
from eciton.recurrent.problem import ForecastProblem
from eciton.recurrent.strategies import STRATEGIES
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from eciton.timeseries.timeline import Timeline
from tests.plant import QUICK_SEARCH_OPTIONS, make_plant_frame
from tests.resuming import compute_forecasts

DATA, OTHER = make_plant_frame(400), make_plant_frame(200, seed=1).drop("time")
NETWORK_SEARCH = {"evaluations": 12, "workers": 2, "settings": {"plain": False}}
SCORE_KEYS = "test", "validation", "baselines", "coverage", "verdicts", "front", "model"


def make_lead_table(gains, seed=0):
    """Return a table in which y is the previous x times that row's gain, plus a little noise."""
    x, noise = np.random.default_rng(seed).normal(size=(2, len(gains)))
    return pl.DataFrame({"x": x, "y": gains * np.append(0, x[:-1]) + 0.1 * noise})


def compute_mse(forecaster, table):
    return forecaster.evaluate(table)["errors"]["mse"]["y"]


@pytest.mark.slow
def test_refit_keeps_scores_and_changes_every_fitted_model():
    refitted, scored = (
        Forecaster("heat", 2, refit=refit, **NETWORK_SEARCH).fit(DATA) for refit in (True, False)
    )
    assert [refitted.summary_[key] for key in SCORE_KEYS] == [
        scored.summary_[key] for key in SCORE_KEYS
    ]
    assert scored.summary_["refit"] is None
    assert (
        refitted.summary_["refit"]["rows"],
        refitted.summary_["refit"]["scored_model_rows"],
    ) == (400, 280)
    assert [run.summary_["trained_until"][0]["row"] for run in (refitted, scored)] == [399, 279]
    for model_id, model in refitted.run_.models.items():
        original = scored.run_.models[model_id].genome
        assert model.genome.weight_count == original.weight_count
        assert not np.array_equal(model.genome.get_live_weights(), original.get_live_weights())


@pytest.mark.slow
@pytest.mark.parametrize("plain", [False, True])
def test_refit_learns_regime_that_only_held_out_rows_have(plain):
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    x[:860] = np.abs(x[:860])
    table = pl.DataFrame({"x": x, "y": 5 * np.append(0, x[:-1]) + 0.1 * noise})
    options = NETWORK_SEARCH | {"settings": {"plain": plain}, "bounds": (None, None)}
    refitted, scored = (Forecaster("y", refit=r, **options).fit(table) for r in (True, False))
    later = make_lead_table(np.full(300, 5.0), seed=2)
    assert compute_mse(refitted, later) < 0.3 * compute_mse(scored, later)


def test_refit_reads_validation_table_but_never_test_table():
    def fit_model(validation, test):
        forecaster = Forecaster("heat", strategy="fixed", evaluations=1, epochs=5)
        return forecaster.fit(DATA.drop("time"), validation=validation, test=test)

    third, fourth = (make_plant_frame(150, seed).drop("time") for seed in (2, 3))
    fitted = fit_model(OTHER, third)
    assert fitted.summary_["refit"]["rows"] == 600
    assert (
        fit_model(OTHER, fourth).run_.model.model_dump_json() == fitted.run_.model.model_dump_json()
    )


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_refit_of_any_strategy_keeps_size_and_accuracy(strategy):
    options = {"strategy": strategy, "evaluations": 6, "workers": 1, "epochs": 30}
    refitted, scored = (Forecaster("heat", refit=r, **options).fit(DATA) for r in (True, False))
    errors = [run.evaluate(DATA)["errors"]["mse"]["heat"] for run in (refitted, scored)]
    assert errors[0] < 1.1 * errors[1]
    assert refitted.run_.model.genome.weight_count == refitted.summary_["weights"]


def test_refit_diverged_member_keeps_its_weights(monkeypatch):
    def diverge(problem, genome, *_):
        return genome.with_live_weights(genome.get_live_weights() * np.nan)

    options = {"strategy": "fixed", "evaluations": 1, "epochs": 5}
    scored = Forecaster("heat", refit=False, **options).fit(DATA)
    monkeypatch.setattr(ForecastProblem, "continue_training", diverge)
    refitted = Forecaster("heat", **options).fit(DATA)
    assert np.array_equal(refitted.run_.model.genome.weights, scored.run_.model.genome.weights)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [{"evaluations": 12}, {"budget": 3}])
def test_resume_after_kill_during_refit_matches_uninterrupted_run(limit, tmp_path, monkeypatch):
    def copy_run_and_refit(refitter, designs):
        copies.append(shutil.copytree(tmp_path / "run", tmp_path / str(len(copies))))
        return refit_designs(refitter, designs)

    copies, refit_designs = [], Refitter.refit_designs
    with monkeypatch.context() as patch:
        patch.setattr(Refitter, "refit_designs", copy_run_and_refit)
        options = {"workers": 2, "settings": {"plain": False}, "out": tmp_path / "run"}
        expected = Forecaster("heat", **options, **limit).fit(DATA)
    assert len(copies) == expected.summary_["fold_count"] == 3  # two earlier folds, and the refit
    for copy in copies:
        resumed = eciton.resume(copy, DATA)
        assert resumed.summary_["evaluations"] == expected.summary_["evaluations"]
        assert compute_forecasts(resumed).equals(compute_forecasts(expected))


@pytest.mark.slow
def test_sigint_during_refit_stores_scored_model_and_resumes(tmp_path, monkeypatch):
    def interrupt_refit(refitter, designs):
        if not refitter.is_from_scratch:
            signal.raise_signal(signal.SIGINT)
        return refit_designs(refitter, designs)

    refit_designs = Refitter.refit_designs
    with monkeypatch.context() as patch:
        patch.setattr(Refitter, "refit_designs", interrupt_refit)
        stopped = Forecaster("heat", out=tmp_path, **NETWORK_SEARCH).fit(DATA)
    assert (stopped.summary_["interrupted"], stopped.summary_["refit"]) == (True, None)
    expected = Forecaster("heat", **NETWORK_SEARCH).fit(DATA)
    assert compute_forecasts(eciton.resume(tmp_path, DATA)).equals(compute_forecasts(expected))


@pytest.mark.slow
def test_extension_selects_among_models_before_refit(tmp_path):
    summaries = []
    for refit in (True, False):
        Forecaster("heat", refit=refit, out=tmp_path / str(refit), **NETWORK_SEARCH).fit(DATA)
        summaries.append(eciton.resume(tmp_path / str(refit), DATA, evaluations=2).summary_)
    assert [summaries[0][key] for key in SCORE_KEYS] == [summaries[1][key] for key in SCORE_KEYS]


@pytest.mark.slow
@pytest.mark.parametrize("all_rows", [False, True])
@pytest.mark.parametrize(("plain", "max_mse"), [(True, 0.02), (False, 0.5)])
def test_train_on_other_plant_reaches_its_noise_level(all_rows, plain, max_mse):
    options = NETWORK_SEARCH | {"settings": {"plain": plain}}
    fitted = Forecaster("y", **options).fit(make_lead_table(np.full(800, 5.0)))
    trained = fitted.train(make_lead_table(np.full(800, -4.0), seed=1), all_rows=all_rows)
    record = trained.summary_["retraining"]
    assert record["errors_before"]["mse"]["y"] > 50
    assert record["is_in_sample"] == all_rows
    later = trained.evaluate(make_lead_table(np.full(800, -4.0), seed=2))
    assert later["errors"]["mse"]["y"] < max_mse
    assert later["coverage"] > 80


@pytest.mark.slow
def test_train_on_learnt_rows_starts_from_new_weights():
    table = pl.DataFrame({"y": np.random.default_rng(0).normal(size=150)})
    fitted = Forecaster("y", epochs=400, **NETWORK_SEARCH | {"strategy": "fixed"}).fit(table)
    assert any("from new weights" in note for note in fitted.train(table).summary_["notes"])
    unrelated = pl.DataFrame({"y": np.random.default_rng(1).normal(size=150)})
    assert not any("from new weights" in note for note in fitted.train(unrelated).summary_["notes"])


def test_train_without_data_leaves_out_test_files(tmp_path):
    for name, table in {"data": DATA.drop("time"), "test": OTHER}.items():
        table.write_csv(tmp_path / f"{name}.csv")
    fitted = Forecaster("heat", **QUICK_SEARCH_OPTIONS)
    fitted.fit(tmp_path / "data.csv", test=tmp_path / "test.csv")
    assert [end["series"] for end in fitted.train().summary_["trained_until"]] == ["data"]


def test_corrupt_designs_file_prevents_only_train(tmp_path):
    fitted = Forecaster("heat", out=tmp_path, **QUICK_SEARCH_OPTIONS).fit(DATA)
    (tmp_path / "designs.json").write_text(json.dumps({"0": 1}))
    assert_frame_equal(eciton.load(tmp_path).predict(DATA), fitted.predict(DATA))
    with pytest.raises(InputError, match=r"designs\.json is corrupt"):
        eciton.load(tmp_path).train(DATA)


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_refit_spoilt_by_outlier_is_discarded(metric):
    table = make_lead_table(np.full(600, 3.0))
    table = table.with_columns(table["y"].clone().scatter(550, 500))
    forecaster = Forecaster("y", metric=metric, evaluations=5, workers=1).fit(table)
    assert compute_mse(forecaster, make_lead_table(np.full(300, 3.0), seed=1)) < 0.03
    assert forecaster.summary_["refit"] is None
    assert any("was discarded" in note for note in forecaster.summary_["notes"])
    forecasts = forecaster.backtest(table, windows=2, stride=55)
    assert forecasts["y"][-1] == pytest.approx(forecasts["y_observed"][-1], abs=0.4)
    assert any("In 1 window(s)" in note for note in forecaster.backtest_summary_["notes"])


def test_refit_leaves_out_rows_that_overlap_test_table():
    fitted = Forecaster("heat", **QUICK_SEARCH_OPTIONS).fit(DATA, test=DATA[320:])
    assert fitted.summary_["refit"]["rows"] == 400 - 12  # the last 15% of the test table


@pytest.mark.slow
def test_refit_learns_input_level_far_outside_training_range():
    x, noise = np.random.default_rng(0).normal(size=(2, 900))
    x[520:] += 12
    table = pl.DataFrame({"x": x, "y": 3 * np.append(0, x[:-1]) + 0.1 * noise})
    fitted = Forecaster("y", evaluations=5, workers=1).fit(table[:600])
    errors = fitted.predict(table, every_row=True)["y"][600:-1] - table["y"][601:]
    assert (errors**2).mean() < 0.1


@pytest.mark.parametrize("probability", [0.5, 0.1])
def test_row_hashes_recognise_binary_target(probability):
    def read_split(values):
        panel = read_panel([pl.DataFrame({"y": values.astype(float)})], ReadOptions())
        return Timeline(panel).select_split()

    values, other = np.random.default_rng(0).random((2, 3000)) < probability
    learnt = keep_smallest_hashes([hash_rows(read_split(values), "y")])
    assert np.isin(hash_rows(read_split(values[2500:]), "y"), learnt).any()
    assert not np.isin(hash_rows(read_split(other), "y"), learnt).any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::eciton.DataWarning")
@pytest.mark.parametrize("outage", [range(411, 515), range(450, 480)])
def test_outage_in_validation_rows_leaves_intervals_wide_for_later_ones(outage):
    table, row = make_lead_table(np.full(3000, 3.0)), pl.int_range(pl.len())
    is_later_outage = (row > 700) & (row % 100 < 3)
    table = table.with_columns(x=pl.when(~is_later_outage & ~row.is_in(outage)).then("x"))
    fitted = Forecaster("y", evaluations=5, workers=1).fit(table[:600])
    forecasts = fitted.predict(table, every_row=True)
    is_covered = table["y"].shift(-1).is_between(forecasts["y_lo"], forecasts["y_hi"])
    assert is_covered.filter(table.select(is_later_outage).to_series()).mean() > 0.78
