"""NEAT's speciation, under which networks compete only with similar ones."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import compress, count
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from eciton.recurrent.strategies.base import sample_item
from eciton.recurrent.strategies.genotype import Genotype, Link
from eciton.utils.arrays import Float64Array
from eciton.utils.stored_models import store_as

DISJOINT_COEFFICIENT, WEIGHT_COEFFICIENT = 2.0, 0.4


class ScoredGenotype(NamedTuple):
    fitness: float
    genes: Genotype


@dataclass
class Species:
    representative: Genotype
    best_fitness: Annotated[float, store_as("best")] = math.inf
    stagnation_count: Annotated[int, store_as("stale")] = 0
    members: list[ScoredGenotype] = field(default_factory=list)


def build_gene_table(genotypes: list[Genotype]) -> Float64Array:
    """Return the aligned weights, of shape [genotypes, innovations]; NaN for a missing gene."""
    columns: defaultdict[Link, int] = defaultdict(count().__next__)
    column_indices = [[columns[link] for link in genes.edges] for genes in genotypes]
    table = np.full((len(genotypes), len(columns)), np.nan)
    for row, genes, indices in zip(table, genotypes, column_indices, strict=True):
        row[indices] = [edge.weight for edge in genes.edges.values()]
    return table


def compute_compatibility_distances(table: Float64Array, row: int) -> Float64Array:
    """Return the distance from `row` to every row. Disjoint and excess genes count equally."""
    sizes, differences = np.isfinite(table).sum(axis=1), np.abs(table - table[row])
    matched = np.isfinite(differences).sum(axis=1)
    unmatched = (sizes + sizes[row] - 2 * matched) / np.maximum(sizes, sizes[row])
    distances: Float64Array = (
        DISJOINT_COEFFICIENT * unmatched
        + WEIGHT_COEFFICIENT * np.nansum(differences, axis=1) / matched
    )
    return distances


def assign_species(
    scored: list[ScoredGenotype], previous_species: list[Species], threshold: float, rng: Generator
) -> list[Species]:
    """Partition `scored` into species. Return the non-empty ones, each sorted best first."""
    organisms = sorted(scored, key=lambda organism: organism.fitness)
    genotypes = [organism.genes for organism in organisms]
    table = build_gene_table(genotypes + [species.representative for species in previous_species])
    is_unassigned, non_empty = np.ones(len(organisms), np.bool_), []

    def assign_members(species: Species, row: int) -> None:
        distances = compute_compatibility_distances(table, row)[: len(organisms)]
        is_member = is_unassigned & (distances <= threshold)
        species.members = list(compress(organisms, is_member))
        is_unassigned[is_member] = False
        if species.members:
            non_empty.append(species)

    for row, species in enumerate(previous_species, len(organisms)):
        assign_members(species, row)
    while is_unassigned.any():
        first_row = int(is_unassigned.argmax())
        assign_members(Species(organisms[first_row].genes), first_row)
    for species in non_empty:
        best = species.members[0].fitness
        species.stagnation_count = (
            0 if best < species.best_fitness else species.stagnation_count + 1
        )
        species.best_fitness = min(best, species.best_fitness)
        species.representative = sample_item(species.members, rng).genes
    return non_empty
