"""Crossover and mutation of choice vectors, after section 4.3 of Morgan's thesis."""

from collections.abc import Callable, Iterable, Sequence, Set

from numpy.random import Generator

from eciton.discrete.space import Choices, ChoiceSpace
from eciton.search.strategy import sample_item

_UNATTACHED_MUTATION_PROBABILITY = 0.25
# The number of positions to mutate in each successive attempt to find an unseen point.
_NEIGHBOR_DISTANCES = (1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4)
_MAX_REPAIR_ATTEMPTS = 150


def mutate_positions(
    space: ChoiceSpace, choices: Choices, positions: Iterable[int], rng: Generator
) -> Choices:
    """Return `choices` with a different option at each of `positions`, which must be variable."""
    child = list(choices)
    for position in positions:
        count = space.option_counts[position]
        child[position] = (choices[position] + sample_item(range(1, count), rng)) % count
    return tuple(child)


def mutate_choices(space: ChoiceSpace, choices: Choices, rng: Generator) -> Choices:
    """Mutate one node of each partition, and each unattached group with a fixed probability."""
    groups = []
    for nodes, unattached in space.variable_partitions:
        if nodes:
            groups.append(sample_item(sample_item(nodes, rng), rng))
        groups += [group for group in unattached if rng.random() < _UNATTACHED_MUTATION_PROBABILITY]
    return mutate_positions(space, choices, [sample_item(group, rng) for group in groups], rng)


def mutate_single_position(space: ChoiceSpace, choices: Choices, rng: Generator) -> Choices:
    """Mutate one position of one partition."""
    group = sample_item(sample_item(space.variable_partitions, rng).position_groups, rng)
    return mutate_positions(space, choices, [sample_item(group, rng)], rng)


def apply_crossover(
    space: ChoiceSpace, first: Choices, second: Choices, rng: Generator
) -> tuple[Choices, Choices]:
    """In each partition, exchange a random prefix of the nodes: at least one, and never all."""
    first_child, second_child = list(first), list(second)
    for nodes, _ in space.partitions:
        prefix_length = sample_item(range(1, len(nodes)), rng) if len(nodes) > 1 else 0
        for position in (p for node in nodes[:prefix_length] for group in node for p in group):
            first_child[position], second_child[position] = second[position], first[position]
    return tuple(first_child), tuple(second_child)


def repair_constraint_violation(
    space: ChoiceSpace,
    choices: Choices,
    compute_violation: Callable[[Choices], float],
    seen: Set[Choices],
    rng: Generator,
) -> Choices:
    """Greedily mutate single positions until the violation is zero or the attempts run out."""
    min_violation = compute_violation(choices)
    for _ in range(_MAX_REPAIR_ATTEMPTS if space.variable_positions else 0):
        if min_violation <= 0:
            break
        neighbor = mutate_positions(
            space, choices, [sample_item(space.variable_positions, rng)], rng
        )
        if neighbor not in seen and (violation := compute_violation(neighbor)) < min_violation:
            choices, min_violation = neighbor, violation
    return choices


def find_unseen_neighbor(
    space: ChoiceSpace,
    choices: Choices,
    seen: Set[Choices],
    mutable_positions: Sequence[int],
    rng: Generator,
) -> Choices:
    """Return `choices` if unseen, else an unseen neighbour, else any unseen point.

    `seen` must not contain every point of `space`.
    """
    point = choices
    distances = iter(_NEIGHBOR_DISTANCES if mutable_positions else ())
    while point in seen:
        if distance := next(distances, 0):
            point = mutate_positions(
                space, choices, [sample_item(mutable_positions, rng) for _ in range(distance)], rng
            )
        else:
            point = space.sample_point(rng)
    return point
