"""Scores of point forecasts."""

from typing import NamedTuple

import numpy as np

from eciton.timeseries.scores.observations import Observations, OriginGroups, divide_or_nan
from eciton.utils.arrays import Float64Array

_OVERFLOW_ERROR = 1e30  # replaces the error of a forecast that is not finite


class PointScore(NamedTuple):
    """The errors, forecast minus observed, of one model on one target."""

    mse: float
    mae: float
    bias: float
    mase: float | None  # None if no series has a positive scale
    mse_by_step: Float64Array  # NaN for a step without scored values
    mse_by_series: Float64Array  # NaN for a series without scored values
    mae_by_series: Float64Array
    bias_by_series: Float64Array
    mase_by_series: Float64Array  # also NaN without a positive scale
    groups: OriginGroups
    squared_sums: Float64Array  # [groups]
    absolute_sums: Float64Array  # [groups]


def score_points(observations: Observations, points: Float64Array) -> PointScore:
    """Score the [steps, origins] `points`. Those of unscored values may be anything."""
    step_count, origin_count = observations.values.shape
    step_squares, (squared, absolute, signed) = np.zeros(step_count), np.empty((3, origin_count))
    for chunk in observations.iterate_chunks():
        observed = observations.values[:, chunk]
        errors = points[:, chunk] - observed
        if not np.isfinite(errors).all():
            errors[np.isnan(observed)] = 0
            errors[~np.isfinite(errors)] = _OVERFLOW_ERROR
        signed[chunk] = errors.sum(axis=0)
        absolute[chunk] = np.abs(errors, out=errors).sum(axis=0)
        squared[chunk] = np.square(errors, out=errors).sum(axis=0)
        step_squares += errors.sum(axis=1)
    count, groups = observations.value_count, observations.groups
    mae_by_series = observations.average_by_series(absolute)
    mase_by_series = divide_or_nan(mae_by_series, observations.mase_scales)
    return PointScore(
        mse=float(squared.sum() / count),
        mae=float(absolute.sum() / count),
        bias=float(signed.sum() / count),
        mase=None if np.isnan(mase_by_series).all() else float(np.nanmean(mase_by_series)),
        mse_by_step=divide_or_nan(step_squares, observations.step_counts),
        mse_by_series=observations.average_by_series(squared),
        mae_by_series=mae_by_series,
        bias_by_series=observations.average_by_series(signed),
        mase_by_series=mase_by_series,
        groups=groups,
        squared_sums=np.add.reduceat(squared, groups.starts),
        absolute_sums=np.add.reduceat(absolute, groups.starts),
    )


def compute_point_quantile_loss(score: PointScore, quantiles: tuple[float, ...]) -> float:
    """Return the mean pinball loss if the point forecast is used as each of `quantiles`."""
    return score.mae / 2 + (0.5 - float(np.mean(quantiles))) * score.bias
