"""Prior knowledge for a search: informative inputs, and linear models to start from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from eciton.recurrent.genome import Genome, NetworkShape
from eciton.utils.arrays import BoolArray, Float64Array


class LinearGraph(NamedTuple):
    """A linear model as a genome."""

    genome: Genome
    residual_scale: float = 1.0  # the root mean square of its residuals

    @property
    def edge_count(self) -> int:
        return len(self.genome.sources)

    def is_significant(self, independent_rows: float) -> bool:
        """Apply a likelihood-ratio test, given the number of independent training rows.

        On a random walk, each weight of an output adds about 1 to the statistic.
        """
        weights = self.genome.weight_count / self.genome.outputs
        statistic = max(independent_rows - weights, 0) * -2 * math.log(self.residual_scale)
        return statistic > 10 + 2 * weights


@dataclass(frozen=True)
class InputPriors:
    input_roles: NDArray[np.str_]  # [inputs]
    allowed_inputs: BoolArray  # [inputs] the inputs that a network may read
    target_inputs: BoolArray  # [inputs]
    # [inputs, skips] The correlation with a linear model's residuals, in standard errors.
    heuristic_information: Float64Array
    base_models: Sequence[LinearGraph]  # to start from; the first has no edges
    row_count: int
    ensemble_size: int = 1  # of the selected model
    max_weights: float = math.inf  # per ensemble member

    @classmethod
    def create_uniform(cls, shape: NetworkShape, skip_count: int) -> Self:
        """Return priors that favour no input or skip, for use without data."""
        roles = np.full(shape.input_count, "change")
        all_inputs = np.ones(shape.input_count, np.bool_)
        heuristic_information = np.zeros((shape.input_count, skip_count))
        base_models = [LinearGraph(Genome.from_linear_model(shape))]
        return cls(roles, all_inputs, ~all_inputs, heuristic_information, base_models, 10_000)
