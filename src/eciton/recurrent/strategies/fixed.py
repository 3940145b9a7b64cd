"""Fully connected layered networks, as a reference for the search strategies."""

from itertools import pairwise, product
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.recurrent.cells import CELL_CODES, HIDDEN_CELLS, HiddenCell
from eciton.recurrent.genome import Genome
from eciton.recurrent.strategies.base import RecurrentStrategy, initialize_cells
from eciton.search.settings import CommaSeparated, Settings


class FixedSettings(Settings):
    layers: CommaSeparated[Annotated[int, Field(ge=1, le=16)]] = Field(
        (1, 2, 3), description="Hidden layer counts to try."
    )
    cells: CommaSeparated[HiddenCell] = Field(HIDDEN_CELLS, description="Cell types to try.")
    width: int = Field(12, ge=1, le=256, description="Nodes per hidden layer.")


class FixedStrategy(RecurrentStrategy):
    """Fully connected networks of one cell type, cycling through layer counts and cell types."""

    settings_type = FixedSettings
    settings: FixedSettings
    longest_skip = 1

    def ask(self, candidate_id: int, rng: Generator) -> Genome:
        designs = list(product(self.settings.layers, self.settings.cells))
        depth, cell = designs[candidate_id % len(designs)]
        sizes = [self.shape.input_count, *[self.settings.width] * depth, self.shape.output_count]
        layers = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        hidden = np.concatenate(layers[1:-1])
        # Rows: source, target, skip, and the range of Glorot's initialisation.
        blocks = [
            np.reshape(
                np.meshgrid(
                    source_nodes,
                    target_nodes,
                    0,
                    np.sqrt(6 / (len(source_nodes) + len(target_nodes))),
                ),
                (4, -1),
            )
            for source_nodes, target_nodes in pairwise(layers)
        ]
        if cell == "simple":  # this cell has no state, so add a recurrent self-loop
            blocks.append(np.array(np.broadcast_arrays(hidden, hidden, 1, 0.5)))
        sources, targets, skips, limits = np.hstack(blocks)
        cells, parameters = initialize_cells([CELL_CODES[cell]] * len(hidden), self.shape, rng)
        weights = rng.uniform(-limits, limits)
        return Genome.from_arrays(self.shape, cells, parameters, sources, targets, skips, weights)
