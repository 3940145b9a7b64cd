"""Builds a candidate network of `auto`: ants choose the first layer's links; others are dense."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from eciton.recurrent.candidate import CandidateNetwork
from eciton.recurrent.cells import CELL_CODES, HAS_SECOND_PORT
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.strategies.base import initialize_cells
from eciton.utils.arrays import Float64Array, Int64Array

_OUTPUT_LAYER_GAIN = 0.1  # so that an untrained network forecasts almost no change
_MGU_INPUT_WEIGHT_INDICES = [0, 3]  # the MGU parameters that multiply its input sum


def build_network(
    shape: NetworkShape,
    hyperparameters: Mapping[str, float],
    choice_weights: Float64Array,
    rng: Generator,
) -> Genome:
    """Return a network with random weights, and the architecture set by `hyperparameters`.

    `choice_weights` has shape [inputs, skips] and holds each input link's unnormalised probability.
    """
    bottleneck = hyperparameters["bottleneck_width"] * shape.target_count
    layers = [
        [CELL_CODES["gated"]] * int(hyperparameters["first_layer_width"])
        + [CELL_CODES["mgu"]] * int(hyperparameters["memory_cell_count"]),
        [CELL_CODES["gated"]] * int(hyperparameters["second_layer_width"]),
        [CELL_CODES["total"]] * int(bottleneck if 2 * bottleneck <= shape.output_count else 0),
    ]
    sizes = [len(layer) for layer in layers if layer] + [shape.output_count]
    cells, parameters = initialize_cells([cell for layer in layers for cell in layer], shape, rng)
    _amplify_mgu_inputs(cells, parameters)

    blocks, previous_layer = [], None
    for nodes in np.split(np.arange(len(cells)), np.cumsum(sizes)[:-1]):
        two_port_nodes = nodes[HAS_SECOND_PORT[cells[nodes]]]
        sum_count = len(nodes) + len(two_port_nodes)
        if previous_layer is None:
            ant_count = int(hyperparameters["ant_count"])
            sum_indices, links = _sample_input_links(sum_count, ant_count, choice_weights, rng)
            sources, skips = np.divmod(links, choice_weights.shape[1])
        else:
            sum_indices, indices = np.indices((sum_count, len(previous_layer))).reshape(2, -1)
            sources, skips = shape.input_count + previous_layer[indices], 0 * indices
        gain = _OUTPUT_LAYER_GAIN if nodes[-1] == len(cells) - 1 else 1
        weights = rng.normal(0, gain / np.sqrt(np.bincount(sum_indices)[sum_indices]))
        targets = shape.input_count + np.append(nodes, two_port_nodes)[sum_indices]
        blocks.append((sources, targets, skips, weights, sum_indices >= len(nodes)))
        previous_layer = nodes
    return Genome.from_arrays(
        shape, cells, parameters, *map(np.concatenate, zip(*blocks, strict=True))
    )


def reinitialize_weights[Graph: Genome](genome: Graph, rng: Generator) -> Graph:
    """Return `genome` with random weights, drawn as `build_network` draws them."""
    shape = NetworkShape(genome.inputs, genome.outputs)
    _, parameters = initialize_cells(genome.cells[: -genome.outputs], shape, rng)
    _amplify_mgu_inputs(genome.cells, parameters)
    sum_indices = 2 * genome.targets + genome.second_port
    is_output_edge = genome.targets >= genome.first_output_index
    gains = np.where(is_output_edge, _OUTPUT_LAYER_GAIN, 1)
    if isinstance(genome, CandidateNetwork):
        gains *= genome.learning_rate_scales
    weights = rng.normal(0, gains / np.sqrt(np.bincount(sum_indices)[sum_indices]))
    return replace(
        genome, parameters=parameters.astype(np.float32), weights=weights.astype(np.float32)
    )


def _amplify_mgu_inputs(cells: Int64Array, parameters: Float64Array) -> None:
    mgu_weights = np.ix_(cells == CELL_CODES["mgu"], _MGU_INPUT_WEIGHT_INDICES)
    parameters[mgu_weights] += np.copysign(0.5, parameters[mgu_weights])


def _sample_input_links(
    sum_count: int, ant_count: int, choice_weights: Float64Array, rng: Generator
) -> tuple[Int64Array, Int64Array]:
    """Return the sum index and link index of each edge. Duplicate choices are merged."""
    link_count, cumulative = choice_weights.size, choice_weights.cumsum()
    links = np.searchsorted(cumulative, (1 - rng.random((sum_count, ant_count))) * cumulative[-1])
    return np.divmod(np.unique(links + link_count * np.arange(sum_count)[:, None]), link_count)
