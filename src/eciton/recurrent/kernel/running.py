"""Run a genome over whole series, with exactly the result of row-by-row evaluation."""

from itertools import pairwise

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.compiling import jit_entry_point
from eciton.recurrent.kernel.lanes import Windows, split_into_windows
from eciton.recurrent.kernel.passes import (
    Workspace,
    allocate_workspace,
    carry_state,
    run_forward_pass,
)
from eciton.recurrent.kernel.program import KernelProgram, flatten_genome
from eciton.recurrent.kernel.vectors import LANES
from eciton.utils.arrays import Float32Array, Int64Array

_WINDOW_LENGTH = 16
_CHUNK_ENDS = [4**power for power in range(2, 12)]  # in windows


def run_network(
    genome: Genome,
    inputs: Float32Array,
    starts: Int64Array,
    stops: Int64Array,
    requested_rows: Int64Array,
) -> Float32Array:
    """Return the outputs of `genome` at `requested_rows`, with shape (outputs, requested rows).

    `inputs` has shape (inputs, rows), and series i occupies rows `starts[i]:stops[i]`.
    """
    return run_network_with_history(genome, inputs, starts, stops, requested_rows, 0)[0]


def run_network_with_history(
    genome: Genome,
    inputs: Float32Array,
    starts: Int64Array,
    stops: Int64Array,
    requested_rows: Int64Array,
    history_output_count: int,
) -> tuple[Float32Array, Float32Array]:
    """Return the result of `run_network`, and the first `history_output_count` outputs of all rows.

    A lane that continues the previous lane's series needs that lane's final state. So all lanes run
    from a zero state, then again from the inherited states, until those reach a fixed point.
    Network state decays, so a second pass soon converges to the first and stops there. At worst,
    lane k is exact after pass k + 1.
    """
    if len(inputs) != genome.inputs or starts.min() < 0 or stops.max() > inputs.shape[1]:
        raise ValueError("the network and the data differ in shape")
    program = flatten_genome(genome, _WINDOW_LENGTH)
    windows = split_into_windows(starts, stops, _WINDOW_LENGTH)
    workspace, weights = allocate_workspace(program), genome.get_live_weights()
    inputs = np.ascontiguousarray(inputs)
    step_count = -(-len(windows.starts) // LANES)
    continuing_lanes = np.flatnonzero(windows.continues[::step_count])
    history_rows = np.concatenate(
        [
            np.arange(_WINDOW_LENGTH - length, _WINDOW_LENGTH) + tape_offset
            for tape_offset, length in program.histories.tolist()
        ]
    )
    output_columns = np.full(inputs.shape[1], -1)
    output_columns[requested_rows] = np.arange(len(requested_rows))
    outputs = np.full((genome.outputs, len(requested_rows)), np.nan, np.float32)
    history_outputs = np.full((history_output_count, inputs.shape[1]), np.nan, np.float32)

    chunks = list(pairwise([0, *(end for end in _CHUNK_ENDS if end < step_count), step_count]))
    states: dict[int, Float32Array] = {}  # keyed by the end of each chunk

    initial_states = np.zeros((len(history_rows), len(continuing_lanes)), np.float32)
    while True:
        for first, end in chunks:
            continues = np.zeros((1, LANES), np.float32)
            _run_windows(
                program,
                workspace,
                weights,
                inputs,
                output_columns,
                outputs,
                history_outputs,
                windows,
                first,
                end,
                continues,
            )
            previous, states[end] = states.get(end), workspace.tape[history_rows]
            if previous is not None and np.array_equal(states[end], previous, equal_nan=True):
                break  # the remaining chunks would repeat the previous pass
        inherited_states = states[step_count][:, continuing_lanes - 1]
        if np.array_equal(inherited_states, initial_states, equal_nan=True):
            return outputs, history_outputs
        workspace.tape[np.ix_(history_rows, continuing_lanes)] = initial_states = inherited_states


@jit_entry_point
def _run_windows(
    program: KernelProgram,
    workspace: Workspace,
    weights: Float32Array,
    inputs: Float32Array,
    output_columns: Int64Array,  # [rows] the column of `outputs`, or -1
    outputs: Float32Array,
    history_outputs: Float32Array,  # [first outputs, rows]
    windows: Windows,
    first_step: int,
    end_step: int,
    continues: Float32Array,
) -> None:
    """Run windows `first_step:end_step` of every lane, and write the requested `outputs`."""
    tape, window_count = workspace.tape, len(windows.starts)
    step_count = -(-window_count // LANES)
    for step in range(first_step, end_step):
        for window in range(step, window_count, step_count):
            continues[0, window // step_count] = windows.continues[window]
        carry_state(program, tape, continues, 0)
        for window in range(step, window_count, step_count):
            lane, first = window // step_count, windows.starts[window]
            for index in range(len(program.inputs)):
                column, tape_offset = program.inputs[index, 0], program.inputs[index, 1]
                for row in range(windows.lengths[window]):
                    tape[tape_offset + row, lane] = inputs[column, first + row]
        run_forward_pass(program, workspace, weights)
        for window in range(step, window_count, step_count):
            lane, first = window // step_count, windows.starts[window]
            for index in range(len(program.outputs)):
                tape_offset = program.units[program.outputs[index]]["h"]
                for row in range(windows.lengths[window]):
                    if output_columns[first + row] >= 0:
                        outputs[index, output_columns[first + row]] = tape[tape_offset + row, lane]
                if index < len(history_outputs):
                    for row in range(windows.lengths[window]):
                        history_outputs[index, first + row] = tape[tape_offset + row, lane]
