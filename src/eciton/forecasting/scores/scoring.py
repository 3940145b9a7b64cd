"""Scores a model exactly as `predict` would run it, and compares it with the baselines."""

from collections.abc import Iterator

import numpy as np

from eciton.forecasting.scores.scorecard import (
    ForecastEvaluation,
    ScoringOptions,
    build_evaluation,
    compute_weighted_quantile_loss,
    score_target,
)
from eciton.forecasting.scores.verdict import BaselineName
from eciton.recurrent.genome import Genome
from eciton.timeseries.adaptation import OVERFLOW_VALUE
from eciton.timeseries.baselines.linear import LinearModel
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.features.season import compute_seasonal_naive_changes
from eciton.timeseries.metrics import ErrorMetrics, extract_error_metrics
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.objective import Metric
from eciton.timeseries.scores.distribution import score_distribution
from eciton.timeseries.scores.observations import Observations
from eciton.timeseries.scores.points import PointScore, score_points
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import Float32Array, Float64Array

BaselineScores = dict[BaselineName, dict[str, PointScore]]  # by baseline and target


def evaluate_model(
    model: ForecastModel,
    encoded: EncodedSplit,
    baselines: BaselineScores,
    level: float,
    metric: Metric = Metric.MSE,
    max_series: int | None = None,
) -> ForecastEvaluation:
    """Return all scores of `model` on `encoded`. `max_series` truncates the table by series."""
    options, scorecards = ScoringOptions(metric, level, model.quantiles, max_series), {}
    for forecast in model.forecast_split(encoded):
        target = forecast.target
        references = {name: by_target[target] for name, by_target in baselines.items()}
        observations = Observations.from_split(model.encoding, encoded, target)
        scorecards[target] = score_target(observations, forecast, references, options)
        del forecast, observations  # before the next target's arrays are allocated
    return build_evaluation(scorecards, model.encoding.season_lengths, options)


def score_model(
    model: ForecastModel, encoded: EncodedSplit, level: float | None = None
) -> ErrorMetrics:
    """Return the errors of the point forecasts of `model` on the scored rows of `encoded`.

    With the `level` of its intervals, the result also has the quantile loss, which is slower.
    """
    scores, losses, weighted_losses = {}, {}, {}
    for forecast in model.forecast_split(encoded):
        target = forecast.target
        observations = Observations.from_split(model.encoding, encoded, target)
        scores[target] = score_points(observations, forecast.points)
        if level is not None:
            loss = score_distribution(observations, forecast, model.quantiles, level).quantile_loss
            magnitude, losses[target] = observations.mean_magnitude, loss
            weighted_losses[target] = compute_weighted_quantile_loss(loss, magnitude)
    update = {"quantile_loss": losses, "wql": weighted_losses}
    return extract_error_metrics(scores).model_copy(update=update)


def compute_baseline_scores(
    encoding: Encoding, encoded: EncodedSplit, linear: LinearModel | None
) -> BaselineScores:
    linear_outputs = linear.compute_outputs(encoding, encoded) if linear else None
    scores: BaselineScores = {}
    for target in encoding.targets:
        observations = Observations.from_split(encoding, encoded, target)
        for name, points in forecast_baselines(encoding, encoded.split, target, linear_outputs):
            scores.setdefault(name, {})[target] = score_points(observations, points)
    return scores


def forecast_baselines(
    encoding: Encoding, split: Split, target: str, linear_outputs: Float32Array | None
) -> Iterator[tuple[BaselineName, Float64Array]]:
    """Yield each baseline's [steps, origins] forecasts of `target`, in the units of the data.

    `linear_outputs` is the result of `LinearModel.compute_outputs`, or None to omit that baseline.
    If only other targets have a season, the seasonal baseline repeats the last value.
    """
    last_values = encoding.get_last_values(split.timeline, target)[split.origins]
    points = np.broadcast_to(last_values, (encoding.horizon, len(last_values)))
    yield "last_value", points
    if period := encoding.season_lengths.get(target):
        points = points.copy()
        for step, step_points in enumerate(points, 1):
            step_points += compute_seasonal_naive_changes(split, target, period, step)
    if encoding.season_lengths:
        yield "seasonal", points
    if linear_outputs is not None:
        points = encoding.unscale_outputs(linear_outputs, split.timeline, target, split.origins)
        points += last_values
        yield "linear", points


def compute_residuals(encoding: Encoding, genome: Genome, encoded: EncodedSplit) -> Float32Array:
    """Return [outputs, origins] prediction minus target in scaled units; NaN without a target."""
    outputs = encoded.compute_outputs(genome)
    has_overflowed = ~np.isfinite(outputs)
    encoding.clip_outputs(outputs, encoded.split)
    # An overflow would be mistaken for a missing target as NaN, and for a forecast once clipped.
    outputs[has_overflowed] = OVERFLOW_VALUE
    outputs -= encoded.targets
    return outputs
