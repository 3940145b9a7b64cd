"""A Gaussian process that predicts the rank of a choice vector.

The kernel uses three kinds of feature: one-hot options, option indices as ordinals, and counts of
each option within a group of positions. The weight of each feature is learnt.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from eciton.discrete.space import ChoiceSpace
from eciton.utils.arrays import Float64Array, Int64Array
from eciton.utils.blas import limit_blas_threads

_MAX_ONE_HOT_WIDTH = 16  # with more options than this, adjacent options share a column
# The hyperparameters are logarithms of the noise variance, a weight for each feature kind, and a
# weight for each feature. All are stored as offsets from their prior means.
_LOG_NOISE_PRIOR_MEAN = -3.5
_KIND_LOG_WEIGHT_PRIOR_MEANS = np.array([-2.0, -4.0, -1.0])  # one-hot, ordinal, count
_LOG_NOISE_PRIOR_STD, _KIND_LOG_WEIGHT_PRIOR_STD, _FEATURE_LOG_WEIGHT_PRIOR_STD = 1.0, 1.5, 1.3
_SHARED_HYPERPARAMETER_COUNT = 1 + len(_KIND_LOG_WEIGHT_PRIOR_MEANS)
_GRADIENT_STEP_COUNT, _LEARNING_RATE, _MAX_STEP_SIZE = 6, 0.15, 0.3
_JITTER = 1e-4
# SciPy provides both, but importing it takes longer than a short search.
_NORMAL_CDF, _NORMAL_INVERSE_CDF = (
    np.vectorize(f, [float]) for f in (NormalDist().cdf, NormalDist().inv_cdf)
)


class ChoiceFeatureEncoder:
    def __init__(self, space: ChoiceSpace) -> None:
        self._option_counts = np.array(space.option_counts, np.int64)
        self._one_hot_widths = np.minimum(self._option_counts, _MAX_ONE_HOT_WIDTH)
        self._one_hot_offsets = np.cumsum(self._one_hot_widths) - self._one_hot_widths
        self._ordinal_positions = np.flatnonzero(self._option_counts > 2)
        self._count_feature_columns = [
            self._one_hot_offsets[list(group), None] + np.arange(self._one_hot_widths[group[0]])
            for group in space.shared_option_groups
        ]
        count_feature_count = sum(columns.shape[1] for columns in self._count_feature_columns)
        self.feature_kinds = np.repeat(
            [0, 1, 2], [len(self._option_counts), len(self._ordinal_positions), count_feature_count]
        )
        widths = np.append(
            self._one_hot_widths,
            np.ones(len(self.feature_kinds) - len(self._option_counts), np.int64),
        )
        # Maps each column to its feature, and so to its weight.
        self.column_feature_indices: Int64Array = np.repeat(np.arange(len(widths)), widths)
        self._feature_scale = max(len(space.variable_positions), 1) ** -0.5

    def encode_choices(self, choices: ArrayLike) -> Float64Array:
        """Return the feature matrix of `choices`, of shape [vectors, columns]."""
        indices = np.array(choices, np.int64).reshape(-1, len(self._option_counts))
        one_hot = np.zeros((len(indices), self._one_hot_widths.sum()))
        hot_columns = self._one_hot_offsets + indices * self._one_hot_widths // self._option_counts
        np.put_along_axis(one_hot, hot_columns, 1, 1)
        positions = self._ordinal_positions
        ordinals = 2 * indices[:, positions] / (self._option_counts[positions] - 1)
        counts = [one_hot[:, columns].sum(1) for columns in self._count_feature_columns]
        encoded: Float64Array = self._feature_scale * np.hstack(
            [one_hot * 0.5**0.5, ordinals, *counts]
        )
        return encoded

    def create_initial_hyperparameters(self) -> Float64Array:
        return np.zeros(_SHARED_HYPERPARAMETER_COUNT + len(self.feature_kinds))


class GaussianProcessSurrogate:
    """Models the normal scores of the results' ranks. Higher values are better."""

    @limit_blas_threads
    def __init__(
        self,
        encoder: ChoiceFeatureEncoder,
        choices: ArrayLike,
        scores: Sequence[float],
        hyperparameters: Float64Array,
    ) -> None:
        """Fit `scores` (lower is better), refining `hyperparameters` by a few gradient steps."""
        self._feature_encoder, self._training_features = encoder, encoder.encode_choices(choices)
        self._targets = _compute_normal_scores(-np.array(scores))
        prior_stds = np.full(len(hyperparameters), _FEATURE_LOG_WEIGHT_PRIOR_STD)
        prior_stds[0] = _LOG_NOISE_PRIOR_STD
        prior_stds[1:_SHARED_HYPERPARAMETER_COUNT] = _KIND_LOG_WEIGHT_PRIOR_STD
        self._set_hyperparameters(hyperparameters)
        for _ in range(_GRADIENT_STEP_COUNT):
            gradient = (
                self._compute_log_likelihood_gradient() - self.hyperparameters / prior_stds**2
            )
            step = (_LEARNING_RATE * gradient).clip(-_MAX_STEP_SIZE, _MAX_STEP_SIZE)
            self._set_hyperparameters(self.hyperparameters + step)

    @property
    def fitted_values(self) -> Float64Array:
        """The posterior mean at the training points, which excludes their noise."""
        return self._targets - self._noise_variance * self._alpha

    @limit_blas_threads
    def compute_expected_improvement(self, choices: ArrayLike, pending: ArrayLike) -> Float64Array:
        """Return each choice vector's expected improvement.

        The `pending` vectors are assumed to score their predicted means.
        """
        queries = self._feature_encoder.encode_choices(choices)
        observed = np.vstack(
            [self._training_features, self._feature_encoder.encode_choices(pending)]
        )
        cross_kernel = self._compute_kernel_matrix(queries, observed)
        inverse = self._inverse_covariance
        if len(observed) > len(self._training_features):
            inverse = np.linalg.inv(
                self._compute_kernel_matrix(observed, observed)
                + self._noise_variance * np.eye(len(observed))
            )
        improvement = (
            self._constant_mean
            + cross_kernel[:, : len(self._training_features)] @ self._alpha
            - self.fitted_values.max()
        )
        explained = ((cross_kernel @ inverse) * cross_kernel).sum(1)
        std = np.sqrt(self._signal_variance * (1 - explained).clip(1e-12))
        density = np.exp(-np.square(improvement / std) / 2) / np.sqrt(2 * np.pi)
        expected: Float64Array = improvement * _NORMAL_CDF(improvement / std) + std * density
        return expected

    def _set_hyperparameters(self, hyperparameters: Float64Array) -> None:
        encoder, self.hyperparameters = self._feature_encoder, hyperparameters
        kind_logs = _KIND_LOG_WEIGHT_PRIOR_MEANS + hyperparameters[1:_SHARED_HYPERPARAMETER_COUNT]
        log_weights = (
            kind_logs[encoder.feature_kinds] + hyperparameters[_SHARED_HYPERPARAMETER_COUNT:]
        )
        self._column_weights = np.exp(log_weights)[encoder.column_feature_indices]
        self._noise_variance = float(np.exp(_LOG_NOISE_PRIOR_MEAN + hyperparameters[0])) + _JITTER
        self._kernel_matrix = self._compute_kernel_matrix(
            self._training_features, self._training_features
        )
        self._inverse_covariance = np.linalg.inv(
            self._kernel_matrix + self._noise_variance * np.eye(len(self._training_features))
        )
        # Samples cluster near the best point, so their arithmetic mean would overestimate the rest
        # of the space. This is the generalised least-squares mean.
        self._constant_mean = (
            self._inverse_covariance.sum(0) @ self._targets / self._inverse_covariance.sum()
        )
        residuals = self._targets - self._constant_mean
        self._alpha: Float64Array = self._inverse_covariance @ residuals
        self._signal_variance = (self._alpha @ residuals + 2) / (len(residuals) + 2)

    def _compute_kernel_matrix(self, first: Float64Array, second: Float64Array) -> Float64Array:
        first = first * np.sqrt(self._column_weights)
        second = second * np.sqrt(self._column_weights)
        squared_norms = np.square(first).sum(1)[:, None] + np.square(second).sum(1)
        # The rational quadratic kernel.
        kernel_matrix: Float64Array = 1 / (1 + squared_norms - 2 * first @ second.T)
        return kernel_matrix

    def _compute_log_likelihood_gradient(self) -> Float64Array:
        """Differentiate the log marginal likelihood (Rasmussen and Williams, 2006, eq. 5.9)."""
        inputs, encoder = self._training_features, self._feature_encoder
        sensitivity = (
            np.outer(self._alpha, self._alpha) / self._signal_variance - self._inverse_covariance
        )
        weighted = sensitivity * np.square(self._kernel_matrix)
        column_terms = (inputs * (weighted @ inputs)).sum(0) - weighted.sum(1) @ np.square(inputs)
        feature_terms = np.bincount(
            encoder.column_feature_indices, column_terms * self._column_weights
        )
        kind_terms = np.bincount(
            encoder.feature_kinds, feature_terms, len(_KIND_LOG_WEIGHT_PRIOR_MEANS)
        )
        noise_term = sensitivity.trace() * (self._noise_variance - _JITTER) / 2
        return np.concatenate([[noise_term], kind_terms, feature_terms])


def _compute_normal_scores(values: Float64Array) -> Float64Array:
    ordered = np.sort(values)
    ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2
    scores: Float64Array = _NORMAL_INVERSE_CDF(ranks / len(values))
    return scores
