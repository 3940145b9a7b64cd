"""The searched architecture as plain data: a normal cell, a reduction cell and the head.

The class and field names appear in `repr(design)`, which is hashed into training seeds and design
keys.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast, get_args

Operation = Literal[
    "identity",
    "conv_1x3_3x1",
    "conv_1x5_5x1",
    "dilated_3x3",
    "average_3x3",
    "max_3x3",
    "max_5x5",
    "max_7x7",
    "conv_1x1",
    "conv_3x3",
    "separable_3x3",
    "separable_5x5",
    "conv_1x7_7x1",
    "conv_1x9_9x1",
    "conv_1x11_11x1",
]
Activation = Literal["relu", "leaky_relu", "selu", "elu"]
OPERATIONS: tuple[Operation, ...] = get_args(Operation)[:12]  # the thesis's operations
# Keyed by the size k of their 1xk and kx1 kernels.
FACTORIZED_OPERATIONS: dict[int, Operation] = {
    k: cast(Operation, f"conv_1x{k}_{k}x1") for k in (3, 5, 7, 9, 11)
}
POOL_OPERATIONS: tuple[Operation, ...] = "average_3x3", "max_3x3", "max_5x5", "max_7x7"
ACTIVATIONS: tuple[Activation, ...] = get_args(Activation)

# A cell's states are its two inputs and then its nodes.
PREVIOUS_STATE, SKIP_STATE, FIRST_NODE_STATE = range(3)


def select_operations(kernel_sizes: Collection[int]) -> tuple[Operation, ...]:
    sizes = {name: size for size, name in FACTORIZED_OPERATIONS.items()}
    return tuple(op for op in get_args(Operation) if op not in sizes or sizes[op] in kernel_sizes)


@dataclass(frozen=True)
class After:
    """An activation block ("After" in the thesis), with optional batch norm and dropout."""

    activation: Activation
    norm: Literal["before", "after", "none"]  # batch norm's position relative to the activation
    dropout: bool

    @property
    def layer_names(self) -> tuple[str, ...]:
        """The layers in execution order."""
        before, after = (("norm",) if self.norm == order else () for order in ("before", "after"))
        return (*before, self.activation, *after, *(("dropout",) if self.dropout else ()))


@dataclass(frozen=True, order=True)
class Edge:
    state: int
    operation: Operation


@dataclass(frozen=True)
class Node:
    edges: tuple[Edge, Edge]
    after: After


@dataclass(frozen=True)
class Cell:
    nodes: tuple[Node, ...]
    after: After

    @property
    def consumed_states(self) -> set[int]:
        return {edge.state for node in self.nodes for edge in node.edges}

    @property
    def output_states(self) -> list[int]:
        """The states that are concatenated: the nodes that no other node reads."""
        node_states = range(FIRST_NODE_STATE, FIRST_NODE_STATE + len(self.nodes))
        return sorted(set(node_states) - self.consumed_states)


@dataclass(frozen=True)
class Design:
    normal: Cell
    reduction: Cell
    head: After


class NetworkScale(NamedTuple):
    """The network n@F: n normal cells in each of three stages, of widths F, 2F and 4F."""

    cells: int
    filters: int

    def __str__(self) -> str:
        return f"{self.cells}@{self.filters}"
