"""The forward and backward passes over one window of a program's tape."""

from typing import NamedTuple

import numpy as np

from eciton.recurrent.kernel.cell_code import run_cell_backward, run_cell_forward
from eciton.recurrent.kernel.compiling import jit_internal
from eciton.recurrent.kernel.instructions import (
    accumulate_product,
    add_product,
    add_taps,
    apply_mask,
    broadcast_block,
    create_zero_row,
    flush_partial_sums,
    load_block,
    load_row,
    store_vector,
)
from eciton.recurrent.kernel.program import KernelProgram
from eciton.recurrent.kernel.vectors import BLOCK_ROWS, LANES, PARTIAL_SUMS, allocate_aligned_zeros
from eciton.utils.arrays import Float32Array


class Workspace(NamedTuple):
    tape: Float32Array  # [tape rows, LANES]
    tap_coefficients: Float32Array  # [taps] each tap's weight times its fraction
    partial_sums: Float32Array  # [cell parameters + taps, PARTIAL_SUMS]


def allocate_workspace(program: KernelProgram) -> Workspace:
    return Workspace(
        allocate_aligned_zeros(program.tape_row_count, LANES),
        np.zeros(len(program.tap_rows), np.float32),
        allocate_aligned_zeros(program.parameter_count + len(program.tap_rows), PARTIAL_SUMS),
    )


@jit_internal
def carry_state(
    program: KernelProgram, tape: Float32Array, continues: Float32Array, window: int
) -> None:
    """Copy the end of the previous window to the history rows; zero where `continues` is 0."""
    mask = load_row(continues, window)
    for index in range(len(program.histories)):
        tape_offset, length = program.histories[index, 0], program.histories[index, 1]
        for row in range(tape_offset - length, tape_offset):
            store_vector(tape, row, apply_mask(load_row(tape, row + program.window_length), mask))


@jit_internal
def run_forward_pass(program: KernelProgram, workspace: Workspace, weights: Float32Array) -> None:
    """Compute every unit over the window. The inputs must already be on the tape."""
    tape, coefficients = workspace.tape, workspace.tap_coefficients
    units, rows = program.units, program.tap_rows
    for tap in range(len(coefficients)):
        coefficients[tap] = program.tap_fractions[tap] * weights[program.tap_weight_indices[tap]]
    for start in range(0, program.window_length, BLOCK_ROWS):
        # Inputs have no dependencies, so their edges are applied to several rows at once.
        for index in range(len(units)):
            unit = units[index]
            block = broadcast_block(0.0)
            for tap in range(unit["from_inputs"], unit["from_units"]):
                block = add_product(block, coefficients[tap], load_block(tape, rows[tap] + start))
            store_vector(tape, unit["x"] + start, block)
        for row in range(start, start + BLOCK_ROWS):
            for index in range(len(units)):
                unit = units[index]
                x = load_row(tape, unit["x"] + row)
                first, stop = unit["from_units"], unit["from_end"]
                x = add_taps(x, tape, coefficients, rows, first, stop, row)
                run_cell_forward(tape, weights, unit, row, x)


@jit_internal
def run_backward_pass(
    program: KernelProgram, workspace: Workspace, weights: Float32Array, gradient: Float32Array
) -> None:
    """Write to `gradient` that of half the window's squared errors, which are on the tape."""
    tape, coefficients = workspace.tape, workspace.tap_coefficients
    units, rows = program.units, program.tap_rows
    for row in range(program.first_carry_row, program.tape_row_count):
        store_vector(tape, row, create_zero_row())
    sums, first_tap = workspace.partial_sums, program.parameter_count
    for start in range(program.window_length - BLOCK_ROWS, -1, -BLOCK_ROWS):
        for row in range(start + BLOCK_ROWS - 1, start - 1, -1):
            for index in range(len(units) - 1, -1, -1):
                unit = units[index]
                first, stop = unit["outgoing"], unit["outgoing_end"]
                error = load_row(tape, unit["error"] + row)
                output_gradient = add_taps(error, tape, coefficients, rows, first, stop, row)
                run_cell_backward(tape, weights, unit, row, output_gradient, sums)
        # The edges' gradients, while these rows are still in the cache.
        for index in range(len(units)):
            unit = units[index]
            sum_gradients = load_block(tape, unit["x"] + start)
            for tap in range(unit["from_inputs"], unit["from_end"]):
                source = load_block(tape, rows[tap] + start)
                accumulate_product(sums, first_tap + tap, sum_gradients, source)

    for index in range(len(gradient)):
        gradient[index] = flush_partial_sums(sums, index) if index < first_tap else 0
    for tap in range(units[-1]["from_end"]):
        tap_gradient = flush_partial_sums(sums, first_tap + tap)
        gradient[program.tap_weight_indices[tap]] += program.tap_fractions[tap] * tap_gradient
