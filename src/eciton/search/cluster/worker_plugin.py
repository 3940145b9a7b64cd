"""The workers' side of a cluster search: each receives the problem and its data once."""

import pickle
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple, Protocol

from distributed import Worker, WorkerPlugin, get_worker


class StoppableProblem(Protocol):
    def request_stop(self) -> None: ...


ProblemFactory = Callable[[int], StoppableProblem]  # takes the worker's thread count


class ProblemPlugin(WorkerPlugin):
    """The scheduler sends a plugin to late workers too; scattered data would be lost with a worker.

    The first task unpickles the problem, since imports and compilation in `setup` would block the
    worker's heartbeat.
    """

    def __init__(self, create_problem: ProblemFactory) -> None:
        self._pickled_factory, self._version = pickle.dumps(create_problem), version("eciton")
        self._problem: StoppableProblem | None = None
        self._is_stop_requested = False

    def setup(self, worker: Worker) -> None:
        self._thread_count, self._lock = worker.state.nthreads, threading.Lock()

    def teardown(self, worker: Worker) -> None:
        self.request_stop()

    def request_stop(self) -> None:
        self._is_stop_requested = True
        if self._problem:
            self._problem.request_stop()

    def get_problem(self) -> StoppableProblem:
        with self._lock:
            if self._problem is None:
                if version("eciton") != self._version:
                    raise ImportError(f"it has Eciton {version('eciton')}, not {self._version}")
                self._problem = pickle.loads(self._pickled_factory)(self._thread_count)
                self._pickled_factory = b""
                if self._is_stop_requested:
                    self.request_stop()
            return self._problem


class WorkerSetupFailure(NamedTuple):
    """The result from a worker that cannot create the problem."""

    address: str
    error: str


def run_task(plugin_name: str, payload: bytes) -> bytes:
    """Call the pickled function `payload` on the problem. Dask passes bytes on uninspected."""
    plugin: Any = get_worker().plugins[plugin_name]
    try:
        problem = plugin.get_problem()
    except Exception as error:
        failure = WorkerSetupFailure(get_worker().address, f"{type(error).__name__}: {error}")
        return pickle.dumps(failure)
    return pickle.dumps(pickle.loads(payload)(problem))


def request_worker_stop(plugin_name: str, dask_worker: Any) -> None:
    dask_worker.plugins[plugin_name].request_stop()
