"""The loss of a genome on data that is packed into lanes.

It is the mean squared error, or for `Lanes.is_absolute` the square of the mean absolute error.
Both scale alike, and averaging networks lowers both by about the variance of their outputs.
"""

import math

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.compiling import jit_entry_point, jit_internal
from eciton.recurrent.kernel.instructions import (
    add_product,
    broadcast_block,
    clamp_vector,
    compute_magnitudes,
    load_block,
    mask_missing_targets,
    store_vector,
    sum_lanes,
)
from eciton.recurrent.kernel.lanes import Lanes
from eciton.recurrent.kernel.passes import (
    Workspace,
    allocate_workspace,
    carry_state,
    run_forward_pass,
)
from eciton.recurrent.kernel.program import KernelProgram, flatten_genome
from eciton.recurrent.kernel.vectors import BLOCK_ROWS, LANES
from eciton.utils.arrays import Float32Array

_SKETCH_BLOCKS = 32
# Averaging lowers an absolute error only where the networks err in opposite directions.
_MAX_SKETCHED_ABSOLUTE_ERROR = 1.0


def build_checked_program(genome: Genome, *splits: Lanes) -> KernelProgram:
    """Flatten `genome` after checking its shape against `splits`; the kernel checks no bounds."""
    expected = (genome.inputs, genome.outputs, splits[0].window_length)
    for lanes in splits:
        if (lanes.inputs.shape[1], lanes.targets.shape[1], lanes.window_length) != expected:
            raise ValueError("the network and the data differ in shape")
    return flatten_genome(genome, splits[0].window_length)


def compute_losses(genome: Genome, *splits: Lanes) -> list[float]:
    """Return the loss of `genome` on each of `splits`, without training."""
    return [compute_loss_and_sketch(genome, lanes)[0] for lanes in splits]


def compute_loss_and_sketch(genome: Genome, lanes: Lanes) -> tuple[float, Float32Array]:
    """Return the loss of `genome` on `lanes`, and the sketch of its errors; see `compute_loss`."""
    program, sketch = build_checked_program(genome, lanes), allocate_sketch()
    workspace, weights = allocate_workspace(program), genome.get_live_weights()
    return compute_loss(program, workspace, weights, lanes, sketch), sketch


def allocate_sketch() -> Float32Array:
    return np.zeros(_SKETCH_BLOCKS * BLOCK_ROWS * LANES, np.float32)


@jit_internal
def load_window(program: KernelProgram, tape: Float32Array, lanes: Lanes, window: int) -> None:
    """Carry the state over, and copy the inputs of the window with index `window` to `tape`."""
    row_count = program.window_length
    carry_state(program, tape, lanes.continues, window)
    for index in range(len(program.inputs)):
        first_row = (window * lanes.inputs.shape[1] + program.inputs[index, 0]) * row_count
        for row in range(0, row_count, BLOCK_ROWS):
            block = load_block(lanes.inputs, first_row + row)
            store_vector(tape, program.inputs[index, 1] + row, block)


@jit_internal
def score_loaded_window(
    program: KernelProgram, workspace: Workspace, weights: Float32Array, lanes: Lanes, window: int
) -> float:
    """Run the loaded window, store its errors on the tape, and return their total cost."""
    tape, row_count = workspace.tape, program.window_length
    run_forward_pass(program, workspace, weights)
    costs = broadcast_block(0.0)
    for index in range(len(program.outputs)):
        unit = program.units[program.outputs[index]]
        first_row = (window * len(program.outputs) + index) * row_count
        for row in range(0, row_count, BLOCK_ROWS):
            target = load_block(lanes.targets, first_row + row)
            output = load_block(tape, unit["h"] + row)
            error = mask_missing_targets(add_product(output, -1.0, target), target)
            store_vector(tape, unit["error"] + row, error)
            if lanes.is_absolute:
                costs = add_product(costs, 1.0, compute_magnitudes(error))
            else:
                costs = add_product(costs, error, error)
    total: float = sum_lanes(costs)
    return total


@jit_entry_point
def compute_loss(
    program: KernelProgram,
    workspace: Workspace,
    weights: Float32Array,
    lanes: Lanes,
    sketch: Float32Array,
) -> float:
    """Return the loss on `lanes`, and project the errors into `sketch` as CountSketch does.

    The random signs are fixed, so the squared distance between two sketches approximates the mean
    squared difference between the outputs of the two networks.
    """
    total_cost, total_count, block, rng_state = 0.0, 0, 0, 1
    for target_count in lanes.target_counts:
        total_count += target_count
    scale = 1 / math.sqrt(total_count)
    error_limit = _MAX_SKETCHED_ABSOLUTE_ERROR if lanes.is_absolute else math.inf
    for index in range(len(sketch)):
        sketch[index] = 0
    for window in range(len(lanes.target_counts)):
        load_window(program, workspace.tape, lanes, window)
        total_cost += score_loaded_window(program, workspace, weights, lanes, window)
        for index in range(len(program.outputs) if lanes.target_counts[window] else 0):
            tape_offset = program.units[program.outputs[index]]["error"]
            for row in range(tape_offset, tape_offset + program.window_length, BLOCK_ROWS):
                rng_state = rng_state * 48271 % 2147483647  # Park and Miller's generator
                slot = block % _SKETCH_BLOCKS * BLOCK_ROWS
                signed_scale = scale if rng_state & 1 else -scale
                errors = clamp_vector(load_block(workspace.tape, row), error_limit)
                updated = add_product(load_block(sketch, slot), signed_scale, errors)
                store_vector(sketch, slot, updated)
                block += 1
    mean_cost = total_cost / total_count
    return mean_cost * mean_cost if lanes.is_absolute else mean_cost
