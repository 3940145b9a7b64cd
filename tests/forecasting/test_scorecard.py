import json

import numpy as np
import pytest

from eciton.cli.forecast_scores import print_scores
from eciton.forecasting.scores.residuals import summarize_residuals
from eciton.forecasting.scores.scorecard import ScoringOptions, build_evaluation, score_target
from eciton.reports.score_sections import build_score_sections
from eciton.timeseries.objective import Metric
from eciton.timeseries.scores.distribution import ForecastArrays
from eciton.timeseries.scores.points import score_points
from tests.scores import make_observations


def evaluate_arrays(observations, points, max_series=None):
    options = ScoringOptions(Metric.MAE, 90, max_series=max_series)
    baselines = {"last_value": score_points(observations, np.zeros_like(points))}
    forecasts = ForecastArrays(points, points - 1, points + 1)
    card = score_target(observations, forecasts, baselines, options)
    return build_evaluation({"y": card}, {}, options)


def test_series_table_is_sorted_and_truncated_but_counts_all_series(capsys):
    errors = np.repeat([0.5, 3, 0.1, 4, 2], 30)[None] * np.resize([1, 1, -1, -1], 150)
    names = ["a", "[bold]b[/]", "c", "d", "e"]
    observations = make_observations(np.full((1, 150), 10.0), 5, [1, 1, 1, 0, 1], names)
    evaluation = evaluate_arrays(observations, 10 + errors, max_series=2)
    table = evaluation.by_series["y"]
    assert (table.series, table.errors.mase) == (["[bold]b[/]", "e"], [3, 2])
    assert (table.series_count, table.low_coverage_count, evaluation.coverage) == (5, 3, 40)
    assert table.baselines["last_value"].bias == [-10, -10]
    assert evaluation.baselines["last_value"].wql == {"y": 1}
    print_scores(evaluation)
    out = capsys.readouterr().out
    assert "The 2 of 5 series with the highest MASE" in out
    assert "in 3 of 5 series: [bold]b[/] (0%), d (0%) and 1 more." in out


def test_all_zero_panel_has_null_ratios_and_still_renders(capsys):
    observations, points = make_observations(np.zeros((2, 6)), 2, [0, 0]), np.zeros((2, 6))
    evaluation = evaluate_arrays(observations, points)
    errors = json.loads(json.dumps(evaluation.model_dump(mode="json"), allow_nan=False))["errors"]
    assert (errors["mase"], errors["wql"]) == ({"y": None}, {"y": None})
    print_scores(evaluation)
    assert "no better than repeating the last value" in capsys.readouterr().out
    residuals = summarize_residuals("y", observations, points, lambda _: None)
    sections = build_score_sections(evaluation, [residuals])
    assert (sections.verdict_heading, len(sections.residual_charts)) == ("MAE", 1)


def test_residuals_are_scaled_by_series_and_binned_by_time():
    drift = np.arange(240.0)
    observations = make_observations(np.zeros((1, 480)), 2, [1, 1000])
    points = np.concatenate([drift, 1000 * drift])[None]
    summary = summarize_residuals("y", observations, points, lambda indices: [*map(str, indices)])
    assert summary.means == pytest.approx(drift.reshape(120, 2).mean(axis=1))
    assert summary.timestamps[:3] == ["0", "2", "4"]
    assert sum(summary.histogram_percents) == pytest.approx(100, abs=1e-3)
