"""Flatten the live part of a genome into the arrays that the kernel interprets.

The kernel processes one window of rows at a time, on a tape. Each quantity occupies a contiguous
range of tape rows, one for each row of the window, and is addressed by the offset of that range.
A node's output range is preceded by as many history rows as its longest skip needs, so an edge of
any skip is just a weight and a tape row.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eciton.recurrent.cells import CELLS, GATE_COUNTS, HAS_MEMORY, HAS_SECOND_PORT, PARAMETER_COUNTS
from eciton.recurrent.genome import Genome
from eciton.utils.arrays import Float32Array, Int64Array

# Unsigned indices let Numba omit its check for negative indices.
UInt32Array = NDArray[np.uint32]

# A unit is one weighted sum and the cell that it feeds. A cell with two ports takes two units:
# the first has no cell, and only sums `y`.
_NO_CELL = len(CELLS)
_UNIT_FIELDS = (
    "cell",
    "parameters",  # the index of its first parameter among the weights
    *"xyhc",  # tape offsets, named as in `cells`
    "gates",  # the offset of the gate values stored for the backward pass, row by row
    "carry",  # two rows: the gradients that h and c pass back in time
    "error",  # the offset of an output's errors; other units share a range of zeros
    "from_inputs",  # the first incoming tap; taps from inputs come first
    "from_units",  # the first incoming tap from another unit
    "from_end",  # the end of the incoming taps
    "outgoing",  # the first tap that propagates a gradient back to this unit
    "outgoing_end",
)
_UNIT_DTYPE = np.dtype([(name, np.uint32) for name in _UNIT_FIELDS])


class KernelProgram(NamedTuple):
    window_length: int
    tape_row_count: int
    first_carry_row: int  # the first row of all units' carries, which end the tape
    parameter_count: int  # cell parameters come first among the weights
    units: NDArray[Any]
    outputs: UInt32Array  # [outputs] unit indices
    inputs: UInt32Array  # [live inputs, 2] data column, tape offset
    histories: UInt32Array  # [n, 2] tape offset, number of history rows before it
    # A tap reads one row through one weight. An edge is one tap, or two if its skip is
    # fractional. Those along which gradients flow are listed again, by source, after the rest.
    tap_rows: UInt32Array
    tap_weight_indices: UInt32Array
    tap_fractions: Float32Array


class _Taps(NamedTuple):
    sources: Int64Array
    units: Int64Array
    skips: Int64Array
    weight_indices: Int64Array
    fractions: Float32Array


def flatten_genome(genome: Genome, window: int) -> KernelProgram:
    """Validate `genome` and build its program for windows of `window` rows."""
    genome.validate_graph()
    live_inputs = np.flatnonzero(genome.live_nodes[: genome.inputs])
    live_cells = np.flatnonzero(genome.live_nodes[genome.inputs :])
    nodes, cells = live_cells + genome.inputs, genome.cells[live_cells]
    cell_units = np.cumsum(1 + HAS_SECOND_PORT[cells]) - 1
    unit_count = cell_units[-1] + 1
    unit_by_node = np.full(genome.node_count, -1)
    unit_by_node[nodes] = cell_units
    parameter_ends = np.cumsum(PARAMETER_COUNTS[cells])
    taps = _build_taps(genome, unit_by_node, parameter_ends[-1])
    is_from_unit = taps.sources >= genome.inputs
    backward_taps = np.flatnonzero(is_from_unit & (taps.skips < window))

    history = np.zeros(genome.node_count, np.int64)
    history[nodes] = 1
    np.maximum.at(history, taps.sources, taps.skips)
    # Gradients are read up to a skip past the window's end, where they stay zero.
    padding = np.zeros(unit_count, np.int64)
    np.maximum.at(padding, taps.units[backward_taps], taps.skips[backward_taps])

    tape = _TapeAllocator(window)
    value_offsets = np.zeros(genome.node_count, np.int64)
    value_offsets[genome.live_nodes] = tape.allocate_ranges(before=history[genome.live_nodes])
    sum_offsets = tape.allocate_ranges(after=padding)
    memory_count = np.count_nonzero(HAS_MEMORY[cells])
    memory_offsets = tape.allocate_ranges(before=np.ones(memory_count, np.int64))
    gate_offsets = tape.allocate_ranges(after=(GATE_COUNTS[cells] - 1) * window)
    no_history = np.zeros(1 + genome.outputs, np.int64)
    zeros_offset, *error_offsets = tape.allocate_ranges(before=no_history)

    incoming_key = 2 * taps.units + is_from_unit
    incoming = np.argsort(incoming_key, kind="stable")
    incoming_starts = np.searchsorted(incoming_key[incoming], np.arange(2 * unit_count + 1))
    backward_taps = backward_taps[np.argsort(taps.sources[backward_taps], kind="stable")]
    source_units = unit_by_node[taps.sources[backward_taps]]
    outgoing_starts = len(incoming) + np.searchsorted(source_units, np.arange(unit_count + 1))
    outputs = cell_units[-genome.outputs :]

    units = np.zeros(unit_count, _UNIT_DTYPE)
    units["cell"] = _NO_CELL
    units["cell"][cell_units] = cells
    units["parameters"][cell_units] = parameter_ends - PARAMETER_COUNTS[cells]
    units["x"] = sum_offsets
    units["y"][1:] = sum_offsets[:-1]
    units["h"][cell_units] = value_offsets[nodes]
    units["c"][cell_units[HAS_MEMORY[cells]]] = memory_offsets
    units["gates"][cell_units] = gate_offsets
    units["carry"] = tape.row_count + 2 * np.arange(unit_count)
    units["error"] = zeros_offset
    units["error"][outputs] = error_offsets
    units["from_inputs"] = incoming_starts[:-1:2]
    units["from_units"] = incoming_starts[1::2]
    units["from_end"] = incoming_starts[2::2]
    units["outgoing"], units["outgoing_end"] = outgoing_starts[:-1], outgoing_starts[1:]

    history_nodes = np.flatnonzero(history)
    tap_order = np.concatenate([incoming, backward_taps])
    forward_rows = (value_offsets[taps.sources] - taps.skips)[incoming]
    backward_rows = (sum_offsets[taps.units] + taps.skips)[backward_taps]
    return KernelProgram(
        window,
        int(tape.row_count + 2 * unit_count),
        tape.row_count,
        int(parameter_ends[-1]),
        units,
        outputs.astype(np.uint32),
        _stack_pairs(live_inputs, value_offsets[live_inputs]),
        _stack_pairs(
            np.concatenate([value_offsets[history_nodes], memory_offsets]),
            np.concatenate([history[history_nodes], np.ones_like(memory_offsets)]),
        ),
        np.concatenate([forward_rows, backward_rows]).astype(np.uint32),
        taps.weight_indices[tap_order].astype(np.uint32),
        taps.fractions[tap_order],
    )


def _build_taps(genome: Genome, unit_by_node: Int64Array, first_weight_index: int) -> _Taps:
    edges = np.flatnonzero(genome.live_edges)
    fractions, skips = np.modf(genome.skips[edges])
    fractional = np.flatnonzero(fractions)
    edge_indices = np.concatenate([np.arange(len(edges)), fractional])
    edges = edges[edge_indices]
    return _Taps(
        genome.sources[edges],
        unit_by_node[genome.targets[edges]] - genome.second_port[edges],
        np.concatenate([skips, skips[fractional] + 1]).astype(np.int64),
        first_weight_index + edge_indices,
        np.concatenate([1 - fractions, fractions[fractional]]).astype(np.float32),
    )


class _TapeAllocator:
    """Allocates consecutive ranges of tape rows."""

    def __init__(self, window: int) -> None:
        self.window_length, self.row_count = window, 0

    def allocate_ranges(
        self, before: Int64Array | int = 0, after: Int64Array | int = 0
    ) -> Int64Array:
        """Return the offsets of window-length ranges with `before` and `after` extra rows."""
        # Odd lengths keep the same row of different ranges in different cache sets.
        lengths = np.asarray(before + self.window_length + after) | 1
        starts: Int64Array = self.row_count + np.cumsum(lengths) - lengths + before
        self.row_count += int(lengths.sum())
        return starts


def _stack_pairs(first: Int64Array, second: Int64Array) -> UInt32Array:
    pairs = np.empty((len(first), 2), np.uint32)
    pairs[:, 0], pairs[:, 1] = first, second
    return pairs
