"""The stored form of error metrics, and standard errors from blocks of rows."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.scores.observations import MAX_BLOCK_COUNT, divide_or_nan
from eciton.timeseries.scores.points import PointScore
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import Float32Array, Float64Array


class ErrorMetrics(BaseModel, frozen=True):
    """Errors by target, averaged over all steps. A metric that was not computed is empty."""

    mse: dict[str, float]
    mae: dict[str, float]
    mase: dict[str, float | None] = {}
    bias: dict[str, float] = {}
    quantile_loss: dict[str, float] = {}
    wql: dict[str, float | None] = {}  # None if all observed values are zero


class ResidualScore(NamedTuple):
    mse: float
    mae: float
    mse_by_step: Float64Array  # NaN for a step without observed targets


def compute_scores(
    encoding: Encoding, split: Split, residuals: Float32Array
) -> dict[str, ResidualScore]:
    """Return each target's errors in data units from scaled [outputs, origins] `residuals`.

    This is for a network without a model around it. `residuals` is NaN where unscored.
    """
    scores = {}
    for target in encoding.targets:
        errors = np.abs(encoding.unscale_outputs(residuals, split.timeline, target, split.origins))
        is_unscored = np.isnan(errors)
        errors[is_unscored] = 0
        counts, squares = (~is_unscored).sum(axis=1), np.einsum("sr,sr->s", errors, errors)
        mse, mae = squares.sum() / counts.sum(), errors.sum() / counts.sum()
        scores[target] = ResidualScore(mse, mae, divide_or_nan(squares, counts))
    return scores


def extract_error_metrics(scores: Mapping[str, PointScore]) -> ErrorMetrics:
    return ErrorMetrics(
        mse={target: score.mse for target, score in scores.items()},
        mae={target: score.mae for target, score in scores.items()},
        mase={target: score.mase for target, score in scores.items()},
        bias={target: score.bias for target, score in scores.items()},
    )


def compute_standard_error(values: Float64Array) -> float:
    """Return the standard error of the mean of `values`; infinite for a single value."""
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else math.inf


def compute_block_means(values: Float64Array) -> Float64Array:
    blocks = np.array_split(values, min(MAX_BLOCK_COUNT, len(values)))
    return np.array([block.mean() for block in blocks])
