"""A target that has never been negative is not forecast below zero."""

import numpy as np
import polars as pl
import pytest

from eciton import Forecaster
from tests.codegen.plants import Case
from tests.codegen.runners import RUNNERS

pytestmark = pytest.mark.filterwarnings("ignore::eciton.DataWarning")

ROWS = np.arange(300)
WAVE = 10 * np.sin(ROWS / 3) + np.random.default_rng(0).normal(size=300)
DATA = pl.DataFrame({"rain": WAVE.clip(0), "balance": WAVE, "flow": WAVE.clip(0) + 1})
WITH_NEGATIVE = DATA.with_columns(DATA["rain"].scatter(150, -2.0))


def fit_forecaster(target="rain", data=DATA, **options):
    return Forecaster(target, 3, evaluations=2, workers=1, epochs=5, **options).fit(data)


@pytest.fixture(scope="module")
def fitted():
    return fit_forecaster(["balance", "rain", "flow"], bounds={"flow": (0.5, 9)})


def test_floor_applies_only_to_non_negative_targets(fitted):
    forecasts = fitted.predict(DATA, every_row=True)
    assert forecasts["rain"].min() == forecasts["rain_lo"].min() == 0
    assert forecasts["balance"].min() < -5
    assert fitted.summary_["floored_targets"] == ["rain"]


def test_floor_ends_at_first_negative_value(fitted):
    forecasts = fitted.predict([WITH_NEGATIVE, DATA], every_row=True)
    negative = forecasts.filter(pl.col("rain_lo") < 0)
    assert negative["series"].unique().to_list() == ["frame"]
    assert negative["row"].min() == 150


@pytest.mark.parametrize(("bounds", "lowest"), [((None, None), -np.inf), ((-0.1, None), -0.1)])
def test_bounds_override_the_floor(bounds, lowest):
    fitted = fit_forecaster(bounds=bounds)
    assert lowest <= fitted.predict(DATA, every_row=True)["rain_lo"].min() < 0
    assert fitted.summary_["floored_targets"] == []


def test_evaluate_scores_the_floored_forecasts(fitted):
    forecasts = fitted.predict(WITH_NEGATIVE, every_row=True)
    scored = forecasts.filter(pl.col("row") + pl.col("step") < len(DATA))
    errors = scored["rain"] - WITH_NEGATIVE["rain"].gather(scored["row"] + scored["step"])
    mse = fitted.evaluate(WITH_NEGATIVE)["errors"]["mse"]["rain"]
    assert mse == pytest.approx((errors**2).mean(), rel=1e-4)


def test_train_on_negative_values_removes_the_floor(fitted):
    assert fitted.train(DATA, epochs=1).summary_["floored_targets"] == ["rain"]
    assert fitted.train(WITH_NEGATIVE, epochs=1).summary_["floored_targets"] == []


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNNERS)
def test_exports_apply_floor_like_predict(fitted, run, tmp_path):
    WITH_NEGATIVE.write_csv(tmp_path / "rain.csv")
    case = Case(fitted.run_.model, tmp_path / "rain.csv")
    case.assert_matched_by(list(run(case, tmp_path)))
