"""Turns the `cluster` argument into an executor. Dask is imported on first use."""

import hashlib
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from eciton.runs.writer import RunWriter
from eciton.search.options import count_available_cores
from eciton.utils.extras import require_extra

if TYPE_CHECKING:
    from eciton.search.cluster.executor import DaskExecutor
    from eciton.search.cluster.worker_plugin import ProblemFactory


class ClusterConnection(NamedTuple):
    client: Any
    worker_count: int | None  # None: the cluster's thread count

    @contextmanager
    def open_executor(
        self,
        writer: RunWriter,
        create_problem: ProblemFactory,
        count_gpu_slots: Callable[[], int] | None = None,
    ) -> Iterator[DaskExecutor[Any]]:
        """Yield an executor once it has a worker. The wait does not count towards the budget."""
        from eciton.search.cluster.executor import DaskExecutor

        # The name derives from the run, so that resuming replaces the worker plugin that a killed
        # process left on the cluster.
        run_id = writer.directory.path.resolve() if writer.directory else uuid.uuid4()
        digest = hashlib.sha256(repr((run_id, writer.manifest.fingerprint)).encode())
        name = f"eciton-{digest.hexdigest()[:16]}"
        executor: DaskExecutor[Any] = DaskExecutor(
            self.client, name, create_problem, self.worker_count, count_gpu_slots
        )
        try:
            writer.wait_for_workers(executor)
            yield executor
        finally:
            executor.shutdown()


@contextmanager
def open_cluster(cluster: Any, worker_count: int | None) -> Iterator[ClusterConnection | None]:
    """Connect to `cluster`: an address, "local" or a Dask client. Yield None for None."""
    if cluster is None:
        yield None
        return
    require_extra("cluster")
    from eciton.search.cluster.connection import connect_client

    with connect_client(cluster, worker_count or count_available_cores()) as client:
        yield ClusterConnection(client, worker_count)
