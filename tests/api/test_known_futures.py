from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from eciton import DataWarning, Forecaster, InputError
from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.scores.scoring import compute_residuals
from eciton.forecasting.search_setup import build_search_components
from eciton.recurrent.cells import CELL_CODES, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome
from tests.plant import QUICK_SEARCH_OPTIONS

ROWS, HORIZON = 300, 3


def make_sales_table(rows=ROWS + HORIZON):
    """Sales follow the same day's price and offer, which past sales do not predict."""
    rng, frames = np.random.default_rng(0), []
    for name in ("north", "south"):
        price, offer = rng.uniform(1, 2, rows), rng.choice(["no", "yes"], rows)
        sales = 100 - 30 * price + 10 * (offer == "yes") + rng.normal(0, 0.3, rows)
        days = [datetime(2025, 1, 1) + timedelta(days=n) for n in range(rows)]
        columns = {"unique_id": name, "ds": days, "y": sales, "price": price, "offer": offer}
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


ALL = make_sales_table()
IS_PAST = pl.int_range(pl.len()).over("unique_id") < ROWS
PAST, FUTURE = ALL.filter(IS_PAST), ALL.filter(~IS_PAST).drop("y")


def fit_forecaster(data=PAST, **options):
    return Forecaster("y", HORIZON, known=["price", "offer"], **QUICK_SEARCH_OPTIONS | options).fit(
        data
    )


@pytest.fixture(scope="module")
def fitted():
    return fit_forecaster()


def test_predict_each_step_uses_its_covariates(fitted):
    assert max(fitted.summary_["mse_by_step"]["network"]["y"]) < 1  # without them, about 100
    forecasts = fitted.predict(PAST, future=FUTURE)
    assert forecasts["y"].to_list() == pytest.approx(ALL.filter(~IS_PAST)["y"].to_list(), abs=3)


@pytest.mark.parametrize("every_row", [False, True])
def test_predict_future_table_equals_appended_rows(fitted, every_row):
    with pytest.warns(DataWarning, match="Without --future"):
        all_forecasts = fitted.predict(ALL, every_row=True)
    expected = all_forecasts.filter(
        pl.col("row").is_between(0 if every_row else ROWS - 1, ROWS - 1)
    )
    # Neither the series order nor rows that overlap the history change the result.
    for future in (FUTURE, ALL.drop("y").sort("unique_id", descending=True, maintain_order=True)):
        assert_frame_equal(fitted.predict(PAST, future=future, every_row=every_row), expected)


def test_predict_future_without_timestamps_matches_by_order():
    def select_one_series(frame):
        return frame.filter(unique_id="north").drop("unique_id", "ds")

    forecasts = fit_forecaster(select_one_series(PAST)).predict(
        select_one_series(PAST), future=select_one_series(FUTURE)
    )
    assert forecasts["y"].to_list() == pytest.approx(
        select_one_series(ALL)["y"][-3:].to_list(), abs=3
    )


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (None, "reads 'price', 'offer' ahead.*--future"),
        (FUTURE[:-1], r"no 'price' for step 3 \(2025-10-30.*'south'"),
        (FUTURE.filter(unique_id="south"), "step 1.*'north'"),
        (FUTURE.with_columns(pl.col("unique_id") + "!"), "none of the series"),
        (FUTURE.drop("offer"), "offer"),
    ],
)
def test_predict_incomplete_future_is_rejected(fitted, future, message):
    with pytest.raises(InputError, match=message):
        fitted.predict(PAST, future=future)


def test_test_split_covariates_do_not_affect_scored_model():
    fitted = fit_forecaster(refit=False)
    is_test = pl.int_range(pl.len()).over("unique_id") >= 0.85 * ROWS
    other = fit_forecaster(
        PAST.with_columns(price=pl.when(is_test).then(1).otherwise("price")), refit=False
    )
    assert other.run_.model.model_dump_json() == fitted.run_.model.model_dump_json()


def test_fit_target_as_covariate_is_rejected():
    with pytest.raises(InputError, match="cannot be known ahead"):
        Forecaster("y", known=["Y"], **QUICK_SEARCH_OPTIONS).fit(PAST)


@pytest.mark.parametrize("feedback_outputs", [[], [1], [0, 1, 2]])
def test_merge_genome_with_output_feedback_sums_outputs(feedback_outputs):
    options = Forecaster("y", HORIZON, known=["price"], strategy="ants").parse_options()
    dataset = PreparedDataset.from_options(options, [PAST], [], [])
    connections = build_search_components(dataset, options).linear_skip_connections
    hidden, rng = connections.search_shape.input_count, np.random.default_rng(0)
    outputs = hidden + 1 + np.arange(HORIZON)
    sources = [0, *[hidden] * 3, *outputs[feedback_outputs]]
    targets = [hidden, *outputs, *[hidden] * len(feedback_outputs)]
    cells = [CELL_CODES["simple"], *[CELL_CODES["linear"]] * 3]
    skips = [0] * 4 + [1] * len(feedback_outputs)
    parameters, weights = rng.normal(size=(4, MAX_CELL_PARAMETERS)), rng.normal(size=len(skips))
    genome = Genome.from_arrays(
        connections.search_shape, cells, parameters, sources, targets, skips, weights
    )
    expected = connections.linear_graph.residual_scale * compute_residuals(
        dataset.encoding, genome, connections.create_residual_split(dataset.validation)
    )
    merged = compute_residuals(
        dataset.encoding, connections.merge_genome(genome), dataset.validation
    )
    assert connections.linear_graph.residual_scale < 0.9
    assert merged == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_predict_future_rejects_other_series_and_reports_outliers(fitted):
    with pytest.raises(InputError, match="none of the series"):
        fitted.predict(PAST.filter(unique_id="north"), future=FUTURE.filter(unique_id="south"))
    with pytest.warns(DataWarning, match="'price' is 1.*far outside"):
        fitted.predict(PAST, future=FUTURE.with_columns(price=pl.lit(150.0)))


@pytest.mark.slow
def test_journal_score_and_size_describe_merged_network():
    forecaster = Forecaster(
        "y", 20, known=["price", "offer"], strategy="ants", **QUICK_SEARCH_OPTIONS
    ).fit(PAST)
    entry, member = (
        forecaster.run_.journal[forecaster.summary_["model"]],
        forecaster.summary_["front"][-1],
    )
    assert (entry.size, entry.score) == (member["weights"], pytest.approx(member["loss"], rel=0.02))
