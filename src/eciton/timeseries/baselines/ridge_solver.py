"""Solves ridge regressions for many penalties at once, and selects one by cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eciton.utils.arrays import BoolArray, Float32Array, Float64Array

_PENALTIES = np.array([1e-8, 1e-5, 1e-3, 1e-2, 1e-1, 1.0, 100.0])
_BLOCK_COUNT = 4
_MAX_VALIDATED_OUTPUTS = 4
# With more features, outputs share one decomposition, and only the last block is held out.
MAX_SEPARATE_FEATURES = 64
_MAX_UNPENALIZED_FEATURES = 3
_IMPUTATION_COUNT = 3
_REWEIGHTING_COUNT = 8
_DAMPING = 1e-5  # above the rounding error of a single-precision Gram matrix
_MIN_RELATIVE_RESIDUAL = 0.01  # of the mean absolute residual; it bounds a row's weight


class Regression(NamedTuple):
    features: Float64Array  # [features, rows]; for absolute errors, the last is the intercept
    targets: Float32Array  # [outputs, rows]; NaN where unobserved

    def select_rows(self, rows: BoolArray) -> Regression:
        return (
            self
            if rows.all()
            else Regression(
                self.features.compress(rows, axis=1), self.targets.compress(rows, axis=1)
            )
        )

    def compute_residuals(self, coefficients: Float64Array) -> Float64Array:
        return coefficients @ self.features - self.targets


class RidgeSystem:
    """In the Gram matrix's eigenbasis, the fit for any output and penalty is one division.

    A penalty applies to each row, so it does not depend on the row count.
    """

    def __init__(self, regression: Regression) -> None:
        self._features, targets = regression
        self._is_missing, self._row_count = np.isnan(targets), max(targets.shape[1], 1)
        self._eigenvalues, self._basis = np.linalg.eigh(self._features @ self._features.T)
        self._moments = np.where(self._is_missing, 0, targets) @ self._features.T
        observed_counts = (~self._is_missing).sum(axis=1, keepdims=True).clip(1)
        self._extrapolated_moments = self._moments * self._row_count / observed_counts

    def solve_for_each(self, penalties: Float64Array) -> Float64Array:
        """Return [penalties, outputs, features] fits, approximate if any target is missing."""
        return self._divide_moments(self._extrapolated_moments, penalties[:, None, None])

    def solve_with(self, penalties: Float64Array) -> Float64Array:
        """Return the [outputs, features] fit, for one of `penalties` per output or one for all."""
        fit = self._divide_moments(self._extrapolated_moments, penalties[:, None])
        # The Gram matrix includes rows with a missing target. Imputing those targets with the
        # current fit converges to the fit on the observed rows alone.
        rows = self._is_missing.any(axis=0)
        features, is_missing = self._features[:, rows], self._is_missing[:, rows]
        for _ in range(_IMPUTATION_COUNT if rows.any() else 0):
            moments = self._moments + (fit @ features * is_missing) @ features.T
            fit = self._divide_moments(moments, penalties[:, None])
        return fit

    def _divide_moments(self, moments: Float64Array, penalties: Float64Array) -> Float64Array:
        divisors = self._eigenvalues.clip(0) + self._row_count * penalties
        fit: Float64Array = (moments @ self._basis / divisors) @ self._basis.T
        return fit


def solve_regressions(regressions: Sequence[Regression], is_absolute: bool) -> list[Float64Array]:
    """Return the [outputs, features] coefficients of `regressions`, which share one penalty.

    With `is_absolute` they minimise absolute errors, and otherwise squared errors.
    """
    sample = regressions[:: -(-len(regressions) // _MAX_VALIDATED_OUTPUTS)]
    losses = np.sum([_cross_validate(regression) for regression in sample], axis=0)
    penalty = _PENALTIES[[losses.argmin()]]
    if is_absolute:
        return [_minimize_absolute_errors(regression, penalty) for regression in regressions]
    return [RidgeSystem(regression).solve_with(penalty) for regression in regressions]


def _cross_validate(regression: Regression) -> Float64Array:
    """Return the [penalties] squared error on held-out blocks of consecutive rows."""
    features, targets = regression
    losses = np.zeros(len(_PENALTIES))
    if len(features) <= _MAX_UNPENALIZED_FEATURES:
        return losses
    sample = Regression(features, targets[:: -(-len(targets) // _MAX_VALIDATED_OUTPUTS)])
    blocks = np.arange(targets.shape[1]) * _BLOCK_COUNT // max(targets.shape[1], 1)
    first_block = 0 if len(features) <= MAX_SEPARATE_FEATURES else _BLOCK_COUNT - 1
    for block in range(first_block, _BLOCK_COUNT):
        fits = RidgeSystem(sample.select_rows(blocks != block)).solve_for_each(_PENALTIES)
        residuals = sample.select_rows(blocks == block).compute_residuals(fits)
        losses += np.nansum(np.square(residuals), axis=(1, 2))
    return losses


def _minimize_absolute_errors(regression: Regression, penalty: Float64Array) -> Float64Array:
    """Apply iteratively reweighted least squares, then move each intercept to the median.

    Several outputs share their row weights, which approximates their separate solutions.
    """
    fit = RidgeSystem(regression).solve_with(penalty)
    is_observed = ~np.isnan(regression.targets)
    if not is_observed.any(axis=1).all():
        return fit
    # Each iteration solves for a correction, for which single precision is enough.
    features, counts = regression.features.astype(np.float32), is_observed.sum(axis=0).clip(1)
    ridge = penalty[0] * len(counts)
    for _ in range(_REWEIGHTING_COUNT if len(features) <= MAX_SEPARATE_FEATURES else 2):
        residuals = np.where(is_observed, regression.compute_residuals(fit), 0)
        errors = np.abs(residuals).sum(axis=0) / counts
        if not (mean_error := errors.mean()):
            break
        row_weights = mean_error / np.maximum(errors, _MIN_RELATIVE_RESIDUAL * mean_error)
        weighted = features * np.sqrt(row_weights, dtype=np.float32)
        gram = (weighted @ weighted.T).astype(np.float64)
        gram += np.diag(ridge + _DAMPING * gram.diagonal())
        gradients = (residuals * row_weights) @ regression.features.T + ridge * fit
        fit -= np.linalg.solve(gram, gradients.T).T
    fit[:, -1] -= np.nanmedian(regression.compute_residuals(fit), axis=1)
    return fit
