"""Prune a network to a size limit."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.utils.arrays import Float32Array


def prune_genome(
    genome: Genome, saliency: Float32Array, is_within_limit: Callable[[Genome], bool]
) -> Genome:
    """Return `genome` with as many edges as `is_within_limit` accepts, by descending `saliency`.

    `saliency` has one value per edge. Nodes that lose their paths are no longer live.
    """
    order = np.argsort(-saliency, kind="stable")
    order = order[genome.live_edges[order]]

    def take_top_edges(count: int) -> Genome:
        edges = np.sort(order[:count])
        return replace(
            genome,
            sources=genome.sources[edges],
            targets=genome.targets[edges],
            skips=genome.skips[edges],
            weights=genome.weights[edges],
            second_port=genome.second_port[edges],
        )

    counts = range(1, len(order) + 1)
    max_count = bisect_right(
        counts, False, key=lambda count: not is_within_limit(take_top_edges(count))
    )
    return take_top_edges(max_count)
