"""Lowers a genome's live graph. Cells of the same type and depth are computed as one vector."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eciton.codegen import ir
from eciton.codegen.ir import DType, Element, Op, Value
from eciton.recurrent.cells import CELLS, RecurrentCell
from eciton.recurrent.formula import ArithmeticBackend, evaluate_terms
from eciton.recurrent.genome import Genome

Signal = tuple[int, str]  # a node, and "h" for its hidden state or "c" for its memory
_TERM_NAMES = {"x": "input_sums", "y": "second_port_sums", "h": "hidden_state", "c": "memory"}


class _ProgramBackend(ArithmeticBackend):
    def constant(self, value: float) -> Any:
        return value

    def add(self, left: Any, right: Any) -> Any:
        return ir.apply_op(Op.ADD, left, right)

    def subtract(self, left: Any, right: Any) -> Any:
        return ir.apply_op(Op.SUBTRACT, left, right)

    def multiply(self, left: Any, right: Any) -> Any:
        return ir.apply_op(Op.MULTIPLY, left, right)

    def divide(self, left: Any, right: Any) -> Any:
        return ir.apply_op(Op.DIVIDE, left, right)

    def clamp(self, x: Any, limit: Any) -> Any:
        return x.clip(-limit, limit)


class NetworkLowering:
    """Lowers `genome` to the value `outputs`.

    `inputs` maps each live input node to its element. `segment_offset` is the number of earlier
    rows that delayed edges may read.
    """

    def __init__(
        self, genome: Genome, inputs: Mapping[int, Element], segment_offset: Value
    ) -> None:
        self._genome = genome
        self._incoming_edges: dict[int, list[int]] = defaultdict(list)
        for edge in np.flatnonzero(genome.live_edges).tolist():
            self._incoming_edges[int(genome.targets[edge])].append(edge)
        self._nodes = [
            node for node in range(genome.inputs, genome.node_count) if genome.live_nodes[node]
        ]
        # Keyed by signal and lag.
        self._elements = {((node, "h"), 0): element for node, element in inputs.items()}

        taps = self._find_delay_taps()
        depths = dict(taps)  # `taps` is sorted, so each signal keeps its longest lag
        history = ir.create_ring_buffer("signal_history", list(depths.values()), DType.FLOAT32)
        if taps:
            line_indices = {signal: index for index, signal in enumerate(depths)}
            delayed = ir.read_delayed(history, [(line_indices[key], lag) for key, lag in taps])
            delayed.set_name("unmasked_signals")
            lags = ir.create_constant([lag for _, lag in taps], "signal_lags", DType.FLOAT32)
            # Masking the rows before a restart is equivalent to clearing the buffer.
            delayed = ir.select_if_less(segment_offset.to_dtype(DType.FLOAT32), lags, 0, delayed)
            delayed.set_name("delayed_signals")
            self._elements.update(zip(taps, delayed.elements, strict=True))
        for nodes in self._group_nodes():
            self._lower_nodes(nodes)
        if taps:
            current = ir.gather_elements(self._elements[signal, 0] for signal in depths)
            history.next_value = current.set_name("current_signals")
        output_nodes = self._nodes[-genome.outputs :]
        self.outputs = ir.gather_elements(self._elements[(node, "h"), 0] for node in output_nodes)

    def _get_cell(self, node: int) -> RecurrentCell:
        return CELLS[int(self._genome.cells[node - self._genome.inputs])]

    def _find_delay_taps(self) -> list[tuple[Signal, int]]:
        """Return every (signal, lag) with a positive lag that a live node reads, sorted."""
        genome, taps = self._genome, set()
        for node in self._nodes:
            taps |= {((node, key), 1) for key in "hc" if key in self._get_cell(node).input_terms}
            for edge in self._incoming_edges[node]:
                lags = {int(np.floor(genome.skips[edge])), int(np.ceil(genome.skips[edge]))}
                taps |= {((int(genome.sources[edge]), "h"), lag) for lag in lags - {0}}
        return sorted(taps)

    def _group_nodes(self) -> list[list[int]]:
        """Group the live nodes by depth and cell type, in evaluation order."""
        genome, groups = self._genome, defaultdict(list)
        depths = np.zeros(genome.node_count, np.int64)
        for node in self._nodes:
            same_row_edges = [edge for edge in self._incoming_edges[node] if genome.skips[edge] < 1]
            depths[node] = 1 + depths[genome.sources[same_row_edges]].max(initial=0)
            groups[depths[node], self._get_cell(node).name].append(node)
        return [groups[key] for key in sorted(groups)]

    def _lower_nodes(self, nodes: Sequence[int]) -> None:
        cell, genome = self._get_cell(nodes[0]), self._genome
        parameters = genome.parameters[np.subtract(nodes, genome.inputs)]
        arguments = {
            term: ir.create_weights(parameters[:, index], f"{cell.name}_parameter")
            for index, term in enumerate(cell.parameters)
        }
        for key, term in cell.input_terms.items():
            name = f"{cell.name}_{_TERM_NAMES[key]}"
            if key in "xy":
                arguments[term] = self._build_weighted_sums(nodes, key == "y").set_name(name)
            else:
                last = ir.gather_elements(self._elements[(node, key), 1] for node in nodes)
                arguments[term] = last.set_name(f"last_{name}")
        results = evaluate_terms(cell.output_terms.values(), arguments, _ProgramBackend())
        for term in cell.gates:
            results[term].set_name(f"{cell.name}_gate")
        for key, term in cell.output_terms.items():
            result = results[term].set_name(f"{cell.name}_{_TERM_NAMES[key]}")
            for node, element in zip(nodes, result.elements, strict=True):
                self._elements[(node, key), 0] = element

    def _build_weighted_sums(self, nodes: Sequence[int], second_port: bool) -> Value:
        genome = self._genome
        edges_by_node = [
            [edge for edge in self._incoming_edges[node] if genome.second_port[edge] == second_port]
            for node in nodes
        ]
        if not (edges := [edge for node_edges in edges_by_node for edge in node_edges]):
            return ir.create_constant(0, dtype=DType.FLOAT32)
        sources = {edge: self._get_source_element(edge) for edge in edges}
        if fractional_edges := [edge for edge in edges if genome.skips[edge] % 1]:
            interpolated = self._interpolate_sources(fractional_edges)
            sources.update(zip(fractional_edges, interpolated.elements, strict=True))
        terms = [[sources[edge] for edge in node_edges] for node_edges in edges_by_node]
        weights = ir.create_weights(genome.weights[edges], "edge_weights")
        return ir.create_weighted_sums(weights, terms)

    def _interpolate_sources(self, edges: list[int]) -> Value:
        """Interpolate linearly between the two rows around the fractional skip of each edge."""
        newer, older = (
            ir.gather_elements(self._get_source_element(edge, extra_lag) for edge in edges)
            for extra_lag in (0, 1)
        )
        fractions = self._genome.skips[edges] % 1
        newer *= ir.create_constant(1 - fractions, "newer_row_fractions", DType.FLOAT32)
        older *= ir.create_constant(fractions, "older_row_fractions", DType.FLOAT32)
        return (newer + older).set_name("interpolated_signals")

    def _get_source_element(self, edge: int, extra_lag: int = 0) -> Element:
        source, skip = int(self._genome.sources[edge]), int(self._genome.skips[edge])
        return self._elements[(source, "h"), skip + extra_lag]
