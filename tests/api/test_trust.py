"""Intervals, bounds, baselines and input warnings."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from eciton import DataWarning, Forecaster, InputError
from tests.plant import QUICK_SEARCH_OPTIONS, make_plant_frame

DATA, ROW = make_plant_frame(), pl.int_range(pl.len())


@pytest.fixture(scope="module")
def fitted():
    return Forecaster("heat", 2, strategy="fixed", evaluations=1, epochs=20, refit=False).fit(DATA)


@pytest.fixture(scope="module")
def monthly():
    rng, months = np.random.default_rng(0), np.arange(144)
    sales = (100 + 3 * months) * np.tile(rng.uniform(0.8, 1.2, 12), 12) + rng.normal(0, 4, 144)
    dates = pl.date_range(date(2010, 1, 1), date(2021, 12, 1), "1mo", eager=True)
    table = pl.DataFrame({"month": dates, "sales": sales})
    return table, Forecaster("sales", 12, refit=False, **QUICK_SEARCH_OPTIONS).fit(table)


def test_fit_growing_season_beats_exact_seasonal_baseline(monthly):
    table, forecaster = monthly
    sales, summary = table["sales"].to_numpy(), forecaster.summary_
    # From the row before the test split, each later value within 12 steps repeats last year's.
    residuals = [
        sales[row] - sales[row - 12]
        for origin in range(121, 143)
        for row in range(origin + 1, min(origin + 13, 144))
    ]
    seasonal = summary["baselines"]["test"]["seasonal"]["mse"]["sales"]
    assert summary["seasons"] == {"sales": 12}
    assert seasonal == pytest.approx(np.mean(np.square(residuals)), 1e-4)
    assert summary["test"]["mse"]["sales"] < seasonal / 2


def test_interval_offsets_are_monotonic_in_step(monthly):
    lower, upper = monthly[1].run_.model.calibration.targets["sales"].offsets
    assert np.diff(upper - lower).min() > -1e-4


def test_season_and_calendar_options_override_detection(monthly):
    disabled = Forecaster("sales", season="none", calendar=False, **QUICK_SEARCH_OPTIONS).fit(
        monthly[0]
    )
    assert [column.kind for column in disabled.run_.model.encoding.columns] == ["measurement"]
    overridden = Forecaster("sales", season=6, **QUICK_SEARCH_OPTIONS).fit(monthly[0])
    assert overridden.summary_["seasons"] == {"sales": 6}
    with pytest.raises(InputError, match=r"season of 100 rows does not fit.*at most 100"):
        Forecaster("sales", season=100, **QUICK_SEARCH_OPTIONS).fit(monthly[0])


def test_predict_short_history_is_reported(monthly, fitted):
    with pytest.raises(InputError, match=r"too little history.*12 row.*needs 16.*whole season"):
        monthly[1].predict(monthly[0].tail(12))
    with pytest.warns(DataWarning, match="too little history.*3 row"):
        fitted.predict(DATA.tail(3))


def test_intervals_changing_volatility_keep_coverage():
    def make_walk(noise_std, seed):
        return pl.DataFrame(
            {"y": np.cumsum(np.random.default_rng(seed).normal(0, noise_std, 4000))}
        )

    forecaster = Forecaster("y", 4, level=80, **QUICK_SEARCH_OPTIONS).fit(
        make_walk(1, 0), validation=make_walk(1, 1)
    )
    for noise_std, low, high in ((1, 77, 83), (4, 70, 80), (0.5, 80, 90)):  # fixed widths: 25, 99
        coverages = forecaster.evaluate(make_walk(noise_std, 2))["coverage_by_step"]
        assert all(low < coverage < high for coverage in coverages)


def test_summary_coverage_matches_predicted_intervals(fitted):
    table = fitted.predict(DATA, every_row=True).filter(pl.col("row") >= 509)
    table = table.join(DATA.select("time", observed="heat"), on="time")
    is_covered = pl.col("observed").is_between("heat_lo", "heat_hi").mean() * 100
    by_step = table.group_by("step").agg(is_covered).sort("step")["observed"].to_list()
    assert fitted.summary_["coverage_by_step"] == pytest.approx(by_step)


@pytest.mark.slow
@pytest.mark.parametrize(
    "bounds", [(330, 360), ["330,360"], {"HEAT": (330, 360)}, ["heat=330, 360"]]
)
def test_bounds_apply_to_forecasts_intervals_and_scores(bounds):
    forecaster = Forecaster("heat", bounds=bounds, refit=False, **QUICK_SEARCH_OPTIONS).fit(DATA)
    table = forecaster.predict(DATA, every_row=True)
    assert (table["heat_lo"].min(), table["heat"].min(), table["heat_hi"].max()) == (330, 330, 360)
    residuals = table["heat"][509:-1] - DATA["heat"][510:]
    assert forecaster.summary_["test"]["mse"]["heat"] == pytest.approx(
        (residuals**2).mean(), rel=1e-4
    )
    assert "outside --bounds" in forecaster.summary_["notes"][0]


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((5, 1), "lower bound comes first"),
        (["7"], "such as 0,100"),
        ({"valve": (0, 1)}, "not a target"),
    ],
)
def test_invalid_bounds_are_rejected(bounds, message):
    with pytest.raises(InputError, match=message):
        Forecaster("heat", bounds=bounds, **QUICK_SEARCH_OPTIONS).fit(DATA)


@pytest.mark.parametrize("every_row", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.when(ROW < 590).then("valve"), "'valve' has had no value for 10 row"),
        (pl.when(ROW < 550).then("valve").otherwise(0.5), "'valve' has not changed for 49 rows"),
        (pl.when(ROW < 599).then("valve").otherwise(80), "'valve' is 80, far outside"),
        (pl.when(ROW < 599).then("mode").otherwise(pl.lit("off")), "'mode' is 'off'"),
    ],
)
def test_predict_suspect_input_warns(fitted, change, message, every_row):
    with pytest.warns(DataWarning, match=message):
        forecasts = fitted.predict(DATA.with_columns(change), every_row=every_row)
    assert forecasts["heat"].is_finite().all()


def test_predict_calendar_model_without_timestamps_is_rejected(fitted):
    with pytest.raises(InputError, match="reads the calendar"):
        fitted.predict(DATA.drop("time"))


def test_summary_lists_use_of_each_column():
    table = DATA.with_columns(pl.when(ROW % 10 > 0).then("valve"), count=ROW, site=pl.lit("A"))
    columns = Forecaster("heat", strategy="fixed", evaluations=1).fit(table).summary_["columns"]
    assert [(c["name"], c["use"], round(c["missing"], 2)) for c in columns] == [
        ("time", "timestamp column, every 1 hour; calendar inputs: day", 0),
        ("heat", "target", 0),
        ("valve", "input", 0.1),
        ("mode", "input, 2 categories", 0),
        ("count", "excluded: a row counter", 0),
        ("site", "excluded: constant", 0),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("count", [ROW, 1000 - ROW, 4 * ROW, ROW + (ROW > 50)])
def test_row_counters_are_excluded_but_hours_kept(count):
    table = DATA.with_columns(count=count, shift=ROW % 24)
    summary = Forecaster("heat", **QUICK_SEARCH_OPTIONS).fit(table).summary_
    assert summary["set_aside"] == {"count": "a row counter"}


def test_long_season_adds_baseline_without_requiring_history():
    minutes, rng = np.arange(12 * 1440), np.random.default_rng(0)
    load = np.sin(2 * np.pi * minutes / 1440) + 0.1 * rng.normal(size=len(minutes))
    table = pl.DataFrame({"time": minutes.astype("M8[m]").astype("M8[us]"), "load": load})
    forecaster = Forecaster("load", **QUICK_SEARCH_OPTIONS | {"epochs": 1}).fit(table)
    assert forecaster.summary_["seasons"] == {"load": 1440}
    seasonal_mse = forecaster.summary_["baselines"]["test"]["seasonal"]["mse"]["load"]
    assert seasonal_mse == pytest.approx(0.02, 0.1)
    assert forecaster.predict(table.tail(20)).height == 1


def test_evaluate_training_overlap_or_short_history_warns(monthly):
    table, forecaster = monthly
    assert "Rows that it was trained on bias" in forecaster.evaluate(table)["notes"][0]
    (warning,) = forecaster.evaluate(table.tail(25))["notes"]
    assert warning.startswith("50% of the given forecasts have less than a season")
    (warning,) = (
        Forecaster("heat", **QUICK_SEARCH_OPTIONS).fit(DATA, test=DATA[490:530]).summary_["notes"]
    )
    assert "test rows are scored from 2026-01-22T20:00:00 on" in warning


def test_predict_incomplete_last_interval_warns():
    forecaster = Forecaster("heat", resample="1d", **QUICK_SEARCH_OPTIONS).fit(
        make_plant_frame(2400)
    )
    with pytest.warns(DataWarning) as warnings:
        forecaster.predict(make_plant_frame(2400)[:-20])
    assert any("last interval" in str(warning.message) for warning in warnings)


def test_coverage_counts_out_of_bounds_values_as_uncovered():
    forecaster = Forecaster("heat", bounds=(340, None), refit=False, **QUICK_SEARCH_OPTIONS).fit(
        DATA
    )
    table = forecaster.predict(DATA, every_row=True)[509:-1]
    is_covered = DATA["heat"][510:].is_between(table["heat_lo"], table["heat_hi"])
    assert forecaster.summary_["coverage"] == pytest.approx(100 * is_covered.mean())
    assert is_covered.mean() < 0.8


def test_sentinel_is_imputed_in_input_rejected_in_target(fitted):
    def insert_sentinel(name, row, sentinel=-9999):
        return DATA.with_columns(pl.when(row != ROW).then(name).otherwise(sentinel))

    assert fitted.predict(insert_sentinel("valve", 598)).equals(
        fitted.predict(insert_sentinel("valve", 598, None))
    )
    with pytest.raises(InputError, match="--missing=-9999"):
        fitted.predict(insert_sentinel("heat", 598))
    with pytest.raises(InputError, match=r"row 451.*--missing=-9999"):
        Forecaster("heat", **QUICK_SEARCH_OPTIONS).fit(insert_sentinel("heat", 450))


def test_predict_constant_target_warns(fitted):
    with pytest.warns(DataWarning, match="'heat' has not changed"):
        fitted.predict(DATA.with_columns(pl.when(ROW < 500).then("heat").otherwise(340)))


def test_column_with_mostly_status_text_stays_numeric():
    table = DATA.with_columns(
        pl.when(ROW > 300).then(pl.col("valve").cast(str)).otherwise(pl.lit("Pt Created"))
    )
    encoding = Forecaster("heat", **QUICK_SEARCH_OPTIONS).fit(table).run_.model.encoding
    assert encoding.columns[1].kind == "measurement"


def make_product_sales(count=30, months=24):
    rng = np.random.default_rng(0)
    sales = 10 ** rng.uniform(0, 3, (count, 1)) * rng.uniform(0.8, 1.2, (count, months))
    sales[0] = 500 * (np.arange(months) >= months - 3)  # a new product
    dates = pl.date_range(date(2020, 1, 1), date(2021, 12, 1), "1mo", eager=True)
    ids = np.repeat(np.arange(count), months).astype(str)
    return pl.DataFrame({"unique_id": ids, "ds": pl.concat([dates] * count), "y": sales.ravel()})


def test_many_short_series_widen_split_and_are_scored():
    forecaster = Forecaster("y", 6, refit=False, **QUICK_SEARCH_OPTIONS).fit(make_product_sales())
    assert forecaster.summary_["trained_until"][0]["row"] == 11
    table = forecaster.predict(make_product_sales(), every_row=True).filter(pl.col("row") >= 17)
    observed = make_product_sales().select(
        series="unique_id", time=pl.col("ds").cast(pl.Datetime), observed="y"
    )
    table = table.join(observed, on=["series", "time"])
    mse = ((table["y"] - table["observed"]) ** 2).mean()
    assert forecaster.summary_["test"]["mse"]["y"] == pytest.approx(mse, rel=1e-4)
    stream, rows = forecaster.stream(), make_product_sales().to_dicts()
    stream.step(rows[0])
    with pytest.raises(InputError, match="Create one stream per series"):
        stream.step(rows[25])
