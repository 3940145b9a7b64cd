"""Folds, early origins and the trend baseline: what short series and panels need."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eciton import Forecaster, InputError
from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.folds import iterate_earlier_folds
from tests.plant import QUICK_SEARCH_OPTIONS


def make_panel(lengths, seed=0):
    """Return monthly series that end on the same date."""
    rng, months = np.random.default_rng(seed), max(lengths)
    dates = pl.date_range(date(2000, 1, 1), date(2100, 1, 1), "1mo", eager=True)[:months]
    return pl.concat(
        pl.DataFrame({"unique_id": f"s{n}", "ds": dates[-size:], "y": rng.normal(50, 5, size)})
        for n, size in enumerate(lengths)
    )


def prepare_dataset(table, horizon=1, validation=()):
    options = Forecaster("y", horizon).parse_options()
    return PreparedDataset.from_options(options, [table], validation, [])


def find_target_rows(encoded):
    """Return the timeline row of every target that `encoded` trains on or scores."""
    steps, indices = np.nonzero(~np.isnan(encoded.targets))
    return encoded.split.origins[indices] + steps + 1


@pytest.mark.parametrize(("rows", "expected"), [(100, 2), (1200, 1), (3000, 0)])
def test_earlier_fold_count_falls_with_row_count(rows, expected):
    table = pl.DataFrame({"y": np.random.default_rng(0).normal(size=rows)})
    assert len([*iterate_earlier_folds(prepare_dataset(table))]) == expected


def test_validation_table_is_the_only_fold():
    first, second = (pl.DataFrame({"y": y}) for y in np.random.default_rng(0).normal(size=(2, 50)))
    assert not [*iterate_earlier_folds(prepare_dataset(first, validation=[second]))]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(30, 70), min_size=1, max_size=4), st.integers(1, 12))
def test_held_out_targets_are_dated_after_training_targets(lengths, horizon):
    dataset = prepare_dataset(make_panel(lengths), horizon)
    seconds = dataset.training.split.timeline.panel.compute_seconds()
    folds = [(fold.training.splits[0], fold.held_out) for fold in iterate_earlier_folds(dataset)]
    validation, test = dataset.held_out.values()
    assert folds
    for earlier, later in [*folds, (dataset.training, validation), (validation, test)]:
        assert seconds[find_target_rows(earlier)].max() < seconds[find_target_rows(later)].min()
        assert (~np.isnan(later.targets)).any(axis=1).all()
    assert all(dataset.training.split.row_mask[find_target_rows(rows)].all() for _, rows in folds)


def test_panel_shorter_than_four_horizons_is_forecast_and_scored():
    table = make_panel([39] * 30)
    fitted = Forecaster("y", 12, refit=False, **QUICK_SEARCH_OPTIONS).fit(table)
    assert any("fewer steps than the horizon" in note for note in fitted.summary_["notes"])
    forecasts = fitted.predict(table, every_row=True).filter(pl.col("row") + pl.col("step") >= 33)
    observed = table.select(series="unique_id", time=pl.col("ds").cast(pl.Datetime), observed="y")
    scored = forecasts.join(observed, on=["series", "time"])
    assert scored.height == 30 * 6 * 12
    mse = ((scored["y"] - scored["observed"]) ** 2).mean()
    assert fitted.summary_["test"]["mse"]["y"] == pytest.approx(mse, rel=1e-4)


def test_training_rows_shorter_than_horizon_are_rejected():
    with pytest.raises(InputError, match="too few rows for a horizon of 12"):
        Forecaster("y", 12, **QUICK_SEARCH_OPTIONS).fit(make_panel([16]))


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [1, 6])
@pytest.mark.parametrize("seed", range(5))
def test_trend_of_25_rows_is_extrapolated(seed, horizon):
    y = 100 + 2 * np.arange(25) + np.random.default_rng(seed).normal(0, 1.5, 25)
    table = pl.DataFrame({"y": y})
    fitted = Forecaster("y", horizon, evaluations=15, workers=1).fit(table)
    assert fitted.run_.summary.model_origin != "last value"
    assert fitted.predict(table)["y"][-1] == pytest.approx(148 + 2 * horizon, abs=3 + horizon / 4)


def test_trend_baseline_is_rare_on_random_walks():
    walks = np.random.default_rng(0).normal(size=(60, 40)).cumsum(axis=1)
    trends = [prepare_dataset(pl.DataFrame({"y": walk})).trend for walk in walks]
    assert sum(trend is not None for trend in trends) <= 3
