"""The diagnostics for a forecast report, computed while the data is still in memory."""

from itertools import islice
from typing import Annotated

import numpy as np
from pydantic import BaseModel

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.scores.residuals import ResidualSummary, summarize_residuals
from eciton.recurrent.kernel.running import run_network
from eciton.tables.timestamps.iso_text import format_iso_timestamps
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.columns import Feature
from eciton.timeseries.features.profile import ProfileFeature
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.scores.observations import Observations
from eciton.timeseries.target_forecast import TargetForecast
from eciton.timeseries.timeline import Timeline
from eciton.utils.arrays import Float64Array, Int64Array
from eciton.utils.stored_models import StoredModel, store_as

MAX_CHARTED_TARGETS = 6
_EXCERPT_ROWS = 120
_MAX_MEASURED_FEATURES = 40
_CHUNK_ROWS, _WARM_UP_ROWS = 128, 96  # scored rows per chunk, and unscored rows before them
_MAX_CHUNKS = 32
_MAX_OPERATION_COUNT = 3e8  # rows times weights, over all measured features

LineValues = list[float | None]


class ForecastExcerpt(StoredModel, frozen=True):
    """Consecutive rows of one target in one series."""

    target: str
    series: str | None  # None where there is only one
    timestamps: Annotated[list[str] | None, store_as("times")]
    observed: Annotated[LineValues, store_as("truth")]
    # By step: the point forecasts, and the lower and upper bounds of their intervals.
    forecasts: dict[int, tuple[LineValues, LineValues, LineValues]]


class ForecastDiagnostics(BaseModel, frozen=True):
    excerpts: list[ForecastExcerpt] = []
    residuals: list[ResidualSummary] = []
    importances: list[tuple[str, float]] = []  # the relative increase in loss, largest first


def compute_diagnostics(dataset: PreparedDataset, model: ForecastModel) -> ForecastDiagnostics:
    """Return the diagnostics of `model`, which must be the scored model and not a refitted one."""
    encoded, excerpts, residuals = dataset.held_out[dataset.reported_role], [], []
    timeline, origins = encoded.split.timeline, encoded.split.origins
    for forecast in islice(model.forecast_split(encoded), MAX_CHARTED_TARGETS):
        observations = Observations.from_split(model.encoding, encoded, forecast.target)
        summary = summarize_residuals(
            forecast.target,
            observations,
            forecast.points,
            lambda indices: format_row_timestamps(timeline, origins[indices]),
        )
        residuals += [summary] if summary else []
        errors = np.abs(forecast.points[0] - observations.values[0])
        del observations  # before the bounds are allocated
        excerpts.append(_build_excerpt(encoded, forecast, errors))
    importances = _compute_feature_importances(model, dataset.validation)
    return ForecastDiagnostics(excerpts=excerpts, residuals=residuals, importances=importances)


def format_feature_name(feature: Feature) -> str:
    if isinstance(feature, ProfileFeature):
        return f"{feature.period}-row profile of {feature.name}"
    return f"last season of {feature.name}" if feature.kind == "season" else feature.name


def _build_excerpt(
    encoded: EncodedSplit, forecast: TargetForecast, errors: Float64Array
) -> ForecastExcerpt:
    """Return the rows whose [origins] `errors` at step 1 are typical."""
    split, timeline, target = encoded.split, encoded.split.timeline, forecast.target
    first, last = split.origins[_find_median_error_chunk(encoded, errors)]
    # A short held-out range is shown with the preceding rows as context.
    length = last + 1 - first
    context_rows = max(min(_EXCERPT_ROWS - length, 2 * length + 8), 0)
    rows = np.arange(first - min(context_rows, timeline.segment_offsets[first]), last + 2)

    steps = np.unique([1, len(forecast.points)])[:, None]
    indices = np.searchsorted(split.origins, rows - steps).clip(max=len(split.origins) - 1)
    origins = split.origins[indices]
    has_forecast = (origins == rows - steps) & (split.max_forecast_steps[origins] >= steps)

    def select_lines(values: Float64Array) -> list[LineValues]:
        lines = np.where(has_forecast & split.row_mask[rows], values[steps - 1, indices], np.nan)
        return [*map(_to_json_values, lines)]

    points = select_lines(forecast.points)
    lower, upper = select_lines(forecast.compute_lower()), select_lines(forecast.compute_upper())
    forecasts = {int(step): (points[i], lower[i], upper[i]) for i, step in enumerate(steps[:, 0])}
    panel = timeline.panel
    series = panel.series_names[np.searchsorted(timeline.series_bounds, first, side="right") - 1]
    return ForecastExcerpt(
        target=target,
        series=series if len(panel.series_names) > 1 else None,
        timestamps=format_row_timestamps(timeline, rows),
        observed=_to_json_values(timeline.get_observed_values(target)[rows]),
        forecasts=forecasts,
    )


def format_row_timestamps(timeline: Timeline, rows: Int64Array) -> list[str] | None:
    panel_rows = np.searchsorted(timeline.observed_rows, rows, side="right") - 1
    times = timeline.panel.compute_timestamps(panel_rows, rows - timeline.observed_rows[panel_rows])
    return None if times is None else format_iso_timestamps(times).to_list()


def _find_median_error_chunk(encoded: EncodedSplit, errors: Float64Array) -> Int64Array:
    """Return the first and last origin index of the chunk with the median error among long ones."""
    segment_starts = encoded.split.timeline.get_segment_starts(encoded.split.origins)
    offsets = np.arange(len(segment_starts)) - np.searchsorted(segment_starts, segment_starts)
    first_indices = np.flatnonzero(offsets % _EXCERPT_ROWS == 0)
    last_indices = np.append(first_indices[1:], len(segment_starts)) - 1
    counts = np.add.reduceat(np.isfinite(errors), first_indices, dtype=np.int64)
    mean_errors = np.add.reduceat(np.nan_to_num(errors), first_indices) / np.maximum(counts, 1)
    long_chunks = np.flatnonzero(counts >= counts.max() / 2)
    order = np.argsort(mean_errors[long_chunks], kind="stable")
    median = long_chunks[order[len(order) // 2]]
    return np.array([first_indices[median], last_indices[median]])


def _to_json_values(values: Float64Array) -> LineValues:
    return [float(f"{value:.9g}") if np.isfinite(value) else None for value in values]


def _compute_feature_importances(
    model: ForecastModel, validation: EncodedSplit
) -> list[tuple[str, float]]:
    """Return the relative increase in loss when each feature is replaced by its mean.

    The loss is measured on chunks that are evenly spaced over the validation rows.
    """
    genome, timeline, origins = model.genome, validation.split.timeline, validation.split.origins
    strengths = genome.compute_node_strengths()
    features = list(model.encoding.iterate_features(genome.live_nodes))
    features = sorted(features, key=lambda pair: -strengths[pair[1]].sum())[:_MAX_MEASURED_FEATURES]
    row_cost = genome.weight_count + 10 * genome.node_count
    chunk_cost = (_CHUNK_ROWS + _WARM_UP_ROWS) * (len(features) + 1) * row_cost
    scored_indices = np.flatnonzero(np.isfinite(validation.training_targets).any(axis=0))
    chunks = np.array_split(scored_indices, -(-len(scored_indices) // _CHUNK_ROWS))
    count = int(np.clip(_MAX_OPERATION_COUNT // chunk_cost, 1, _MAX_CHUNKS))
    indices = np.concatenate(chunks[:: -(-len(chunks) // count)])

    offsets, sampled_origins = timeline.segment_offsets, origins[indices, None]
    lags = np.minimum(np.arange(_WARM_UP_ROWS), offsets[sampled_origins])
    rows = np.unique(sampled_origins - lags)
    starts = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | (offsets[rows] == 0))
    stops, output_rows = np.append(starts[1:], len(rows)), np.searchsorted(rows, origins[indices])
    inputs, targets = validation.inputs.take(rows, axis=1), validation.training_targets[:, indices]

    def compute_loss() -> float:
        residuals = run_network(genome, inputs, starts, stops, output_rows) - targets
        return float(np.square(residuals[np.isfinite(targets)], dtype=np.float64).mean())

    reference_loss, importances = max(compute_loss(), 1e-12), []
    for feature, input_slice in features:
        original = inputs[input_slice].copy()
        inputs[input_slice] = original.mean(axis=1, keepdims=True)
        if np.isfinite(increase := compute_loss() / reference_loss - 1):
            importances.append((format_feature_name(feature), round(increase, 4)))
        inputs[input_slice] = original
    return sorted(importances, key=lambda pair: -pair[1])
