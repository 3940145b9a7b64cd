"""`metric` decides what training and selection minimise."""

import numpy as np
import polars as pl
import pytest

from eciton import Forecaster, InputError
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.kernel.lanes import pack_lanes
from eciton.recurrent.kernel.losses import compute_losses
from eciton.recurrent.kernel.training import TrainerConfig, train_genome
from eciton.timeseries.baselines.ridge_solver import Regression, solve_regressions

SEARCH = {"evaluations": 15, "workers": 2}
SKEWED = np.random.default_rng(0).exponential(1, 4096)  # its median is ln 2, and its mean 1


@pytest.mark.parametrize(("is_absolute", "expected"), [(False, 1), (True, np.log(2))])
def test_kernel_trains_bias_to_mean_or_median(is_absolute, expected):
    targets, bounds = SKEWED[None].astype(np.float32), np.array([[0], [len(SKEWED)]])
    lanes = pack_lanes(0 * targets, targets, *bounds, 16)._replace(is_absolute=is_absolute)
    genome = Genome.from_linear_model(NetworkShape(1), 0, [0], [0], [0], [0])
    trained = train_genome(genome, lanes, lanes, TrainerConfig(40, 0.03, 0, 1)).genome
    errors = SKEWED - trained.parameters[0, 0]
    assert trained.parameters[0, 0] == pytest.approx(expected, abs=0.04)
    loss = np.abs(errors).mean() ** 2 if is_absolute else np.square(errors).mean()
    assert compute_losses(trained, lanes) == pytest.approx([loss], rel=1e-4)


@pytest.mark.parametrize("feature_count", [5, 80])
@pytest.mark.parametrize(("is_absolute", "intercept"), [(False, 1), (True, np.log(2))])
def test_regression_recovers_coefficients_with_missing_targets(
    feature_count, is_absolute, intercept
):
    rng = np.random.default_rng(1)
    features = np.vstack([rng.normal(size=(feature_count, len(SKEWED))), np.ones(len(SKEWED))])
    slopes = rng.normal(size=(2, feature_count))
    targets = (slopes @ features[:-1] + SKEWED).astype(np.float32)
    targets[1, ::5] = np.nan
    (fit,) = solve_regressions([Regression(features, targets)], is_absolute)
    assert fit[:, :-1] == pytest.approx(slopes, abs=0.07)
    assert fit[:, -1] == pytest.approx([intercept] * 2, abs=0.07)


@pytest.mark.slow
@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("metric", "expected"), [("mse", 1), ("mae", 0.69), ("mase", 0.69), ("pinball", 0.69)]
)
def test_point_forecast_is_mean_or_median(metric, expected, plain):
    table = pl.DataFrame({"y": SKEWED})
    fitted = Forecaster("y", 2, metric=metric, settings={"plain": plain}, **SEARCH).fit(table)
    forecasts = fitted.predict(table, every_row=True)
    assert forecasts["y"].median() == pytest.approx(expected, abs=0.08)
    assert ("y_q0.1" in forecasts.columns) == (metric == "pinball")


@pytest.mark.slow
@pytest.mark.parametrize("scale_range", [1, 1000])
def test_intermittent_demand_has_median_forecast_of_zero(scale_range):
    rng = np.random.default_rng(0)
    sizes = np.geomspace(1, scale_range, 30).round()[:, None] * rng.geometric(0.4, (30, 120))
    demand = sizes * (rng.random((30, 120)) < 0.2)
    table = pl.DataFrame({"id": np.repeat(np.arange(30), 120).astype(str), "y": demand.ravel()})
    fitted = Forecaster("y", 3, series="id", metric="mase", **SEARCH).fit(table)
    forecasts = fitted.predict(table).join(table.group_by(series="id").agg(pl.mean("y")), "series")
    assert (forecasts["y"] / forecasts["y_right"]).mean() < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "rmse"}, "'mse', 'mae', 'mase' or 'pinball'"),
        ({"quantiles": [0.5, 1]}, "1 is not between 0 and 1"),
        ({"quantiles": "0.1,90"}, "write 90% as 0.9"),
        ({"quantiles": [0]}, "0 is not between 0 and 1"),
    ],
)
def test_invalid_metric_or_quantile_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        Forecaster("y", **options).fit("absent.csv")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::eciton.DataWarning")
@pytest.mark.parametrize("seed", range(3))
def test_skewed_errors_of_median_do_not_count_as_level_shift(seed):
    rng = np.random.default_rng(seed)
    demand = (rng.random(1400) < 0.2) * (1.0 + rng.poisson(4, 1400))
    for values, max_median in ((demand, 0), (rng.lognormal(0, 1, 1400), 2)):
        table = pl.DataFrame({"y": values})
        fitted = Forecaster("y", metric="mae", evaluations=5, workers=1).fit(table[:400])
        assert (fitted.predict(table, every_row=True)["y"][400:] > max_median).mean() < 0.02
