"""The variation and selection operators, on examples small enough to verify by hand."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given

from eciton.discrete.population import ScoredPoint, compute_similarity, select_fittest
from eciton.discrete.space import ChoiceSpace
from eciton.discrete.variation import (
    apply_crossover,
    find_unseen_neighbor,
    mutate_choices,
    mutate_single_position,
)
from tests.discrete.drivers import CELL_SPACE, find_differences, make_space, spaces


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_cell_space_has_thesis_dimensions():
    assert (CELL_SPACE.gene_count, len(CELL_SPACE.similarity_positions)) == (243, 24)


def test_crossover_exchanges_node_prefix_in_each_partition(rng):
    node = [[2], [2]]
    space = make_space([([node] * 3, [[2]]), ([node] * 2, []), ([node], [])])
    pairs = {apply_crossover(space, (0,) * 13, (1,) * 13, rng) for _ in range(50)}
    assert {"".join(map(str, child)) for child, _ in pairs} == {
        "1100000" + "1100" + "00",
        "1111000" + "1100" + "00",
    }
    assert all(len(find_differences(*pair)) == 13 for pair in pairs)


def test_mutation_changes_nodes_and_groups_at_expected_rates(rng):
    parent, mutation_counts = CELL_SPACE.sample_point(rng), Counter()
    node_positions = [
        {p for node in partition.nodes for group in node for p in group}
        for partition in CELL_SPACE.partitions
    ]
    for _ in range(3000):
        changed = find_differences(parent, mutate_choices(CELL_SPACE, parent, rng))
        assert [len(positions.intersection(changed)) for positions in node_positions] == [1, 1]
        mutation_counts.update(changed)
    for partition in CELL_SPACE.partitions:
        for group in partition.position_groups:
            fraction = 1 / 4 if group in partition.unattached_groups else 1 / 9
            assert sum(mutation_counts[p] for p in group) / 3000 == pytest.approx(
                fraction, abs=0.025
            )


def test_mutation_reaches_all_options_of_variable_positions(rng):
    children = {
        mutate_choices(ChoiceSpace.from_option_counts([1, 4, 1]), (0, 2, 0), rng) for _ in range(50)
    }
    assert children == {(0, 0, 0), (0, 1, 0), (0, 3, 0)}


def test_single_mutation_changes_any_one_position(rng):
    parent = CELL_SPACE.sample_point(rng)
    changes = {
        tuple(find_differences(parent, mutate_single_position(CELL_SPACE, parent, rng)))
        for _ in range(1500)
    }
    assert changes == {(position,) for position in range(len(parent))}


def test_find_unseen_neighbor_returns_unseen_point(rng):
    space, origin = ChoiceSpace.from_option_counts([3, 3, 3]), (0, 0, 0)
    assert find_unseen_neighbor(space, origin, set(), space.variable_positions, rng) == origin
    neighbours = {find_unseen_neighbor(space, origin, {origin}, [1], rng) for _ in range(20)}
    assert neighbours == {(0, 1, 0), (0, 2, 0)}
    seen = set(np.ndindex(3, 3, 3)) - {(2, 2, 1)}
    assert find_unseen_neighbor(space, origin, seen, [1], rng) == (2, 2, 1)


def test_encode_choices_swaps_largest_gene_or_flips_sign():
    chromosome = np.array([0.1, 0.9, -0.4, 0.3, 0.5, 0.2])
    ChoiceSpace((3, 2, 2), (), (), frozenset({1})).encode_choices_in_place(chromosome, (2, 0, 0))
    assert chromosome.tolist() == [0.1, -0.4, 0.9, -0.3, 0.5, 0.2]


@given(spaces)
def test_encoded_chromosome_decodes_to_choices(space):
    rng = np.random.default_rng(space.gene_count)
    chromosome, choices = rng.uniform(-1, 1, space.gene_count), space.sample_point(rng)
    space.encode_choices_in_place(chromosome, choices)
    assert space.decode_chromosome(chromosome) == choices


def test_select_fittest_applies_max_age_and_prefers_younger():
    oldest = ScoredPoint((0,), 1, -1, 7)
    older = ScoredPoint((1,), 2, -2, 6)
    young = ScoredPoint((2,), 2, -2)
    members = [ScoredPoint((3,), math.inf, None), oldest, older, young]
    assert select_fittest(members, 2) == [oldest, young]
    assert select_fittest(members, 2, max_age=6) == [young, older]


def test_similarity_averages_agreement_over_pairs():
    members = [
        ScoredPoint(choices, 0, 0) for choices in [(0, 0, 0), (0, 1, 0), (0, 1, 0), (1, 2, 0)]
    ]
    assert compute_similarity(members, [0, 1]) == (0.5 + 0.5 + 1 + 0 + 0 + 0) / 6
    assert compute_similarity(members[:1], [0, 1]) == 1
