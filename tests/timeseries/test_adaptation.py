"""Intervals, quantiles and corrections of fixed linear networks on simulated series."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eciton.api.exporting import export_forecaster
from eciton.api.streaming import Stream
from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.intervals.calibration import FittedFold, calibrate_model
from eciton.forecasting.options import ForecastOptions
from eciton.recurrent.genome import Genome
from eciton.tables.panel import read_panel
from eciton.timeseries.intervals import NO_SHIFT_THRESHOLD
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.objective import format_quantile_suffix
from tests.codegen.plants import Case
from tests.codegen.runners import RUNNERS

QUANTILES = 0.01, 0.1, 0.4, 0.5, 0.6, 0.9, 0.99
ROW = pl.int_range(pl.len())


def fit_linear_model(data, horizon=1, build_genome=None, **overrides):
    """Calibrate a least squares fit on the levels and the future values of all columns."""
    values = {"target": "y", "horizon": horizon, "season": "none"} | overrides
    options = ForecastOptions.parse_values(values)
    dataset = PreparedDataset.from_options(options, [data], [], [], trends=False)
    encoding, training = dataset.encoding, dataset.training
    nodes = np.flatnonzero(np.isin(encoding.input_roles, ["level", "future", "category"]))
    design = np.vstack([np.ones(training.inputs.shape[1]), training.inputs[nodes]])
    is_complete = ~np.isnan(training.targets).any(axis=0)
    solution = np.linalg.lstsq(
        design[:, training.split.origins[is_complete]].T, training.targets[:, is_complete].T
    )[0]
    sources, outputs = np.meshgrid(nodes, np.arange(horizon), indexing="ij")
    edges = sources.ravel(), outputs.ravel(), np.zeros(sources.size), solution[1:].ravel()
    genome = Genome.from_linear_model(encoding.shape, solution[0], *edges)
    fold = FittedFold(
        encoding, build_genome(genome) if build_genome else genome, dataset.validation
    )
    return calibrate_model([fold], options, 1, 4), dataset


def predict_every_row(model, data):
    """Return the forecasts from every row, with the column `observed`."""
    table, _ = model.compute_forecasts(read_panel([data], model.read_options), every_row=True)
    observed = data["y"].extend_constant(None, model.encoding.horizon)
    return table.with_columns(observed=observed.gather(table["row"] + table["step"]))


def compute_coverage(table):
    return table.select(pl.col("observed").is_between("y_lo", "y_hi").mean()).item()


def compute_mse(table):
    return ((table["y"] - table["observed"]) ** 2).mean()


def update_calibration(model, **update):
    targets = {"y": model.calibration.targets["y"].model_copy(update=update)}
    calibration = model.calibration.model_copy(update={"targets": targets})
    return model.model_copy(update={"calibration": calibration})


def simulate_autoregression(coefficient=0.0, row_count=2000, seed=0):
    values = np.random.default_rng(seed).normal(size=row_count)
    for row in range(1, row_count):
        values[row] += coefficient * values[row - 1]
    return pl.DataFrame({"y": values})


def simulate_leading_input(row_count=1500, seed=0, lag=1):
    x, noise = np.random.default_rng(seed).normal(size=(2, row_count))
    return pl.DataFrame({"x": x, "y": 5 * np.roll(x, lag) + 0.1 * noise})


def simulate_demand(kind, row_count=1500, seed=0):
    rng = np.random.default_rng(seed)
    values = {
        "counts": rng.poisson(2, row_count),
        "intermittent counts": rng.poisson(3, row_count) * (rng.random(row_count) < 0.2),
        "intermittent": rng.gamma(4, 12, row_count) * (rng.random(row_count) < 0.2),
        "skewed": rng.exponential(1, row_count) - 5,
    }
    return pl.DataFrame({"y": values[kind].astype(float)})


@pytest.mark.parametrize("coefficient", [0, 0.6])
@pytest.mark.parametrize("shift", [-40, 8, 20])
def test_level_shift_moves_forecast_to_new_level(coefficient, shift):
    model, _ = fit_linear_model(simulate_autoregression(coefficient), horizon=4)
    data = simulate_autoregression(coefficient, 400, 1).select(pl.col("y") + shift * (ROW >= 200))
    table = predict_every_row(model, data).filter(pl.col("row") >= 210)
    assert table.filter(step=1)["y"].mean() == pytest.approx(shift, abs=0.5)
    assert table.filter(step=4)["y"].mean() == pytest.approx(shift, rel=0.2)
    assert compute_coverage(table) > 0.85


def test_level_shift_correction_ends_after_return():
    model, _ = fit_linear_model(simulate_autoregression())
    stationary = simulate_autoregression(0, 400, 1)
    data = stationary.select(pl.col("y") + 20 * ROW.is_between(100, 200))
    actual, expected = (predict_every_row(model, frame)["y"][230:] for frame in (data, stationary))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("spike", [0, 50])
def test_shift_correction_does_not_raise_error_of_stationary_series(spike):
    model, _ = fit_linear_model(simulate_autoregression(0.3), horizon=3)
    assert model.calibration.targets["y"].shift_threshold == 10
    data = simulate_autoregression(0.3, 10_000, 1).select(pl.col("y") + spike * (ROW % 97 == 50))
    uncorrected = update_calibration(model, shift_threshold=NO_SHIFT_THRESHOLD)
    actual, expected = (compute_mse(predict_every_row(m, data)) for m in (model, uncorrected))
    assert actual < 1.005 * expected


def test_shift_correction_respects_bounds():
    model, _ = fit_linear_model(simulate_autoregression(), bounds=(-6, 6))
    data = simulate_autoregression(0, 200, 1).select(pl.col("y") + 20 * (ROW >= 100))
    table = predict_every_row(model, data)
    assert table["y"][-1] == table["y"].max() == table["y_hi"].max() == 6


def test_intervals_widen_after_regime_change():
    model, _ = fit_linear_model(simulate_leading_input())
    data = simulate_leading_input(600, 1).with_columns(pl.col("y") * (1 - 2 * (ROW >= 200)))
    assert 0.85 < compute_coverage(predict_every_row(model, data)[205:]) < 0.96


def test_missing_input_widens_interval_at_once():
    model, _ = fit_linear_model(simulate_leading_input())
    data = simulate_leading_input(2000, 1).with_columns(pl.when(ROW % 10 < 9).then("x"))
    table = predict_every_row(model, data).with_columns(width=pl.col("y_hi") - pl.col("y_lo"))
    missing, present = table.filter(ROW % 10 == 9), table.filter(ROW % 10 < 9)
    assert missing["width"].min() > 20 * present["width"].median()
    assert 0.8 < compute_coverage(missing) < 0.97
    assert 0.85 < compute_coverage(present) < 0.95


def test_long_missing_input_keeps_coverage():
    model, _ = fit_linear_model(simulate_leading_input())
    data = simulate_leading_input(1000, 1).with_columns(pl.when(ROW < 200).then("x"))
    assert 0.85 < compute_coverage(predict_every_row(model, data)[200:]) < 0.96


def test_missing_input_does_not_multiply_errors_of_level_shift():
    model, _ = fit_linear_model(simulate_leading_input())
    data = simulate_leading_input(103, 1)
    data = data.with_columns(pl.when(ROW < 102).then("x"), pl.col("y") + 20 * (ROW >= 100))
    table = predict_every_row(model, data)
    assert (table["y_hi"] - table["y_lo"])[-1] < 100


def test_step_1_errors_do_not_multiply_unpredictable_steps():
    model, _ = fit_linear_model(simulate_leading_input(), horizon=2)
    data = simulate_leading_input(300, 1).with_columns(pl.col("y") * (1 - 2 * (ROW >= 100)))
    table = predict_every_row(model, data).filter(step=2)
    assert (table["y_hi"] - table["y_lo"])[150:].median() < 120


def test_missing_known_value_widens_only_its_step():
    model, _ = fit_linear_model(simulate_leading_input(lag=0), horizon=3, known=["x"])
    data = simulate_leading_input(100, 1, lag=0).with_columns(pl.when(ROW != 52).then("x"))
    table = predict_every_row(model, data).filter(row=50)
    first, second, third = table["y_hi"] - table["y_lo"]
    assert second > 20 * max(first, third)


def test_irrelevant_input_has_no_sensitivity():
    data = simulate_leading_input().with_columns(z=simulate_autoregression(0, 1500, 5)["y"])
    sensitivities = fit_linear_model(data)[0].calibration.targets["y"].sensitivities
    assert [sensitivity.column for sensitivity in sensitivities] == ["x"]


def test_skewed_errors_give_asymmetric_calibrated_quantiles():
    model, _ = fit_linear_model(simulate_demand("skewed", 6000), quantiles=QUANTILES)
    table = predict_every_row(model, simulate_demand("skewed", 4000, 1))
    for quantile in QUANTILES:
        is_below = table["observed"] <= table["y" + format_quantile_suffix(quantile)]
        assert is_below.mean() == pytest.approx(quantile, abs=0.05)
    assert (table["y_hi"] - table["y"]).mean() > 1.5 * (table["y"] - table["y_lo"]).mean()


@pytest.mark.parametrize("metric", ["mse", "mae"])
@pytest.mark.parametrize("kind", ["intermittent", "intermittent counts"])
def test_intermittent_quantiles_are_zero(kind, metric):
    model, _ = fit_linear_model(simulate_demand(kind), quantiles=QUANTILES, metric=metric)
    table = predict_every_row(model, simulate_demand(kind, 500, 1))[30:]
    assert (table["y_q0.6"] == 0).all()
    assert table["y_q0.01"].min() == table["y_lo"].min() == 0
    assert (table["y_q0.9"] > 0).mean() > 0.7


def test_low_count_quantiles_are_rounded():
    model, _ = fit_linear_model(simulate_demand("counts"), quantiles=QUANTILES)
    table = predict_every_row(model, simulate_demand("counts", 500, 1))
    assert (table.select("y_q0.4", "y_q0.5", "y_q0.6").to_numpy() % 1 == 0).mean() > 0.95


def test_exact_fit_interval_adapts_to_later_errors():
    x = np.tile([0.0, 1, 3, -2, 1], 60)
    data = pl.DataFrame({"x": x, "y": np.roll(x, 1)})
    noisy = data.with_columns(pl.col("y") + simulate_autoregression(0, 300)["y"])
    assert compute_coverage(predict_every_row(fit_linear_model(data)[0], noisy)[20:]) > 0.8


@pytest.mark.slow
@given(
    kind=st.sampled_from(["counts", "intermittent counts", "intermittent", "skewed"]),
    metric=st.sampled_from(["mse", "mae"]),
    level=st.sampled_from([50, 80, 99]),
    row_count=st.sampled_from([40, 300]),
    seed=st.integers(0, 100),
)
@settings(max_examples=15)
def test_quantiles_and_bounds_never_cross(kind, metric, level, row_count, seed):
    data = simulate_demand(kind, row_count, seed).select(pl.col("y") + (ROW == 3))
    model, _ = fit_linear_model(data, 3, quantiles=QUANTILES, metric=metric, level=level)
    query = data.select(pl.when(ROW % 7 != 5).then(pl.col("y") - 9 * (ROW > 25) * (seed % 2)))
    table = predict_every_row(model, query)
    columns = [(quantile, "y" + format_quantile_suffix(quantile)) for quantile in QUANTILES]
    columns += [((100 - level) / 200, "y_lo"), ((100 + level) / 200, "y_hi")]
    assert np.diff(table.select(name for _, name in sorted(columns)).to_numpy()).min() >= -1e-12
    assert table["y"].is_between(table["y_lo"], table["y_hi"]).all()
    assert metric == "mse" or table["y"].equals(table["y_q0.5"])


@pytest.fixture(scope="module")
def disturbed():
    """A model with quantiles, and data with a level shift and missing values."""
    model, _ = fit_linear_model(simulate_leading_input(), 2, quantiles=[0.2, 0.7])
    return model, simulate_leading_input(200, 1).select(
        pl.when(ROW % 31 > 2).then("x"), pl.when(ROW % 23 != 9).then(pl.col("y") + 9 * (ROW > 90))
    )


@given(row_count=st.integers(3, 199))
def test_forecasts_do_not_depend_on_later_rows(disturbed, row_count):
    model, data = disturbed
    expected = predict_every_row(model, data)[: 2 * row_count, -6:-1].to_numpy()
    head = read_panel([data[: row_count + 1]], model.read_options)
    actual = model.compute_forecasts(head, every_row=True)[0][:-2, -5:].to_numpy()
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_last_row_and_stored_model_give_same_forecasts(disturbed):
    model, data = disturbed
    stored = ForecastModel.model_validate_json(model.model_dump_json())
    actual, _ = stored.compute_forecasts(read_panel([data], model.read_options), every_row=False)
    assert actual.equals(predict_every_row(model, data)[-2:].drop("observed"))


@given(exponent=st.integers(-20, 20))
@settings(max_examples=6)
def test_forecasts_scale_with_target(disturbed, exponent):
    (model, data), factor = disturbed, 2.0**exponent
    scaled_target = pl.col("y") * factor
    training = simulate_leading_input().with_columns(scaled_target)
    scaled_model, _ = fit_linear_model(training, 2, quantiles=[0.2, 0.7])
    actual = predict_every_row(scaled_model, data.with_columns(scaled_target))[:, -6:-1]
    expected = predict_every_row(model, data)[:, -6:-1]
    np.testing.assert_allclose(actual.to_numpy() / factor, expected.to_numpy(), atol=1e-4)


def test_stream_forecast_unpacks_and_has_quantiles(disturbed):
    (forecast, _) = Stream(disturbed[0]).step({"x": 1, "y": 0})["y"]
    value, lo, hi = forecast
    assert lo < forecast.quantiles[0.2] < value < forecast.quantiles[0.7] < hi


def test_python_export_names_quantile_columns_like_predict(disturbed, tmp_path):
    model, data = disturbed
    data[:3].write_csv(tmp_path / "data.csv")
    (path,) = export_forecaster(model, "python", tmp_path)
    output = subprocess.check_output([sys.executable, path, tmp_path / "data.csv"])
    assert pl.read_csv(output).columns == predict_every_row(model, data).columns[:-1]


def test_overflowed_network_gives_large_finite_forecasts():
    def overflow_weights(genome):
        return replace(genome, weights=np.full_like(genome.weights, np.inf))

    data = simulate_demand("intermittent counts", 300)
    model, dataset = fit_linear_model(data, 2, overflow_weights, metric="mae", bounds=(0, 9))
    (forecast,) = model.forecast_split(dataset.validation)
    assert (forecast.points == 1e30).all()
    assert np.isfinite([forecast.compute_lower(), forecast.compute_upper()]).all()


@pytest.mark.slow
def test_calibration_samples_long_split():
    model, _ = fit_linear_model(simulate_autoregression(0.5, 250_000), 2)
    coverage = compute_coverage(predict_every_row(model, simulate_autoregression(0.5, 10_000, 1)))
    assert coverage == pytest.approx(0.9, abs=0.01)


@pytest.fixture(scope="module", params=["shifted", "exact", "intermittent"])
def export_case(request, tmp_path_factory):
    """A file with a level shift, short and long gaps, and missing inputs, known ones included."""
    x, price, noise = np.random.default_rng(0).normal(size=(3, 900))
    y = 30 + 3 * np.roll(x, 1) + price + noise * (request.param != "exact")
    if request.param == "intermittent":
        y = (y - 30).clip(0).round()
    data = pl.DataFrame({"time": np.arange(900).astype("M8[D]"), "x": x, "price": price, "y": y})
    metric = "pinball" if request.param == "intermittent" else "mse"
    model, _ = fit_linear_model(data, 3, known=["price"], quantiles=QUANTILES, metric=metric)
    model = update_calibration(model, level_weight=0.5, is_intermittent=metric == "pinball")
    calibration = model.calibration.targets["y"]
    assert {entry.column for entry in calibration.sensitivities} == {"x", "price"}
    assert calibration.is_count == (metric == "pinball")
    query = data[:400].with_columns(
        pl.when(~ROW.is_between(60, 90) & (ROW != 250)).then("x"),
        pl.when(ROW % 41 > 3).then("price"),
        pl.when(ROW % 37 != 20).then(pl.col("y") + 25 * (ROW > 150)),
    )
    path = tmp_path_factory.mktemp("adaptation") / "query.csv"
    query.filter(~ROW.is_between(200, 204) & ~ROW.is_between(300, 330)).write_csv(path)
    table, _ = model.compute_forecasts(read_panel([path], model.read_options), every_row=True)
    assert table.filter(step=1)["y"][-40:].mean() == pytest.approx(query["y"][-40:].mean(), abs=2)
    return Case(model, path)


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNNERS)
def test_exports_adapt_like_predict(export_case, run, tmp_path):
    export_case.assert_matched_by(list(run(export_case, tmp_path)))
