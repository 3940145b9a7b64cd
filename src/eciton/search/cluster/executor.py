"""The coordinator's side of a cluster search: an executor that runs on Dask workers."""

import math
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from distributed import Client, KilledWorker

from eciton.errors import ClusterError
from eciton.search.cluster import worker_plugin
from eciton.search.executors import (
    Executor,
    Problem,
    TimedOutcome,
    evaluate_with_timing,
)
from eciton.search.strategy import Outcome

_WORKER_POLL_INTERVAL_SECONDS, _SHUTDOWN_TIMEOUT_SECONDS = 0.5, 2.0
_SCHEDULER_LOST_MESSAGE = "The cluster's scheduler was lost."

type _Evaluator[Design] = Callable[[Any, Design], TimedOutcome[Design]]


class _SubmittedTask(NamedTuple):
    task: Any  # Dask's future; Dask cancels the task once nothing refers to it
    payload: bytes
    killed_worker_result: Any  # the result if the task repeatedly kills its worker
    allowed_workers: frozenset[str]  # worker addresses; empty allows any worker


class DaskExecutor[Design](Executor[Design]):
    """Calls that block on the scheduler run in their own threads, so its loss stalls nothing."""

    def __init__(
        self,
        client: Client,
        plugin_name: str,
        create_problem: worker_plugin.ProblemFactory,
        worker_count: int | None,
        count_gpu_slots: Callable[[], int] | None = None,
    ) -> None:
        """With `worker_count=None`, it follows the cluster's current number of threads.

        `count_gpu_slots` runs on each worker. If any worker has slots, only those get tasks.
        """
        self._client, self._plugin_name = client, plugin_name
        self._requested_worker_count, self._count_gpu_slots = worker_count, count_gpu_slots
        self.evaluation_function: _Evaluator[Design] = evaluate_with_timing
        self._gpu_slots: dict[str, int] = {}  # keyed by worker address
        self._failed_workers: set[str] = set()
        self._allowed_workers: frozenset[str] = frozenset()
        self._poll_lock = threading.Lock()
        self._thread_count = 0
        self._pending: dict[Future[Any], _SubmittedTask] = {}
        self._cluster_error: str | None = None
        self._is_stop_requested, self._shutdown_event = False, threading.Event()
        try:
            client.register_plugin(worker_plugin.ProblemPlugin(create_problem), plugin_name)
        except Exception as error:
            raise ClusterError(_format_worker_error(repr(error))) from error
        threading.Thread(target=self._poll_workers, daemon=True).start()

    @property
    def worker_count(self) -> int:
        return self._requested_worker_count or max(self._thread_count, 1)

    def wait_for_worker(self, is_stopped: Callable[[], bool]) -> None:
        while not self._thread_count and not is_stopped():
            if self._cluster_error:
                raise ClusterError(self._cluster_error)
            time.sleep(0.02)

    def submit_design(self, design: Design) -> Future[TimedOutcome[Design]]:
        killed_outcome = Outcome(design, math.inf, failure="it killed the workers that took it")
        function = partial(_call_evaluator, self.evaluation_function, design)
        return self._submit_task(function, (killed_outcome, 0.0))

    def call_on_worker[Result](self, function: Callable[[Any], Result]) -> Result:
        """Call `function` with the problem of any one worker, and wait for the result."""
        future = self._submit_task(function, None)
        while not future.done():
            time.sleep(0.02)
        result: Result = future.result()
        return result

    def request_stop(self) -> None:
        if not self._is_stop_requested:
            self._is_stop_requested = True
            arguments = worker_plugin.request_worker_stop, self._plugin_name
            self._run_in_background(partial(self._client.run, *arguments, on_error="ignore"))

    def shutdown(self) -> None:
        def release_resources() -> None:
            self._client.cancel(tasks)
            self._client.unregister_worker_plugin(self._plugin_name)

        if not self._shutdown_event.is_set():
            self._shutdown_event.set()
            tasks = [submitted.task for submitted in self._pending.copy().values()]
            if self._client.status == "running":
                self._run_in_background(release_resources).join(_SHUTDOWN_TIMEOUT_SECONDS)

    def _submit_task(
        self, function: Callable[[Any], Any], killed_worker_result: Any
    ) -> Future[Any]:
        if self._cluster_error or self._client.status != "running":
            raise ClusterError(self._cluster_error or _SCHEDULER_LOST_MESSAGE)
        future: Future[Any] = Future()
        self._dispatch_task(future, pickle.dumps(function), killed_worker_result)
        return future

    def _dispatch_task(
        self, future: Future[Any], payload: bytes, killed_worker_result: Any
    ) -> None:
        # pure=False keeps Dask from merging equal submissions. The worker restriction is strict,
        # since idle workers would otherwise steal tasks from those with a GPU.
        allowed = self._allowed_workers
        task = self._client.submit(
            worker_plugin.run_task,
            self._plugin_name,
            payload,
            pure=False,
            workers=list(allowed) or None,
        )
        self._pending[future] = _SubmittedTask(task, payload, killed_worker_result, allowed)
        task.add_done_callback(partial(self._resolve_future, future))

    def _resolve_future(self, future: Future[Any], task: Any) -> None:
        try:
            result = pickle.loads(task.result())
            if isinstance(result, worker_plugin.WorkerSetupFailure):
                self._exclude_worker(result, future)
                return
        except Exception as error:
            submitted = self._pending.get(future)
            if submitted is None or submitted.task is not task:  # cancelled and resubmitted
                return
            if not (submitted.killed_worker_result and isinstance(error, KilledWorker)):
                is_disconnected = isinstance(error, CancelledError | OSError)
                self._fail_pending_tasks(
                    _SCHEDULER_LOST_MESSAGE
                    if is_disconnected
                    else _format_worker_error(repr(error))
                )
                return
            result = submitted.killed_worker_result
        with suppress(InvalidStateError):  # the loss of the scheduler may have resolved it
            future.set_result(result)
        self._pending.pop(future, None)

    def _exclude_worker(
        self, failure: worker_plugin.WorkerSetupFailure, future: Future[Any]
    ) -> None:
        self._failed_workers.add(failure.address)
        self._refresh_workers()
        if not self._thread_count:
            self._fail_pending_tasks(_format_worker_error(f"{failure.address}, {failure.error}"))
        elif submitted := self._pending.get(future):
            self._dispatch_task(future, submitted.payload, submitted.killed_worker_result)

    def _poll_workers(self) -> None:
        while not self._shutdown_event.is_set():
            if self._client.status != "running":
                self._fail_pending_tasks(self._cluster_error or _SCHEDULER_LOST_MESSAGE)
            else:
                with suppress(Exception):  # a worker just left, or the next poll detects the loss
                    self._refresh_workers()
            self._shutdown_event.wait(_WORKER_POLL_INTERVAL_SECONDS if self._thread_count else 0.05)

    def _refresh_workers(self) -> None:
        with self._poll_lock:
            thread_counts = self._client.nthreads()
            usable = {
                address: count
                for address, count in thread_counts.items()
                if address not in self._failed_workers
            }
            self._allocate_slots(usable)

    def _allocate_slots(self, thread_counts: dict[str, int]) -> None:
        """Select the workers that get tasks, and resubmit tasks whose workers have all left."""
        new_workers = [address for address in thread_counts if address not in self._gpu_slots]
        if self._count_gpu_slots and new_workers:
            slot_counts = self._client.run(
                self._count_gpu_slots, workers=new_workers, on_error="ignore"
            )
            self._gpu_slots |= dict.fromkeys(new_workers, 0) | slot_counts
        gpu_threads = {
            address: min(count, self._gpu_slots[address])
            for address, count in thread_counts.items()
            if self._gpu_slots.get(address)
        }
        allowed = gpu_threads or (thread_counts if self._failed_workers else {})
        self._allowed_workers = frozenset(allowed)
        self._thread_count = sum((gpu_threads or thread_counts).values())
        for future, submitted in self._pending.copy().items():
            if (
                submitted.allowed_workers
                and submitted.allowed_workers.isdisjoint(thread_counts)
                and not submitted.task.done()
            ):
                self._dispatch_task(future, submitted.payload, submitted.killed_worker_result)
                submitted.task.cancel()

    def _fail_pending_tasks(self, reason: str) -> None:
        self._cluster_error = reason
        for future in self._pending.copy():
            with suppress(InvalidStateError):
                future.set_exception(ClusterError(reason))

    @staticmethod
    def _run_in_background(call: Callable[[], object]) -> threading.Thread:
        def call_ignoring_errors() -> None:
            with suppress(Exception):  # it only saves the workers some time and memory
                call()

        (thread := threading.Thread(target=call_ignoring_errors, daemon=True)).start()
        return thread


def _call_evaluator[Design](
    evaluate: _Evaluator[Design], design: Design, problem: Problem[Design]
) -> TimedOutcome[Design]:
    return evaluate(problem, design)


def _format_worker_error(reason: str) -> str:
    return (
        f"A worker cannot run its task ({reason}). The scheduler and every "
        "worker need this version of Eciton, with its extras."
    )
