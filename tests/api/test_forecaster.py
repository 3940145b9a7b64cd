import json
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import eciton
from eciton import Forecaster, InputError
from tests.plant import QUICK_SEARCH_OPTIONS, make_plant_frame

DATA = make_plant_frame()
ROW = pl.int_range(pl.len())
ignore_data_warnings = pytest.mark.filterwarnings("ignore::eciton.DataWarning")


@pytest.fixture(scope="module")
def fitted():
    return Forecaster(["heat", "valve"], 3, refit=False, **QUICK_SEARCH_OPTIONS).fit(DATA)


def fit_quickly(data, target="heat", horizon=1, validation=None, test=None, **options):
    return Forecaster(target, horizon, **QUICK_SEARCH_OPTIONS | options).fit(
        data, validation=validation, test=test
    )


@pytest.mark.slow
def test_fit_nonlinear_system_beats_linear_baseline():
    summary = Forecaster("heat", evaluations=10, workers=2).fit(make_plant_frame(3000)).summary_
    baselines = summary["baselines"]["test"]
    assert summary["test"]["mse"]["heat"] < 0.1 * baselines["linear"]["mse"]["heat"]
    assert baselines["linear"]["mse"]["heat"] < baselines["last_value"]["mse"]["heat"]
    assert "below that of a linear model" in summary["verdicts"]["heat"]


@pytest.mark.slow
def test_summary_random_walk_reports_no_improvement():
    """On a random walk, chance alone exceeds two standard errors about one time in thirty."""
    walks = np.random.default_rng(0).normal(size=(20, 1000)).cumsum(axis=1)
    verdicts = [fit_quickly(pl.DataFrame({"y": y}), "y").summary_["verdicts"]["y"] for y in walks]
    assert sum("no better than repeating the last value" in verdict for verdict in verdicts) >= 18


@pytest.mark.slow
def test_linear_baseline_solves_linear_system():
    force = np.random.default_rng(0).uniform(size=1500)
    data = pl.DataFrame({"force": force, "y": np.convolve(force, [0, 0, 2, -1])[:1500]})
    data = data.with_columns(pl.when(ROW % 200 != 50).then("y"))
    baselines = fit_quickly(data, "y").summary_["baselines"]["test"]
    assert baselines["linear"]["mse"]["y"] < 0.02 * baselines["last_value"]["mse"]["y"]


def test_predict_returns_expected_columns_and_timestamps(fitted):
    table = fitted.predict(DATA)
    value_columns = [f"{name}{end}" for name in ("heat", "valve") for end in ("", "_lo", "_hi")]
    assert table.columns == ["series", "row", "step", "time", *value_columns]
    assert table.select("row", "step").rows() == [(599, 1), (599, 2), (599, 3)]
    assert table["time"].to_list() == [DATA["time"][-1] + timedelta(hours=h) for h in (1, 2, 3)]
    assert_frame_equal(table, fitted.predict(DATA, every_row=True).tail(3))


def test_summary_scores_match_predictions(fitted):
    table = fitted.predict(DATA, every_row=True).with_columns(
        target_row=pl.col("row") + pl.col("step")
    )
    for role, start, stop in (("validation", 420, 510), ("test", 510, 600)):
        split = table.filter(pl.col("row") >= start - 1, pl.col("target_row") < stop)
        for target in ("heat", "valve"):
            observed = DATA[target].gather(split["target_row"])
            last_value_errors = fitted.summary_["baselines"][role]["last_value"]
            for errors, residuals in (
                (fitted.summary_[role], split[target] - observed),
                (last_value_errors, DATA[target].gather(split["row"]) - observed),
            ):
                assert errors["mse"][target] == pytest.approx((residuals**2).mean(), 1e-5)
                assert errors["mae"][target] == pytest.approx(residuals.abs().mean(), 1e-5)
    assert fitted.summary_["trained_until"] == [
        {"series": "frame", "row": 419, "time": "2026-01-18T11:00:00"}
    ]


@pytest.mark.slow
def test_intervals_new_data_reach_nominal_coverage():
    new_data = make_plant_frame(3000, seed=9)
    table = fit_quickly(make_plant_frame(3000), level=80).predict(new_data, every_row=True).head(-1)
    is_covered = new_data["heat"][1:].is_between(table["heat_lo"], table["heat_hi"])
    assert is_covered.mean() == pytest.approx(0.8, abs=0.04)
    summary = fit_quickly(
        make_plant_frame(3000), validation=make_plant_frame(500, 1), test=new_data, level=80
    ).summary_
    assert summary["coverage"] == pytest.approx(80, abs=5)


@pytest.mark.slow
@ignore_data_warnings
@given(st.integers(1, 599))
def test_predict_ignores_later_rows(fitted, rows):
    incomplete = DATA.with_columns(
        pl.when(ROW % 7 > 1).then(pl.col(name)) for name in DATA.columns[1:]
    )
    all_forecasts = fitted.predict(incomplete, every_row=True)
    assert_frame_equal(
        fitted.predict(incomplete.head(rows), every_row=True), all_forecasts.head(3 * rows)
    )
    assert all_forecasts["heat"].is_finite().all()


@pytest.mark.slow
def test_test_rows_affect_only_test_score(fitted):
    def replace_test_rows(name, value):
        return pl.when(ROW < 510).then(name).otherwise(value)

    other = DATA.with_columns(
        replace_test_rows("heat", -5 * pl.col("heat")),
        replace_test_rows("valve", ROW),
        replace_test_rows("mode", pl.lit("new")),
    )
    refitted = Forecaster(["heat", "valve"], 3, refit=False, **QUICK_SEARCH_OPTIONS).fit(other)
    assert refitted.run_.model.model_dump_json() == fitted.run_.model.model_dump_json()
    assert refitted.run_.manifest.fingerprint == fitted.run_.manifest.fingerprint
    assert (
        refitted.summary_["baselines"]["validation"] == fitted.summary_["baselines"]["validation"]
    )
    assert refitted.summary_["test"] != fitted.summary_["test"]


@pytest.mark.slow
def test_predict_is_invariant_to_units():
    rescaled = DATA.with_columns(pl.col("heat") * 1024 + 2**32, pl.col("valve") / 2**40)
    expected = fit_quickly(DATA).predict(DATA, every_row=True)["heat"]
    actual = (fit_quickly(rescaled).predict(rescaled, every_row=True)["heat"] - 2**32) / 1024
    np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("roles", "last_row", "has_test"),
    [(["validation"], 599, False), (["test"], 509, True), (["validation", "test"], 599, True)],
)
def test_held_out_data_determines_split(roles, last_row, has_test):
    held_out = {role: make_plant_frame(100, seed) for seed, role in enumerate(roles, 1)}
    summary = fit_quickly(DATA, refit=False, **held_out).summary_
    assert summary["trained_until"][0]["row"] == last_row
    assert (summary["test"] is not None) == has_test


@ignore_data_warnings
def test_predict_new_series_or_segment_resets_state(fitted):
    first, second = make_plant_frame(50, 1), make_plant_frame(80, 2)
    expected = fitted.predict(second, every_row=True)["heat"]
    assert fitted.predict([first, second], every_row=True)["heat"].tail(240).equals(expected)
    later = second.with_columns(pl.col("time") + timedelta(days=30))
    assert (
        fitted.predict(pl.concat([first, later]), every_row=True)["heat"].tail(240).equals(expected)
    )


def test_score_skips_long_gaps_and_missing_targets():
    heat = pl.Series([None, 1, 2, None, 4, 900, 903])
    test = make_plant_frame(40).filter((ROW < 5) | (ROW > 37)).with_columns(heat=heat)
    test = test.with_columns(pl.col("time") + timedelta(days=30))
    errors = fit_quickly(DATA, test=test).summary_["baselines"]["test"]["last_value"]
    assert errors["mae"]["heat"] == pytest.approx((1 + 2 + 3) / 3)


@pytest.mark.slow
@ignore_data_warnings
def test_predict_absent_rows_equal_blank_rows(fitted):
    is_present = (ROW % 10 != 3) & (ROW % 10 != 4)
    blank = DATA.with_columns(pl.when(is_present).then(pl.col(name)) for name in DATA.columns[1:])
    expected = fitted.predict(blank, every_row=True).filter(~(pl.col("row") % 10).is_in([3, 4]))
    actual = fitted.predict(DATA.filter(is_present), every_row=True)
    assert_frame_equal(actual.drop("row"), expected.drop("row"))
    assert actual["row"].max() == 479
    assert (
        fit_quickly(DATA.filter(is_present), horizon=30, refit=False).summary_["trained_until"][0][
            "row"
        ]
        == 335
    )


def test_interval_stale_last_value_widens(fitted):
    with pytest.warns(eciton.DataWarning, match="last recorded 3 row"):
        stale = fitted.predict(DATA.with_columns(pl.when(ROW < 597).then("heat")))
    current = fitted.predict(DATA[:597])
    widening = (stale["heat_hi"] - stale["heat_lo"]) / (current["heat_hi"] - current["heat_lo"])
    assert widening.to_list() == pytest.approx([2, (5 / 2) ** 0.5, 2**0.5], rel=0.05)


@pytest.mark.slow
def test_fit_series_of_different_scales_forecasts_all():
    def make_panel(seed):
        sizes = {"a": 1, "b": 30, "c": 1000, "d": 1e5}
        return pl.concat(
            make_plant_frame(600, seed + n).with_columns(
                pl.col("heat") * size, unique_id=pl.lit(name)
            )
            for n, (name, size) in enumerate(sizes.items())
        )

    new_data, fitted = (
        make_panel(10),
        Forecaster("heat", evaluations=30, workers=2).fit(make_panel(0)),
    )
    table = fitted.predict(new_data, every_row=True)
    table = table.with_columns(last_value=new_data["heat"], observed=new_data["heat"].shift(-1))
    observed = pl.col("observed")
    actual = (
        table.filter(pl.col("row").is_between(32, 598))
        .group_by("series")
        .agg(
            error=((observed - pl.col("heat")) ** 2).mean()
            / ((observed - pl.col("last_value")) ** 2).mean(),
            covered=observed.is_between("heat_lo", "heat_hi").mean(),
        )
    )
    assert actual["error"].max() < 0.1
    assert actual["covered"].is_between(0.8, 0.97).all()
    prefix = fitted.predict(new_data.head(700), every_row=True)
    assert_frame_equal(prefix, table.drop("last_value", "observed").head(700))


@pytest.mark.slow
def test_sentinel_in_input_counts_as_missing():
    blank = DATA.with_columns(pl.when(ROW % 9 != 4).then("valve"))
    with_sentinels = blank.fill_null(-9999)
    fitted = fit_quickly(with_sentinels)
    assert "'valve' holds -9999" in fitted.summary_["notes"][0]
    assert_frame_equal(
        fitted.predict(with_sentinels, every_row=True),
        fit_quickly(blank).predict(blank, every_row=True),
    )


def test_summary_reports_text_cells_and_outliers():
    heat = DATA["heat"].cast(str).scatter([7, 9], "offline").scatter(20, "123456")
    first, second = fit_quickly(DATA.with_columns(heat)).summary_["notes"]
    assert "text in 2 training row(s), such as 'offline' at the frame, row 8" in first
    assert "row 21: 'heat' holds 123456, far from" in second


def test_uninformative_columns_are_excluded():
    data = DATA.with_columns(n=ROW, one=1, none=None, note="note " + ROW.cast(str) + " x")
    model = fit_quickly(data)
    assert model.summary_["set_aside"] == {
        "n": "a row counter",
        "one": "constant",
        "none": "empty",
        "note": "text with over 24 different values",
    }
    assert_frame_equal(model.predict(DATA), fit_quickly(DATA).predict(DATA))


def test_predict_requires_only_used_columns(fitted):
    assert fit_quickly(DATA, inputs=["mode"]).predict(DATA.drop("valve")).height == 1
    with pytest.raises(InputError, match="no column 'valve'"):
        fitted.predict(DATA.drop("valve"))


def test_predict_conflicting_target_name_gets_suffix():
    data = DATA.rename({"heat": "step"})
    assert fit_quickly(data, "step").predict(data).columns[2:5] == ["step", "time", "step_forecast"]


def test_fit_seven_rows_succeeds():
    assert fit_quickly(DATA.head(7)).predict(DATA.head(1))["heat"].is_finite().all()


def test_predict_pandas_input_returns_pandas(fitted):
    frame = pd.DataFrame(DATA.to_dict(as_series=False)).set_index("time")
    actual = fitted.predict(frame)
    assert isinstance(actual, pd.DataFrame)
    assert actual.to_dict("list") == fitted.predict(DATA).to_dict(as_series=False)


def test_load_saved_run_returns_same_forecasts(fitted, tmp_path):
    fitted.save(tmp_path / "run")
    loaded = eciton.load(tmp_path / "run")
    assert loaded.predict(DATA, every_row=True).equals(fitted.predict(DATA, every_row=True))
    assert loaded.summary_ == json.loads((tmp_path / "run/summary.json").read_text())
    assert loaded.run_.journal == fitted.run_.journal
    assert loaded.summary_["weights"] == len(loaded.run_.model.genome.get_live_weights())
    assert loaded.fit(DATA).predict(DATA).equals(fitted.predict(DATA))


def test_load_corrupt_model_is_rejected(fitted, tmp_path):
    fitted.save(tmp_path)
    path = min(tmp_path.glob("models/*.json"))
    stored = json.loads(path.read_text())
    stored["genome"]["inputs"] = 1
    path.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="corrupt"):
        eciton.load(tmp_path)


def test_predict_before_fit_is_rejected():
    with pytest.raises(InputError, match="no model yet"):
        Forecaster("heat").predict(DATA)
