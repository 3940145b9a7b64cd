"""Fits a few linear edges from the inputs to each output, by ridge regression."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.priors import LinearGraph
from eciton.timeseries.baselines.ridge_solver import Regression, RidgeSystem
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.utils.arrays import Float32Array, Float64Array, Int64Array
from eciton.utils.blas import limit_blas_threads

_PENALTIES = np.array([1e-8, 1e-5, 1e-3, 1e-2, 1e-1, 1.0])
_MIN_RELATIVE_GAIN = 0.01  # in a target's validation loss; below it, its edges are dropped
MIN_RESIDUAL_SCALE = 1e-3
_MAX_SAMPLED_TARGETS, _MIN_SAMPLED_ROWS = 240_000, 5000

Tap = tuple[int, int]  # an input index, and its lag in rows


@limit_blas_threads
def fit_linear_graph(
    encoding: Encoding,
    training: EncodedSplit,
    validation: EncodedSplit,
    lag_count: int = 0,
    level_only: bool = False,
) -> LinearGraph:
    """Regress each output on its linear skip inputs and its target's last `lag_count` changes.

    With `level_only`, regress on the target's level alone, which models mean reversion.
    """
    shape = encoding.shape
    max_rows = get_sample_size(shape.output_count)
    history_rows = encoding.max_season_feature_period
    sample_training = _create_sampler(training, history_rows, max_rows)
    sample_validation = _create_sampler(validation, 0, max_rows)
    biases, edges, residual_mses = np.zeros(shape.output_count), [], []
    for target_index, target in enumerate(encoding.targets):
        outputs = range(target_index, shape.output_count, shape.target_count)
        lag_taps = [(encoding.get_first_difference_index(target), lag) for lag in range(lag_count)]
        taps_by_step = [
            [(source, 0) for source in encoding.get_linear_skip_inputs(target, step + 1).tolist()]
            + lag_taps
            for step in range(shape.horizon)
        ]
        if level_only:
            taps_by_step = [[(encoding.get_level_index(target), 0)]] * shape.horizon
        fits, losses, last_value_loss = [], np.zeros(len(_PENALTIES)), 0.0
        for output, taps in zip(outputs, taps_by_step, strict=True):
            sample, held_out = sample_training(taps, output), sample_validation(taps, output)
            weights = RidgeSystem(sample).solve_for_each(_PENALTIES)[:, 0]
            squared_errors = np.square(sample.compute_residuals(weights)).sum(axis=1)
            fits.append((weights, squared_errors / max(sample.targets.size, 1)))
            losses += np.square(held_out.compute_residuals(weights)).sum(axis=1)
            last_value_loss += np.square(held_out.targets).sum()
        if not taps_by_step[0] or losses.min() >= (1 - _MIN_RELATIVE_GAIN) * last_value_loss:
            residual_mses += [1.0] * shape.horizon
            continue
        for output, taps, (weights, mses) in zip(outputs, taps_by_step, fits, strict=True):
            *slopes, biases[output] = weights[losses.argmin()]
            for (source, lag), slope in zip(taps, slopes, strict=True):
                edges.append((source, output, lag, slope))
            residual_mses.append(mses[losses.argmin()])
    genome = Genome.from_linear_model(shape, biases, *np.reshape(edges, (-1, 4)).T)
    return LinearGraph(genome, max(float(np.sqrt(np.mean(residual_mses))), MIN_RESIDUAL_SCALE))


def get_sample_size(output_count: int) -> int:
    """Return the maximum number of origins for a regression on a few taps."""
    return max(_MAX_SAMPLED_TARGETS // output_count, _MIN_SAMPLED_ROWS)


def create_tap_reader(
    encoded: EncodedSplit, indices: Int64Array
) -> Callable[[Sequence[Tap]], Float64Array]:
    """Return a function from taps to [taps + 1, rows] features at the origins with `indices`.

    The last feature is the intercept.
    """
    rows = encoded.split.origins[indices]
    offsets = encoded.split.timeline.segment_offsets[rows]

    @lru_cache(256)  # most taps are the same for every step
    def read_tap(source: int, lag: int) -> Float32Array:
        return np.where(offsets >= lag, encoded.inputs[source].take(rows - lag, mode="clip"), 0)

    return lambda taps: np.array([*(read_tap(*tap) for tap in taps), np.ones(len(rows))])


def _create_sampler(
    encoded: EncodedSplit, min_history_rows: int, max_rows: int
) -> Callable[[Sequence[Tap], int], Regression]:
    """Return a function from taps and an output to the sampled origins that have a target."""
    indices = encoded.sample_origin_indices(min_history_rows, max_rows)
    read_taps = create_tap_reader(encoded, indices)

    def build_sample(taps: Sequence[Tap], output: int) -> Regression:
        targets = encoded.training_targets[None, output, indices]
        return Regression(read_taps(taps), targets).select_rows(~np.isnan(targets[0]))

    return build_sample
