"""All scores of one model beside the baselines, built from plain arrays.

To score any set of forecasts, such as those of a backtest:

1. For each target, build `Observations` and `ForecastArrays`, and call `score_points` on each
   baseline's forecasts.
2. Pass those to `score_target`, and its results to `build_evaluation`.
3. Show the `ForecastEvaluation` with `cli.forecast_scores.print_scores`, and in a report with
   `reports.score_sections.build_score_sections` and the macros of `scores.html`.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel

from eciton.forecasting.scores.series_scores import (
    SeriesScores,
    build_series_scores,
    to_optional_floats,
)
from eciton.forecasting.scores.verdict import BaselineName, describe_baseline_comparison
from eciton.timeseries.metrics import ErrorMetrics, extract_error_metrics
from eciton.timeseries.objective import Metric
from eciton.timeseries.scores.distribution import (
    DistributionScore,
    Forecasts,
    get_scored_quantiles,
    score_distribution,
)
from eciton.timeseries.scores.observations import Observations, divide_or_nan
from eciton.timeseries.scores.points import PointScore, compute_point_quantile_loss, score_points
from eciton.utils.arrays import Int64Array

StepErrors = dict[str, dict[str, list[float | None]]]  # by "network" or baseline, target and step


class ScoringOptions(NamedTuple):
    metric: Metric  # that the verdict uses
    level: float  # of the intervals, in percent
    quantiles: tuple[float, ...] = ()  # that the forecasts have, besides their intervals
    max_series: int | None = None  # in the table by series; None for all


class ForecastEvaluation(BaseModel, frozen=True):
    metric: Metric = Metric.MSE
    errors: ErrorMetrics
    baselines: dict[BaselineName, ErrorMetrics]
    mse_by_step: StepErrors
    verdicts: dict[str, str]  # by target
    seasons: dict[str, int]  # by target, in rows
    mase_lags: dict[str, int] = {}  # by target, in rows
    level: float
    coverage: float | None  # the percentage of values within their intervals
    coverage_by_step: list[float | None] | None
    scored_quantiles: tuple[float, ...] = ()
    quantile_frequencies: dict[str, list[float]] = {}  # by target and scored quantile
    by_series: dict[str, SeriesScores] = {}  # by target, for a panel
    notes: list[str] = []


class TargetScorecard(NamedTuple):
    """The scores of one target. It holds no [steps, origins] array."""

    score: PointScore
    distribution: DistributionScore
    baselines: Mapping[BaselineName, PointScore]
    by_series: SeriesScores | None
    step_counts: Int64Array
    mean_magnitude: float
    mase_lag: int


def score_target(
    observations: Observations,
    forecasts: Forecasts,
    baselines: Mapping[BaselineName, PointScore],
    options: ScoringOptions,
) -> TargetScorecard:
    """Score `forecasts`. `baselines` holds `score_points` results on the same `observations`."""
    score = score_points(observations, forecasts.points)
    distribution = score_distribution(observations, forecasts, options.quantiles, options.level)
    return TargetScorecard(
        score,
        distribution,
        baselines,
        build_series_scores(observations, score, baselines, distribution, options.max_series)
        if observations.is_panel
        else None,
        observations.step_counts,
        observations.mean_magnitude,
        observations.mase_lag,
    )


def build_evaluation(
    scorecards: Mapping[str, TargetScorecard], seasons: Mapping[str, int], options: ScoringOptions
) -> ForecastEvaluation:
    """Combine the `scorecards` by target. Only targets in `seasons` are compared with a season."""
    quantiles = get_scored_quantiles(options.quantiles, options.level)
    scores = {target: card.score for target, card in scorecards.items()}
    baselines: dict[BaselineName, dict[str, PointScore]] = {}
    verdicts = {}
    for target, card in scorecards.items():
        for name, score in card.baselines.items():
            baselines.setdefault(name, {})[target] = score
        references = {
            name: score
            for name, score in card.baselines.items()
            if name != "seasonal" or target in seasons
        }
        verdicts[target] = describe_baseline_comparison(card.score, references, options.metric)

    def build_errors(by_target: Mapping[str, PointScore], losses: dict[str, float]) -> ErrorMetrics:
        weighted = {
            target: compute_weighted_quantile_loss(loss, scorecards[target].mean_magnitude)
            for target, loss in losses.items()
        }
        update = {"quantile_loss": losses, "wql": weighted}
        return extract_error_metrics(by_target).model_copy(update=update)

    def build_baseline_errors(by_target: Mapping[str, PointScore]) -> ErrorMetrics:
        losses = {key: compute_point_quantile_loss(by_target[key], quantiles) for key in by_target}
        return build_errors(by_target, losses)

    distributions = {target: card.distribution for target, card in scorecards.items()}
    covered, scored = (
        sum(counts[1:], counts[0])
        for counts in (
            [distribution.covered_by_step for distribution in distributions.values()],
            [card.step_counts for card in scorecards.values()],
        )
    )
    return ForecastEvaluation(
        metric=options.metric,
        errors=build_errors(scores, {key: distributions[key].quantile_loss for key in scores}),
        baselines={name: build_baseline_errors(by_target) for name, by_target in baselines.items()},
        mse_by_step={
            name: {key: to_optional_floats(score.mse_by_step) for key, score in by_target.items()}
            for name, by_target in [("network", scores), *baselines.items()]
        },
        verdicts=verdicts,
        seasons=dict(seasons),
        mase_lags={target: card.mase_lag for target, card in scorecards.items()},
        level=options.level,
        coverage=100 * covered.sum() / scored.sum(),
        coverage_by_step=to_optional_floats(divide_or_nan(100 * covered, scored)),
        scored_quantiles=quantiles,
        quantile_frequencies={key: distributions[key].frequencies for key in scores},
        by_series={key: card.by_series for key, card in scorecards.items() if card.by_series},
    )


def compute_weighted_quantile_loss(quantile_loss: float, mean_magnitude: float) -> float | None:
    """Return the WQL: twice the mean pinball loss over the mean absolute observed value."""
    return 2 * quantile_loss / mean_magnitude if mean_magnitude else None
