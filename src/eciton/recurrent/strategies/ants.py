"""Ant-based Neural Topology Search (ElSaid, Ororbia and Desell, 2020)."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from eciton.recurrent.cells import HIDDEN_CELL_CODES
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.strategies.base import RecurrentStrategy, sample_initial_weights
from eciton.recurrent.strategies.elite import (
    CREDIT_HELP,
    CreditMode,
    assign_credit,
    insert_if_elite,
)
from eciton.recurrent.strategies.swarm import AntSwarm, AntSwarmSettings
from eciton.search.settings import SettingConditions
from eciton.search.strategy import Outcome, SerializableState
from eciton.utils.arrays import Float64Array, Int64Array
from eciton.utils.stored_models import store_as

INITIAL_PHEROMONE = 0.7
_MAX_PHEROMONE, _MIN_PHEROMONE, _RESTART_PHEROMONE = 20.0, 1e-6, 0.2
_MIN_SCORE = 1e-9  # avoids division by zero for a perfect fit


class AntsSettings(AntSwarmSettings):
    elite: int = Field(
        10,
        ge=1,
        description="Elite size: a candidate is accepted if its score is among this many best.",
    )
    deposit: Literal["multiplicative", "constant", "fitness"] = Field(
        "fitness", description="Rule by which a candidate updates the pheromone on its links."
    )
    alpha: float = Field(0.25, ge=0.001, le=1, description="Update rate of a `fitness` deposit.")
    reward: float = Field(
        5.0,
        ge=1,
        le=1e6,
        description="Amount of a `fitness` deposit for the best candidate so far.",
    )
    regularisation: Literal["none", "l1", "l2"] = Field(
        "none", description="Norm of the weight penalty that reduces a `fitness` deposit."
    )
    gamma: float = Field(0.3, ge=0, description="Coefficient of the `regularisation` penalty.")
    credit: CreditMode = Field("weight", description=CREDIT_HELP)
    evaporation: float = Field(
        0.005,
        ge=0,
        le=1,
        description="Rate at which pheromone decays to its initial value, per candidate.",
    )
    weight_sharing: Literal["fitness", "constant", "off"] = Field(
        "fitness",
        description="Rule for Φ, the fraction by which an accepted candidate's weights replace "
        "the shared weights.",
    )
    phi: float = Field(
        0.6,
        ge=0,
        le=1,
        description="Constant value of Φ. Setting it implies `weight_sharing=constant`.",
    )

    setting_conditions: ClassVar[SettingConditions] = AntSwarmSettings.setting_conditions | {
        "alpha": ("deposit", "fitness"),
        "reward": ("deposit", "fitness"),
        "regularisation": ("deposit", "fitness"),
        "gamma": ("regularisation", "l1", "l2"),
        "phi": ("weight_sharing", "constant"),
    }

    @model_validator(mode="before")
    @classmethod
    def _infer_weight_sharing(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"weight_sharing": "constant"} | values if "phi" in values else values


class ColonyState(SerializableState):
    pheromone: Float64Array  # flat; see `Superstructure.get_trail_views`
    # [nodes, hidden nodes + outputs, skips]
    shared_weights: Annotated[Float64Array, store_as("pool")]
    elite: list[float] = Field(default_factory=list)


class AntsStrategy(RecurrentStrategy):
    """Ants sample links from a superstructure, guided by the pheromone of the best networks."""

    settings_type = AntsSettings
    settings: AntsSettings
    state: ColonyState

    def __init__(self, shape: NetworkShape, settings: AntsSettings, rng: Generator) -> None:
        super().__init__(shape, settings, rng)
        self.swarm = AntSwarm(shape, settings)
        self.superstructure = graph = self.swarm.superstructure
        self.state = ColonyState(
            pheromone=np.full(graph.choice_count, INITIAL_PHEROMONE),
            shared_weights=sample_initial_weights(
                rng,
                graph.node_count,
                graph.hidden_count + shape.output_count,
                settings.max_skip + 1,
            ),
        )

    def ask(self, candidate_id: int, rng: Generator) -> Genome:
        pheromone = self.state.pheromone
        pheromone += self.settings.evaporation * (INITIAL_PHEROMONE - pheromone)
        shared_weights = (
            None if self.settings.weight_sharing == "off" else self.state.shared_weights
        )
        return self.swarm.build_genome(
            self.superstructure.get_trail_views(pheromone), rng, shared_weights
        )

    def tell(self, candidate_id: int, outcome: Outcome[Genome], rng: Generator) -> None:
        accepted = insert_if_elite(self.state.elite, self.get_fitness(outcome), self.settings.elite)
        self._deposit_pheromone(outcome, accepted)
        if accepted and self.settings.weight_sharing != "off":
            links, phi = _get_link_indices(outcome.design), self._compute_phi(outcome.score)
            shared_weights = self.state.shared_weights
            shared_weights[links] = phi * outcome.design.weights + (1 - phi) * shared_weights[links]

    def _compute_phi(self, score: float) -> float:
        if self.settings.weight_sharing == "constant":
            return self.settings.phi
        best, worst = self.state.elite[0], self.state.elite[-1]
        return 1 - (score - best) / (worst - best) if worst > best else 1.0

    def _deposit_pheromone(self, outcome: Outcome[Genome], accepted: bool) -> None:
        pheromone, settings = self.state.pheromone, self.settings
        if settings.deposit == "fitness" and not accepted:
            return
        fractions = self._compute_deposit_fractions(
            outcome.design, by_weight=accepted and settings.credit == "weight"
        )
        lower_bound, upper_bound = _MIN_PHEROMONE, _MAX_PHEROMONE
        if settings.deposit == "multiplicative":
            pheromone *= 1 + fractions * (0.15 if accepted else -0.15)
        elif settings.deposit == "constant":
            pheromone += fractions if accepted else -fractions
            pheromone[pheromone <= 0] = _RESTART_PHEROMONE
        else:
            # The loss is relative to the best. On hard data, an absolute 1 / loss would fall below
            # the initial pheromone and repel ants from the best networks.
            loss = max(outcome.score, _MIN_SCORE) / max(self.state.elite[0], _MIN_SCORE)
            reward = settings.reward / (loss + self._compute_weight_penalty(outcome.design))
            pheromone += settings.alpha * (fractions * reward - (fractions > 0) * pheromone)
            upper_bound = settings.reward / settings.alpha
            graph = self.superstructure
            lower_bound = upper_bound / (2 * (graph.edge_count + graph.recurrent_edge_count))
        np.clip(pheromone, lower_bound, upper_bound, out=pheromone)

    def _compute_weight_penalty(self, genome: Genome) -> float:
        weights = genome.weights[genome.live_edges].astype(np.float64)
        norms = {"none": 0.0, "l1": np.abs(weights).mean(), "l2": np.square(weights).mean() / 2}
        return self.settings.gamma * float(norms[self.settings.regularisation])

    def _compute_deposit_fractions(self, genome: Genome, by_weight: bool) -> Float64Array:
        """Return each choice's fraction of a deposit, in the pheromone's layout; 0 if unused."""
        graph = self.superstructure
        edge_credit, node_credit = assign_credit(genome, by_weight)
        fractions = np.zeros(graph.choice_count)
        starts, links, cells = graph.get_trail_views(fractions)
        starts[:] = node_credit[: graph.input_count]
        sources, targets, skips = _get_link_indices(genome)
        forecast_steps = np.maximum(targets - graph.hidden_count, 0) // self.shape.target_count
        np.maximum.at(
            links, (sources, targets - forecast_steps * self.shape.target_count, skips), edge_credit
        )
        cell_mask = genome.cells[: graph.hidden_count, None] == HIDDEN_CELL_CODES
        cells[:] = cell_mask * node_credit[graph.input_count : graph.first_output, None]
        return fractions


def _get_link_indices(genome: Genome) -> tuple[Int64Array, Int64Array, Int64Array]:
    return genome.sources, genome.targets - genome.inputs, genome.skips.astype(np.int64)
