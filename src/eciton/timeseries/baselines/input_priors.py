"""Computes the input priors of a search from the training rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.running import run_network
from eciton.recurrent.priors import InputPriors, LinearGraph
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.utils.arrays import BoolArray, Float64Array

_MAX_ROWS = 30_000
_MAX_OUTPUTS = 4


def compute_input_priors(
    encoding: Encoding,
    training: EncodedSplit,
    search_input_mask: BoolArray,
    linear_graphs: Sequence[LinearGraph],
    lag_count: int,
) -> InputPriors:
    is_target_input = np.repeat(
        [feature.name in encoding.targets for feature in encoding.columns],
        [feature.input_count for feature in encoding.columns],
    )
    graphs = [LinearGraph(Genome.from_linear_model(encoding.shape)), *linear_graphs]
    best_graph = min(graphs, key=lambda graph: graph.residual_scale)
    heuristic = _compute_heuristic_information(training, best_graph.genome, lag_count)
    row_count = len(training.split.origins)
    return InputPriors(
        encoding.input_roles, search_input_mask, is_target_input, heuristic, graphs, row_count
    )


def _compute_heuristic_information(
    training: EncodedSplit, genome: Genome, lag_count: int
) -> Float64Array:
    """Return the [inputs, lags] z-scores of the correlation with the residuals of `genome`."""
    timeline, rows = training.split.timeline, training.split.origins[:_MAX_ROWS]
    stop, is_used = rows[-1] + 1, timeline.segment_starts <= rows[-1]
    starts, stops = timeline.segment_starts[is_used], timeline.segment_stops[is_used].clip(max=stop)
    outputs = run_network(genome, training.inputs, starts, stops, rows)
    sampled = np.unique(np.linspace(0, len(outputs) - 1, _MAX_OUTPUTS).round().astype(int))
    residuals = np.zeros((len(sampled), stop + lag_count), np.float32)
    # arcsinh compresses spikes, which would make any two columns appear correlated.
    targets = training.training_targets[sampled, : len(rows)]
    residuals[:, rows] = np.arcsinh(np.nan_to_num(targets - outputs[sampled]))
    shifted = _standardize_values(residuals[:, rows + np.arange(lag_count)[:, None]])
    products = np.tensordot(_standardize_values(training.inputs[:, rows]), shifted, (1, 2))
    z_scores: Float64Array = np.abs(products, dtype=np.float64).max(axis=1) / np.sqrt(len(rows))
    return z_scores


def _standardize_values(values: NDArray[np.float32]) -> NDArray[np.float32]:
    centered = values - values.mean(axis=-1, keepdims=True)
    standardized: NDArray[np.float32] = centered / (centered.std(axis=-1, keepdims=True) + 1e-6)
    return standardized
