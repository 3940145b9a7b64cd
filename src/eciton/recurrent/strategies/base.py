"""Base class, shared settings and helper functions of the recurrent strategies."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import Field

from eciton.recurrent.cells import CELL_CODES, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.priors import InputPriors
from eciton.recurrent.problem import FittingMethod, TrainingSchedule, TrainingSettings
from eciton.search.settings import Settings
from eciton.search.strategy import Outcome, Strategy
from eciton.search.strategy import sample_item as sample_item
from eciton.utils.arrays import Float64Array, Int64Array

EnsembleSize = Annotated[
    int, Field(ge=1, le=100, description="Maximum number of networks in the ensemble.")
]
BaselineFallbackFlag = Annotated[
    bool, Field(description="Select a baseline model unless a network is significantly better.")
]
MovingAverageFeaturesFlag = Annotated[
    bool, Field(description="Add moving-average features of the columns to the inputs.")
]


class PipelineSettings(Settings):
    """Settings of the steps before and after the search, which every strategy accepts."""

    members: EnsembleSize = 1
    plain: BaselineFallbackFlag = False
    trends: MovingAverageFeaturesFlag = False


class RecurrentStrategy(Strategy[Genome]):
    # None for a strategy that computes no gradient.
    training_type: ClassVar[type[TrainingSchedule] | None] = TrainingSettings
    pipeline_settings_type: ClassVar[type[PipelineSettings]] = PipelineSettings
    # If true, the strategy sees all inputs and gets `input_priors` instead of linear skip
    # connections.
    uses_input_priors: ClassVar[bool] = False
    input_priors: InputPriors
    fitting_method: FittingMethod = "backpropagation"
    pending_per_worker = 3  # candidates in flight for each worker
    cache_size = 256  # number of designs cached to detect duplicates

    def __init__(self, shape: NetworkShape, settings: Any, rng: Generator) -> None:
        self.shape, self.settings = shape, settings

    @classmethod
    def get_setting_groups(cls) -> list[type[Settings]]:
        return [
            cls.settings_type,
            cls.pipeline_settings_type,
            *([cls.training_type] if cls.training_type else []),
        ]

    @property
    def longest_skip(self) -> int:
        """The maximum skip of any proposed edge, in rows."""
        return int(self.settings.max_skip)

    def tell(self, candidate_id: int, outcome: Outcome[Genome], rng: Generator) -> None:
        """Ignore the outcome. Strategies that learn override this."""

    def get_fitness(self, outcome: Outcome[Genome]) -> float:
        """Return the loss to minimise, or infinity for a failure.

        A strategy that fits weights without backpropagation gets the training loss, so that it does
        not fit them to the validation rows.
        """
        fitness = (
            outcome.score if self.fitting_method == "backpropagation" else outcome.training_score
        )
        return fitness if math.isfinite(fitness + outcome.score) else math.inf


def sample_initial_weights(rng: Generator, *shape: int) -> Float64Array:
    return rng.uniform(-0.5, 0.5, shape)


def initialize_cells(
    hidden_cells: ArrayLike, shape: NetworkShape, rng: Generator
) -> tuple[Int64Array, Float64Array]:
    """Return the codes and initial parameters of `hidden_cells`, then of zero-bias outputs."""
    cells = np.append(hidden_cells, [CELL_CODES["linear"]] * shape.output_count).astype(np.int64)
    parameters = sample_initial_weights(rng, len(cells), MAX_CELL_PARAMETERS)
    parameters[-shape.output_count :] = 0
    return cells, parameters


def repeat_output_edges(
    targets: Int64Array, first_output: int, shape: NetworkShape
) -> tuple[Int64Array, Int64Array]:
    """Copy each edge into a target's first forecast step to its other steps, which share features.

    Return two arrays over the extended edge list: the index of the original edge, and the target
    node.
    """
    output_edges = np.flatnonzero(targets >= first_output)
    later_targets = (
        targets[output_edges] + shape.target_count * np.arange(1, shape.horizon)[:, None]
    )
    edge_indices = np.append(np.arange(len(targets)), np.tile(output_edges, shape.horizon - 1))
    return edge_indices, np.append(targets, later_targets)


def sample_roulette(choice_weights: Float64Array, rng: Generator) -> Int64Array:
    """Draw one column index from each row of `choice_weights`, in proportion to its entries."""
    cumulative_weights = choice_weights.cumsum(axis=1)
    thresholds = (1 - rng.random((len(choice_weights), 1))) * cumulative_weights[:, -1:]
    indices: Int64Array = (cumulative_weights >= thresholds).argmax(axis=1)
    return indices
