"""Solve the weights into a genome's linear outputs in closed form, with no gradient."""

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.compiling import jit_entry_point
from eciton.recurrent.kernel.instructions import (
    add_product,
    broadcast_block,
    load_block,
    mask_missing_targets,
    store_vector,
    sum_lanes,
)
from eciton.recurrent.kernel.lanes import Lanes
from eciton.recurrent.kernel.losses import build_checked_program, load_window
from eciton.recurrent.kernel.passes import Workspace, allocate_workspace, run_forward_pass
from eciton.recurrent.kernel.program import KernelProgram
from eciton.recurrent.kernel.vectors import BLOCK_ROWS, LANES, allocate_aligned_zeros
from eciton.utils.arrays import Float32Array, Float64Array

# Relative to each term's sum of squares: float32 sums cannot separate more collinear terms.
_RIDGE_PENALTY = 1e-4


def solve_output_weights(genome: Genome, training: Lanes) -> Genome:
    """Return `genome` with its output weights and biases fitted to `training` by ridge regression.

    No edge may leave an output, or the regressors would depend on the weights being solved.
    """
    program, weights = build_checked_program(genome, training), genome.get_live_weights()
    outputs = program.units[program.outputs]
    term_count = 2 + int((outputs["from_end"] - outputs["from_inputs"]).max())
    moments = np.zeros((len(outputs), term_count, term_count))
    scratch = allocate_aligned_zeros(term_count * program.window_length, LANES)
    _add_moments(program, allocate_workspace(program), weights, training, scratch, moments)

    for unit, lower_triangle in zip(outputs, moments, strict=True):
        taps = slice(unit["from_inputs"], unit["from_end"])
        weight_indices = np.append(unit["parameters"], program.tap_weight_indices[taps])
        solved_indices = np.unique(weight_indices)
        # The two taps of a fractional skip share one weight.
        mixing = (solved_indices[:, None] == weight_indices) * np.append(
            1, program.tap_fractions[taps]
        )
        size = len(weight_indices) + 1
        products = (lower_triangle + np.tril(lower_triangle, -1).T)[:size, :size]
        gram = mixing @ products[1:, 1:] @ mixing.T
        gram += np.diag(_RIDGE_PENALTY * gram.diagonal() + 1e-9)
        weights[solved_indices] = np.linalg.solve(gram, mixing @ products[1:, 0])
    return genome.with_live_weights(weights)


@jit_entry_point
def _add_moments(
    program: KernelProgram,
    workspace: Workspace,
    weights: Float32Array,
    lanes: Lanes,
    terms: Float32Array,
    moments: Float64Array,
) -> None:
    """Accumulate in `moments[output]` the pairwise products of its target, 1 and its tap values.

    Only the lower triangle is filled. `terms` is scratch space for one window of those values.
    """
    row_count = program.window_length
    for window in range(len(lanes.target_counts)):
        load_window(program, workspace.tape, lanes, window)
        run_forward_pass(program, workspace, weights)
        for index in range(len(program.outputs)):
            unit = program.units[program.outputs[index]]
            first_tap = int(unit["from_inputs"])
            term_count = 2 + unit["from_end"] - first_tap
            first_row = (window * len(moments) + index) * row_count
            for row in range(0, row_count, BLOCK_ROWS):
                target = load_block(lanes.targets, first_row + row)
                store_vector(terms, row, mask_missing_targets(target, target))
                store_vector(
                    terms, row_count + row, mask_missing_targets(broadcast_block(1.0), target)
                )
                for term in range(2, term_count):
                    tap_value = load_block(
                        workspace.tape, program.tap_rows[first_tap + term - 2] + row
                    )
                    store_vector(
                        terms, term * row_count + row, mask_missing_targets(tap_value, target)
                    )
            for left in range(term_count):
                for right in range(left + 1):
                    total = broadcast_block(0.0)
                    for row in range(0, row_count, BLOCK_ROWS):
                        factor = load_block(terms, left * row_count + row)
                        total = add_product(
                            total, factor, load_block(terms, right * row_count + row)
                        )
                    moments[index, left, right] += sum_lanes(total)
