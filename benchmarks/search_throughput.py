"""Performance suite: whole `eciton forecast` commands. Worker scaling, throughput and overhead.

It searches the coal log in DATA, and needs a Unix system and two idle cores.
"""

import json
import resource
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from data_sets.sensor_logs import SENSOR_LOGS, SplitFiles, open_splits
from harness.arguments import create_parser, parse_arguments
from harness.results import report_result
from harness.timing import time_eciton
from suites.performance import SEARCH_OVERHEAD, SEARCH_THROUGHPUT

LOG = SENSOR_LOGS["coal"]
BACKPROPAGATION_STRATEGIES = ["ants", "cants", "colonies", "examm", "fixed", "random"]


class Measurement(NamedTuple):
    """The rates are for the whole process, including its start-up."""

    rate: float  # candidates per second
    cpu_rate: float  # candidates per CPU second
    overhead: float  # the fraction of the search's CPU time spent proposing and recording


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_search(files: SplitFiles, options: str) -> Measurement:
    command = ["forecast", *files.training, "--target", LOG.target, *options.split()]
    command += [f"--validation={path}" for path in files.validation]
    with TemporaryDirectory() as run_directory:
        cpu_start = get_child_cpu_seconds()
        wall_seconds = time_eciton(*command, "--out", run_directory)
        cpu_seconds = get_child_cpu_seconds() - cpu_start
        summary = json.loads(Path(run_directory, "summary.json").read_text())
        journal_lines = Path(run_directory, "journal.jsonl").read_text().splitlines()
    training_seconds = sum(json.loads(line)["seconds"] for line in journal_lines)
    coordinating_seconds = summary["coordinating_seconds"]
    return Measurement(
        rate=summary["evaluations"] / wall_seconds,
        cpu_rate=summary["evaluations"] / cpu_seconds,
        overhead=coordinating_seconds / (coordinating_seconds + training_seconds),
    )


def measure_scaling(files: SplitFiles, budget: float) -> float:
    """Return the rate of two workers over that of one."""
    options = f"--strategy ants --budget {budget} --workers"
    one_worker, two_workers = (measure_search(files, f"{options} {count}") for count in (1, 2))
    return two_workers.rate / one_worker.rate


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--strategies", nargs="+", default=BACKPROPAGATION_STRATEGIES)
    parser.add_argument("--budget", type=float, default=10, help="seconds; 1.5 times for scaling")
    parser.add_argument("--evaluations", type=int, default=2000, help="for EXAMM's rate")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parse_arguments(parser)
    with open_splits(LOG, arguments.data) as files:
        # Fill the kernel's cache.
        for strategy in ("ants", "cants"):
            measure_search(files, f"--strategy {strategy} --evaluations 1")
        scalings = [
            measure_scaling(files, 1.5 * arguments.budget) for _ in range(arguments.repeats)
        ]
        options = f"--strategy examm --epochs 5 --workers 1 --evaluations {arguments.evaluations}"
        examm = measure_search(files, options)
        overhead_rows = {"examm, 5 epochs": {"overhead": examm.overhead}}
        for strategy in arguments.strategies:
            options = f"--strategy {strategy} --budget {arguments.budget} --workers 1"
            overhead_rows[strategy] = {"overhead": measure_search(files, options).overhead}
    throughput = {"scaling": median(scalings), "examm_rate": examm.cpu_rate}
    return max(
        report_result(SEARCH_THROUGHPUT, {"Result": throughput}, arguments.save),
        report_result(SEARCH_OVERHEAD, overhead_rows, arguments.save),
    )


if __name__ == "__main__":
    sys.exit(main())
