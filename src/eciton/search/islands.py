"""A search whose unit of work is an island task: many candidates of one island, on one worker.

An island is a complete copy of a strategy. When evaluating a candidate takes no longer than sending
a message, proposing all candidates on the coordinator would leave a cluster idle.
"""

import math
from concurrent.futures import wait
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from numpy.random import Generator
from pydantic import Field

from eciton.search.executors import Executor, Problem
from eciton.search.journal import JournalEntry
from eciton.search.loop import Search
from eciton.search.object_store import Codec, Codecs
from eciton.search.options import SearchOptions
from eciton.search.queue import Job
from eciton.search.state import SearchState
from eciton.search.strategy import Outcome, SerializableState, Strategy
from eciton.utils.stored_models import store_as

RESULT_TIMEOUT_SECONDS = 0.5  # for the tasks that the deadline truncates
# Tasks grow with the worker count, so that the coordinator can keep up with the results.
_MIN_TASK_SECONDS, _TASK_SECONDS_PER_WORKER, _MAX_TASK_SECONDS = 2.0, 0.06, 60.0
_DEFAULT_TASK_EVALUATIONS, _TASK_EVALUATIONS_PER_WORKER, _MIN_TASKS_PER_WORKER = 64, 4, 12
_GRACE_PERIOD = 4  # tasks before an island may be replaced
_MAX_IDLE_ISLANDS = 8


class Island(NamedTuple):
    state: str | None = None  # the strategy's saved state; None for a new island
    asked_count: int = 0
    score: float = math.inf  # its best score so far
    age: int = 0  # in tasks


class IslandTask(NamedTuple):
    island: Island
    seed: int
    evaluations: int | None = None
    seconds: float | None = None
    is_required: bool = False  # run even after the deadline, since there is no result yet


@dataclass(frozen=True)
class IslandResult(Outcome[Any]):
    """The outcome of an island task. `score` and `size` are those of its best candidate."""

    island: Island = Island()  # noqa: RUF009 (it is immutable)
    candidate_count: int = 0  # the candidate IDs used, including duplicates
    evaluation_count: int = 0
    failure_count: int = 0
    last_failure: str | None = None
    outcomes: dict[int, Outcome[Any]] = field(default_factory=dict)  # by candidate ID, from 0


ISLAND_TASK_CODECS = Codecs(Codec(IslandTask), Codec(None))


class IslandPoolState(SerializableState):
    best: Island
    latest: list[Island] = Field(default_factory=list)  # the last two to return
    idle: list[Island] = Field(default_factory=list)
    # The evaluation count of each pending task, keyed by task ID.
    pending: Annotated[dict[int, int], store_as("out")] = Field(default_factory=dict)


class IslandPoolStrategy(Strategy[IslandTask]):
    """An island that scores worse than the last two to return restarts as a copy of the better."""

    state: IslandPoolState

    def __init__(
        self,
        initial_island: Island,
        executor: Executor[IslandTask],
        search_state: SearchState[Any],
        max_evaluations: int | None,
    ) -> None:
        self._executor, self._search_state = executor, search_state
        self._max_evaluations = max_evaluations
        self.state = IslandPoolState(best=initial_island)

    def ask(self, task_id: int, rng: Generator) -> IslandTask | None:
        state, worker_count, count, seconds = self.state, self._executor.worker_count, None, None
        if max_evaluations := self._max_evaluations:
            pending_count = sum(state.pending.values())
            remaining = max_evaluations - self._search_state.evaluations - pending_count
            if remaining <= 0:
                return None
            max_count = max(_DEFAULT_TASK_EVALUATIONS, _TASK_EVALUATIONS_PER_WORKER * worker_count)
            balanced_count = math.ceil(max_evaluations / (_MIN_TASKS_PER_WORKER * worker_count))
            count = min(remaining, max_count, balanced_count)
        island = state.idle.pop(0) if state.idle else state.best._replace(age=0)
        if not max_evaluations:
            # A new island's task is shorter, so that a first result arrives early.
            seconds = compute_task_seconds(worker_count) / (1 if island.asked_count else 4)
        state.pending[task_id] = count or 0
        is_required = self._search_state.best is None
        return IslandTask(island, int(rng.integers(2**32)), count, seconds, is_required)

    def tell(self, task_id: int, outcome: Outcome[IslandTask], rng: Generator) -> None:
        # A new island replaces one that kills workers or has no new candidates.
        state, island = self.state, Island()
        del state.pending[task_id]
        if isinstance(outcome, IslandResult) and outcome.evaluation_count:
            island, references = outcome.island, state.latest
            state.best = min(island, state.best, key=_get_score)
            state.latest = [*references[-1:], island]
            is_replaceable = island.age >= _GRACE_PERIOD and bool(references)
            if is_replaceable and island.score > max(map(_get_score, references)):
                island = min(references, key=_get_score)._replace(age=0)
        self._add_idle_island(island)

    def withdraw_candidate(self, task_id: int, design: IslandTask, rng: Generator) -> None:
        del self.state.pending[task_id]
        self._add_idle_island(design.island)

    def _add_idle_island(self, island: Island) -> None:
        idle = self.state.idle
        idle.append(island)
        if len(idle) > _MAX_IDLE_ISLANDS:  # the cluster has lost workers
            idle.remove(max(idle, key=_get_score))


class IslandSearch(Search[IslandTask]):
    """Its `search_state` counts candidates, which get their IDs as their tasks return."""

    strategy: IslandPoolStrategy
    saves_results = False

    def __init__(
        self,
        initial_island: Island,
        problem: Problem[IslandTask],
        executor: Executor[IslandTask],
        options: SearchOptions,
        search_state: SearchState[Any],
    ) -> None:
        islands = IslandPoolStrategy(initial_island, executor, search_state, options.evaluations)
        super().__init__(
            islands,
            problem,
            options,
            cache_size=0,
            pending_per_worker=1.5,
            executor=executor,
            search_state=search_state,
        )

    def _collect_completed_jobs(self) -> list[Job[IslandTask]]:
        self.executor.request_stop()
        jobs = self._queue.pending
        futures = [job.evaluation.future for job in jobs if job.evaluation.future]
        wait(futures, RESULT_TIMEOUT_SECONDS)
        outcomes = ((job, result[0]) for job in jobs if (result := job.evaluation.result))
        return [
            job
            for job, outcome in outcomes
            if isinstance(outcome, IslandResult) and outcome.evaluation_count
        ]

    def _update_counters(self, entry: JournalEntry, outcome: Outcome[IslandTask]) -> JournalEntry:
        state, first_id = self.search_state, self.search_state.next_candidate_id
        if not isinstance(outcome, IslandResult):
            return super()._update_counters(entry._replace(number=first_id, evaluations=1), outcome)
        state.next_candidate_id += outcome.candidate_count
        state.new_outcomes = {first_id + index: item for index, item in outcome.outcomes.items()}
        state.evaluations += outcome.evaluation_count
        state.failures += outcome.failure_count
        state.last_failure = outcome.last_failure or state.last_failure
        return entry._replace(number=first_id, evaluations=outcome.evaluation_count)


def compute_task_seconds(worker_count: int) -> float:
    return min(max(_MIN_TASK_SECONDS, _TASK_SECONDS_PER_WORKER * worker_count), _MAX_TASK_SECONDS)


def _get_score(island: Island) -> float:
    return island.score
