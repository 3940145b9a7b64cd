"""`Forecaster.backtest`."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from eciton import Forecaster
from eciton.backtesting import refitting
from eciton.backtesting.state import WindowState
from eciton.tables.panel import read_panel
from tests.plant import QUICK_SEARCH_OPTIONS, make_plant_frame

pytestmark = pytest.mark.slow
START_TIME, HORIZON, ROW_COUNT = datetime(2026, 1, 1), 3, 150


def create_forecaster(target="heat", **options):
    return Forecaster(target, HORIZON, **QUICK_SEARCH_OPTIONS | options)


def make_panel(rng, series_count, is_staggered, has_gaps):
    frames = []
    for index in range(series_count):
        frame = make_plant_frame(ROW_COUNT, rng.integers(1000)).with_row_index("row")
        frame = frame.with_columns(
            unique_id=pl.lit(f"s{index}"),
            heat=(pl.col("heat") + 30 * (pl.col("row") % 6)) * 10**index,
            load=rng.normal(size=ROW_COUNT),
        )
        if is_staggered and index:
            frame = frame[[0, 40, 143][rng.integers(3)] : ROW_COUNT - int(rng.integers(6))]
        if has_gaps:
            frame = frame.filter(rng.random(len(frame)) > 0.04)
            is_missing = (rng.random(len(frame)) < 0.04) & (np.arange(len(frame)) < len(frame) - 1)
            frame = frame.with_columns(heat=pl.when(~pl.Series(is_missing)).then("heat"))
        frames.append(frame.with_columns(row=pl.int_range(pl.len())))
    return pl.concat(frames)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    series_count=st.integers(1, 4),
    is_staggered=st.booleans(),
    has_gaps=st.booleans(),
    has_dates=st.booleans(),
    known=st.sampled_from([(), ("valve",), ("valve", "mode")]),
    refit=st.booleans(),
    stride=st.integers(1, 4),
    window_index=st.integers(0, 1),
)
def test_rows_after_cutoff_never_change_its_window(
    seed, series_count, is_staggered, has_gaps, has_dates, known, refit, stride, window_index
):
    rng = np.random.default_rng(seed)
    frame = make_panel(rng, series_count, is_staggered, has_gaps)
    forecaster = create_forecaster(known=known, refit=refit, quantiles=[0.2, 0.5], seed=seed)
    unused = ["row"] if has_dates else ["row", "time"]
    expected = forecaster.backtest(frame.drop(unused), 3, stride)
    if has_dates:
        cutoff = datetime.fromisoformat(forecaster.backtest_summary_["cutoffs"][window_index])
        steps_after_cutoff = (pl.col("time") - cutoff).dt.total_hours()
        is_earlier = pl.col("cutoff") <= cutoff
    else:
        distance = HORIZON + (2 - window_index) * stride
        steps_after_cutoff = pl.col("row") - pl.col("row").max().over("unique_id") + distance
        is_earlier = pl.col("cutoff") <= pl.col("cutoff").max().over("series") - distance + HORIZON

    noise = pl.Series(rng.normal(size=len(frame)))
    replacements = {name: -40 * pl.col(name) * noise for name in ("heat", "valve", "load")}
    changed = frame.with_columns(
        pl.when(steps_after_cutoff > HORIZON * (name in known))
        .then(value)
        .otherwise(name)
        .alias(name)
        for name, value in (replacements | {"mode": pl.lit("off")}).items()
    )
    actual = forecaster.backtest(changed.drop(unused), 3, stride)

    expected, actual = expected.drop("heat_observed"), actual.drop("heat_observed")
    assert len(expected.filter(is_earlier)) >= HORIZON
    assert_frame_equal(actual.filter(is_earlier), expected.filter(is_earlier), check_exact=True)
    assert not actual.equals(expected)


@pytest.mark.parametrize("refit", [True, False])
def test_window_equals_predict_from_its_cutoff(monkeypatch, refit):
    calls, add_windows = [], refitting.BacktestForecasts.add_windows

    def record_model(self, windows, model, *arguments):
        calls.extend(model for _ in windows)
        add_windows(self, windows, model, *arguments)

    monkeypatch.setattr(refitting.BacktestForecasts, "add_windows", record_model)
    frame = make_panel(np.random.default_rng(0), 2, False, False).drop("row")
    forecasts = create_forecaster(known=["valve"], refit=refit).backtest(frame, 2)
    assert (calls[0] is not calls[1]) == refit
    for model, cutoff in zip(calls, forecasts["cutoff"].unique().sort(), strict=True):
        history, future = (
            read_panel([frame.filter(condition)], model.read_options)
            for condition in (pl.col("time") <= cutoff, pl.col("time") > cutoff)
        )
        expected = model.compute_forecasts(history, False, future)[0].drop("row")
        assert_frame_equal(forecasts.filter(cutoff=cutoff).select(expected.columns), expected)


def test_scores_match_table_for_several_targets_and_keys():
    frame = make_panel(np.random.default_rng(1), 3, True, True).drop("row")
    frame = frame.rename({"unique_id": "site"}).with_columns(cutoff=pl.lit("x"))
    forecaster = create_forecaster(["heat", "load"], series=["site", "cutoff"])
    forecasts, summary = forecaster.backtest(frame, 4, 2), forecaster.backtest_summary_
    assert forecasts.columns[:6] == ["series", "site", "cutoff_key", "cutoff", "step", "time"]
    assert forecasts.equals(forecasts.sort("series", "cutoff", "step"))
    joined = forecasts.join(frame, ["site", "time"], "left")
    for target in ("heat", "load"):
        assert joined[f"{target}_observed"].equals(joined[f"{target}_right"])
        observed = pl.col(f"{target}_observed")
        mae = (pl.col(target) - observed).abs().mean().alias("mae")
        coverage = 100 * observed.is_between(f"{target}_lo", f"{target}_hi").mean()
        assert summary["errors"]["mae"][target] == pytest.approx(forecasts.select(mae).item())
        for key, groups in (("cutoff", summary["by_window"]), ("step", summary["by_step"])):
            expected = forecasts.group_by(key).agg(mae, coverage).sort(key).drop(key)
            actual = [(item["errors"]["mae"][target], item["coverage"][target]) for item in groups]
            np.testing.assert_allclose(actual, expected.to_numpy())


def test_pandas_input_without_time_index_gives_row_numbers():
    forecaster = create_forecaster()
    forecasts = forecaster.backtest(make_plant_frame(100).drop("time").to_pandas(), windows=2)
    assert isinstance(forecasts, pd.DataFrame)
    assert forecasts["cutoff"].tolist() == [93] * 3 + [96] * 3
    assert forecasts["time"].tolist() == [*range(94, 100)]
    assert not forecaster.__sklearn_is_fitted__()


def test_resampled_windows_hold_interval_means():
    frame = make_plant_frame(401)  # an interval is labelled with its end
    forecasts = create_forecaster(resample="2h").backtest(frame, 1)
    assert forecasts["cutoff"][0] == START_TIME + timedelta(hours=394)
    means = frame["heat"][-6:].to_numpy().reshape(3, 2).mean(axis=1)
    np.testing.assert_allclose(forecasts["heat_observed"], means)


def test_interrupt_forecasts_remaining_windows_with_latest_model(tmp_path):
    def interrupt_third_window(state):
        if isinstance(state, WindowState) and state.window_index == 2:
            raise KeyboardInterrupt

    forecaster, frame = create_forecaster(), make_plant_frame(200)
    expected = forecaster.backtest(frame, 4)
    actual = forecaster.backtest(frame, 4, out=tmp_path, watch=interrupt_third_window)
    summary = forecaster.backtest_summary_
    assert (summary["interrupted"], summary["refit_count"]) == (True, 2)
    assert_frame_equal(actual[: 2 * HORIZON], expected[: 2 * HORIZON])
    assert actual["heat"].count() == 4 * HORIZON
    assert "was interrupted" in (tmp_path / "report.html").read_text()


def test_failed_write_leaves_no_directory(tmp_path, monkeypatch):
    def raise_interrupt(backtest):
        raise KeyboardInterrupt

    monkeypatch.setattr("eciton.reports.backtest_page.render_backtest_page", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        create_forecaster().backtest(make_plant_frame(100), 1, out=tmp_path / "result")
    assert list(tmp_path.iterdir()) == []
