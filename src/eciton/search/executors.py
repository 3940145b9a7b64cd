"""Executors, which evaluate a search's candidates, and the problem that they call."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from eciton.search.strategy import Outcome

type TimedOutcome[Design] = tuple[Outcome[Design], float]  # with its evaluation time in seconds


class Problem[Design](Protocol):
    def get_design_key(self, design: Design) -> Hashable:
        """Return a key that is equal for designs with the same outcome.

        It must be a string if the search is checkpointed.
        """

    def evaluate_design(self, design: Design) -> Outcome[Design]:
        """Return the outcome of `design`. Worker threads call this concurrently."""

    def request_stop(self) -> None:
        """Make running evaluations return soon, with partial results."""


class Executor[Design](ABC):
    @property
    @abstractmethod
    def worker_count(self) -> int:
        """The number of candidates that it evaluates concurrently."""

    @abstractmethod
    def submit_design(self, design: Design) -> Future[TimedOutcome[Design]]: ...

    @abstractmethod
    def request_stop(self) -> None:
        """Make running and future evaluations return soon."""

    @abstractmethod
    def shutdown(self) -> None:
        """Cancel all pending evaluations."""


class ThreadExecutor[Design](Executor[Design]):
    def __init__(self, problem: Problem[Design], thread_count: int) -> None:
        self._problem, self._thread_count = problem, thread_count
        self._pool = ThreadPoolExecutor(thread_count, "eciton")

    @property
    def worker_count(self) -> int:
        return self._thread_count

    def submit_design(self, design: Design) -> Future[TimedOutcome[Design]]:
        return self._pool.submit(evaluate_with_timing, self._problem, design)

    def request_stop(self) -> None:
        self._problem.request_stop()

    def shutdown(self) -> None:
        self.request_stop()
        self._pool.shutdown(cancel_futures=True)


class InlineExecutor[Design](Executor[Design]):
    """Evaluates in the calling thread: Ctrl-C and a debugger reach it, but no deadline does."""

    worker_count = 1

    def __init__(self, problem: Problem[Design]) -> None:
        self._problem = problem

    def submit_design(self, design: Design) -> Future[TimedOutcome[Design]]:
        return create_completed_future(*evaluate_with_timing(self._problem, design))

    def request_stop(self) -> None:
        """Do nothing, since no evaluation runs between calls."""

    shutdown = request_stop


def evaluate_with_timing[Design](problem: Problem[Design], design: Design) -> TimedOutcome[Design]:
    start = time.perf_counter()
    try:
        outcome = problem.evaluate_design(design)
    except Exception as error:  # one bad candidate must not end a search
        outcome = Outcome(design, math.inf, failure=f"{type(error).__name__}: {error}")
    return outcome, time.perf_counter() - start


def create_completed_future[Design](
    outcome: Outcome[Design], seconds: float
) -> Future[TimedOutcome[Design]]:
    future: Future[TimedOutcome[Design]] = Future()
    future.set_result((outcome, seconds))
    return future
