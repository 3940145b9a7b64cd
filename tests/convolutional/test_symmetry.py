from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eciton.convolutional.chromosome import build_cell_space, decode_design, expand_choices
from eciton.convolutional.design import (
    FIRST_NODE_STATE,
    OPERATIONS,
    After,
    Cell,
    Design,
    Edge,
    NetworkScale,
    Node,
)
from eciton.convolutional.network import NetworkSpec, count_weights
from eciton.convolutional.problem import ImageProblem
from eciton.convolutional.recipes import TrainingRecipe
from eciton.convolutional.symmetry import canonicalize_design
from eciton.discrete.space import ChoiceCandidate
from tests.convolutional.reference_design import build_node

SEEDS = st.integers(0, 10**6)


def iterate_node_orders(cell):
    """Yield `cell` with its nodes in every topological order."""
    for order in permutations(range(len(cell.nodes))):
        new_states = [*range(FIRST_NODE_STATE), *(FIRST_NODE_STATE + np.argsort(order)).tolist()]
        nodes = [
            Node(
                tuple(sorted(Edge(new_states[e.state], e.operation) for e in old.edges)), old.after
            )
            for old in (cell.nodes[index] for index in order)
        ]
        if all(
            e.state < FIRST_NODE_STATE + index for index, new in enumerate(nodes) for e in new.edges
        ):
            yield Cell(tuple(nodes), cell.after)


@pytest.mark.slow
@given(SEEDS, st.integers(2, 5), st.booleans())
def test_canonicalize_all_node_orders_give_one_order(seed, nodes, has_ties):
    space = build_cell_space(nodes)
    choices = np.array(space.sample_point(np.random.default_rng(seed)))
    if has_ties:  # nodes that differ only in their wiring
        choices[[position for group in space.shared_option_groups for position in group]] = 1
    design = decode_design(tuple(choices.tolist()))
    orders = list(iterate_node_orders(design.normal))
    (canonical,) = {canonicalize_design(replace(design, normal=cell)).normal for cell in orders}
    assert canonical in orders


@pytest.mark.slow
@given(SEEDS)
def test_canonicalize_preserves_weight_count(seed):
    design = decode_design(build_cell_space().sample_point(np.random.default_rng(seed)))
    sizes = {
        count_weights(NetworkSpec(d, NetworkScale(1, 4), 3, 10))
        for d in (design, canonicalize_design(design))
    }
    assert len(sizes) == 1


def test_canonicalize_only_strided_identity_becomes_convolution():
    def build_cell(operation):
        return Cell((build_node((0, operation), (1, 4), "elu", "none", False),), head)

    head = After("elu", "none", False)
    expected = canonicalize_design(Design(build_cell(8), build_cell(8), head))
    assert canonicalize_design(Design(build_cell(8), build_cell(0), head)) == expected
    assert canonicalize_design(Design(build_cell(0), build_cell(8), head)) != expected


def test_design_key_ignores_inactive_genes():
    def changes_key(base, position, **recipe):
        problem = ImageProblem(None, None, [TrainingRecipe(**recipe)], OPERATIONS, np.inf, None, 0)
        other = tuple(choice + (index == position) for index, choice in enumerate(base))
        first, second = (problem.get_design_key(ChoiceCandidate(c)) for c in (base, other))
        return first != second

    zeros, dropout, reducing_activation = (0,) * 28, 7, 17
    assert changes_key(zeros, dropout)
    assert not changes_key(zeros, dropout, dropout=(0,) * 4)
    only_skips = (1, 1, *zeros[2:])
    assert changes_key(zeros, reducing_activation)
    assert changes_key(only_skips, reducing_activation, cells=2)
    assert not changes_key(only_skips, reducing_activation, cells=1)


@given(SEEDS)
def test_expand_choices_preserves_nodes_and_blocks(seed):
    rng = np.random.default_rng(seed)
    choices = build_cell_space(3).sample_point(rng)
    small = decode_design(choices)
    large = decode_design(expand_choices(build_cell_space(5), choices, rng))
    truncated = [replace(cell, nodes=cell.nodes[:3]) for cell in (large.normal, large.reduction)]
    assert (len(large.normal.nodes), Design(*truncated, large.head)) == (5, small)
