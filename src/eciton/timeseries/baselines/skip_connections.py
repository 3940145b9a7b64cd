"""Linear skip connections from seasonal, calendar and future inputs to their forecast steps.

A search would rarely find the one edge from the input at step +7 to the output for step +7. These
edges are therefore fitted first by ridge regression, the search fits their residuals, and the two
graphs are merged.
"""

from dataclasses import dataclass, replace

import numpy as np

from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.merging import merge_genomes
from eciton.recurrent.priors import LinearGraph
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.utils.arrays import BoolArray, Int64Array

_MAX_SEARCHED_STEP_INPUTS = 24  # inputs for single future steps that are available to the search


@dataclass(frozen=True)
class LinearSkipConnections:
    full_shape: NetworkShape
    searched_inputs: Int64Array  # the indices of the inputs that are available to the search
    # The search fits its residuals rescaled to unit size, as weight initialization assumes.
    linear_graph: LinearGraph

    @property
    def search_shape(self) -> NetworkShape:
        """The shape of the networks that the search proposes."""
        return replace(self.full_shape, input_count=len(self.searched_inputs))

    def create_residual_split(self, encoded: EncodedSplit) -> EncodedSplit:
        """Return the searched inputs, with the rescaled residuals of `linear_graph` as targets."""
        inputs, targets = encoded.inputs, encoded.training_targets
        if self.linear_graph.edge_count:
            targets = targets - encoded.compute_outputs(self.linear_graph.genome)
            targets /= self.linear_graph.residual_scale
        if len(self.searched_inputs) < self.full_shape.input_count:
            inputs = inputs[self.searched_inputs]
        return EncodedSplit(encoded.split, inputs, targets, season_rows=encoded.season_rows)

    def merge_genome(self, genome: Genome) -> Genome:
        """Return one graph over all inputs that sums the outputs of `linear_graph` and `genome`."""
        input_count, linear_graph = self.full_shape.input_count, self.linear_graph
        node_indices = np.append(self.searched_inputs, input_count + np.arange(len(genome.cells)))
        sources, targets = node_indices[genome.sources], node_indices[genome.targets]
        genome = replace(genome, inputs=input_count, sources=sources, targets=targets)
        if not linear_graph.edge_count:
            return genome
        return merge_genomes([linear_graph.genome, genome], [1, linear_graph.residual_scale])

    def count_merged_weights(self, genome: Genome) -> int:
        return (self.merge_genome(genome) if self.linear_graph.edge_count else genome).weight_count


def select_search_inputs(encoding: Encoding, skip_genome: Genome) -> BoolArray:
    """Return the [inputs] mask of the current inputs, and those for a few evenly spaced steps."""
    steps = encoding.input_steps
    step_count = max(_MAX_SEARCHED_STEP_INPUTS // max(int((steps == 1).sum()), 1), 1)
    searched_steps = np.linspace(1, steps.max(initial=1), step_count).round()
    mask: BoolArray = (steps == 0) | np.isin(steps, searched_steps)
    for feature, input_slice in encoding.iterate_features(None):
        # A season that `skip_genome` does not use must not make the model require its history.
        if feature.kind in ("season", "profile") and not skip_genome.live_nodes[input_slice].any():
            mask[input_slice] = False
    mask &= encoding.input_roles != "plain change"  # the first difference is unbounded
    return mask
