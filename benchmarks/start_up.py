"""Performance suite: the start-up time of the command, and the kernel's compilation time."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from data_sets.synthetic import write_table
from harness.arguments import create_parser, parse_arguments
from harness.results import report_result
from harness.timing import time_eciton
from suites.performance import START_UP


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="the fastest is reported")
    arguments = parse_arguments(parser)
    with TemporaryDirectory() as directory:
        write_table(data := Path(directory, "data.csv"), 500, 3)
        cold_run, warm_run = Path(directory, "cold"), Path(directory, "warm")
        search = "forecast", data, "--target", "y", "--evaluations", 2, "--out"
        cold_seconds = time_eciton(*search, cold_run, NUMBA_CACHE_DIR=directory)
        warm_seconds = time_eciton(*search, warm_run, NUMBA_CACHE_DIR=directory)
        row = {
            "help": min(time_eciton("--help") for _ in range(arguments.repeats)),
            "predict": min(
                time_eciton("predict", cold_run, data) for _ in range(arguments.repeats)
            ),
            "compilation": cold_seconds - warm_seconds,
        }
    return report_result(START_UP, {"Seconds": row}, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
