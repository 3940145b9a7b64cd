"""A discrete search space: the option count of each position, and the grouping of positions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from eciton.errors import InputError
from eciton.utils.arrays import Float64Array

Choices = tuple[int, ...]  # an option index for each position
PositionGroup = tuple[int, ...]  # positions of one kind, such as a node's two operations
CrossoverUnit = tuple[PositionGroup, ...]  # the groups that crossover exchanges together


class ChoiceCandidate(NamedTuple):
    choices: Choices
    stage: int = 0  # a later stage evaluates more thoroughly


class SpacePartition(NamedTuple):
    """Positions that are crossed and mutated independently of the others, such as a cell's."""

    nodes: tuple[CrossoverUnit, ...]
    # Groups outside any node are never crossed, and are mutated with a fixed probability.
    unattached_groups: tuple[PositionGroup, ...] = ()

    @property
    def position_groups(self) -> tuple[PositionGroup, ...]:
        return (*(group for node in self.nodes for group in node), *self.unattached_groups)


@dataclass(frozen=True)
class ChoiceSpace:
    option_counts: tuple[int, ...]
    partitions: tuple[SpacePartition, ...]
    similarity_positions: tuple[int, ...]  # the positions that similarity counts
    # Binary positions that a chromosome encodes as the sign of one gene.
    sign_encoded_positions: frozenset[int] = frozenset()
    # Groups of positions whose option indices may have the same meaning.
    shared_option_groups: tuple[PositionGroup, ...] = ()

    @classmethod
    def from_option_counts(cls, option_counts: Sequence[int]) -> Self:
        """Create an unstructured space, in which each position is a separate node."""
        positions = tuple(range(len(option_counts)))
        nodes = tuple(((position,),) for position in positions)
        positions_by_count: dict[int, list[int]] = {}
        for position, count in enumerate(option_counts):
            positions_by_count.setdefault(count, []).append(position)
        shared = tuple(
            tuple(group) for count, group in positions_by_count.items() if count > 1 and group[1:]
        )
        return cls(
            tuple(option_counts), (SpacePartition(nodes),), positions, shared_option_groups=shared
        )

    @cached_property
    def point_count(self) -> int:
        return math.prod(self.option_counts)

    @cached_property
    def variable_positions(self) -> tuple[int, ...]:
        """The positions with more than one option."""
        return tuple(position for position, count in enumerate(self.option_counts) if count > 1)

    @cached_property
    def variable_partitions(self) -> tuple[SpacePartition, ...]:
        """The partitions without single-option positions, or the groups that this leaves empty."""

        def filter_groups(groups: tuple[PositionGroup, ...]) -> tuple[PositionGroup, ...]:
            filtered = (tuple(p for p in group if self.option_counts[p] > 1) for group in groups)
            return tuple(filter(None, filtered))

        partitions = (
            SpacePartition(
                tuple(filter(None, map(filter_groups, nodes))), filter_groups(unattached)
            )
            for nodes, unattached in self.partitions
        )
        return tuple(partition for partition in partitions if partition.position_groups)

    @cached_property
    def gene_slices(self) -> tuple[slice, ...]:
        """The slice of a chromosome that encodes each position."""
        widths = [
            1 if p in self.sign_encoded_positions else count
            for p, count in enumerate(self.option_counts)
        ]
        ends = np.cumsum(widths).tolist()
        return tuple(slice(end - width, end) for end, width in zip(ends, widths, strict=True))

    @property
    def gene_count(self) -> int:
        return int(self.gene_slices[-1].stop)

    def decode_chromosome(self, chromosome: ArrayLike) -> Choices:
        """Decode each position as the argmax of its genes, or as `gene > 0` if sign-encoded."""
        genes = np.asarray(chromosome, np.float64)
        if genes.shape != (self.gene_count,) or not np.isfinite(genes).all():
            raise InputError(f"A chromosome must be a vector of {self.gene_count} finite numbers.")
        return tuple(
            int(
                genes[span.start] > 0
                if position in self.sign_encoded_positions
                else genes[span].argmax()
            )
            for position, span in enumerate(self.gene_slices)
        )

    def encode_choices_in_place(self, chromosome: Float64Array, choices: Choices) -> None:
        """Make `chromosome` decode to `choices`: swap the largest gene, or flip a sign."""
        decoded = self.decode_chromosome(chromosome)
        for position, (current, requested) in enumerate(zip(decoded, choices, strict=True)):
            if current != requested:
                genes = chromosome[self.gene_slices[position]]
                if position in self.sign_encoded_positions:
                    genes *= -1
                else:
                    genes[current], genes[requested] = genes[requested], genes[current]

    def sample_point(self, rng: Generator) -> Choices:
        return tuple(rng.integers(self.option_counts).tolist())
