"""Regularization during training: weight dropout, input noise and the Huber loss."""

from typing import NamedTuple

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.compiling import jit_internal
from eciton.recurrent.kernel.instructions import (
    add_product,
    clamp_vector,
    load_block,
    load_row,
    store_vector,
)
from eciton.recurrent.kernel.program import KernelProgram
from eciton.recurrent.kernel.vectors import BLOCK_ROWS, LANES
from eciton.utils.arrays import Float32Array, Int64Array

_RANDOM_DRAW_COUNT = 1021  # a prime, so that the draws do not synchronize with the epochs


class RecurrentRegularization(NamedTuple):
    """Random numbers are drawn once. Each update reads them from a different start index."""

    learning_rate_scales: Float32Array  # [weights] 0 freezes a weight
    dropout_offsets: Float32Array  # [weights + draws] a weight's factor minus 1; -1 drops it
    input_noise_std: Float32Array  # [inputs] of an offset that is constant within a window
    noise_samples: Float32Array  # [inputs + draws, LANES] standard normal
    start_indices: Int64Array  # [draws]

    @classmethod
    def create_disabled(cls, genome: Genome) -> RecurrentRegularization:
        return cls(
            np.ones(genome.weight_count, np.float32),
            np.zeros(genome.weight_count, np.float32),
            np.zeros(genome.inputs, np.float32),
            np.zeros((1, LANES), np.float32),
            np.zeros(1, np.int64),
        )

    @classmethod
    def sample_noise(
        cls,
        learning_rate_scales: Float32Array,
        dropout: float,
        input_noise_std: Float32Array,
        rng: np.random.Generator,
    ) -> RecurrentRegularization:
        """Draw the random numbers. `dropout` is the probability that an update drops a weight."""
        is_retained = rng.random(len(learning_rate_scales) + _RANDOM_DRAW_COUNT) >= dropout
        return cls(
            learning_rate_scales,
            (is_retained / (1 - dropout) - 1).astype(np.float32),
            input_noise_std,
            rng.standard_normal((len(input_noise_std) + _RANDOM_DRAW_COUNT, LANES), np.float32),
            rng.permutation(_RANDOM_DRAW_COUNT),
        )


@jit_internal
def fill_dropout_factors(
    regularization: RecurrentRegularization, step: int, factors: Float32Array
) -> None:
    """Fill `factors` with the multiplier of each weight in update `step`."""
    start = regularization.start_indices[step % len(regularization.start_indices)]
    offsets = regularization.dropout_offsets[start:]
    for index in range(len(factors)):
        factors[index] = 1 + offsets[index] if regularization.learning_rate_scales[index] > 0 else 1


@jit_internal
def add_input_noise(
    regularization: RecurrentRegularization, step: int, program: KernelProgram, tape: Float32Array
) -> None:
    """Add a random offset per lane to each input of the window on `tape`.

    Input levels differ between machines and seasons, so a network could memorize dates from them.
    """
    start = regularization.start_indices[step % len(regularization.start_indices)]
    for index in range(len(program.inputs)):
        column, tape_offset = program.inputs[index, 0], program.inputs[index, 1]
        noise_std = regularization.input_noise_std[column]
        if noise_std > 0:
            noise = load_row(regularization.noise_samples, start + column)
            for row in range(tape_offset, tape_offset + program.window_length):
                store_vector(tape, row, add_product(load_row(tape, row), noise_std, noise))


@jit_internal
def clip_errors(program: KernelProgram, tape: Float32Array, limit: float) -> None:
    """Clip the errors on `tape` to ±`limit`, which gives the gradient of the Huber loss."""
    for index in range(len(program.outputs)):
        tape_offset = program.units[program.outputs[index]]["error"]
        for row in range(tape_offset, tape_offset + program.window_length, BLOCK_ROWS):
            store_vector(tape, row, clamp_vector(load_block(tape, row), limit))
