"""Select networks to average: accurate ones whose errors differ.

The loss of an average is the members' mean loss minus half the mean squared distance between their
forecasts (Krogh and Vedelsby, 1995). Losses are exact here, and distances come from sketches.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from eciton.search.strategy import Outcome
from eciton.utils.arrays import Float32Array, Float64Array
from eciton.utils.stored_models import StoredModel, store_as

_MIN_POOL_CAPACITY = 128


class PoolEntry(NamedTuple):
    candidate_id: int
    score: float
    size: int
    sketch: Float32Array


class EnsemblePool[Item](StoredModel):
    """The best candidates so far. Members of the current ensemble are never evicted."""

    ensemble_size: Annotated[int, store_as("members")]
    entries: Annotated[list[PoolEntry], store_as("listed")] = Field(default_factory=list)
    items: dict[int, Item] = Field(default_factory=dict)  # keyed by candidate ID
    distances: Float64Array = Field(default_factory=lambda: np.zeros((0, 0)))

    def add_candidate(self, candidate_id: int, outcome: Outcome[Any], item: Item) -> None:
        if outcome.sketch is None or not math.isfinite(outcome.score):
            return
        candidate = PoolEntry(candidate_id, outcome.score, outcome.size, outcome.sketch)
        sketches = np.array([entry.sketch for entry in (*self.entries, candidate)])
        new_distances = np.square(sketches - candidate.sketch).sum(axis=1)
        self.distances = np.pad(self.distances, (0, 1))
        self.distances[-1] = self.distances[:, -1] = new_distances
        self.entries.append(candidate)
        self.items[candidate_id] = item
        if len(self.entries) > max(_MIN_POOL_CAPACITY, 2 * self.ensemble_size):
            scores = self.scores
            scores[self._select_indices(self.ensemble_size)] = -math.inf
            worst_index = int(scores.argmax())
            del self.items[self.entries.pop(worst_index).candidate_id]
            self.distances = np.delete(np.delete(self.distances, worst_index, 0), worst_index, 1)

    @property
    def scores(self) -> Float64Array:
        return np.array([entry.score for entry in self.entries])

    def select_ensemble(
        self, count: int, max_size: float = math.inf, diversity_weight: float = 1.0
    ) -> list[int]:
        """Greedily select up to `count` candidates of at most `max_size` weights; return their IDs.

        `diversity_weight` is the fraction of the gain from differing errors that counts. With 0,
        candidates are selected by score alone.
        """
        indices = self._select_indices(count, max_size, diversity_weight)
        return [self.entries[index].candidate_id for index in indices]

    def _select_indices(
        self, count: int, max_size: float = math.inf, diversity_weight: float = 1.0
    ) -> list[int]:
        scores = np.where([entry.size <= max_size for entry in self.entries], self.scores, math.inf)
        selected: list[int] = []
        distance_sums = np.zeros(len(scores))
        for size in range(1, 1 + min(count, np.isfinite(scores).sum())):
            index = int(np.argmin(scores - diversity_weight * distance_sums / size))
            selected.append(index)
            distance_sums += self.distances[index]
            scores[index] = math.inf
        return selected
