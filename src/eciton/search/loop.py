"""The search loop. It handles the budget, the seeds, duplicates and failures.

Workers never wait for each other, yet a run is reproducible: the strategy receives outcomes in the
order of its proposals, with a fixed number of candidates pending.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import replace
from typing import Any

import numpy as np

from eciton.errors import ClusterError, SearchFailedError
from eciton.search.executors import Executor, Problem, ThreadExecutor
from eciton.search.journal import JournalEntry, JournalRecorder
from eciton.search.object_store import Codecs, ObjectStore
from eciton.search.options import SearchOptions
from eciton.search.queue import CandidateQueue, Job, SavedQueue
from eciton.search.state import SearchState
from eciton.search.strategy import Outcome, SerializableState, Strategy

_MAX_CONSECUTIVE_DUPLICATES = 1000  # the strategy then counts as exhausted
_MIN_FIRST_RESULT_SECONDS = 2.0  # for a first result, however little of the budget is left
_POLL_INTERVAL_SECONDS = 0.05


class SavedSearch(SerializableState):
    strategy: str
    queue: SavedQueue


class Search[Design]:
    saves_results = True  # whether checkpoints hold results queued behind an unfinished candidate

    def __init__(
        self,
        strategy: Strategy[Design],
        problem: Problem[Design],
        options: SearchOptions,
        *,
        cache_size: int | None = 256,
        pending_per_worker: float = 3,
        max_failures: int = 20,
        executor: Executor[Design] | None = None,
        search_state: SearchState[Any] | None = None,
    ) -> None:
        """Duplicates are detected among the last `cache_size` designs, or among all with None.

        With several workers, `pending_per_worker` times their number, rounded up, are pending, so
        that a slow candidate leaves no worker idle. The search fails after `max_failures`
        failures without any success.
        """
        self.strategy, self.problem, self.options = strategy, problem, options
        self._pending_per_worker, self._max_failures = pending_per_worker, max_failures
        self.executor = executor or ThreadExecutor(problem, options.workers)
        self.search_state: SearchState[Any] = search_state or SearchState()
        self._queue = CandidateQueue(self.executor, cache_size)
        self.reserved_seconds = 0.0  # of a time budget; it may change during the search
        self.is_consistent = True  # False after an interrupt in the middle of a step

    def run_search(
        self,
        record_entry: JournalRecorder,
        start_time: float,
        on_safe_point: Callable[[], None] = lambda: None,
    ) -> Outcome[Any]:
        """Run the search and return the best outcome. Ctrl-C stops it early, once there is one.

        A time budget counts from `start_time` (on `time.monotonic`) and leaves `reserved_seconds`
        unused. It is exceeded only to get a first result. `record_entry` receives each journal
        entry, and `on_safe_point` is called frequently, whenever the search can be checkpointed.
        """
        seconds, state, queue = self.options.budget_seconds, self.search_state, self._queue
        deadline = math.inf if seconds is None else start_time + seconds
        first_deadline = max(
            deadline - self.reserved_seconds, time.monotonic() + _MIN_FIRST_RESULT_SECONDS
        )
        cpu_origin = time.thread_time() - state.coordinating_seconds
        try:
            for job in () if self._is_finished(deadline) else queue.pending:
                queue.start_job(job)
            while not self._is_finished(deadline) and self._fill_queue():
                # Once Polars has set its handler, Ctrl-C only interrupts a wait with a timeout.
                if wait([queue.start_job(queue.pending[0])], _POLL_INTERVAL_SECONDS).done:
                    record_entry(self._tell_outcome(queue.pending[0], start_time))
                elif time.monotonic() >= first_deadline and not self._is_finished(deadline):
                    state.is_truncated = True
                    self.executor.request_stop()
                state.coordinating_seconds = time.thread_time() - cpu_origin
                on_safe_point()
            for job in () if seconds is None else self._collect_completed_jobs():
                record_entry(self._tell_outcome(job, start_time))
        except ClusterError as error:
            state.interrupted, state.cluster_error = True, str(error)
            if state.best is None:
                raise
        except KeyboardInterrupt:
            state.interrupted, self.is_consistent = True, False
            if state.best is None:
                raise
        finally:
            queue.discard_futures(include_finished=state.is_truncated)
            self.executor.shutdown()
        if state.best is None:
            if state.interrupted:
                raise KeyboardInterrupt
            raise SearchFailedError(
                f"All {state.failures} candidates failed, the last because "
                f"{state.last_failure}. Try other settings."
            )
        return state.best

    def save_state(self, object_store: ObjectStore, codecs: Codecs) -> SavedSearch:
        include_results = self.saves_results and not self.search_state.is_truncated
        queue = self._queue.save_state(object_store, codecs, include_results)
        return SavedSearch(strategy=self.strategy.save_state(), queue=queue)

    def load_state(self, saved: SavedSearch, object_store: ObjectStore, codecs: Codecs) -> None:
        self.strategy.load_state(saved.strategy)
        self._queue.load_state(saved.queue, object_store, codecs)

    def set_next_candidate_id(self, candidate_id: int) -> None:
        """Continue the IDs of another search whose strategy state was loaded, with none pending."""
        self._queue.asked_count = candidate_id
        self._queue.submitted_count = self.search_state.evaluations

    def withdraw_pending(self) -> None:
        """Withdraw the pending candidates without counting them as evaluations."""
        while self._queue.pending:
            job = self._queue.pending.popleft()
            rng = self._create_rng(job.candidate_id, is_tell=True)
            self.strategy.withdraw_candidate(job.candidate_id, job.design, rng)
            self._queue.submitted_count -= job.duplicate_of is None

    def _is_finished(self, deadline: float) -> bool:
        """Return whether to stop. Passing `deadline` stops the search only once it has a result."""
        state = self.search_state
        if state.interrupted or state.evaluations >= (self.options.evaluations or math.inf):
            return True
        if state.best is None and state.failures >= self._max_failures:
            return True
        if time.monotonic() < deadline - self.reserved_seconds:
            return False
        results = (job.evaluation.result for job in self._queue.pending if not state.is_truncated)
        return state.best is not None or any(result and not result[0].failure for result in results)

    def _fill_queue(self) -> bool:
        """Ask for candidates until the queue is full. Return whether any candidate is pending."""
        queue, worker_count = self._queue, self.executor.worker_count
        max_pending = math.ceil(self._pending_per_worker * worker_count) if worker_count > 1 else 1
        while (
            len(queue.pending) < max_pending
            and queue.submitted_count < (self.options.evaluations or math.inf)
            and queue.consecutive_duplicates < _MAX_CONSECUTIVE_DUPLICATES
        ):
            rng = self._create_rng(queue.asked_count, is_tell=False)
            design = self.strategy.ask(queue.asked_count, rng)
            if design is None:
                break
            queue.add_design(design, self.problem.get_design_key(design))
        return bool(queue.pending)

    def _collect_completed_jobs(self) -> list[Job[Design]]:
        """Return the pending jobs with complete results, even those behind an unfinished job."""
        if self.search_state.is_truncated:
            return []
        return [job for job in self._queue.pending if job.evaluation.result]

    def _tell_outcome(self, job: Job[Design], start_time: float) -> JournalEntry:
        outcome, seconds = self._queue.pop_result(job)
        if outcome.failure or not math.isfinite(outcome.score):
            reason = outcome.failure or "its score is not finite"
            stage = self.strategy.get_stage(job.design)
            outcome = replace(outcome, score=math.inf, failure=reason, stage=stage)
        if job.duplicate_of is not None:
            outcome, seconds = replace(outcome, duplicate=True), 0.0
        rng = self._create_rng(job.candidate_id, is_tell=True)
        self.strategy.tell(job.candidate_id, outcome, rng)
        entry = JournalEntry(
            job.candidate_id,
            None if outcome.failure else outcome.score,
            outcome.size,
            round(seconds, 6),
            round(time.monotonic() - start_time, 3),
            outcome.failure,
            job.duplicate_of,
            outcome.stage,
        )
        self.search_state.latest_outcome = outcome
        entry = self._update_counters(entry, outcome)
        for candidate_id, success in self.search_state.new_outcomes.items():
            self.search_state.add_candidate(candidate_id, success)
        return entry

    def _update_counters(self, entry: JournalEntry, outcome: Outcome[Design]) -> JournalEntry:
        state = self.search_state
        state.next_candidate_id = max(state.next_candidate_id, entry.number + 1)
        state.new_outcomes = {} if outcome.duplicate or outcome.failure else {entry.number: outcome}
        state.evaluations += not outcome.duplicate
        if outcome.failure and not outcome.duplicate:
            state.failures += 1
            state.last_failure = outcome.failure
        return entry

    def _create_rng(self, candidate_id: int, is_tell: bool) -> np.random.Generator:
        return np.random.default_rng([candidate_id, is_tell, self.options.seed])
