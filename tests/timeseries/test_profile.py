"""Seasonal profiles, and the seasons that only a whole panel reveals."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eciton import Forecaster
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from eciton.timeseries.features.profile import ProfileFeature
from eciton.timeseries.features.season import find_period, find_pooled_periods
from eciton.timeseries.timeline import Timeline


def make_monthly_panel(values):
    dates = pl.date_range(date(2000, 1, 1), date(2100, 1, 1), "1mo", eager=True)[: values.shape[1]]
    return pl.concat(
        pl.DataFrame({"unique_id": f"s{n}", "ds": dates, "y": y}) for n, y in enumerate(values)
    )


def read_split(table):
    return Timeline(read_panel([table], ReadOptions())).select_split()


def encode_profile(values, period, steps):
    """Return the inputs by name, in the units of `values`."""
    feature = ProfileFeature(name="y", period=period, steps=steps, scale=100, relative=False)
    inputs = np.ones((feature.input_count, values.size), np.float32)
    feature.encode_inputs(read_split(make_monthly_panel(np.atleast_2d(values))), inputs)
    names = (name.partition("'s ")[2] for name, _ in feature.input_descriptors)
    return dict(zip(names, inputs * np.array([1, *feature.input_scales])[:, None], strict=True))


def test_profile_of_exact_season_gives_its_changes_and_drift():
    season = np.resize([3.0, -1, 4, -6], 200)
    inputs = encode_profile(season + 0.5 * np.arange(200), 4, 3)
    assert not inputs["change to +2"][:4].any()
    assert inputs["change to +2"][4:-2] == pytest.approx(season[6:] - season[4:-2], abs=1e-4)
    assert inputs["drift"][4:] == pytest.approx(2, abs=1e-4)
    assert inputs["reliability"][-1] > 0.9


def test_profile_of_random_walk_is_unreliable():
    walk = np.random.default_rng(0).normal(size=600).cumsum()
    assert encode_profile(walk, 12, 1)["reliability"][100:].mean() < 0.3


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(2, 12), st.integers(5, 55), st.integers(0, 1000))
def test_profile_reads_neither_later_rows_nor_other_series(period, row_count, seed):
    values = np.random.default_rng(seed).normal(size=(2, 60))
    together = encode_profile(values, period, period)
    for name, alone in encode_profile(values[1, :row_count], period, period).items():
        assert alone == pytest.approx(together[name][60 : 60 + row_count], abs=1e-5)


@pytest.mark.parametrize(("seasonal_count", "expected"), [(0, []), (25, [12])])
def test_pooled_periods_find_season_of_some_series(seasonal_count, expected):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 72)).cumsum(axis=1)
    values[:seasonal_count] += np.tile(rng.normal(0, 1.2, (seasonal_count, 12)), 6)
    split = read_split(make_monthly_panel(values))
    assert find_period(split, "y") is None
    assert find_pooled_periods(split, "y") == expected


@pytest.mark.slow
def test_noisy_season_is_averaged_over_many_seasons():
    rng = np.random.default_rng(0)
    values = np.tile(rng.normal(0, 2, (40, 12)), 10) + rng.normal(size=(40, 120))
    forecaster = Forecaster("y", 6, evaluations=2).fit(make_monthly_panel(values))
    # The noise has a variance of 1, so one earlier season leaves at least 1.8.
    assert forecaster.summary_["test"]["mse"]["y"] < 1.45
