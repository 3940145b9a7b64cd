"""The model that the default search selects, with and without a weight limit."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import eciton
from eciton import Forecaster
from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.scores.scoring import compute_residuals
from eciton.forecasting.search_setup import build_search_components
from eciton.recurrent.strategies import STRATEGIES
from eciton.search.loop import Search
from eciton.timeseries.baselines.graphs import build_baseline_models
from eciton.timeseries.metrics import compute_scores
from tests.plant import make_plant_frame

SEARCH = {"evaluations": 30, "workers": 2, "epochs": 20}


def compute_mse_ratio(fitted, baseline):
    baseline_mse = fitted.summary_["baselines"]["test"][baseline]["mse"]["y"]
    return fitted.summary_["test"]["mse"]["y"] / baseline_mse


def prepare_dataset(table, target, horizon=1):
    options = Forecaster(target, horizon).parse_options()
    return PreparedDataset.from_options(options, [table], [], [])


def make_seasonal_table(rows=400):
    rng = np.random.default_rng(0)
    level = rng.normal(0.1, 0.3, rows).cumsum() + np.resize(rng.normal(0, 3, 7), rows)
    return pl.DataFrame({"y": level, "other": rng.normal(size=rows)})


@pytest.mark.slow
def test_ensemble_beats_best_network_and_is_stored(tmp_path):
    data = make_plant_frame(1000).with_columns(
        pl.col("heat") + np.random.default_rng(1).normal(0, 4, 1000)
    )
    fitted = Forecaster("heat", 2, out=tmp_path / "run", evaluations=40, workers=2).fit(data)
    front, stored = fitted.front_, eciton.load(tmp_path / "run")
    ensemble = front.filter("delivered").row(0, named=True)
    assert ensemble["origin"].startswith("team of")
    assert ensemble["loss"] < front.filter(origin="network")["loss"].min()
    assert ensemble["model"] >= len(fitted.run_.journal)
    assert (
        ensemble["weights"] == fitted.summary_["weights"] == stored.run_.model.genome.weight_count
    )
    assert_frame_equal(stored.predict(data), fitted.predict(data))


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("limit", [3, 40])
def test_max_weights_holds_for_all_stored_models(strategy, limit):
    options = SEARCH | {"evaluations": 8, "epochs": 3, "strategy": strategy, "max_weights": limit}
    settings = {"members": 3, "plain": True}
    fitted = Forecaster("y", 3, settings=settings, **options).fit(make_seasonal_table())
    assert fitted.summary_["failures"] == 0
    assert max(model.genome.weight_count for model in fitted.run_.models.values()) <= limit
    assert fitted.train(make_seasonal_table()).summary_["weights"] <= limit


@pytest.mark.slow
def test_max_weights_small_limit_beats_linear_baseline():
    fitted = Forecaster("heat", max_weights=25, **SEARCH | {"epochs": None}).fit(
        make_plant_frame(1500)
    )
    linear = fitted.summary_["baselines"]["test"]["linear"]["mse"]["heat"]
    assert fitted.summary_["weights"] <= 25
    assert fitted.summary_["test"]["mse"]["heat"] < linear / 2


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "horizon", "seed"), [(300, 1, 0), (1000, 4, 1), (3000, 1, 2)])
def test_selection_random_walk_returns_last_value(rows, horizon, seed):
    columns = np.random.default_rng(seed).normal(size=(21, rows))
    table = pl.DataFrame({f"x{n}": x for n, x in enumerate(columns[1:])})
    fitted = Forecaster("y", horizon, **SEARCH).fit(table.with_columns(y=columns[0].cumsum()))
    assert compute_mse_ratio(fitted, "last_value") == pytest.approx(1)
    assert fitted.summary_["inputs"] == ["y"]
    assert "baseline (last value)" in fitted.run_.summary.selection_message


@pytest.mark.slow
def test_selection_sinusoids_match_linear_baseline():
    rows, rng = np.arange(2000), np.random.default_rng(0)
    table = pl.DataFrame({"y": np.sin(rows / 2.1) + np.sin(rows / 5.3) + rng.normal(0, 0.01, 2000)})
    assert compute_mse_ratio(Forecaster("y", 4, **SEARCH).fit(table), "linear") < 1.1


@pytest.mark.slow
def test_forecast_trend_extrapolates_beyond_training_range():
    table = pl.DataFrame({"y": np.arange(500) + np.random.default_rng(0).normal(size=500)})
    fitted = Forecaster("y", 6, **SEARCH).fit(table)
    assert fitted.predict(table)["y"].to_list() == pytest.approx(range(500, 506), abs=1.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "baseline"),
    [("last value", "last_value"), ("last season", "seasonal"), ("linear, all inputs", "linear")],
)
def test_baseline_genome_matches_baseline_error(name, baseline):
    dataset = prepare_dataset(make_seasonal_table(), ["y", "other"], 9)
    models = build_baseline_models(dataset.encoding, dataset.linear_graphs, dataset.linear_baseline)
    genomes = {model.name: model.genome for model in models}
    residuals = compute_residuals(dataset.encoding, genomes[name], dataset.validation)
    for target, score in compute_scores(
        dataset.encoding, dataset.validation.split, residuals
    ).items():
        expected = dataset.baseline_scores["validation"][baseline][target].mse_by_step
        assert score.mse_by_step == pytest.approx(expected, rel=1e-3)


def test_moving_average_inputs_match_reference_ewma():
    data = make_seasonal_table()
    dataset = prepare_dataset(data, "y")
    inputs = dict(zip(dataset.encoding.input_names, dataset.training.inputs, strict=True))
    deviation = (data["y"] - data["y"].ewm_mean(alpha=1 / 8, adjust=False)).to_numpy()
    deviation = deviation / np.sqrt(np.mean(deviation[:280] ** 2))
    expected = 1.3 * deviation / (1 + np.abs(deviation) / 6)
    assert inputs["y: lead over 8 rows"] == pytest.approx(expected, abs=1e-5)
    magnitudes = data["y"].diff().abs()
    mean_magnitude = magnitudes[:280].sum() / 280
    volatility = magnitudes.fill_null(mean_magnitude).ewm_mean(alpha=1 / 8, adjust=False).to_numpy()
    expected = 3 * (volatility - mean_magnitude) / (volatility + mean_magnitude)
    assert inputs["y: unrest over 8 rows"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_search_nonlinear_input_gets_most_pheromone():
    columns = np.random.default_rng(0).normal(size=(12, 3000))
    table = pl.DataFrame({f"x{n}": x for n, x in enumerate(columns[1:])})
    # The target depends on x5, but is uncorrelated with it.
    table = table.with_columns(y=(pl.col("x5").abs().shift(1) - 0.8 + 0.2 * columns[0]).cum_sum())
    options = Forecaster("y", **SEARCH | {"evaluations": 100}).parse_options()
    dataset = PreparedDataset.from_options(options, [table], [], [])
    strategy, problem, _ = build_search_components(dataset, options)
    scores = []
    Search(strategy, problem, options).run_search(lambda entry: scores.append(entry.score), 0)
    assert dataset.encoding.input_names[strategy.state.pheromone[:, 0].argmax()] == "x5: level"
    assert np.median(scores[-30:]) < 0.7 * np.median(scores[:15])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_selection_few_validation_rows_rejects_overfitted_networks(seed):
    walk = pl.DataFrame({"y": np.random.default_rng(seed).normal(size=120).cumsum()})
    fitted = Forecaster("y", evaluations=100, workers=2).fit(walk)
    assert fitted.run_.summary.model_origin == "last value"


def test_linear_baseline_slightly_over_limit_is_pruned():
    rows, noise = np.arange(600), np.random.default_rng(0).normal(0, 0.05, 600)
    sinusoid, options = (
        pl.DataFrame({"y": np.sin(rows / 1.7) + noise}),
        {"season": "none", "epochs": 1},
    )
    fitted = Forecaster("y", max_weights=30, evaluations=1, **options).fit(sinusoid)
    assert fitted.run_.summary.model_origin in (
        "linear, 32 lags, pruned",
        "linear, all inputs, pruned",
    )
    assert compute_mse_ratio(fitted, "linear") < 1.1


@pytest.mark.slow
@pytest.mark.parametrize("rows", [30, 60])
def test_selection_short_trend_beats_last_value(rows):
    table = pl.DataFrame({"y": 2 * np.arange(rows) + np.random.default_rng(0).normal(0, 0.5, rows)})
    assert compute_mse_ratio(Forecaster("y", **SEARCH).fit(table), "last_value") < 0.3


@pytest.mark.slow
def test_forecast_constant_run_repeats_last_value():
    fitted, rows = Forecaster("heat", 2, **SEARCH).fit(make_plant_frame()), pl.int_range(pl.len())
    heat = pl.when(rows.is_between(100, 119)).then(333).otherwise("heat")
    stuck = make_plant_frame(seed=1).with_columns(heat=heat)
    forecasts = fitted.predict(stuck, every_row=True)
    # The longest constant run in training is 1 row, so the limit is 5 rows.
    assert forecasts.filter(heat=333)["row"].unique().to_list() == list(range(106, 120))
    errors = forecasts.join(stuck.select("time", observed="heat"), on="time")
    assert fitted.evaluate(stuck)["errors"]["mse"]["heat"] == pytest.approx(
        ((errors["heat"] - errors["observed"]) ** 2).mean(), rel=1e-4
    )


def test_moving_average_inputs_decay_after_spike():
    dataset = prepare_dataset(make_plant_frame(), "heat")
    spiked = make_plant_frame().with_columns(make_plant_frame()["valve"].scatter(590, 1e4))
    differences = prepare_dataset(spiked, "heat").training.inputs - dataset.training.inputs
    remainder = differences[dataset.encoding.moving_average_mask, 599]
    assert 0 < np.abs(remainder).max() < 2


@pytest.mark.slow
def test_train_all_rows_growing_series_keeps_accuracy():
    rng, rows = np.random.default_rng(0), np.arange(150)
    growth = np.exp(rows / 60) * np.resize(rng.uniform(1, 2, 12), 150) * rng.normal(1, 0.01, 150)
    data = pl.DataFrame({"y": growth})
    fitted = Forecaster("y", 6, **SEARCH).fit(data)
    final = fitted.train(data, all_rows=True)
    before, after = (
        forecaster.evaluate(data)["errors"]["mse"]["y"] for forecaster in (fitted, final)
    )
    assert after < 1.02 * before
    assert final.run_.summary.model_origin == fitted.run_.summary.model_origin


@pytest.mark.slow
def test_selection_few_validation_rows_keeps_better_network():
    rng, level = np.random.default_rng(0), np.zeros(700)
    pump = np.repeat(rng.uniform(-2, 2, 70), 10)
    for row in range(1, 700):
        level[row] = 0.6 * level[row - 1] + abs(pump[row]) + rng.normal(0, 0.02)
    fitted = Forecaster("y", 25, known=["u"], evaluations=30, workers=2)
    fitted.fit(pl.DataFrame({"u": pump, "y": level}))
    assert not fitted.run_.summary.is_baseline
    assert compute_mse_ratio(fitted, "last_value") < 0.2


@pytest.mark.slow
def test_selection_white_noise_returns_mean():
    noise = pl.DataFrame({"y": np.random.default_rng(0).normal(50, 1, 400)})
    fitted = Forecaster("y", **SEARCH).fit(noise)
    assert (fitted.run_.summary.model_origin, fitted.summary_["weights"]) == (
        "linear, own level",
        2,
    )
    assert fitted.predict(noise)["y"].item() == pytest.approx(50, abs=0.3)
