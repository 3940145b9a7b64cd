"""Encodes designs as vectors of choices, and as the thesis's fixed-length vectors of floats."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count, islice

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from eciton.convolutional.design import (
    ACTIVATIONS,
    FIRST_NODE_STATE,
    OPERATIONS,
    PREVIOUS_STATE,
    SKIP_STATE,
    After,
    Cell,
    Design,
    Edge,
    Node,
    Operation,
)
from eciton.discrete.space import Choices, ChoiceSpace, PositionGroup, SpacePartition
from eciton.errors import InputError
from eciton.search.strategy import sample_item

DEFAULT_NODE_COUNT = 3  # per cell
_POSITIONS_PER_ACTIVATION_BLOCK, _POSITIONS_PER_NODE = 4, 8
_SEED_DESIGN_OPERATIONS: tuple[tuple[Operation, ...], ...] = (
    ("conv_3x3", "separable_3x3"),
    ("conv_3x3", "separable_3x3", "separable_5x5", "conv_1x1", "max_3x3", "identity"),
)


@cache
def build_cell_space(
    node_count: int = DEFAULT_NODE_COUNT, operation_count: int = len(OPERATIONS)
) -> ChoiceSpace:
    """Return the search space, with positions ordered as: normal cell, reduction cell, head."""
    option_counts: list[int] = []
    switches: set[int] = set()
    activation_blocks: list[PositionGroup] = []

    def add_group(*counts: int) -> PositionGroup:
        option_counts.extend(counts)
        return tuple(range(len(option_counts) - len(counts), len(option_counts)))

    def add_activation_block() -> PositionGroup:
        order, _, norm, dropout = positions = add_group(2, len(ACTIVATIONS), 2, 2)
        switches.update((order, norm, dropout))
        activation_blocks.append(positions)
        return positions

    def add_cell() -> SpacePartition:
        nodes = tuple(
            (add_group(n, n), add_group(operation_count, operation_count), add_activation_block())
            for n in range(FIRST_NODE_STATE, FIRST_NODE_STATE + node_count)
        )
        return SpacePartition(nodes, (add_activation_block(),))

    normal, reduction = add_cell(), add_cell()
    head = add_activation_block()
    cells = SpacePartition(normal.nodes, (*normal.unattached_groups, head)), reduction
    edge_positions = [p for cell in cells for node in cell.nodes for p in (*node[0], *node[1])]
    shared_groups = [tuple(p for node in cell.nodes for p in node[1]) for cell in cells]
    shared_groups += zip(*activation_blocks, strict=True)
    return ChoiceSpace(
        tuple(option_counts),
        cells,
        tuple(edge_positions),
        frozenset(switches),
        tuple(shared_groups),
    )


def decode_design(choices: Choices, operations: Sequence[Operation] = OPERATIONS) -> Design:
    """Return the design for `choices`. Edge order and a disabled norm's position are ignored."""
    values, node_count = iter(choices), _count_nodes(choices)
    normal, reduction = (
        Cell(
            tuple(_decode_node(values, operations) for _ in range(node_count)),
            _decode_activation_block(values),
        )
        for _ in range(2)
    )
    return Design(normal, reduction, _decode_activation_block(values))


def sample_seed_design(node_count: int, operations: Sequence[Operation], rng: Generator) -> Choices:
    """Return a random design from a family that is known to train quickly.

    Its nodes are parallel, as in Inception. Each has a 3x3 convolution of the previous cell, one
    more small operation, and batch normalisation.
    """
    space = build_cell_space(node_count, len(operations))
    choices = np.array(space.sample_point(rng))
    for partition in space.partitions:
        for inputs, operation_positions, (_, _, norm, dropout) in partition.nodes:
            choices[list(inputs)] = (PREVIOUS_STATE, rng.choice((PREVIOUS_STATE, SKIP_STATE)))
            choices[list(operation_positions)] = [
                operations.index(sample_item(options, rng)) for options in _SEED_DESIGN_OPERATIONS
            ]
            choices[[norm, dropout]] = 1, 0
        for *_, dropout in partition.unattached_groups:
            choices[dropout] = 0
    return tuple(choices.tolist())


def expand_choices(larger_space: ChoiceSpace, choices: Choices, rng: Generator) -> Choices:
    """Embed `choices` in `larger_space`, which has more nodes. New nodes are last, and random."""
    expanded, old_choices = list(larger_space.sample_point(rng)), iter(choices)
    normal, reduction = larger_space.partitions
    groups = []
    for partition in (normal, reduction):
        groups += [group for node in partition.nodes[: _count_nodes(choices)] for group in node]
        groups.append(partition.unattached_groups[0])
    for group in (*groups, normal.unattached_groups[1]):
        for position in group:
            expanded[position] = next(old_choices)
    return tuple(expanded)


def decode(chromosome: ArrayLike) -> Design:
    """Return the design that a chromosome encodes.

    Args:
        chromosome: An array, tensor or sequence of finite floats with shape (gene_count,). Its
            length determines the number of nodes per cell: 243 genes for 3 nodes.

    Raises:
        InputError: If the shape is invalid or a gene is not finite.
    """
    if hasattr(chromosome, "tolist"):  # NumPy cannot read a tensor with a gradient, or on a GPU
        chromosome = chromosome.tolist()
    gene_count = np.size(chromosome)
    node_count = next(n for n in count(1) if compute_chromosome_length(n) >= gene_count)
    if compute_chromosome_length(node_count) != gene_count:
        lengths = ", ".join(str(compute_chromosome_length(n)) for n in range(1, 6))
        raise InputError(
            f"A chromosome cannot have {gene_count} genes. Cells of 1 to 5 nodes take {lengths}."
        )
    return decode_design(build_cell_space(node_count).decode_chromosome(chromosome))


def compute_chromosome_length(node_count: int = DEFAULT_NODE_COUNT) -> int:
    return build_cell_space(node_count).gene_count


def _count_nodes(choices: Choices) -> int:
    return (len(choices) - 3 * _POSITIONS_PER_ACTIVATION_BLOCK) // (2 * _POSITIONS_PER_NODE)


def _decode_node(values: Iterator[int], operations: Sequence[Operation]) -> Node:
    states = next(values), next(values)
    first, second = sorted(Edge(state, operations[next(values)]) for state in states)
    return Node((first, second), _decode_activation_block(values))


def _decode_activation_block(values: Iterator[int]) -> After:
    is_norm_last, activation, has_norm, dropout = islice(values, _POSITIONS_PER_ACTIVATION_BLOCK)
    if not has_norm:
        return After(ACTIVATIONS[activation], "none", bool(dropout))
    return After(ACTIVATIONS[activation], "after" if is_norm_last else "before", bool(dropout))
