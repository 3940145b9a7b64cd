"""No scored row is dated at or before a row that training or selection used."""

from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eciton import Forecaster
from eciton.tables.column_roles import ColumnRoles
from eciton.tables.read_options import ReadOptions
from eciton.timeseries.splits import read_and_split_tables

FIRST_DATE = date(2020, 1, 1)
NOISE = np.random.default_rng(0).normal(size=(5, 5000))


def make_series(name, start, length):
    """`y` is white noise of variance 25. It and the inputs, which identify a date, are shared."""
    days = slice(start, start + length)
    return pl.DataFrame(
        {
            "unique_id": name,
            "ds": [FIRST_DATE + timedelta(day) for day in range(start, start + length)],
            "y": 5 * NOISE[0, days],
            **{f"w{index}": NOISE[index, days] for index in range(1, 5)},
        }
    )


def make_panel(*spans):
    return pl.concat(make_series(f"s{index}", *span) for index, span in enumerate(spans))


def split_days(data, validation=(), test=(), horizon=1):
    """Return the day offsets of each role's rows, and the warnings."""
    sources = {"data": [data], "validation": validation, "test": test}
    splits, warnings = read_and_split_tables(ReadOptions(), sources, ColumnRoles(["y"]), horizon)
    first_day = (FIRST_DATE - date(1970, 1, 1)).days
    days = {
        role: split.timeline.panel.compute_seconds()[split.panel_row_mask] // 86_400 - first_day
        for role, split in splits.items()
    }
    return days, warnings


SPANS = st.lists(st.tuples(st.integers(0, 1500), st.integers(60, 200)), min_size=1, max_size=12)


@pytest.mark.slow
@given(SPANS, st.integers(1, 8), st.booleans())
def test_split_any_panel_partitions_rows_in_time_order(spans, horizon, has_test_file):
    data = make_panel(*spans)
    days, _ = split_days(
        data, test=[make_panel((2000, 50))] if has_test_file else [], horizon=horizon
    )
    assert list(days) == ["training", "validation", "test"]
    assert all(earlier.max() < later.min() for earlier, later in pairwise(days.values()))
    assert sum(map(len, days.values())) == len(data) + 50 * has_test_file


def test_split_aligned_panel_uses_70_15_15():
    days, warnings = split_days(make_panel(*[(0, 101)] * 3))
    assert [(split.min(), split.max()) for split in days.values()] == [(0, 69), (70, 84), (85, 100)]
    assert warnings == []


def test_split_unequal_series_keeps_whole_horizon():
    days, _ = split_days(make_panel((0, 200), *[(130, 70)] * 8), horizon=20)
    assert (days["validation"].min(), days["test"].min()) == (160, 180)


def test_split_numeric_time_index_shares_one_boundary():
    data = make_panel((0, 100), (60, 100)).with_columns(pl.col("ds").cast(int) - 18_262)
    splits, _ = read_and_split_tables(
        ReadOptions(), {"data": [data], "validation": [], "test": []}, ColumnRoles(["y"]), 1
    )
    assert (splits["training"].stops - splits["training"].starts).tolist() == [100, 40]


@pytest.mark.parametrize(
    ("test_span", "training_end", "test_start"),
    [((200, 100), 199, 200), ((0, 300), 199, 200), ((0, 200), 169, 170), ((100, 40), 133, 134)],
)
def test_split_test_file_is_scored_after_training_data(test_span, training_end, test_start):
    days, warnings = split_days(make_panel((0, 200)), test=[make_series("other", *test_span)])
    assert (days["validation"].max(), days["test"].min()) == (training_end, test_start)
    assert any("overlap" in warning for warning in warnings) == (test_span[0] < 200)


def test_split_three_concurrent_files_are_ordered():
    data, validation, test = (make_series(name, 0, 200) for name in "abc")
    days, _ = split_days(data, [validation], [test])
    ranges = [(split.min(), split.max()) for split in days.values()]
    assert ranges == [(0, 143), (144, 169), (170, 199)]


def test_split_concurrent_independent_series_stay_whole():
    unrelated = make_series("simulation", 0, 100).with_columns(y=NOISE[1, :100])
    days, warnings = split_days(make_panel((0, 200)), [unrelated])
    assert (len(days["training"]), len(days["validation"]), warnings) == (200, 100, [])


def test_split_test_file_duplicating_one_series_is_separated():
    data = make_panel(*[(0, 100)] * 50).with_columns(y=NOISE[2])
    days, _ = split_days(data, test=[data.head(100)])
    assert (days["validation"].max(), days["test"].min()) == (84, 85)


def test_split_early_disjoint_test_file_keeps_training_rows():
    data = pl.concat([make_series("a", 0, 100), make_series("a", 200, 900)])
    days, warnings = split_days(data, test=[make_series("a", 100, 100)])
    assert (len(days["training"]), len(days["test"])) == (850, 100)
    assert "dated before most training rows" in warnings[0]


@pytest.mark.parametrize("short_start", [0, 900])
def test_split_series_shorter_than_horizon_keep_boundaries(short_start):
    days, _ = split_days(make_panel((100, 200), *[(short_start, 10)] * 50), horizon=14)
    assert (days["validation"].min(), days["test"].min()) == (240, 270)


def test_split_missing_targets_keep_boundaries():
    longer = make_series("longer", 0, 900).with_columns(
        y=pl.when(pl.int_range(900) < 200).then("y")
    )
    days, _ = split_days(pl.concat([make_panel((0, 200)), longer]))
    assert (days["validation"].min(), days["test"].min()) == (140, 170)


def test_split_test_file_before_training_rows_warns():
    days, warnings = split_days(make_panel((300, 200)), test=[make_panel((0, 100))])
    assert len(days["test"]) == 100
    assert "test rows are dated before most training rows" in warnings[0]


@pytest.mark.slow
def test_fit_staggered_noise_scores_its_variance():
    data = make_panel(*((5 * index, 50) for index in range(20)))
    fitted = Forecaster("y", evaluations=30, workers=1).fit(data)
    test_variance = data.filter(pl.col("ds") >= data["ds"].sort()[850])["y"].var()
    assert fitted.summary_["test"]["mse"]["y"] > 0.9 * test_variance
    later = fitted.evaluate(make_series("later", 145, 2000))
    assert later["errors"]["mse"]["y"] < 30
    assert later["coverage"] > 80


@pytest.mark.slow
def test_fit_staggered_series_forecast_from_their_last_rows():
    wave = 20 + 5 * (pl.col("ds").cast(int) * 2 * np.pi / 7).sin()
    data = make_panel((0, 300), (1500, 300), (4000, 100)).with_columns(y=wave + pl.col("y") / 50)
    forecasts = Forecaster("y", 3, evaluations=3, workers=1).fit(data).predict(data)
    first_steps = forecasts.filter(step=1).select("y", ds=pl.col("time").dt.date())
    assert first_steps["ds"].to_list() == [FIRST_DATE + timedelta(n) for n in (300, 1800, 4100)]
    assert first_steps["y"].to_numpy() == pytest.approx(first_steps.select(wave)[:, 0], abs=0.5)


@pytest.mark.parametrize(("shared", "expected"), [(1, 10), (0, 1)])
def test_design_effect_correlated_series_returns_their_count(shared, expected):
    sources = {"data": [make_panel(*[(0, 1000)] * 10)], "validation": [], "test": []}
    split = read_and_split_tables(ReadOptions(), sources, ColumnRoles(["y"]), 1)[0]["training"]
    independent = np.random.default_rng(1).normal(size=len(split.origins))
    residuals = np.where(shared, split.compute_target_changes("y", 1), independent)
    assert split.compute_design_effect(residuals) == pytest.approx(expected, rel=0.15)
