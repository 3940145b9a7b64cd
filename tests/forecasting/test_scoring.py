"""Summaries and `evaluate` against scores that are computed from the output of `predict`."""

import html
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import eciton
from eciton.cli.forecast_summary import print_summary
from eciton.forecasting.evaluation import check_training_overlap
from eciton.forecasting.scores.scoring import score_model
from eciton.forecasting.training_record import RefitRecord, RetrainingRecord
from eciton.reports.forecast_page import render_forecast_page
from eciton.tables.panel import read_panel
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.metrics import ErrorMetrics
from eciton.timeseries.scores.observations import compute_mase_scales
from eciton.timeseries.timeline import Timeline

pytestmark = pytest.mark.slow
NAMES, LENGTH, SEASON, HORIZON = ["<script>[/b]", "large", "small"], 200, 5, 3
REFIT = RefitRecord(rows=600, scored_model_rows=420, seconds=1)


def make_panel(seed=0):
    noise = np.random.default_rng(seed).normal(size=(3, LENGTH))
    values = (noise + 4 * (np.arange(LENGTH) % SEASON)) * [[1], [1000], [0.1]]
    return pl.DataFrame({"id": np.repeat(NAMES, LENGTH), "y": values.ravel()})


def create_forecaster(**options):
    settings = {"series": "id", "season": SEASON, "evaluations": 2, "workers": 1, "refit": False}
    return eciton.Forecaster("y", horizon=HORIZON, **settings | options)


@pytest.fixture(scope="module")
def forecaster():
    return create_forecaster(metric="mae").fit(make_panel())


def make_timeline(forecaster, source):
    model = forecaster.run_.model
    return Timeline(read_panel([source], model.read_options, model.encoding.column_roles))


def test_evaluate_matches_scores_of_predict(forecaster):
    frame = make_panel(1)
    values = frame["y"].to_numpy().reshape(3, LENGTH)
    table = forecaster.predict(frame, every_row=True)
    table = table.filter(pl.col("row") + pl.col("step") < LENGTH)
    rows, steps, points, lower, upper = (
        table[name].to_numpy().reshape(3, -1) for name in ("row", "step", "y", "y_lo", "y_hi")
    )
    observed = np.take_along_axis(values, rows + steps, 1)
    scales = np.abs(values[:, SEASON:] - values[:, :-SEASON]).mean(axis=1)
    mase = np.abs(points - observed).mean(axis=1) / scales
    loss = sum(
        np.maximum(quantile * (observed - line), (quantile - 1) * (observed - line)).sum()
        for quantile, line in {0.05: lower, 0.5: points, 0.95: upper}.items()
    )
    is_covered, result = (lower <= observed) & (observed <= upper), forecaster.evaluate(frame)
    expected = {
        "mse": np.mean((points - observed) ** 2),
        "mae": np.mean(np.abs(points - observed)),
        "mase": mase.mean(),
        "bias": np.mean(points - observed),
        "quantile_loss": loss / 3 / observed.size,
        "wql": 2 * loss / 3 / np.abs(observed).sum(),
    }
    assert {key: value["y"] for key, value in result["errors"].items()} == pytest.approx(expected)
    assert result["coverage"] == pytest.approx(100 * is_covered.mean())
    assert (result["metric"], result["mase_lags"]) == ("mae", {"y": SEASON})
    by_series, order = result["by_series"]["y"], np.argsort(-mase)
    assert by_series["series"] == [NAMES[index] for index in order]
    assert by_series["coverage"] == pytest.approx(100 * is_covered.mean(axis=1)[order])
    last_errors = np.take_along_axis(values, rows, 1) - observed
    assert result["baselines"]["last_value"]["bias"]["y"] == pytest.approx(last_errors.mean())


def test_score_model_with_a_level_matches_evaluate(forecaster):
    model, frame = forecaster.run_.model, make_panel(1)
    split = make_timeline(forecaster, frame).select_split()
    encoded = EncodedSplit.from_split(model.encoding, split, model.encoding.encode_inputs(split))
    assert score_model(model, encoded, 90).model_dump() == forecaster.evaluate(frame)["errors"]
    assert score_model(model, encoded).quantile_loss == {}


def test_mase_scale_uses_earlier_rows_unless_there_are_too_few(forecaster):
    frame = make_panel()
    values = frame["y"].to_numpy().reshape(3, LENGTH)
    split = make_timeline(forecaster, frame).select_rows(np.array([100, 4, 0]), np.array([150] * 3))
    spans = values[0, :100], values[1, 2:150], values[2, :150]
    expected = [np.abs(span[2:] - span[:-2]).mean() for span in spans]
    np.testing.assert_allclose(compute_mase_scales(split, "y", 2), expected)


def render_both(forecaster, capsys, **update):
    """Return the terminal's and the report's text for the summary with `update` applied."""
    run = replace(forecaster.run_, summary=forecaster.run_.summary.model_copy(update=update))
    print_summary(run.summary, "run")
    page = render_forecast_page(run)
    assert "<script>" not in page
    return " ".join(capsys.readouterr().out.split()), html.unescape(page)


def test_summary_and_report_show_series_names_and_new_metrics(forecaster, capsys):
    terminal, page = render_both(forecaster, capsys)
    for expected in (NAMES[0], "WQL", "at a lag of 5 rows", "Of 3 series", "not refitted"):
        assert expected in terminal
        assert expected in page
    assert "Residuals of y" in page


def test_scores_are_attributed_to_the_model_before_the_refit(forecaster, capsys):
    for text in render_both(forecaster, capsys, refit=REFIT):
        assert "before the refit, which was trained on 420 rows and never on the scored" in text
        assert "same design, trained again on 600 rows" in text


@pytest.mark.parametrize("is_in_sample", [False, True])
def test_retraining_shows_the_error_before_and_after(forecaster, capsys, is_in_sample):
    before = ErrorMetrics(mse={"y": 27.5}, mae={"y": 4.25})
    record = RetrainingRecord(errors_before=before, is_in_sample=is_in_sample)
    for text in render_both(forecaster, capsys, retraining=record):
        assert all(part in text for part in ("before training", "27.5", "after training"))
        assert ("in-sample MSE" in text) == is_in_sample


def test_validation_file_counts_as_trained_on_only_after_a_refit(tmp_path):
    paths = tmp_path / "data.csv", tmp_path / "validation.csv"
    for seed, path in enumerate(paths):
        make_panel(seed).write_csv(path)
    forecaster = create_forecaster().fit(paths[0], validation=paths[1])
    run, split = forecaster.run_, make_timeline(forecaster, paths[1]).select_split()
    assert check_training_overlap(run, split) == []
    refitted = replace(run, summary=run.summary.model_copy(update={"refit": REFIT}))
    assert "validation.csv" in check_training_overlap(refitted, split)[0]


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_old_summary_shows_only_the_metrics_that_it_has(name, capsys):
    stored = eciton.load(Path(__file__).parents[1] / "stored" / name / "run")
    for text in render_both(stored, capsys):
        assert "MAE" in text
        assert "WQL" not in text
