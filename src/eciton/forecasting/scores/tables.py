"""The tables and sentences of an evaluation, which the terminal and the report both show."""

from typing import NamedTuple

from eciton.forecasting.scores.scorecard import ForecastEvaluation
from eciton.forecasting.scores.verdict import BASELINE_LABELS, BaselineName
from eciton.timeseries.metrics import ErrorMetrics
from eciton.utils.formatting import format_count, format_list

MODEL_KEY, BEFORE_KEY = "network", "before"
_ERROR_HEADINGS = {
    "mse": "MSE",
    "mae": "MAE",
    "mase": "MASE",
    "bias": "bias",
    "quantile_loss": "pinball",
    "wql": "WQL",
}
_MAX_NAMED_SERIES = 5


class ScoreRow(NamedTuple):
    key: str  # `MODEL_KEY`, `BEFORE_KEY` or a baseline's name
    label: str
    values: dict[str, float | None]  # by heading


def build_error_rows(
    evaluation: ForecastEvaluation, target: str, errors_before: ErrorMetrics | None = None
) -> list[ScoreRow]:
    """Return the rows of the model, of the one before `train` if given, and of the baselines.

    A metric that the model lacks, as in an old summary, has no column.
    """
    models = [(MODEL_KEY, "this model", evaluation.errors)]
    if errors_before:
        models = [
            (MODEL_KEY, "after training", evaluation.errors),
            (BEFORE_KEY, "before training", errors_before),
        ]
    for name in _select_baselines(evaluation, target):
        models.append((name, BASELINE_LABELS[name], evaluation.baselines[name]))
    return [
        ScoreRow(key, label, build_metric_values(errors, evaluation.errors, target))
        for key, label, errors in models
    ]


def build_metric_values(
    errors: ErrorMetrics, reference: ErrorMetrics, target: str
) -> dict[str, float | None]:
    """Return the `errors` of `target` by heading, for the metrics that `reference` has."""
    return {
        heading: getattr(errors, field).get(target)
        for field, heading in _ERROR_HEADINGS.items()
        if getattr(reference, field).get(target) is not None
    }


def build_series_rows(
    evaluation: ForecastEvaluation, target: str, max_count: int
) -> list[ScoreRow]:
    """Return a row for each of the `max_count` series with the highest MASE, if a panel."""
    if (table := evaluation.by_series.get(target)) is None:
        return []
    field, errors = evaluation.metric.error_field, table.errors
    baselines = [table.baselines[name] for name in _select_baselines(evaluation, target)]
    return [
        ScoreRow(
            MODEL_KEY,
            name,
            {
                "MASE": errors.mase[index],
                _ERROR_HEADINGS[field]: getattr(errors, field)[index],
                "best baseline's": min(getattr(item, field)[index] for item in baselines),
                "bias": errors.bias[index],
                "coverage, %": round(table.coverage[index]),
            },
        )
        for index, name in enumerate(table.series[:max_count])
    ]


def describe_series_rows(evaluation: ForecastEvaluation, target: str, row_count: int) -> str:
    series_count = evaluation.by_series[target].series_count
    if row_count == series_count:
        return f"All {series_count:,} series, highest MASE first"
    return f"The {row_count:,} of {series_count:,} series with the highest MASE"


def describe_metrics(evaluation: ForecastEvaluation) -> str:
    """Return the definitions that the error table needs; empty for an old summary."""
    if not evaluation.scored_quantiles:
        return ""
    lags = evaluation.mase_lags
    lag_text = format_list([f"{lag} for {target}" for target, lag in lags.items()])
    if len(distinct_lags := set(lags.values())) == 1:
        lag_text = format_count(distinct_lags.pop(), "row")
    quantiles = format_list([f"{quantile:g}" for quantile in evaluation.scored_quantiles], 9)
    return (
        f"MASE is scaled by differences at a lag of {lag_text}. Bias is forecast minus observed. "
        f"Pinball and WQL are the quantile loss at {quantiles}; a baseline's point forecast "
        "stands for all its quantiles, which favors the model."
    )


def describe_quantile_frequencies(evaluation: ForecastEvaluation, target: str) -> str:
    if not (frequencies := evaluation.quantile_frequencies.get(target)):
        return ""
    pairs = zip(evaluation.scored_quantiles, frequencies, strict=True)
    phrases = [f"{frequency:.1%} for {quantile:g}" for quantile, frequency in pairs]
    return f"Observed at or below each quantile: {format_list(phrases, 9)}."


def describe_low_coverage(evaluation: ForecastEvaluation, target: str) -> str:
    """Return a sentence that names the series with significantly low coverage, if any."""
    table = evaluation.by_series.get(target)
    if not table or not table.low_coverage_count:
        return ""
    named = table.low_coverage[:_MAX_NAMED_SERIES]
    names = ", ".join(f"{name} ({coverage:.0f}%)" for name, coverage in named)
    if other_count := table.low_coverage_count - len(named):
        names += f" and {other_count:,} more"
    return (
        f"Coverage of {target} is significantly below {evaluation.level:g}% in "
        f"{table.low_coverage_count:,} of {table.series_count:,} series: {names}."
    )


def _select_baselines(evaluation: ForecastEvaluation, target: str) -> list[BaselineName]:
    has_season = target in evaluation.seasons
    return [name for name in evaluation.baselines if name != "seasonal" or has_season]
