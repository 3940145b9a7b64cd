"""Performance suite: every command and its Python method, on generated data of several sizes.

A command's time includes Python's start-up; a method's is that of a warm process. It fails if a
search exceeds its budget by more than 10% plus 2 s without a warning.
"""

import json
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from data_sets.synthetic import write_images, write_table
from harness.arguments import create_parser, parse_arguments
from harness.results import log_row, report_result
from harness.timing import measure_seconds, time_eciton
from suites.performance import ENTRY_POINT_LATENCY

import eciton

# Rows per series, columns, series and horizon.
TABLE_CASES = {
    "100 rows": (100, 1, 1, 1),
    "5 million rows": (5_000_000, 3, 1, 1),
    "500 columns": (10_000, 500, 1, 1),
    "10,000 series": (100, 2, 10_000, 1),
    "Horizon 96": (20_000, 8, 1, 96),
}
IMAGE_CASES = {"200 images": 200, "50,000 images": 50_000}
CASES = [*TABLE_CASES, *IMAGE_CASES]


def time_commands(search: list, data: Path, budget: float, is_table: bool) -> tuple[dict, list]:
    """Return the seconds of each command, and the search's warnings."""
    run, budget_option = data.with_name("command"), ("--budget", budget)
    seconds = {"search": time_eciton(*search, *budget_option, "--out", run)}
    search_warnings = json.loads((run / "summary.json").read_text())["notes"]
    commands = {
        "predict": ("predict", run, data),
        "every_row": ("predict", run, data, "--every-row"),
        "evaluate": ("evaluate", run, data),
        "train": ("train", run, "--out", f"{run}-refit", *(() if is_table else budget_option)),
        "export": ("export", run, "--format", "c" if is_table else "torch", f"--out={run}-export"),
        "report": ("report", run),
        "models": ("models", run),
        "resume": ("resume", run, *budget_option),
    }
    if not is_table:
        del commands["every_row"]
    seconds |= {name: time_eciton(*command) for name, command in commands.items()}
    return seconds, search_warnings


def time_methods(estimator, data: Path, budget: float, is_table: bool) -> tuple[dict, list]:
    """Return the seconds of each method, and the search's warnings."""
    run = data.with_name("method")
    estimator.set_params(budget=budget, out=run)
    seconds = {"search": measure_seconds(estimator.fit, data)}
    search_warnings = estimator.summary_["notes"]
    methods = {
        "predict": lambda: estimator.predict(data),
        "every_row": lambda: estimator.predict(data, every_row=True),
        "evaluate": lambda: estimator.evaluate(data),
        "train": lambda: estimator.train(**({} if is_table else {"budget": budget})),
        "export": lambda: estimator.export("c" if is_table else "torch", f"{run}-export"),
        "report": estimator.report,
        "models": lambda: eciton.load(run).front_,
        "resume": lambda: eciton.resume(run, budget=budget),
    }
    if not is_table:
        del methods["every_row"]
    seconds |= {name: measure_seconds(method) for name, method in methods.items()}
    return seconds, search_warnings


def measure_case(name: str, directory: Path, table_budget: float) -> dict:
    if is_table := name in TABLE_CASES:
        *shape, horizon = TABLE_CASES[name]
        write_table(data := directory / "data.csv", *shape)
        search = ["forecast", data, "--target", "y", "--horizon", horizon]
        estimator, budget = eciton.Forecaster("y", horizon), table_budget
    else:
        write_images(data := directory / "data.npz", IMAGE_CASES[name])
        search, estimator, budget = ["classify", data], eciton.ImageClassifier(), 2 * table_budget
    sides = {
        "command": time_commands(search, data, budget, is_table),
        "method": time_methods(estimator, data, budget, is_table),
    }
    row = {"silent_overruns": 0}
    for side, (seconds, search_warnings) in sides.items():
        row |= {f"{entry_point}_{side}": value for entry_point, value in seconds.items()}
        if seconds["search"] > 1.1 * budget + 2 and "budget" not in str(search_warnings):
            row["silent_overruns"] += 1
    return row


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--budget", type=float, default=10, help="seconds; doubled for images")
    arguments = parse_arguments(parser)
    warnings.simplefilter("ignore", eciton.DataWarning)
    # Warm up this process: load the kernel and the report's libraries.
    eciton.Forecaster("y", evaluations=1).fit(pl.DataFrame({"y": np.sin(np.arange(99))})).report()
    rows = {}
    for name in arguments.cases:
        with TemporaryDirectory() as directory:
            rows[name] = log_row(name, measure_case(name, Path(directory), arguments.budget))
    return report_result(ENTRY_POINT_LATENCY, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
