"""Elite selection and credit assignment for pheromone deposits."""

import bisect
import math
from typing import Literal

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.utils.arrays import Float64Array

CreditMode = Literal["weight", "even"]
CREDIT_HELP = "Distribute a deposit by trained weight magnitude, or evenly as in the paper."


def insert_if_elite(elite: list[float], score: float, capacity: int) -> bool:
    """Insert `score` into the sorted `elite` and return True, if it is in the top `capacity`."""
    if not math.isfinite(score) or (len(elite) >= capacity and score >= elite[-1]):
        return False
    bisect.insort(elite, score)
    del elite[capacity:]
    return True


def assign_credit(genome: Genome, by_weight: bool) -> tuple[Float64Array, Float64Array]:
    """Return the fraction of a deposit, from 0 to 1, for each edge and for each node.

    A swarm uses nearly every input, so even fractions barely identify the useful ones. Weight
    magnitudes do, because weight decay shrinks unneeded edges.
    """
    if not by_weight:
        return genome.live_edges.astype(np.float64), genome.live_nodes.astype(np.float64)
    edge_credit = np.abs(genome.weights, dtype=np.float64) * genome.live_edges
    node_credit = np.sqrt(np.bincount(genome.sources, edge_credit**2, genome.node_count))
    inputs, others = np.split(node_credit, [genome.inputs])
    return _normalize_by_max(edge_credit), np.append(
        _normalize_by_max(inputs), _normalize_by_max(others)
    )


def _normalize_by_max(magnitudes: Float64Array) -> Float64Array:
    return magnitudes / (magnitudes.max() or 1.0)
