"""The held-out loss of a finalist under the run's metric, on one fold or on several."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from eciton.forecasting.finalists import Finalist
from eciton.forecasting.intervals.calibration import FittedFold
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.scores.scoring import compute_residuals
from eciton.timeseries.metrics import compute_block_means
from eciton.timeseries.objective import Metric
from eciton.utils.arrays import Float32Array, Float64Array

_MAX_QUANTILE_SAMPLE_SIZE = 2000


@dataclass(frozen=True, eq=False)
class ScoredFinalist:
    finalist: Finalist
    folds: Sequence[FittedFold]  # the validation split first
    origin_costs: Float64Array  # the summed cost of each scored origin, in time order
    value_count: int
    design_effect: float  # held-out rows per independent row; above 1 for correlated series
    is_absolute: bool

    @classmethod
    def from_fold(cls, finalist: Finalist, fold: FittedFold, options: ForecastOptions) -> Self:
        encoded, order = fold.held_out, fold.held_out.split.time_order
        residuals = compute_residuals(*fold)
        is_observed = ~np.isnan(encoded.training_targets)
        if (is_warmed_up := is_observed & fold.warmed_up_origin_mask).any():
            is_observed = is_warmed_up
        residuals[~is_observed] = 0
        design_effect = encoded.split.compute_design_effect(residuals.sum(axis=0))
        costs = np.zeros(residuals.shape[1])
        for values, mask in zip(residuals, is_observed, strict=True):
            costs[mask] += _compute_costs(values[mask], options)
        costs = costs[order][is_observed.any(axis=0)[order]]
        is_absolute = options.metric.is_absolute
        return cls(finalist, [fold], costs, int(is_observed.sum()), design_effect, is_absolute)

    def with_earlier_fold(self, earlier: ScoredFinalist) -> ScoredFinalist:
        return ScoredFinalist(
            self.finalist,
            [*self.folds, *earlier.folds],
            np.concatenate([earlier.origin_costs, self.origin_costs]),
            self.value_count + earlier.value_count,
            self.design_effect,
            self.is_absolute,
        )

    @cached_property
    def weight_count(self) -> int:
        return self.folds[0].genome.weight_count

    @cached_property
    def loss(self) -> float:
        """As in the kernel, a mean of absolute errors is squared."""
        return float(self.origin_costs.sum() / self.value_count) ** (1 + self.is_absolute)

    @property
    def block_losses(self) -> Float64Array:
        """The loss in each block of consecutive rows."""
        means = compute_block_means(self.origin_costs) * len(self.origin_costs) / self.value_count
        return means ** (1 + self.is_absolute)

    def estimate_optimism(self, comparison_count: float) -> float:
        """Return the factor by which the best of that many guesses would undercut this loss.

        The best of k guesses at n rows of noise has about k ** (-2 / n) of their mean square. The
        part of the errors that concurrent series share has only one row for each timestamp.
        """
        horizon = self.folds[0].encoding.horizon
        row_count = sum(fold.held_out.estimate_independent_rows(horizon) for fold in self.folds)
        series_count = self.folds[0].held_out.split.concurrent_series_count
        shared_fraction = min((self.design_effect - 1) / max(series_count - 1, 1e-9), 1)
        own, shared = (comparison_count ** -min(2 * n / row_count, 2) for n in (1, series_count))
        return float(1 / ((1 - shared_fraction) * own + shared_fraction * shared))


def _compute_costs(residuals: Float32Array, options: ForecastOptions) -> Float64Array:
    """Return the cost of each of one output's `residuals`, which are forecast minus observed."""
    errors = -residuals.astype(np.float64)
    if options.metric is not Metric.PINBALL or not len(errors):
        return np.abs(errors) if options.metric.is_absolute else np.square(errors)
    quantiles = options.forecast_quantiles
    sample = errors[:: -(-len(errors) // _MAX_QUANTILE_SAMPLE_SIZE)]
    # Centred, because a quantile's offset from the point forecast must not excuse a bias.
    offsets = np.quantile(sample, quantiles) - np.median(sample)
    costs = np.zeros(len(errors))
    for quantile, offset in zip(quantiles, offsets, strict=True):
        costs += np.maximum(quantile * (errors - offset), (quantile - 1) * (errors - offset))
    return 2 * costs / len(quantiles)
