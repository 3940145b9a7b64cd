"""The pending candidates in proposal order, and a cache of earlier ones to detect duplicates."""

from collections import OrderedDict, deque
from collections.abc import Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from eciton.search.executors import Executor, TimedOutcome, create_completed_future
from eciton.search.object_store import Codecs, ObjectStore
from eciton.search.strategy import SerializableState
from eciton.utils.stored_models import store_as


@dataclass
class SharedEvaluation[Design]:
    """One evaluation, which duplicates share."""

    candidate_id: int  # of the first candidate that requested it
    future: Future[TimedOutcome[Design]] | None = None  # None until it is submitted, or resubmitted

    @property
    def result(self) -> TimedOutcome[Design] | None:
        future = self.future
        return future.result() if future and future.done() and not future.exception() else None


class Job[Design](NamedTuple):
    candidate_id: int
    design: Design
    evaluation: SharedEvaluation[Design]

    @property
    def duplicate_of(self) -> int | None:
        original_id = self.evaluation.candidate_id
        return None if original_id == self.candidate_id else original_id


class SavedJob(NamedTuple):
    candidate_id: int
    design_object_id: int
    original_candidate_id: int
    result: tuple[int, float] | None  # the outcome's object ID, and the evaluation time in seconds


class SavedQueue(SerializableState):
    asked_count: Annotated[int, store_as("asked")]
    submitted_count: Annotated[int, store_as("submitted")]
    consecutive_duplicates: Annotated[int, store_as("duplicates_in_a_row")]
    pending: Annotated[list[SavedJob], store_as("out")]
    # Each entry is a design key, a candidate ID and an encoded outcome.
    cache: Annotated[list[tuple[str, int, str | None]], store_as("recent")]


class CandidateQueue[Design]:
    """Caches the evaluations of the last `cache_size` designs, or of all with None.

    A bounded cache suits fast evaluations: its outcomes are not saved, but recomputed on demand.
    """

    def __init__(self, executor: Executor[Design], cache_size: int | None) -> None:
        self._executor, self._cache_size = executor, cache_size
        self.asked_count = self.submitted_count = self.consecutive_duplicates = 0
        self.pending: deque[Job[Design]] = deque()
        self._cache: OrderedDict[Hashable, SharedEvaluation[Design]] = OrderedDict()

    def add_design(self, design: Design, design_key: Hashable) -> None:
        evaluation = self._cache.setdefault(design_key, SharedEvaluation(self.asked_count))
        self._cache.move_to_end(design_key)
        if self._cache_size is not None and len(self._cache) > self._cache_size:
            self._cache.popitem(last=False)
        is_new = evaluation.candidate_id == self.asked_count
        self.pending.append(job := Job(self.asked_count, design, evaluation))
        self.asked_count += 1
        self.submitted_count += is_new
        self.consecutive_duplicates = 0 if is_new else self.consecutive_duplicates + 1
        self.start_job(job)

    def start_job(self, job: Job[Design]) -> Future[TimedOutcome[Design]]:
        job.evaluation.future = job.evaluation.future or self._executor.submit_design(job.design)
        return job.evaluation.future

    def pop_result(self, job: Job[Design]) -> TimedOutcome[Design]:
        outcome, seconds = self.start_job(job).result()
        self.pending.remove(job)
        job.evaluation.future = create_completed_future(outcome.to_cache_entry(), seconds)
        return outcome, seconds

    def discard_futures(self, include_finished: bool) -> None:
        """Discard results that a stop request truncates, so that none counts as complete."""
        for job in self.pending:
            if include_finished or not job.evaluation.result:
                job.evaluation.future = None

    def save_state(
        self, object_store: ObjectStore, codecs: Codecs, include_results: bool
    ) -> SavedQueue:
        def save_job(job: Job[Design]) -> SavedJob:
            result = job.evaluation.result if include_results else None
            saved_result = None
            if result:
                saved_result = object_store.put_object(result[0], codecs.outcome), result[1]
            design_id = object_store.put_object(job.design, codecs.design)
            return SavedJob(job.candidate_id, design_id, job.evaluation.candidate_id, saved_result)

        def encode_cached_outcome(evaluation: SharedEvaluation[Design]) -> str | None:
            is_saved = self._cache_size is None and evaluation.candidate_id not in pending_ids
            result = evaluation.result if is_saved else None
            return codecs.outcome.encode_value(result[0]).decode() if result else None

        pending_ids = {job.candidate_id for job in self.pending}
        return SavedQueue(
            asked_count=self.asked_count,
            submitted_count=self.submitted_count,
            consecutive_duplicates=self.consecutive_duplicates,
            pending=[save_job(job) for job in self.pending],
            cache=[
                (str(key), evaluation.candidate_id, encode_cached_outcome(evaluation))
                for key, evaluation in self._cache.items()
            ],
        )

    def load_state(self, saved: SavedQueue, object_store: ObjectStore, codecs: Codecs) -> None:
        self.asked_count, self.submitted_count = saved.asked_count, saved.submitted_count
        self.consecutive_duplicates = saved.consecutive_duplicates
        for design_key, candidate_id, encoded in saved.cache:
            future = None
            if encoded:
                future = create_completed_future(codecs.outcome.decode_value(encoded.encode()), 0)
            self._cache[design_key] = SharedEvaluation(candidate_id, future)
        evaluations = {evaluation.candidate_id: evaluation for evaluation in self._cache.values()}
        for candidate_id, design_id, original_id, result in saved.pending:
            evaluation = evaluations.setdefault(original_id, SharedEvaluation(original_id))
            if result:
                outcome = object_store.get_object(result[0], codecs.outcome)
                evaluation.future = create_completed_future(outcome, result[1])
            design = object_store.get_object(design_id, codecs.design)
            self.pending.append(Job(candidate_id, design, evaluation))
