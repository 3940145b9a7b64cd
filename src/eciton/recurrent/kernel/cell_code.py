"""Forward and backward vector code for one row of any cell, generated from `cells.CELLS`."""

from collections.abc import Iterator
from typing import Any

from eciton.recurrent.cells import CELLS, RecurrentCell
from eciton.recurrent.formula import Term, compute_gradients, create_variable, evaluate_terms
from eciton.recurrent.kernel.vectors import VectorEmitter, define_intrinsic


class _UnitAddresses:
    """The tape rows and weight indices of one unit at one row of the window."""

    def __init__(
        self, emitter: VectorEmitter, tape: Any, weights: Any, unit: dict[str, Any], row: Any
    ):
        self.emitter, self.tape, self.weights = emitter, tape, weights
        self.unit, self.row = unit, row
        self.current_rows = {name: emitter.builder.add(unit[name], row) for name in "xyhc"}

    def get_parameter_index(self, index: int) -> Any:
        return self._offset_index(self.unit["parameters"], index)

    def get_carry_row(self, state: str) -> Any:
        """Return the tape row that passes the gradient of `state` to the previous time step."""
        return self._offset_index(self.unit["carry"], "hc".index(state))

    def get_result_rows(self, cell: RecurrentCell) -> dict[Term, Any]:
        """Return the tape row of each term that the forward pass stores."""
        builder = self.emitter.builder
        row_offset = builder.mul(self.row, self.row.type(len(cell.gates)))
        first_row = builder.add(self.unit["gates"], row_offset)
        gates = {gate: self._offset_index(first_row, i) for i, gate in enumerate(cell.gates)}
        return gates | {term: self.current_rows[name] for name, term in cell.output_terms.items()}

    def load_arguments(self, cell: RecurrentCell) -> dict[Term, Any]:
        emitter, values = self.emitter, {}
        for name, term in cell.input_terms.items():
            # The states h and c are read from the previous row.
            row = self._offset_index(self.current_rows[name], -1 if name in "hc" else 0)
            values[term] = emitter.load_vector(self.tape, row)
        for index, term in enumerate(cell.parameters):
            address = emitter.builder.gep(self.weights, [self.get_parameter_index(index)])
            values[term] = emitter.broadcast_scalar(emitter.builder.load(address))
        return values

    def emit_cell_branches(self) -> Iterator[RecurrentCell]:
        """Branch on the unit's cell type. Code emitted for a yielded cell goes in its branch."""
        builder, code = self.emitter.builder, self.unit["cell"]
        exit_block = builder.append_basic_block("done")
        switch = builder.switch(code, exit_block)
        for index, cell in enumerate(CELLS):
            branch = builder.append_basic_block(cell.name)
            switch.add_case(code.type(index), branch)
            builder.position_at_end(branch)
            yield cell
            builder.branch(exit_block)
        builder.position_at_end(exit_block)

    def _offset_index(self, index: Any, offset: int) -> Any:
        return self.emitter.builder.add(index, index.type(offset))


@define_intrinsic()
def run_cell_forward(
    emitter: VectorEmitter, tape: Any, weights: Any, unit: Any, row: Any, x: Any
) -> None:
    """Compute the cell of `unit` at `row` from the weighted sum `x`, and store the results."""
    addresses = _UnitAddresses(emitter, tape, weights, unit, row)
    emitter.store_vector(tape, addresses.current_rows["x"], x)
    for cell in addresses.emit_cell_branches():
        known_values = addresses.load_arguments(cell) | {cell.input_terms["x"]: x}
        values = evaluate_terms(cell.output_terms.values(), known_values, emitter)
        for term, destination in addresses.get_result_rows(cell).items():
            emitter.store_vector(tape, destination, values[term])


@define_intrinsic()
def run_cell_backward(
    emitter: VectorEmitter,
    tape: Any,
    weights: Any,
    unit: Any,
    row: Any,
    output_gradient: Any,
    partial_sums: Any,
) -> None:
    """Backpropagate `output_gradient`, replacing the unit's weighted sums by their gradients."""
    addresses = _UnitAddresses(emitter, tape, weights, unit, row)
    for cell in addresses.emit_cell_branches():
        known_values, seeds = addresses.load_arguments(cell), {}
        for term, result_row in addresses.get_result_rows(cell).items():
            known_values[term] = emitter.load_vector(tape, result_row)
        for name, term in cell.output_terms.items():
            seeds[term] = create_variable()
            incoming = [output_gradient] if name == "h" else []
            if name in cell.input_terms:
                incoming.append(emitter.load_vector(tape, addresses.get_carry_row(name)))
            known_values[seeds[term]] = emitter.add(*incoming) if incoming[1:] else incoming[0]
        gradients = compute_gradients(seeds)
        values = evaluate_terms(gradients.values(), known_values, emitter)
        for name, term in cell.input_terms.items():
            tape_row = (
                addresses.get_carry_row(name) if name in "hc" else addresses.current_rows[name]
            )
            emitter.store_vector(tape, tape_row, values[gradients[term]])
        for index, term in enumerate(cell.parameters):
            weight_index = addresses.get_parameter_index(index)
            emitter.accumulate_partial_sums(partial_sums, weight_index, values[gradients[term]])
