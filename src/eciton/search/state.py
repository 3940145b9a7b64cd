"""The counters and the best results of a search."""

from dataclasses import dataclass, field
from typing import Annotated

from eciton.search.object_store import Codecs, ObjectStore
from eciton.search.pareto import ParetoFront
from eciton.search.strategy import Outcome, SerializableState
from eciton.utils.stored_models import store_as


class SavedSearchState(SerializableState):
    evaluations: int
    failures: int
    last_failure: str | None
    next_candidate_id: Annotated[int, store_as("after_last")]
    coordinating_seconds: float
    pareto_front: Annotated[dict[int, int], store_as("front")]  # candidate ID to object ID


@dataclass
class SearchState[Design]:
    evaluations: int = 0
    failures: int = 0
    last_failure: str | None = None
    next_candidate_id: int = 0  # one more than the highest ID with an outcome
    best: Outcome[Design] | None = None
    best_candidate_id: int = -1
    pareto_front: ParetoFront[Design] = field(default_factory=ParetoFront)
    latest_outcome: Outcome[Design] | None = None  # of the journal entry being recorded
    # The successful, non-duplicate outcomes of that entry, keyed by candidate ID.
    new_outcomes: dict[int, Outcome[Design]] = field(default_factory=dict)
    interrupted: bool = False  # setting it stops the search
    is_awaiting_workers: bool = False
    cluster_error: str | None = None
    is_truncated: bool = False  # the budget expired during the first evaluation
    coordinating_seconds: float = 0.0  # CPU time spent in ask, tell and recording
    final_training_progress: float | None = None  # the completed fraction, once it has started

    def add_candidate(self, candidate_id: int, outcome: Outcome[Design]) -> None:
        self.pareto_front.add_candidate(candidate_id, outcome)
        if self.best is None or outcome.sort_key < self.best.sort_key:
            self.best, self.best_candidate_id = outcome, candidate_id

    def save_state(self, object_store: ObjectStore, codecs: Codecs) -> SavedSearchState:
        front = {
            candidate_id: object_store.put_object(outcome, codecs.outcome)
            for candidate_id, outcome in self.pareto_front.outcomes.items()
        }
        return SavedSearchState.model_validate(vars(self) | {"pareto_front": front})

    def load_state(
        self, saved: SavedSearchState, object_store: ObjectStore, codecs: Codecs
    ) -> None:
        vars(self).update(saved.model_dump(exclude={"pareto_front"}, by_alias=False))
        for candidate_id, object_id in saved.pareto_front.items():
            self.add_candidate(candidate_id, object_store.get_object(object_id, codecs.outcome))
