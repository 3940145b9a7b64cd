"""The verdict: a comparison of a model with the baselines, in words."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from eciton.timeseries.metrics import compute_standard_error
from eciton.timeseries.objective import Metric
from eciton.timeseries.scores.points import PointScore
from eciton.utils.arrays import Float64Array

BaselineName = Literal["last_value", "seasonal", "linear"]
BASELINE_LABELS: dict[BaselineName, str] = {
    "last_value": "repeating the last value",
    "seasonal": "repeating the last season",
    "linear": "a linear model",
}
_MIN_RELATIVE_DIFFERENCE = 0.05
# One spike inflates the standard error as much as the loss, so a t-test would miss this ratio.
_SIGNIFICANT_LOSS_RATIO = 2
_TIE_TOLERANCE = 1e-4  # above the rounding error of a baseline that is stored as a network


class LossComparison(NamedTuple):
    """The losses of a model and a baseline, each series divided by the sum of both on it."""

    loss: float
    baseline_loss: float
    block_gains: Float64Array  # the baseline's loss minus the model's, in each block of time
    win_count: int  # the number of series on which the model's loss is lower


def compare_losses(score: PointScore, baseline: PointScore, metric: Metric) -> LossComparison:
    """Compare two scores on the same observations, by absolute or squared errors."""
    series, blocks = score.groups.series_indices, score.groups.block_indices
    losses, baseline_losses = (
        item.absolute_sums if metric.is_absolute else item.squared_sums
        for item in (score, baseline)
    )
    totals = np.bincount(series, losses + baseline_losses)[series]
    totals[totals == 0] = 1
    losses, baseline_losses = losses / totals, baseline_losses / totals
    gains = baseline_losses - losses
    return LossComparison(
        float(losses.sum()),
        float(baseline_losses.sum()),
        np.bincount(blocks, gains).astype(np.float64),
        int(np.count_nonzero(np.bincount(series, gains) > _TIE_TOLERANCE)),
    )


def describe_baseline_comparison(
    score: PointScore, baselines: Mapping[BaselineName, PointScore], metric: Metric
) -> str:
    """Return the verdict on a model's `score` for one target."""
    comparisons = {
        BASELINE_LABELS[name]: compare_losses(score, baseline, metric)
        for name, baseline in baselines.items()
    }
    loss_name = metric.error_field.upper()
    if (series_count := np.count_nonzero(~np.isnan(score.mse_by_series))) == 1:
        return _describe_losses(comparisons, loss_name)
    wins = [f"{name} on {comparison.win_count:,}" for name, comparison in comparisons.items()]
    return (
        f"{_describe_losses(comparisons, f'normalized {loss_name}')} "
        f"Of {series_count:,} series, weighted equally, it beats {_join_phrases(wins)}."
    )


def _describe_losses(comparisons: Mapping[str, LossComparison], loss_name: str) -> str:
    beaten, tied, uncertain, superior = [], [], [], []
    for name, comparison in comparisons.items():
        loss, baseline_loss, block_gains, _ = comparison
        gain = 1 - loss / baseline_loss if baseline_loss else 0
        if gain > _TIE_TOLERANCE and _is_significantly_positive(block_gains):
            beaten.append(f"{gain:.1%} below that of {name}")
        elif loss > (1 + _MIN_RELATIVE_DIFFERENCE) * baseline_loss:
            superior.append(name + _describe_deficit(comparison, loss_name))
        elif gain < _MIN_RELATIVE_DIFFERENCE:
            tied.append(name)
        else:
            uncertain.append(f"{name} (its gain of {gain:.1%} may be chance)")
    if len(beaten) == len(comparisons):
        return f"This model's {loss_name} is {_join_phrases(beaten)}."
    groups = {"worse than": superior, "no better than": tied, "not clearly better than": uncertain}
    clauses = [f"{relation} {' or '.join(names)}" for relation, names in groups.items() if names]
    return f"This model is {', and '.join(clauses)}."


def _describe_deficit(comparison: LossComparison, loss_name: str) -> str:
    if not comparison.baseline_loss:
        return ""
    ratio = comparison.loss / comparison.baseline_loss
    is_certain = ratio >= _SIGNIFICANT_LOSS_RATIO or _is_significantly_positive(
        -comparison.block_gains
    )
    return f" ({ratio:,.2f} times its {loss_name}{'' if is_certain else ', which may be chance'})"


def _is_significantly_positive(block_values: Float64Array) -> bool:
    """Errors are autocorrelated, so the standard error comes from long blocks of rows."""
    return bool(block_values.mean() > 2 * compute_standard_error(block_values))


def _join_phrases(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
