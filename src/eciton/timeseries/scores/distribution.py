"""Scores of intervals and quantiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from eciton.timeseries.objective import QUANTILE_DIGITS
from eciton.timeseries.scores.observations import Observations, divide_or_nan
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array

_FAMILYWISE_ERROR_RATE = 0.05
_MAX_AUTOCORRELATION = 0.99


class Forecasts(Protocol):
    """The [steps, origins] forecasts of one target, such as a `TargetForecast`."""

    @property
    def points(self) -> Float64Array: ...
    def compute_lower(self) -> Float64Array: ...
    def compute_upper(self) -> Float64Array: ...
    def compute_quantile(self, index: int) -> Float64Array: ...


@dataclass(frozen=True)
class ForecastArrays:
    """`Forecasts` that are already computed, for example by several models."""

    points: Float64Array
    lower: Float64Array
    upper: Float64Array
    quantiles: Sequence[Float64Array] = ()

    def compute_lower(self) -> Float64Array:
        return self.lower

    def compute_upper(self) -> Float64Array:
        return self.upper

    def compute_quantile(self, index: int) -> Float64Array:
        return self.quantiles[index]


class DistributionScore(NamedTuple):
    quantile_loss: float  # the mean pinball loss over the quantiles
    frequencies: list[float]  # by quantile, the fraction of values at or below its forecast
    covered_by_step: Int64Array  # the number of values within their intervals
    coverage_by_series: Float64Array  # in percent; NaN for a series without scored values
    has_low_coverage: BoolArray  # [series]


def get_scored_quantiles(quantiles: tuple[float, ...], level: float) -> tuple[float, ...]:
    """Return `quantiles`, or without any those of the lower bound, the point and the upper one."""
    tail = (100 - level) / 200
    return quantiles or (round(tail, QUANTILE_DIGITS), 0.5, round(1 - tail, QUANTILE_DIGITS))


def score_distribution(
    observations: Observations, forecasts: Forecasts, quantiles: tuple[float, ...], level: float
) -> DistributionScore:
    """Score the `level` percent intervals of `forecasts`, and its `quantiles` if it has any."""
    levels, results = get_scored_quantiles(quantiles, level), []
    is_covered = np.ones(observations.values.shape, np.bool_)
    for compute_bound, is_within, quantile in (
        (forecasts.compute_lower, np.greater_equal, levels[0]),
        (forecasts.compute_upper, np.less_equal, levels[-1]),
    ):
        bound = compute_bound()
        is_covered &= is_within(observations.values, bound)
        if not quantiles:
            results.append(_score_quantile(observations, bound, quantile))
        del bound  # one bound at a time is in memory
    if not quantiles:
        results.insert(1, _score_quantile(observations, forecasts.points, 0.5))
    for index, quantile in enumerate(quantiles):
        results.append(_score_quantile(observations, forecasts.compute_quantile(index), quantile))
    coverage = observations.average_by_series(is_covered.sum(axis=0))
    return DistributionScore(
        quantile_loss=sum(loss for loss, _ in results) / len(results),
        frequencies=[frequency for _, frequency in results],
        covered_by_step=is_covered.sum(axis=1),
        coverage_by_series=100 * coverage,
        has_low_coverage=_detect_low_coverage(observations, forecasts.points, coverage, level),
    )


def _detect_low_coverage(
    observations: Observations, points: Float64Array, coverage: Float64Array, level: float
) -> BoolArray:
    """Return whether the [series] `coverage`, a fraction, is significantly below `level`.

    The test is the Chernoff bound for a binomial proportion at each series' effective sample
    size, with a Bonferroni correction for the number of series.
    """
    nominal, series_count = level / 100, np.count_nonzero(observations.series_counts)
    coverage = coverage.clip(1e-12, nominal)
    divergences = coverage * np.log(coverage / nominal)
    divergences += (1 - coverage) * np.log((1 - coverage) / (1 - nominal))
    statistics: Float64Array = divergences * _estimate_sample_sizes(observations, points)
    return statistics > math.log(series_count / _FAMILYWISE_ERROR_RATE)


def _estimate_sample_sizes(observations: Observations, points: Float64Array) -> Float64Array:
    """Return the [series] number of independent origins.

    The origin count is divided by the larger of two variance inflation factors: that of
    overlapping horizons, and that of an AR(1) process fitted to the errors at step 1. The
    autocorrelation is the median over the series, because a series whose forecasts fail from some
    point on has one near 1, which would hide its failure. Errors are not centered, since that
    would bias the autocorrelation of a short series towards zero.
    """
    errors = np.nan_to_num(points[0] - observations.values[0], posinf=0, neginf=0)
    has_predecessor = np.diff(observations.series_indices, prepend=-1) == 0
    previous = np.roll(errors, 1)
    products = observations.sum_by_series(errors * previous * has_predecessor)
    squares = observations.sum_by_series((errors**2 + previous**2) / 2 * has_predecessor)
    correlations = np.nan_to_num(divide_or_nan(products, squares))[observations.series_counts > 0]
    correlation = np.quantile(correlations, 0.5, method="lower").clip(0, _MAX_AUTOCORRELATION)
    origin_counts = observations.sum_by_series(np.minimum(observations.origin_counts, 1))
    mean_steps = divide_or_nan(observations.series_counts, origin_counts)
    overlap = (1 + mean_steps / observations.origin_stride) / 2
    return divide_or_nan(origin_counts, np.fmax(overlap, (1 + correlation) / (1 - correlation)))


def _score_quantile(
    observations: Observations, forecasts: Float64Array, quantile: float
) -> tuple[float, float]:
    """Return the mean pinball loss, and the fraction of values at or below `forecasts`."""
    total, count = 0.0, 0
    for chunk in observations.iterate_chunks():
        errors = forecasts[:, chunk] - observations.values[:, chunk]
        count += int(np.count_nonzero(errors >= 0))
        # `fmax` and `fmin` replace the NaN of an unscored value with 0.
        total += (1 - quantile) * np.fmax(errors, 0).sum() - quantile * np.fmin(errors, 0).sum()
    return float(total / observations.value_count), count / observations.value_count
