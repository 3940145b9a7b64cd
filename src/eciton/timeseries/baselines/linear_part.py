"""Solves the linear part of a genome: its edges from inputs to outputs, and their biases."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.timeseries.baselines.ridge import (
    MIN_RESIDUAL_SCALE,
    Tap,
    create_tap_reader,
    get_sample_size,
)
from eciton.timeseries.baselines.ridge_solver import (
    MAX_SEPARATE_FEATURES,
    Regression,
    solve_regressions,
)
from eciton.timeseries.encoded_split import EncodedSplit, sample_origins
from eciton.utils.arrays import BoolArray, Int64Array
from eciton.utils.blas import limit_blas_threads


def find_linear_edges(genome: Genome) -> BoolArray:
    """Return the [edges] mask of the linear part. A fractional skip is not a single tap."""
    is_direct = (genome.sources < genome.inputs) & (genome.targets >= genome.first_output_index)
    mask: BoolArray = is_direct & (genome.skips % 1 == 0)
    return mask


@limit_blas_threads
def solve_linear_part[Graph: Genome](
    genome: Graph,
    splits: Sequence[EncodedSplit],
    is_absolute: bool,
    min_history_rows: int,
    is_incremental: bool = False,
) -> tuple[Graph, float]:
    """Return `genome` with its linear part fitted to `splits`, and the residuals' root mean square.

    The linear part alone fits the targets, or if `is_incremental`, a change to it fits the
    residuals of the whole genome. Origins with under `min_history_rows` are left out if possible.
    """
    readers, sampled_targets = [], []
    for encoded, indices in sample_origins(
        splits, min_history_rows, get_sample_size(genome.outputs)
    ):
        readers.append(create_tap_reader(encoded, indices))
        sampled_targets.append(encoded.training_targets[:, indices])
        if is_incremental:
            sampled_targets[-1] -= encoded.compute_outputs(genome)[:, indices]
    targets = np.hstack(sampled_targets)

    groups = _group_outputs(genome)
    regressions = []
    for taps, outputs, _ in groups:
        features = np.hstack([read_taps(taps) for read_taps in readers])
        is_observed = np.isfinite(targets[outputs]).any(axis=0)
        regressions.append(Regression(features, targets[outputs]).select_rows(is_observed))
    parameters, weights = genome.parameters.copy(), genome.weights.copy()
    biases = parameters[-genome.outputs :, 0]
    fits = solve_regressions(regressions, is_absolute) if groups else []
    squared_error = np.nansum(np.square(targets, dtype=np.float64))
    for (_, outputs, edges), regression, fit in zip(groups, regressions, fits, strict=True):
        weights[edges] = is_incremental * weights[edges] + fit[:, :-1]
        biases[outputs] = is_incremental * biases[outputs] + fit[:, -1]
        squared_error -= np.nansum(np.square(regression.targets, dtype=np.float64))
        squared_error += np.nansum(np.square(regression.compute_residuals(fit)))
    residual_scale = np.sqrt(max(squared_error, 0) / max(np.isfinite(targets).sum(), 1))
    solved = replace(genome, parameters=parameters, weights=weights)
    return solved, max(float(residual_scale), MIN_RESIDUAL_SCALE)


def _group_outputs(genome: Genome) -> list[tuple[tuple[Tap, ...], list[int], Int64Array]]:
    """Return the taps, the outputs and the [outputs, taps] edges of each regression to solve."""
    edges = np.flatnonzero(find_linear_edges(genome))
    edges = edges[np.lexsort((genome.skips[edges], genome.sources[edges], genome.targets[edges]))]
    nodes, starts = np.unique(genome.targets[edges], return_index=True)
    groups = defaultdict[tuple[tuple[Tap, ...], int | None], dict[int, Int64Array]](dict)
    for node, output_edges in zip(nodes.tolist(), np.split(edges, starts[1:]), strict=False):
        lags = genome.skips[output_edges].astype(np.int64)
        taps = tuple(zip(genome.sources[output_edges].tolist(), lags.tolist(), strict=True))
        key = taps, node if len(taps) < MAX_SEPARATE_FEATURES else None
        groups[key][node - genome.first_output_index] = output_edges
    return [(taps, [*group], np.array([*group.values()])) for (taps, _), group in groups.items()]
