"""The graph of all links that ANTS can choose from, and the layout of its pheromone."""

from typing import NamedTuple

import numpy as np

from eciton.errors import InputError
from eciton.recurrent.cells import HIDDEN_CELLS
from eciton.recurrent.genome import NetworkShape
from eciton.utils.arrays import BoolArray, Float64Array

_MAX_LINKS = 20_000_000


class PheromoneTrails(NamedTuple):
    """Views of one flat array that has a value for every choice an ant can make."""

    starts: Float64Array  # [inputs]
    links: Float64Array  # [nodes, nodes - inputs, skips]: source, target - inputs, skip
    cells: Float64Array  # [hidden nodes, cell types]


class Superstructure:
    """Layers of nodes: inputs, hidden layers, and one output for each target.

    Feed-forward links run to every later layer. Recurrent links run from every node to every
    node but the inputs, once for each skip.
    """

    def __init__(self, shape: NetworkShape, layer_count: int, width: int, max_skip: int) -> None:
        self.input_count = shape.input_count
        self.hidden_count = layer_count * width
        self.last_layer = layer_count + 1
        self.layer_indices = np.repeat(
            np.arange(layer_count + 2),
            [shape.input_count, *[width] * layer_count, shape.target_count],
        )
        self.node_count = len(self.layer_indices)
        self.first_output = self.input_count + self.hidden_count
        link_shape = (self.node_count, self.node_count - self.input_count, max_skip + 1)
        link_count = self.node_count * (self.hidden_count + shape.output_count) * link_shape[2]
        if link_count > _MAX_LINKS:
            raise InputError(
                f"The superstructure would have {link_count:,} links; the limit is {_MAX_LINKS:,}. "
                "Reduce layers, width, max_skip or the horizon, or choose columns with --inputs."
            )
        # Target layer minus source layer. This and the masks are [nodes, nodes - inputs, skips].
        self.layer_offsets = np.broadcast_to(
            (self.layer_indices[self.input_count :] - self.layer_indices[:, None])[..., None],
            link_shape,
        )
        self.recurrent_mask: BoolArray = np.broadcast_to(np.arange(max_skip + 1) > 0, link_shape)
        self.feed_forward_mask: BoolArray = ~self.recurrent_mask & (self.layer_offsets > 0)
        self.link_mask: BoolArray = self.recurrent_mask | self.feed_forward_mask
        self.choice_count = (
            self.input_count + self.link_mask.size + self.hidden_count * len(HIDDEN_CELLS)
        )

    @property
    def edge_count(self) -> int:
        """The number of feed-forward links, including the start link to each input."""
        return self.input_count + int(self.feed_forward_mask.sum())

    @property
    def recurrent_edge_count(self) -> int:
        return int(self.recurrent_mask.sum())

    def get_trail_views(self, values: Float64Array) -> PheromoneTrails:
        links_end = self.input_count + self.link_mask.size
        return PheromoneTrails(
            values[: self.input_count],
            values[self.input_count : links_end].reshape(self.link_mask.shape),
            values[links_end:].reshape(self.hidden_count, len(HIDDEN_CELLS)),
        )
