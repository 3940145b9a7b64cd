"""Performance suite: time and memory to read a CSV file of 30 columns, and to predict every row.

Each figure is the minimum over fresh processes. Time excludes imports and compilation, and memory
is the peak above that for a tiny file. It needs Linux.
"""

import multiprocessing
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from data_sets.synthetic import write_sine_table
from harness.arguments import create_parser, parse_arguments
from harness.results import log_row, report_result
from harness.timing import measure_seconds
from suites.performance import SCALING

import eciton
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions

COLUMN_COUNT, TINY_ROW_COUNT = 30, 1000

type Operation = Callable[[Path], None]


def read_with_polars(path: Path) -> None:
    pl.read_csv(path, try_parse_dates=True)


def read_columns(path: Path) -> None:
    panel = read_panel([path], ReadOptions())
    for column in panel.columns:
        panel.parse_numbers(column)


def predict_rows(path: Path) -> None:
    eciton.load(path.with_name("run")).predict(path, every_row=True)


OPERATIONS = {
    "`polars.read_csv` alone": read_with_polars,
    "Read every column": read_columns,
    "Predict from every row": predict_rows,
}


def measure_call(operation: Operation, warm_up_path: Path, path: Path) -> tuple[float, float]:
    """Return the seconds of `operation(path)`, and this process's peak megabytes."""
    operation(warm_up_path)
    seconds = measure_seconds(operation, path)
    # Unlike VmHWM, ru_maxrss starts from the parent's peak.
    peak_kibibytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return seconds, int(peak_kibibytes) * 1024 / 1e6


def measure_in_subprocess(*arguments) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure_call, *arguments).result()


def measure_operation(operation: Operation, paths: list[Path], repeats: int) -> dict:
    """`paths` are the tiny, the small and the large file."""
    runs = [
        [measure_in_subprocess(operation, paths[0], path) for path in paths] for _ in range(repeats)
    ]
    seconds, peaks = np.min(runs, axis=0).T
    megabytes = peaks - peaks[0]
    return {
        "small_seconds": seconds[1],
        "small_megabytes": megabytes[1],
        "large_seconds": seconds[2],
        "large_megabytes": megabytes[2],
        "time_ratio": seconds[2] / seconds[1],
        "memory_ratio": megabytes[2] / megabytes[1],
    }


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument(
        "--rows", type=int, default=100_000, help="the large file has 10 times more"
    )
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parse_arguments(parser)
    with TemporaryDirectory() as directory:
        paths = []
        for row_count in (TINY_ROW_COUNT, arguments.rows, 10 * arguments.rows):
            paths.append(Path(directory, f"{row_count}.csv"))
            write_sine_table(paths[-1], row_count, COLUMN_COUNT)
        # A baseline model would be selected on this noise, and would read almost no columns.
        options = {"evaluations": 4, "workers": 1, "settings": {"plain": False}}
        eciton.Forecaster("x1", out=Path(directory, "run"), **options).fit(paths[0])
        rows = {
            label: log_row(label, measure_operation(operation, paths, arguments.repeats))
            for label, operation in OPERATIONS.items()
        }
    return report_result(SCALING, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
