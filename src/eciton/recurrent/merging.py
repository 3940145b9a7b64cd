"""Merge networks into one that computes their weighted sum."""

from collections.abc import Sequence

import numpy as np

from eciton.recurrent.cells import CELL_CODES, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.utils.arrays import Int64Array


def merge_genomes(genomes: Sequence[Genome], coefficients: Sequence[float]) -> Genome:
    """Return a genome that outputs the sum of `genomes`, each multiplied by its coefficient.

    Only live nodes and edges are copied. The genomes share the inputs and the linear outputs, and
    equal edges between those are combined.
    """
    inputs, output_count = genomes[0].inputs, genomes[0].outputs
    inner_nodes = [_find_inner_nodes(genome) for genome in genomes]
    outputs = inputs + sum(map(len, inner_nodes)) + np.arange(output_count)
    biases = np.zeros((output_count, MAX_CELL_PARAMETERS))
    edges, next_node = [], inputs
    for genome, inner, coefficient in zip(genomes, inner_nodes, coefficients, strict=True):
        node_map = np.append(np.arange(genome.node_count - output_count), outputs)
        node_map[inner] = next_node + np.arange(len(inner))
        next_node += len(inner)
        live, output_nodes = genome.live_edges, node_map[-output_count:]
        sources, targets = node_map[genome.sources[live]], node_map[genome.targets[live]]
        weights = genome.weights[live] * np.where(targets >= outputs[0], coefficient, 1)
        edges.append([sources, targets, genome.skips[live], genome.second_port[live], weights])
        is_relayed = output_nodes != outputs
        relay_edges = output_nodes[is_relayed], outputs[is_relayed], 0, False, coefficient
        edges.append([*np.broadcast_arrays(*relay_edges)])
        biases[~is_relayed, 0] += coefficient * genome.parameters[-output_count:, 0][~is_relayed]

    sources, targets, skips, ports, weights = map(np.concatenate, zip(*edges, strict=True))
    order = np.lexsort((skips, sources, ports, targets))
    edge_keys = np.array([sources, targets, skips, ports])[:, order]
    group_starts = np.flatnonzero(np.diff(edge_keys, prepend=-1).any(axis=0))
    pairs = list(zip(genomes, inner_nodes, strict=True))
    cells = [genome.cells[inner - inputs] for genome, inner in pairs]
    parameters = [genome.parameters[inner - inputs] for genome, inner in pairs]
    sources, targets, skips, ports = edge_keys[:, group_starts]
    return Genome.from_arrays(
        NetworkShape(inputs, output_count),
        np.concatenate([*cells, [CELL_CODES["linear"]] * output_count]),
        np.vstack([*parameters, biases]),
        sources,
        targets,
        skips,
        np.add.reduceat(weights[order], group_starts),
        ports > 0,
    )


def _find_inner_nodes(genome: Genome) -> Int64Array:
    """Return the live hidden nodes, and the outputs that feed back and so must stay separate."""
    inner: Int64Array = np.unique(genome.sources[genome.live_edges])
    return inner[inner >= genome.inputs]
