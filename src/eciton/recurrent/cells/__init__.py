"""The definition of each cell. The kernel's forward and backward code are derived from it.

A cell is a function of some of these arguments, and of its trained parameters (all the others):

    x   the weighted sum of the node's incoming edges
    y   a second such sum, over the edges into the node's second port
    h   the node's own output at the previous row
    c   its internal memory at the previous row

It returns the new `h`, or the new `h` and `c`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from eciton.recurrent.cells import memory, stateless
from eciton.recurrent.formula import Term, create_variable, sort_terms_topologically

T = Term
CellFormula = Callable[..., T | tuple[T, T]]


@dataclass(frozen=True)
class RecurrentCell:
    """The expression graph traced from the formula of a cell."""

    name: str
    input_terms: dict[str, T]  # keyed by "x", "y", "h" and "c"
    parameters: tuple[T, ...]
    output_terms: dict[str, T]  # keyed by "h" and "c"
    gates: tuple[T, ...]  # intermediate tanh and sigmoid terms, which are costly to recompute


def _trace_formula(formula: CellFormula) -> RecurrentCell:
    arguments = {name: create_variable() for name in inspect.signature(formula).parameters}
    results = formula(**arguments)
    output_terms = dict(zip("hc", (results,) if isinstance(results, T) else results, strict=False))
    input_terms = {name: arguments.pop(name) for name in "xyhc" if name in arguments}
    gates = tuple(
        term
        for term in sort_terms_topologically(output_terms.values())
        if term.operation in ("tanh", "sigmoid") and term not in output_terms.values()
    )
    parameters = tuple(arguments.values())
    return RecurrentCell(formula.__name__, input_terms, parameters, output_terms, gates)


# The value is whether strategies may select the cell for a hidden node. Saved genomes identify a
# cell by its index here, so append new cells at the end.
_FORMULAS: dict[CellFormula, bool] = {
    stateless.linear: False,
    stateless.simple: True,
    memory.ugrnn: True,
    memory.mgu: True,
    memory.gru: True,
    memory.lstm: True,
    memory.delta: True,
    stateless.logistic: False,
    stateless.product: False,
    stateless.total: False,
    stateless.gated: False,
}
CELLS = tuple(map(_trace_formula, _FORMULAS))
CELL_CODES = {cell.name: code for code, cell in enumerate(CELLS)}
PARAMETER_COUNTS = np.array([len(cell.parameters) for cell in CELLS])
MAX_CELL_PARAMETERS = int(PARAMETER_COUNTS.max())
GATE_COUNTS = np.array([len(cell.gates) for cell in CELLS])
HAS_MEMORY = np.array(["c" in cell.output_terms for cell in CELLS])
HAS_SECOND_PORT = np.array(["y" in cell.input_terms for cell in CELLS])

HIDDEN_CELLS = tuple(
    formula.__name__ for formula, is_selectable in _FORMULAS.items() if is_selectable
)
if TYPE_CHECKING:
    HiddenCell = str
else:
    HiddenCell = Literal[HIDDEN_CELLS]
HIDDEN_CELL_CODES = np.array([CELL_CODES[name] for name in HIDDEN_CELLS])
