"""The hyperparameter grid that `auto` searches: network architecture and training."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from eciton.recurrent.strategies.base import sample_roulette

# For each hyperparameter: its values in ascending order, each with its weight in random sampling. A
# checkpoint stores indices into this grid, so reordering it changes the run format.
SEARCH_GRID: dict[str, dict[float, float]] = {
    # Node counts: gated nodes and MGU cells in the first layer, and gated nodes in the second.
    "first_layer_width": {3: 0.5, 6: 1, 12: 4, 18: 3, 26: 1, 40: 0.1},
    "memory_cell_count": {0: 2, 4: 3, 8: 1},
    "second_layer_width": {0: 1, 6: 4, 12: 2, 20: 0.1},
    # Nodes per target that all its forecast steps share.
    "bottleneck_width": {1: 0.2, 2: 0.5, 4: 1, math.inf: 5},
    "ant_count": {4: 0.2, 12: 0.5, 26: 2.5, 48: 4, 80: 2, 150: 0.2},  # per first-layer weighted sum
    # Fraction of the non-target inputs that ants may choose.
    "input_fraction": {0.2: 0.7, 0.5: 2, 1: 4},
    "lag_prior": {0.01: 2, 0.1: 3, 0.5: 0.5},  # weight of skip 1, relative to skip 0
    # Exponent of the pheromone. Zero also disables the heuristic information.
    "pheromone_exponent": {0: 2, 1: 3, 2: 1, 4: 0.3},
    "base_model": {0: 6, 1: 1.5, 2: 1, 3: 0.7},  # index into `InputPriors.base_models`
    "updates": {80: 0.1, 250: 0.2, 700: 1.5, 1500: 4, 3000: 3.5, 6000: 2, 12000: 0.7, 24000: 0.1},
    "learning_rate": {0.003: 0.2, 0.008: 2, 0.02: 4, 0.05: 0.6},
    "weight_decay": {0.008: 0.5, 0.03: 2, 0.08: 4, 0.25: 3, 0.8: 0.7},
    "dropout": {0: 3, 0.04: 3.5, 0.1: 2, 0.25: 1},
    "huber_delta": {0.4: 0.4, 1: 1.5, 2.5: 1, 6: 1.5, math.inf: 3},
    # Standard deviations of the noise added to level inputs: of other columns, and of targets.
    "input_noise_std": {0.1: 3.5, 0.5: 3, 1.5: 1, 5: 0.2},
    "target_noise_std": {0: 1.5, 0.15: 4, 0.6: 2.5, 2: 0.5, 6: 0.2},
    # Fraction of the weights that pruning retains.
    "retained_fraction": {0.25: 1.5, 0.5: 3, 1: 2.5},
}
_GRID_VALUES = [list(row) for row in SEARCH_GRID.values()]
_VALUE_COUNTS = np.array([len(values) for values in _GRID_VALUES])
_PRIOR_WEIGHTS = np.array(
    [[*row.values(), *[0] * (_VALUE_COUNTS.max() - len(row))] for row in SEARCH_GRID.values()]
)
_MUTATION_PROBABILITY = 0.2  # per gene

Genes = list[int]  # an index into the values of each hyperparameter


def get_default_genes() -> Genes:
    return [int(index) for index in _PRIOR_WEIGHTS.argmax(axis=1)]


def sample_random_genes(rng: Generator) -> Genes:
    return [int(index) for index in sample_roulette(_PRIOR_WEIGHTS, rng)]


def recombine_genes(
    first_parent: Sequence[int], second_parent: Sequence[int], rng: Generator
) -> Genes:
    """Apply uniform crossover, then move each gene by one index with `_MUTATION_PROBABILITY`."""
    genes = np.where(rng.random(len(first_parent)) < 0.5, first_parent, second_parent)
    half = _MUTATION_PROBABILITY / 2
    genes += rng.choice([-1, 0, 1], len(genes), p=[half, 1 - _MUTATION_PROBABILITY, half])
    return [int(index) for index in genes.clip(0, _VALUE_COUNTS - 1)]


def decode_hyperparameters(genes: Sequence[int]) -> dict[str, float]:
    return {
        name: values[index]
        for name, values, index in zip(SEARCH_GRID, _GRID_VALUES, genes, strict=True)
    }
