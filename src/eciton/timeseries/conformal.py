"""Estimates the quantiles of forecast errors by split conformal prediction."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from eciton.utils.arrays import Float32Array, Float64Array, Int64Array

_SYMMETRY_PRIOR_ROWS = 50  # with this many independent residuals, asymmetry gets half the weight
_MONOTONICITY_PRIOR_ROWS = 10  # likewise for isotonic regression, counted in whole horizons
# Below this mean absolute residual, a fit is exact and its residuals do not show their shape.
_MIN_MEAN_RESIDUAL = 0.2
MEAN_ABSOLUTE_TO_DEVIATION = math.sqrt(math.pi / 2)  # for a normal distribution


class ResidualSample(NamedTuple):
    """Observed minus forecast, in units of the error scale at the origin."""

    residuals: Float64Array  # [steps, origins] NaN without a target
    design_effect: float = 1.0  # residuals per independent one, among concurrent series
    sampled_fraction: float = 1.0  # of all origins


def estimate_offsets(
    sample: ResidualSample,
    tail_probability: float,
    quantiles: Sequence[float],
    comparison_count: int,
    is_median: bool,
) -> Float32Array:
    """Return `TargetCalibration.offsets`. They are ordered like their probabilities.

    The interval contains zero, and its width does not decrease with the step. If `is_median`, the
    0.5 quantile is zero.
    """
    probabilities = np.array([tail_probability, 1 - tail_probability, *quantiles])
    # The 0.5 quantile may be on either side of a mean, but both bounds must enclose that mean.
    lower_limits = np.where(probabilities >= 1 - tail_probability, 0, -np.inf)
    upper_limits = np.where(probabilities <= tail_probability, 0, np.inf)
    if is_median:
        lower_limits[probabilities >= 0.5] = upper_limits[probabilities <= 0.5] = 0
    normal = np.array([*map(NormalDist(0, MEAN_ABSOLUTE_TO_DEVIATION).inv_cdf, probabilities)])
    columns: list[Float64Array] = []
    for step, residuals in enumerate(sample.residuals, 1):
        residuals = residuals[~np.isnan(residuals)]
        if not len(residuals):  # extrapolate as for a random walk
            offsets = columns[-1] * math.sqrt(step / (step - 1)) if columns else normal
        elif np.abs(residuals).mean() < _MIN_MEAN_RESIDUAL:
            offsets = normal
        else:
            offsets = _estimate_step(residuals, probabilities, sample, step, comparison_count)
        offsets = offsets.clip(lower_limits, upper_limits)
        columns.append(offsets if offsets[1] > offsets[0] or not columns else columns[-1])
    table = np.array(columns).T
    widths = table[1] - table[0]
    factors = np.divide(
        _smooth_widths(widths, sample), widths, out=0 * widths + 1, where=widths > 0
    )
    return np.ascontiguousarray(table * factors, np.float32)


def _smooth_widths(widths: Float64Array, sample: ResidualSample) -> Float64Array:
    """Return [steps] `widths` that do not decrease.

    With many residuals this is their isotonic regression. With few, late steps can be narrow by
    chance, and it is their running maximum.
    """
    counts = (~np.isnan(sample.residuals)).sum(axis=1)
    blocks: list[tuple[float, float, int]] = []  # the mean, the weight and the step count
    for width, weight in zip(widths, counts + 1e-9, strict=True):
        length = 1
        while blocks and blocks[-1][0] > width:
            mean, earlier_weight, earlier_length = blocks.pop()
            width = (mean * earlier_weight + width * weight) / (earlier_weight + weight)
            weight, length = weight + earlier_weight, length + earlier_length
        blocks.append((width, weight, length))
    isotonic = np.repeat([block[0] for block in blocks], [block[2] for block in blocks])
    row_count = counts.min() / sample.sampled_fraction / sample.design_effect / len(widths)
    share = row_count / (row_count + _MONOTONICITY_PRIOR_ROWS) if widths.all() else 0
    smoothed: Float64Array = share * isotonic + (1 - share) * np.maximum.accumulate(widths)
    return smoothed


def _estimate_step(
    residuals: Float64Array,
    probabilities: Float64Array,
    sample: ResidualSample,
    step: int,
    comparison_count: int,
) -> Float64Array:
    """Blend the quantiles of `residuals` with those of a symmetric distribution.

    The best of k = `comparison_count` candidates was selected on the same n rows. That fits them
    about as 2 ln k free parameters would, so offsets are multiplied by sqrt(1 + 2 ln k / n).
    Every `design_effect` rows count as one in n. The finite-sample correction for that is a factor,
    since a higher rank would soon select the largest outlier.
    """
    count, distances = len(residuals), np.abs(probabilities - 0.5)
    independent_count = min(count / sample.sampled_fraction / sample.design_effect, count)

    def compute_indices(levels: Float64Array) -> Int64Array:
        ranks = np.ceil((count + 1) * levels - 1e-9)
        indices: Int64Array = ranks.astype(np.int64).clip(1, count) - 1
        return indices

    sides = np.sign(probabilities - 0.5)
    symmetric = sides * np.sort(np.abs(residuals))[compute_indices(2 * distances)]
    ordered, indices = np.sort(residuals), compute_indices(0.5 + distances)
    asymmetric = np.where(sides > 0, ordered[indices], ordered[count - 1 - indices])
    asymmetric[sides == 0] = (ordered[count // 2] + ordered[(count - 1) // 2]) / 2
    # Overlapping horizons have correlated errors.
    effective_count = independent_count / max((1 + step) / 2 * sample.sampled_fraction, 1)
    weight = effective_count / (effective_count + _SYMMETRY_PRIOR_ROWS)
    optimism = math.sqrt(1 + 2 * math.log(max(comparison_count, 1)) / independent_count)
    factor = optimism * (1 + 1 / independent_count - 1 / count)
    offsets: Float64Array = factor * (weight * asymmetric + (1 - weight) * symmetric)
    return offsets
