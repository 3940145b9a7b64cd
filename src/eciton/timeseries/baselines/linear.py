"""The linear baseline: ridge regression on recent rows, with its penalty selected by validation."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from eciton.recurrent.genome import Genome
from eciton.timeseries.baselines.ridge_solver import Regression, RidgeSystem, solve_regressions
from eciton.timeseries.encoded_split import EncodedSplit, sample_origins
from eciton.timeseries.features.encoding import Encoding
from eciton.utils.arrays import Float32Array, Float64Array, Int64Array
from eciton.utils.blas import limit_blas_threads

_MAX_LAG = 32
_MAX_LAGGED_INPUTS = 200
# The kinds are the targets' lags, the current inputs, and the inputs for single future steps.
_MAX_FEATURES_PER_KIND = 1000
_CHUNK_ROWS = 8192
_PENALTIES = np.array([1e-6, 1e-3, 1e-2, 1e-1, 1.0, 100.0])


class LinearModel(BaseModel, frozen=True):
    coefficients: Float64Array  # [outputs, features]

    @classmethod
    @limit_blas_threads
    def fit(cls, encoding: Encoding, training: EncodedSplit, validation: EncodedSplit) -> Self:
        system = RidgeSystem(_sample_regression(encoding, [training]))
        fits = system.solve_for_each(_PENALTIES)
        held_out = _sample_regression(encoding, [validation])
        errors = [np.nansum(np.square(held_out.compute_residuals(fit)), axis=1) for fit in fits]
        return cls(coefficients=system.solve_with(_PENALTIES[np.argmin(errors, axis=0)]))

    @classmethod
    @limit_blas_threads
    def refit(cls, encoding: Encoding, splits: Sequence[EncodedSplit]) -> Self:
        """Fit to all of `splits`, with a penalty that cross-validation selects."""
        (coefficients,) = solve_regressions([_sample_regression(encoding, splits)], False)
        return cls(coefficients=coefficients)

    def to_genome(self, encoding: Encoding) -> Genome:
        """Return the model as a graph, in which a lagged difference is a sum of first differences.

        Its outputs differ in the first rows of a segment, and slightly with per-series scaling.
        """
        lag_count, taps = _get_feature_layout(encoding)
        boundaries = 1 + lag_count * np.arange(len(encoding.targets) + 1)
        biases, *lag_weights, weights = np.split(self.coefficients, boundaries, axis=1)
        for target, scale, block in zip(
            encoding.targets, encoding.scales, lag_weights, strict=False
        ):
            source = encoding.get_first_difference_index(target)
            taps = np.hstack([taps, [[source] * lag_count, range(lag_count)]])
            summed = block[:, ::-1].cumsum(axis=1)[:, ::-1]
            change_scale = encoding.get_target_feature(target).change_scale
            weights = np.hstack([weights, summed * change_scale / scale])
        outputs, tap_indices = np.indices(weights.shape).reshape(2, -1)
        sources, skips = taps[:, tap_indices]
        return Genome.from_linear_model(
            encoding.shape, biases[:, 0], sources, outputs, skips, weights.ravel()
        )

    @limit_blas_threads
    def compute_outputs(self, encoding: Encoding, encoded: EncodedSplit) -> Float32Array:
        """Return the [outputs, origins] forecasts, in scaled units."""
        origins = encoded.split.origins
        outputs = [
            self.coefficients @ _build_feature_matrix(encoding, encoded, rows)
            for rows in np.array_split(origins, -(-len(origins) // _CHUNK_ROWS))
        ]
        return np.hstack(outputs, dtype=np.float32)


def _sample_regression(encoding: Encoding, splits: Sequence[EncodedSplit]) -> Regression:
    features, targets = [], []
    for encoded, indices in sample_origins(splits):
        features.append(_build_feature_matrix(encoding, encoded, encoded.split.origins[indices]))
        targets.append(encoded.training_targets[:, indices])
    return Regression(np.hstack(features), np.hstack(targets))


def _get_feature_layout(encoding: Encoding) -> tuple[int, Int64Array]:
    """Return the number of lagged differences per target, and [2, taps] input indices and lags."""
    steps = encoding.input_steps
    current = np.flatnonzero((steps == 0) & ~encoding.moving_average_mask)[:_MAX_FEATURES_PER_KIND]
    lags = np.arange(np.clip(_MAX_LAGGED_INPUTS // len(current), 1, 8))
    future = np.flatnonzero(steps)[:_MAX_FEATURES_PER_KIND]
    taps = np.hstack([np.reshape(np.meshgrid(current, lags), (2, -1)), [future, 0 * future]])
    return min(_MAX_LAG, 1 + _MAX_FEATURES_PER_KIND // len(encoding.targets)), taps


def _build_feature_matrix(
    encoding: Encoding, encoded: EncodedSplit, rows: Int64Array
) -> Float64Array:
    """Return [features, rows]: an intercept, each target's lagged differences, lagged inputs."""
    timeline, (lag_count, taps) = encoded.split.timeline, _get_feature_layout(encoding)
    lagged = np.maximum(rows - np.arange(_MAX_LAG + 1)[:, None], timeline.get_segment_starts(rows))
    blocks = [np.ones((1, len(rows)))]
    for target, scale in zip(encoding.targets, encoding.scales, strict=False):
        values = timeline.get_last_observed_values(target)[lagged[: lag_count + 1]]
        row_scales = scale * encoding.get_series_scales(timeline, target, rows)
        blocks.append(np.nan_to_num(values[0] - values[1:]) / row_scales)
    return np.vstack([*blocks, *(encoded.inputs[source][lagged[lag]] for source, lag in taps.T)])
