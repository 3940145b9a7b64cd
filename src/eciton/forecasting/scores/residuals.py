"""The data of a residual plot: binned residuals over time, and their histogram."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from eciton.timeseries.scores.observations import Observations, divide_or_nan
from eciton.utils.arrays import Float64Array, Int64Array

RESIDUAL_BAND_PERCENTILES = 5, 95
_MAX_SAMPLE_SIZE = 100_000
_MAX_TIME_BINS = 120
_MAX_HISTOGRAM_BINS = 40
_HISTOGRAM_PERCENTILES = 0.5, 99.5  # the outer bins also count the residuals beyond these


class ResidualSummary(BaseModel, frozen=True):
    """The residuals, forecast minus observed, of one target over all steps."""

    target: str
    is_scaled: bool  # whether each series' residuals are divided by its MASE scale
    # By bin of origins, in time order: its first origin, and the statistics of its residuals.
    positions: list[int]  # the rank of the origin's time
    timestamps: list[str] | None
    means: list[float]
    lower: list[float]
    upper: list[float]
    histogram_edges: list[float]
    histogram_percents: list[float]


def summarize_residuals(
    target: str,
    observations: Observations,
    points: Float64Array,
    format_timestamps: Callable[[Int64Array], list[str] | None],
) -> ResidualSummary | None:
    """Summarize a sample of the residuals of [steps, origins] `points`; None if none is finite.

    `format_timestamps` maps indices of origins to their ISO 8601 timestamps, if they have any.
    """
    values, series = observations.values, observations.series_indices
    sample = np.arange(min(values.size, _MAX_SAMPLE_SIZE))
    if values.size > _MAX_SAMPLE_SIZE:
        sample = np.random.default_rng(0).integers(values.size, size=_MAX_SAMPLE_SIZE)
    steps, origins = np.divmod(sample, values.shape[1])
    residuals, scales = points[steps, origins] - values[steps, origins], observations.mase_scales
    if is_scaled := observations.is_panel and bool((scales[series] > 0).any()):
        residuals = divide_or_nan(residuals, scales[series[origins]])
    if not (is_finite := np.isfinite(residuals)).any():
        return None
    residuals, origins = residuals[is_finite], origins[is_finite]
    if observations.time_ranks is None:
        ranks = origins - np.searchsorted(series, series[origins])
    else:
        ranks = observations.time_ranks[origins]
    order = ranks.argsort(kind="stable")
    ranks = ranks[order] - ranks.min()
    starts = np.flatnonzero(np.diff(ranks // (ranks[-1] // _MAX_TIME_BINS + 1), prepend=-1))
    bins = np.split(residuals[order], starts[1:])
    bands = np.array([np.percentile(part, RESIDUAL_BAND_PERCENTILES) for part in bins])
    edges, percents = _compute_histogram(residuals)
    return ResidualSummary(
        target=target,
        is_scaled=is_scaled,
        positions=ranks[starts].tolist(),
        timestamps=format_timestamps(origins[order[starts]]),
        means=_round_values(np.array([part.mean() for part in bins])),
        lower=_round_values(bands[:, 0]),
        upper=_round_values(bands[:, 1]),
        histogram_edges=_round_values(edges),
        histogram_percents=_round_values(percents),
    )


def _compute_histogram(residuals: Float64Array) -> tuple[Float64Array, Float64Array]:
    low, high = np.percentile(residuals, _HISTOGRAM_PERCENTILES)
    if high - low <= 1e-4 * max(abs(low), abs(high)):  # constant residuals
        margin = abs(high) / 2 or 0.5
        low, high = low - margin, high + margin
    bin_count = int(np.clip(np.sqrt(len(residuals)), 5, _MAX_HISTOGRAM_BINS))
    counts, edges = np.histogram(residuals.clip(low, high), bin_count, (low, high))
    return edges, 100 * counts / len(residuals)


def _round_values(values: Float64Array) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
