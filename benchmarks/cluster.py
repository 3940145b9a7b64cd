"""Performance suite: two Dask workers against two local ones, and the coordinator's cost.

It searches the coal log in DATA, and needs two idle cores.
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from data_sets.sensor_logs import SENSOR_LOGS, SplitFiles, open_splits
from harness.arguments import create_parser, parse_arguments
from harness.results import log_row, report_result
from suites.performance import CLUSTER, MIN_PROJECTED_WORKERS

import eciton
from eciton.search import islands
from eciton.search.cluster.connection import connect_client

LOG = SENSOR_LOGS["coal"]
WORKER_COUNT = 2
# Island tasks this short make the cost of results dominate that of periodic work.
SHORT_TASK_SECONDS = 0.2
# The fraction of the coordinator's core that is reserved for heartbeats and checkpoints.
RESERVED_FRACTION = 0.5


class Measurement(NamedTuple):
    """Rates cover the time from reading the data to the last result."""

    rate: float  # candidates per second
    utilization: float
    mse: float
    result_seconds: float  # this process's CPU time per result, which includes a local scheduler


def measure_search(files: SplitFiles, strategy: str, seconds: float, cluster) -> Measurement:
    cpu_times = []

    def record_cpu_time(search_state) -> None:
        if search_state.best:
            cpu_times.append(time.process_time())

    options = {"strategy": strategy, "budget": seconds, "workers": WORKER_COUNT, "cluster": cluster}
    with TemporaryDirectory() as run_directory:
        forecaster = eciton.Forecaster(LOG.target, **options, out=run_directory).fit(
            files.training, validation=files.validation, test=files.test, watch=record_cpu_time
        )
        journal = forecaster.run_.journal
    elapsed = journal[-1].elapsed
    return Measurement(
        rate=forecaster.summary_["evaluations"] / elapsed,
        utilization=sum(entry.seconds for entry in journal) / elapsed / WORKER_COUNT,
        mse=forecaster.summary_["test"]["mse"][LOG.target],
        result_seconds=(cpu_times[-1] - cpu_times[0]) / (len(cpu_times) - 1),
    )


def measure_strategy(
    files: SplitFiles, strategy: str, seconds: float, repeats: int, client
) -> dict:
    pairs = [
        [measure_search(files, strategy, seconds, cluster) for cluster in (None, client)]
        for _ in range(repeats)
    ]
    row = {
        f"{side}_{key}": median(getattr(pair[index], key) for pair in pairs)
        for index, side in enumerate(("local", "dask"))
        for key in ("rate", "utilization", "mse")
    }
    with patch.object(islands, "compute_task_seconds", return_value=SHORT_TASK_SECONDS):
        result_seconds = measure_search(files, strategy, seconds, client).result_seconds
    available_seconds = (1 - RESERVED_FRACTION) * islands.compute_task_seconds(
        MIN_PROJECTED_WORKERS
    )
    return row | {
        "rate_ratio": median(dask.rate / local.rate for local, dask in pairs),
        "result_milliseconds": 1000 * result_seconds,
        "projected_workers": available_seconds / result_seconds,
    }


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--strategies", nargs="+", default=["ants", "auto"])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parse_arguments(parser)
    rows = {}
    with open_splits(LOG, arguments.data) as files, connect_client("local", WORKER_COUNT) as client:
        # Untimed, so that the workers load the kernel.
        eciton.Forecaster(LOG.target, strategy="ants", budget=3, cluster=client).fit(files.training)
        for strategy in arguments.strategies:
            row = measure_strategy(files, strategy, arguments.seconds, arguments.repeats, client)
            rows[strategy] = log_row(strategy, row)
    return report_result(CLUSTER, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
