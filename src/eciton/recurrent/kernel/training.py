"""Train a genome by truncated backpropagation, with one Adam step per window."""

import math
from typing import NamedTuple

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.compiling import jit_entry_point, jit_internal
from eciton.recurrent.kernel.lanes import Lanes
from eciton.recurrent.kernel.losses import (
    allocate_sketch,
    build_checked_program,
    compute_loss,
    load_window,
    score_loaded_window,
)
from eciton.recurrent.kernel.passes import Workspace, allocate_workspace, run_backward_pass
from eciton.recurrent.kernel.program import KernelProgram
from eciton.recurrent.kernel.regularization import (
    RecurrentRegularization,
    add_input_noise,
    clip_errors,
    fill_dropout_factors,
)
from eciton.utils.arrays import BoolArray, Float32Array

_ADAM_BETA1, _ADAM_BETA2, _ADAM_EPSILON = 0.9, 0.99, 1e-8
# Absolute errors are trained as a Huber loss with this delta, in units of `error_scale`.
_ABSOLUTE_LOSS_DELTA = 0.02
# Rows of the scratch array.
_GRADIENT_ROW, _FIRST_MOMENT_ROW, _SECOND_MOMENT_ROW = range(3)
_WEIGHTS_ROW, _DROPOUT_FACTORS_ROW, _MASKED_WEIGHTS_ROW = range(3, 6)


class TrainerConfig(NamedTuple):
    epochs: float
    learning_rate: float  # the initial rate; it decays linearly
    weight_decay: float  # decoupled, as in AdamW
    max_gradient_norm: float  # of one window's gradient
    validation_count: float = 10  # evenly spaced validations; with 0, the last weights are returned
    final_rate_fraction: float = 0.0  # the final learning rate divided by the initial one
    warm_up_fraction: float = 0.0  # the fraction of the updates over which the rate ramps up
    start_fraction: float = 0.0  # the fraction of the windows that precede the first update
    error_scale: float = 1.0  # the magnitude of a typical error
    huber_delta: float = math.inf  # in units of `error_scale`
    # Training stops in its second half unless the best validation loss is at most this.
    early_stop_threshold: float = math.inf


class TrainedGenome(NamedTuple):
    genome: Genome
    score: float
    sketch: Float32Array  # see `compute_loss`


def train_genome(
    genome: Genome,
    training: Lanes,
    validation: Lanes,
    config: TrainerConfig,
    stop_flag: BoolArray | None = None,
    regularization: RecurrentRegularization | None = None,
) -> TrainedGenome:
    """Train `genome` on `training`, and return the weights with the lowest loss on `validation`.

    The initial weights compete too. Another thread can stop training by setting `stop_flag[0]`.
    """
    program = build_checked_program(genome, training, validation)
    weights, sketch = genome.get_live_weights(), allocate_sketch()
    score = _run_training_loop(
        program,
        allocate_workspace(program),
        allocate_workspace(program),
        weights,
        np.zeros((_MASKED_WEIGHTS_ROW + 1, len(weights)), np.float32),
        training,
        validation,
        TrainerConfig(*map(float, config)),  # other types would trigger recompilation
        regularization or RecurrentRegularization.create_disabled(genome),
        sketch,
        allocate_sketch(),
        np.zeros(1, np.bool_) if stop_flag is None else stop_flag,
    )
    return TrainedGenome(genome.with_live_weights(weights), score, sketch)


@jit_internal
def _apply_adam_step(
    scratch: Float32Array,
    rate_scales: Float32Array,
    step: int,
    rate: float,
    scale: float,
    config: TrainerConfig,
) -> bool:
    """Apply one AdamW step for `scale` times the gradient, clipped. Return whether it is finite."""
    squared_norm = np.float32(0)
    for index in range(len(rate_scales)):
        dropout_factor = scratch[_DROPOUT_FACTORS_ROW, index]
        gradient = scratch[_GRADIENT_ROW, index] * dropout_factor * rate_scales[index]
        scratch[_GRADIENT_ROW, index] = gradient
        squared_norm += gradient * gradient
    norm = scale * math.sqrt(squared_norm)
    factor = np.float32(scale * config.max_gradient_norm / max(norm, config.max_gradient_norm))
    step_size = np.float32(rate / (1 - _ADAM_BETA1**step))
    bias_correction = np.float32(1 / (1 - _ADAM_BETA2**step))
    decay = np.float32(1 - rate * config.weight_decay)
    for index in range(len(rate_scales)):
        gradient = factor * scratch[_GRADIENT_ROW, index]
        mean, square = scratch[_FIRST_MOMENT_ROW, index], scratch[_SECOND_MOMENT_ROW, index]
        mean += np.float32(1 - _ADAM_BETA1) * (gradient - mean)
        square += np.float32(1 - _ADAM_BETA2) * (gradient * gradient - square)
        scratch[_FIRST_MOMENT_ROW, index], scratch[_SECOND_MOMENT_ROW, index] = mean, square
        change = step_size * mean / (np.sqrt(bias_correction * square) + np.float32(_ADAM_EPSILON))
        retention = decay if rate_scales[index] > 0 else np.float32(1)
        weight = scratch[_WEIGHTS_ROW, index]
        scratch[_WEIGHTS_ROW, index] = retention * weight - rate_scales[index] * change
    return math.isfinite(norm)


@jit_internal
def _copy_array(source: Float32Array, destination: Float32Array) -> None:
    """A slice assignment would take seconds to compile."""
    for index in range(len(source)):
        destination[index] = source[index]


@jit_entry_point
def _run_training_loop(
    program: KernelProgram,
    workspace: Workspace,
    validation_workspace: Workspace,  # so that validation preserves the training state
    best_weights: Float32Array,
    scratch: Float32Array,
    training: Lanes,
    validation: Lanes,
    config: TrainerConfig,
    regularization: RecurrentRegularization,
    best_sketch: Float32Array,
    sketch: Float32Array,
    stop_flag: BoolArray,
) -> float:
    weights, factors = scratch[_WEIGHTS_ROW], scratch[_DROPOUT_FACTORS_ROW]
    masked_weights = scratch[_MASKED_WEIGHTS_ROW]
    _copy_array(best_weights, weights)
    updates_per_epoch = target_count = 0
    for count in training.target_counts:
        updates_per_epoch += count > 0
        target_count += count
    # Converts a window's gradient to that of the mean loss, with every target weighted equally.
    scale = 2 * updates_per_epoch / max(target_count, 1) / config.error_scale**2
    huber_delta = config.huber_delta
    if training.is_absolute:
        huber_delta, scale = _ABSOLUTE_LOSS_DELTA, scale / (2 * _ABSOLUTE_LOSS_DELTA)
    update_count = math.ceil(config.epochs * updates_per_epoch)
    interval = max(math.ceil(update_count / max(config.validation_count, 1)), 1)
    window = int(config.start_fraction * len(training.target_counts))
    best_score, step, is_running = math.inf, 0, True

    while True:
        is_running = is_running and step < update_count
        is_validation_due = step == 0 or (update_count - step) % interval == 0 or not is_running
        if config.validation_count and is_validation_due:
            score = compute_loss(program, validation_workspace, weights, validation, sketch)
            if score < best_score:
                best_score = score
                _copy_array(weights, best_weights)
                _copy_array(sketch, best_sketch)
            is_promising = best_score <= config.early_stop_threshold
            is_running = is_running and (2 * step < update_count or is_promising)
        if not is_running:
            break
        fill_dropout_factors(regularization, step, factors)
        for index in range(len(weights)):
            masked_weights[index] = factors[index] * weights[index]
        has_targets = False
        while not has_targets:
            window %= len(training.target_counts)
            load_window(program, workspace.tape, training, window)
            add_input_noise(regularization, step, program, workspace.tape)
            score_loaded_window(program, workspace, masked_weights, training, window)
            has_targets = training.target_counts[window] > 0
            window += 1
        if huber_delta < math.inf:
            clip_errors(program, workspace.tape, huber_delta * config.error_scale)
        run_backward_pass(program, workspace, masked_weights, scratch[_GRADIENT_ROW])
        rate = config.learning_rate * (1 - (1 - config.final_rate_fraction) * step / update_count)
        step += 1
        rate *= step / max(step, config.warm_up_fraction * update_count)
        rate_scales = regularization.learning_rate_scales
        is_finite = _apply_adam_step(scratch, rate_scales, step, rate, scale, config)
        is_running = is_finite and not stop_flag[0]
    if not config.validation_count:
        _copy_array(weights, best_weights)
    return best_score
