"""Reliability suite: time and memory per candidate over a long search, and the time to resume it.

Training is limited to one epoch on a short series, to expose the strategy's own cost. A machine's
speed drifts over half an hour, so the slowdown is relative to a fixed workload that is timed
throughout. It needs Linux.
"""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness.arguments import create_parser, parse_arguments
from harness.results import report_result
from harness.timing import time_eciton
from suites.reliability import LONG_RUN

from eciton import Forecaster
from eciton.recurrent.kernel.warm_up import warm_up_kernel

# The number of candidates between two timings of the fixed workload.
CALIBRATION_INTERVAL = 10


def compute_decile_means(values: list[float]) -> np.ndarray:
    """Return the mean of each tenth of `values`, except the first."""
    return np.array([decile.mean() for decile in np.array_split(values, 10)[1:]])


def measure_search(strategy: str, decile_size: int, directory: Path) -> dict:
    decile_ends, calibration_seconds = {}, {}

    def record_progress(search_state) -> None:
        if search_state.evaluations % CALIBRATION_INTERVAL == 1:
            start = time.thread_time()
            warm_up_kernel()
            calibration_seconds[search_state.evaluations] = time.thread_time() - start
        if search_state.evaluations % decile_size == 0:
            peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            decile_ends[search_state.evaluations] = time.process_time(), peak_megabytes

    data, run = directory / "heater.csv", directory / "run"
    pl.read_csv(Path(__file__).parents[1] / "examples/heater.csv").head(700).write_csv(data)
    options = {"strategy": strategy, "evaluations": 10 * decile_size, "epochs": 1, "workers": 1}
    forecaster = Forecaster("outlet_temp", out=run, **options).fit(data, watch=record_progress)
    weights = compute_decile_means([entry.size for entry in forecaster.run_.journal])
    cpu_times, peaks = np.transpose([*decile_ends.values()])
    milliseconds = 1000 * np.diff(cpu_times) / decile_size
    slowdowns = milliseconds / compute_decile_means([*calibration_seconds.values()])
    slowdowns /= slowdowns[0]
    print("From the second tenth to the last:")
    print("CPU ms per candidate:", milliseconds.round(2))
    print("Slowdown:", slowdowns.round(2))
    print("Mean weights:", weights.round())
    print("Peak MB:", peaks[1:].round())
    return {
        "early_milliseconds": milliseconds[0],
        "late_milliseconds": milliseconds[-1],
        "early_weights": weights[0],
        "late_weights": weights[-1],
        "slowdown": slowdowns[-1],
        "peak_megabytes": peaks[-1],
        "growth_megabytes": peaks[-1] - peaks[0],
        "directory_megabytes": sum(path.stat().st_size for path in run.rglob("*.*")) / 1e6,
        "resume_seconds": time_eciton("resume", run, "--evaluations", 1),
    }


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--strategy", default="auto")
    parser.add_argument("--candidates", type=int, default=100_000, help="at least 100")
    arguments = parse_arguments(parser)
    if arguments.candidates < 10 * CALIBRATION_INTERVAL:
        parser.error(f"--candidates must be at least 100, not {arguments.candidates}.")
    with TemporaryDirectory() as directory:
        row = measure_search(arguments.strategy, arguments.candidates // 10, Path(directory))
    return report_result(LONG_RUN, {arguments.strategy: row}, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
