"""A finished run's front, and scoring or training its models on other data."""

import pickle
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import eciton
from eciton import Forecaster, InputError
from tests.plant import make_plant_frame

DATA, NEW = make_plant_frame(), make_plant_frame(seed=1)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reuse")
    DATA.write_csv(directory / "old.csv")
    options = {"evaluations": 25, "workers": 1, "epochs": 30, "out": directory / "run"}
    Forecaster("heat", 2, refit=False, **options).fit(directory / "old.csv")
    return eciton.load(directory / "run")


@pytest.mark.slow
def test_front_is_pareto_optimal_and_selectable(fitted):
    front = fitted.front_.rows(named=True)
    assert len(front) > 1
    assert all(a["weights"] < b["weights"] and a["loss"] > b["loss"] for a, b in pairwise(front))
    assert [row["model"] for row in front if row["delivered"]] == [front[-1]["model"]]
    for row in front:
        table = fitted.predict(DATA, every_row=True, model=row["model"])
        table = table.filter(pl.col("row") >= 419)
        table = table.join(DATA[:510].select("time", observed="heat"), on="time")
        mse = ((table["heat"] - table["observed"]) ** 2).mean()
        assert mse == pytest.approx(row["mse heat"], 1e-4)
        assert fitted.run_.get_model(row["model"]).genome.weight_count == row["weights"]
    with pytest.raises(InputError, match="no model 999"):
        fitted.predict(DATA, model=999)


def test_evaluate_matches_test_split_scores():
    forecaster = Forecaster("heat", 2, evaluations=2, epochs=5, refit=False).fit(DATA, test=NEW)
    scores, summary = forecaster.evaluate(NEW), forecaster.summary_
    assert scores["errors"] == summary["test"]
    assert scores["baselines"] == summary["baselines"]["test"]
    assert scores["coverage"] == summary["coverage"]


def test_evaluate_requires_only_used_columns():
    wide = DATA.with_columns(
        **{f"noise {n}": make_plant_frame(seed=n + 2)["valve"] for n in range(9)}
    )
    forecaster = Forecaster("heat", evaluations=1, epochs=1, strategy="ants", settings={"ants": 2})
    forecaster.fit(wide)
    scores = forecaster.evaluate(wide.select("time", *forecaster.feature_names_in_))
    assert scores["errors"] == forecaster.evaluate(wide)["errors"]
    assert [*scores["baselines"]] == ["last_value"]
    assert "linear baseline is omitted" in scores["notes"][-1]


def test_train_changed_system_adapts_weights(tmp_path):
    fitted = Forecaster("heat", 2, strategy="fixed", evaluations=1).fit(DATA)
    changed = NEW.with_columns(heat=2000 - 3 * pl.col("heat"))
    newer = fitted.train(changed, epochs=500, out=tmp_path)
    before = fitted.evaluate(changed[509:])["errors"]["mse"]["heat"]
    assert newer.summary_["test"]["mse"]["heat"] < before / 2
    old, new = (forecaster.run_.model.genome for forecaster in (fitted, newer))
    assert (new.weight_count, new.sources.tolist()) == (old.weight_count, old.sources.tolist())
    assert_frame_equal(eciton.load(tmp_path).predict(changed), newer.predict(changed))


@pytest.mark.slow
def test_train_without_data_refits_and_keeps_intervals(fitted):
    final = fitted.train()
    assert (final.summary_["trained_until"][0]["row"], final.summary_["test"]) == (599, None)
    calibrations = (forecaster.run_.model.calibration for forecaster in (fitted, final))
    assert len({calibration.model_dump_json() for calibration in calibrations}) == 1
    assert not np.array_equal(final.run_.model.genome.weights, fitted.run_.model.genome.weights)
    with pytest.raises(InputError, match="none to hold out"):
        fitted.train(DATA, test=NEW, all_rows=True)


def test_forecaster_follows_scikit_learn_conventions(fitted):
    check_is_fitted(fitted)
    cloned = clone(fitted)
    assert cloned.get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        check_is_fitted(cloned)
    assert not hasattr(cloned, "summary_")
    assert cloned.set_params(evaluations=1, horizon=3).fit(DATA).predict(DATA).height == 3
    with pytest.raises(InputError, match="Did you mean 'horizon'"):
        cloned.set_params(horizons=3)
    assert_frame_equal(pickle.loads(pickle.dumps(fitted)).predict(DATA), fitted.predict(DATA))
