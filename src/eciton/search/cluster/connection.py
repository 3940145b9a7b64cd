"""Connect to the `cluster` argument: `local`, a scheduler address, or an existing client."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from distributed import Client, LocalCluster

from eciton.errors import ClusterError, InputError

_CLOSE_TIMEOUT_SECONDS = 2


@contextmanager
def connect_client(cluster: Any, local_workers: int) -> Iterator[Client]:
    """Yield a client for `cluster`, and close it on exit unless the caller supplied it."""
    if isinstance(cluster, Client):
        if cluster.status != "running" or cluster.asynchronous:
            raise InputError("The Dask client is closed, or asynchronous. Pass a running one.")
        yield cluster
        return
    if not isinstance(cluster, str) and not hasattr(cluster, "scheduler_address"):
        raise InputError(f"The cluster is {cluster!r}. Pass 'local', an address or a Dask client.")
    with ExitStack() as stack:
        # Dask would log a lost scheduler with tracebacks, which the search reports in one line.
        logger = logging.getLogger("distributed.client")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        target = cluster
        if cluster == "local":
            target = stack.enter_context(_start_local_cluster(local_workers))
        try:
            client = Client(target, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(
                f"Cannot reach a Dask scheduler at {cluster!r}: {str(error).rstrip('.')}. Pass an "
                "address such as tcp://host:8786, or tls://host:8786 with Dask's TLS settings."
            ) from None
        try:
            yield client
        finally:
            with suppress(OSError):  # closing fails if the scheduler is lost
                client.close(_CLOSE_TIMEOUT_SECONDS)


def _start_local_cluster(worker_count: int) -> LocalCluster:
    """Use temporary TLS certificates, since other users of the machine can reach loopback."""
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        security=True,
        # Without an address, the status pages would listen on all interfaces.
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        preload=[__name__],
    )


def dask_setup(_worker: object) -> None:
    """Ignore SIGINT, which a terminal also sends to local workers. Dask calls this in each."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
