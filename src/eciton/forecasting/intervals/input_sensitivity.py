"""Measures how far a network's forecasts move when an input column goes missing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.moving_averages import VOLATILITY_GAIN
from eciton.recurrent.kernel.running import run_network
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.columns import CategoricalFeature, ColumnFeature
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.intervals import InputSensitivity
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import BoolArray, Float32Array, Float64Array, Int64Array

_MAX_MEASURED_COLUMNS = 16
_HISTORY_ROWS = _MISSING_ROWS = 16  # the two parts of each chunk
_MIN_CHUNK_COUNT, _MAX_CHUNK_COUNT = 32, 256
_MAX_OPERATION_COUNT = 2e8
_MIN_RELATIVE_VARIANCE = 0.1  # a column that adds less at every step is ignored


class ColumnEffect(NamedTuple):
    column: str
    variances: Float64Array  # [outputs] the mean squared change of each output, in scaled units
    saturation_ages: Float64Array  # [targets] see `InputSensitivity`


def measure_column_effects(
    encoding: Encoding, genome: Genome, encoded: EncodedSplit
) -> Iterator[ColumnEffect]:
    """Hold each column at its last value, in chunks of the rows up to the end of `encoded`."""
    strengths = genome.compute_node_strengths()
    columns = [
        (feature, input_slice)
        for feature, input_slice in encoding.iterate_features(genome.live_nodes)
        if isinstance(feature, ColumnFeature) and (feature.name,) != encoding.targets
    ]
    columns = sorted(columns, key=lambda pair: -strengths[pair[1]].sum())[:_MAX_MEASURED_COLUMNS]
    if not columns:
        return
    chunk_length = _HISTORY_ROWS + _MISSING_ROWS
    chunk_cost = chunk_length * (len(columns) + 1) * (genome.weight_count + 50 * genome.node_count)
    chunk_count = np.clip(_MAX_OPERATION_COUNT // chunk_cost, _MIN_CHUNK_COUNT, _MAX_CHUNK_COUNT)
    rows, is_valid = _sample_chunks(encoded.split, int(chunk_count))
    inputs, starts = encoded.inputs.take(rows, axis=1), np.arange(0, rows.size, chunk_length)
    missing_rows = np.ravel(starts[:, None] + np.arange(_HISTORY_ROWS, chunk_length))

    def compute_outputs() -> Float32Array:
        flat_inputs = inputs.reshape(len(inputs), -1)
        return run_network(genome, flat_inputs, starts, starts + chunk_length, missing_rows)

    reference, row_counts = compute_outputs(), is_valid.sum(axis=0)
    for feature, input_slice in columns:
        original = inputs[input_slice].copy()
        _hold_inputs(feature, inputs[input_slice])
        with np.errstate(invalid="ignore", over="ignore"):
            squares = np.square(compute_outputs() - reference).reshape(-1, *is_valid.shape)
        inputs[input_slice] = original
        sums = np.sum(squares, axis=1, dtype=np.float64, where=np.isfinite(squares) & is_valid)
        by_age = sums[:, row_counts > 0] / row_counts[row_counts > 0]
        yield _fit_saturation(feature.name, by_age, len(encoding.targets))


def select_sensitivities(
    effects: list[ColumnEffect], encoding: Encoding, target: str, error_variances: Float64Array
) -> tuple[InputSensitivity, ...]:
    """Return the `effects` that matter beside the [steps] `error_variances` of `target`."""
    sensitivities = []
    for column, variances, saturation_ages in effects:
        relative = variances[encoding.get_output_slice(target)] / error_variances
        if column != target and relative.max() > _MIN_RELATIVE_VARIANCE:
            sensitivity = InputSensitivity(
                column=column,
                variances=relative.clip(max=1e12).astype(np.float32),
                saturation_age=saturation_ages[encoding.targets.index(target)],
            )
            sensitivities.append(sensitivity)
    return tuple(sensitivities)


def _sample_chunks(split: Split, count: int) -> tuple[Int64Array, BoolArray]:
    """Return the rows of each chunk, and which of its missing rows are within its segment."""
    timeline = split.timeline
    stops = timeline.repeat_per_segment(timeline.segment_stops)
    stops = np.minimum(stops, timeline.repeat_per_series(split.stops))
    is_eligible = (np.arange(timeline.row_count) < stops) & (timeline.segment_offsets > 0)
    onsets = np.random.default_rng(0).choice(np.flatnonzero(is_eligible), count)[:, None]
    rows = onsets + np.arange(-_HISTORY_ROWS, _MISSING_ROWS)
    is_valid = rows[:, _HISTORY_ROWS:] < stops[onsets]
    return rows.clip(onsets - timeline.segment_offsets[onsets], stops[onsets] - 1), is_valid


def _hold_inputs(feature: ColumnFeature, inputs: Float32Array) -> None:
    """Edit [inputs, chunks, rows] to about what `feature` encodes for a missing column."""
    last, missing = inputs[:, :, _HISTORY_ROWS - 1, None], inputs[:, :, _HISTORY_ROWS:]
    if isinstance(feature, CategoricalFeature):
        missing[:] = np.tile(last[: len(feature.labels)], (feature.future_step_count + 1, 1, 1))
        return
    missing[:] = last[0]  # the current level and the future ones
    missing[1] = 0
    averages = feature.moving_average_features
    for index, average in enumerate(averages, feature.input_count - len(averages)):
        decays = (1 - 1 / average.span) ** np.arange(1, _MISSING_ROWS + 1)
        if average.role == "unrest":  # the input is gain * (mean - scale) / (mean + scale)
            means, scale = (VOLATILITY_GAIN + last[index]) * decays, VOLATILITY_GAIN - last[index]
            missing[index] = VOLATILITY_GAIN * (means - scale) / np.maximum(means + scale, 1e-9)
        else:
            missing[index] = last[index] * decays


def _fit_saturation(column: str, by_age: Float64Array, target_count: int) -> ColumnEffect:
    """Fit variance * min(age / saturation age, 1) to [outputs, ages], erring upwards."""
    ages = np.arange(1, by_age.shape[1] + 1)
    variances = by_age[:, len(ages) // 2 :].mean(axis=1)
    by_target = by_age.reshape(-1, target_count, len(ages)).sum(axis=0)
    totals = variances.reshape(-1, target_count).sum(axis=0)
    slopes = np.maximum((by_target / ages).max(axis=1), 1e-30)
    return ColumnEffect(column, variances, np.maximum(totals / slopes, 1))
