"""Base class of the choice strategies: duplicate avoidance and the iteration log."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from numpy.random import Generator
from pydantic import Field, PlainSerializer

from eciton.discrete.population import IterationRecord, ScoredPoint, compute_similarity
from eciton.discrete.space import ChoiceCandidate, Choices, ChoiceSpace
from eciton.discrete.variation import find_unseen_neighbor, repair_constraint_violation
from eciton.search.strategy import Outcome, SerializableState, Strategy
from eciton.utils.stored_models import store_as


class Proposal(NamedTuple):
    """A point that an algorithm proposes, before duplicate avoidance and constraint repair."""

    choices: Choices
    slot: int = 0  # the index of the family or particle that receives the result


class ChoiceStrategyState(SerializableState):
    stage: int = 0
    evaluation_count: Annotated[int, store_as("evaluations")] = 0
    # Points proposed in this stage. Serialised in sorted order, so equal states give equal JSON.
    proposed_points: Annotated[
        Annotated[set[Choices], PlainSerializer(sorted)], store_as("seen")
    ] = Field(default_factory=set)
    # A stack of points to propose before any random ones.
    initial_points: Annotated[list[Choices], store_as("starts")] = Field(default_factory=list)
    pending: Annotated[dict[int, Proposal], store_as("out")] = Field(default_factory=dict)
    population: list[ScoredPoint] = Field(default_factory=list)
    iteration_log: Annotated[list[IterationRecord], store_as("log")] = Field(default_factory=list)
    # since the last `iteration_log` entry
    unlogged_result_count: Annotated[int, store_as("unlogged")] = 0


class ChoiceStrategy(Strategy[ChoiceCandidate]):
    """Never proposes a point twice in a stage: a duplicate is replaced by an unseen neighbour.

    A converged population therefore searches its neighbourhood, and a strategy ends only when the
    space is exhausted.
    """

    stage_count = 1
    state_type: ClassVar[type[ChoiceStrategyState]] = ChoiceStrategyState
    state: ChoiceStrategyState

    def __init__(self, space: ChoiceSpace, settings: Any, evaluations: int) -> None:
        """`evaluations` is the budget that schedules are scaled to. The loop enforces it."""
        self.space, self.settings = space, settings
        self.state = self.state_type()
        # The amount by which a point exceeds the problem's limit, if known without evaluating it.
        self.compute_constraint_violation: Callable[[Choices], float] = lambda _: 0

    @abstractmethod
    def propose_candidate(self, rng: Generator) -> Proposal | None:
        """Return the next proposal, or None to wait for a pending outcome."""

    @abstractmethod
    def record_result(self, slot: int, member: ScoredPoint, rng: Generator) -> None:
        """Update the state with `member`, which may be a neighbour of the proposed point."""

    def sample_initial_point(self, rng: Generator) -> Choices:
        """Return the next of `state.initial_points`, or a random point if there is none."""
        points = self.state.initial_points
        return points.pop() if points else self.space.sample_point(rng)

    def get_population(self) -> list[ScoredPoint]:
        """Return the population that would result if the iteration ended now."""
        return self.state.population

    def get_mutable_positions(self) -> Sequence[int]:
        """Return the positions at which a neighbour may differ from a duplicate proposal."""
        return self.space.variable_positions

    @property
    def is_exhausted(self) -> bool:
        return len(self.state.proposed_points) == self.space.point_count

    def ask(self, candidate_id: int, rng: Generator) -> ChoiceCandidate | None:
        if self.is_exhausted or (proposal := self.propose_candidate(rng)) is None:
            return None
        state = self.state
        choices = find_unseen_neighbor(
            self.space, proposal.choices, state.proposed_points, self.get_mutable_positions(), rng
        )
        choices = repair_constraint_violation(
            self.space, choices, self.compute_constraint_violation, state.proposed_points, rng
        )
        state.proposed_points.add(choices)
        state.pending[candidate_id] = Proposal(choices, proposal.slot)
        return ChoiceCandidate(choices, state.stage)

    def tell(self, candidate_id: int, outcome: Outcome[ChoiceCandidate], rng: Generator) -> None:
        state = self.state
        choices, slot = state.pending.pop(candidate_id)
        # The problem may report that different choices decode to the same design.
        state.evaluation_count += not outcome.duplicate
        state.unlogged_result_count += 1
        self.record_result(slot, ScoredPoint.from_outcome(choices, outcome), rng)

    def get_stage(self, design: ChoiceCandidate) -> int:
        return design.stage

    @property
    def iteration_log(self) -> list[IterationRecord]:
        """The finished iterations."""
        return self.state.iteration_log

    def serialize_iterations(self) -> list[dict[str, Any]]:
        """Return the log as dictionaries, including the current iteration if it has results."""
        unfinished = [self._summarize_iteration()] if self.state.unlogged_result_count else []
        return [iteration._asdict() for iteration in self.iteration_log + unfinished]

    def end_iteration(self) -> None:
        self.iteration_log.append(self._summarize_iteration())
        self.state.unlogged_result_count = 0

    def _summarize_iteration(self) -> IterationRecord:
        members = sorted(self.get_population(), key=lambda member: member.score)
        ages = [member.age for member in members]
        return IterationRecord(
            number=len(self.iteration_log) + 1,
            stage=self.state.stage,
            evaluations=self.state.evaluation_count,
            population=len(members),
            best=members[0].fitness,
            worst=members[-1].fitness,
            similarity=compute_similarity(members, self.space.similarity_positions),
            max_age=max(ages),
            mean_age=sum(ages) / len(ages),
        )
