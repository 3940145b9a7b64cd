"""Reliability suite: kill searches with SIGKILL, resume them, and compare with uninterrupted ones.

Everything goes through the command, with its default checkpoint interval. Each kill comes at a
random time after the start, or during the next write of a checkpoint or a model. It fails unless
every run has the journal of an uninterrupted run, and its predictions byte for byte.
"""

import itertools
import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
from harness.arguments import create_parser, parse_arguments
from harness.results import log_row, report_result
from harness.timing import build_command, run_eciton
from suites.reliability import SOAK

import eciton

# The intended duration of a forecasting search.
SEARCH_SECONDS = 10
# A kill comes at most this long after the process's start-up.
MAX_KILL_DELAY_SECONDS = 6


class SearchCase(NamedTuple):
    strategy: str
    search_arguments: list
    predict_arguments: list
    start_up_seconds: float


def run_until_killed(arguments: list, run: Path, max_delay: float, rng: random.Random) -> bool:
    """Start `eciton` and kill it within `max_delay` seconds. Return False if it finished first."""
    process = subprocess.Popen(build_command(*arguments), stdout=subprocess.DEVNULL)
    kill_time = time.monotonic() + rng.uniform(0, max_delay)
    waits_for_write = rng.random() < 0.4
    while process.poll() is None:
        is_due = time.monotonic() > kill_time
        if is_due and (not waits_for_write or any(run.glob("**/*.partial"))):
            process.kill()
            return process.wait() < 0
        time.sleep(0.001 if is_due else 0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return False


def read_outcome(run: Path, case: SearchCase) -> tuple[bytes, list]:
    """Return the run's predictions, and its journal without the times."""
    journal = [entry._replace(seconds=0, elapsed=0) for entry in eciton.load(run).run_.journal]
    return run_eciton("predict", run, *case.predict_arguments), journal


def soak_search(case: SearchCase, rng: random.Random) -> dict:
    """Kill and resume one search until it finishes, and compare it with an uninterrupted one."""
    with TemporaryDirectory() as directory:
        reference_run, run = Path(directory, "reference"), Path(directory, "run")
        run_eciton(*case.search_arguments, "--out", reference_run)
        for kill_count in itertools.count():
            has_started = (run / "run.json").exists()
            arguments = ["resume", run] if has_started else [*case.search_arguments, "--out", run]
            # The delay grows, or a slow machine would never finish a candidate.
            max_delay = (case.start_up_seconds + MAX_KILL_DELAY_SECONDS) * 1.05**kill_count
            if not run_until_killed(arguments, run, max_delay, rng):
                break
        is_mismatch = read_outcome(run, case) != read_outcome(reference_run, case)
    return {"run_count": 1, "kill_count": kill_count, "mismatch_count": int(is_mismatch)}


def generate_forecast_cases(directory: Path) -> Iterator[SearchCase]:
    valve, noise = np.random.default_rng(0).normal(size=(2, 4000))
    heat = np.convolve(abs(valve), 0.7 ** np.arange(20))[:4000] + 0.05 * noise
    data = directory / "plant.csv"
    pl.DataFrame({"valve": valve, "heat": np.roll(heat, 2)}).write_csv(data)
    for seed, strategy in enumerate(itertools.cycle(eciton.strategies())):
        search = ["forecast", data, "--target", "heat", "--strategy", strategy, "--seed", seed]
        # A budget of 3 s leaves about 2 s for the search, which gives the strategy's rate.
        run_eciton(*search, "--budget", 3, "--out", pilot_run := directory / f"pilot-{seed}")
        evaluations = json.loads((pilot_run / "summary.json").read_text())["evaluations"]
        search += ["--evaluations", evaluations * SEARCH_SECONDS // 2]
        yield SearchCase(strategy, search, [data, "--every-row"], start_up_seconds=2)


def generate_image_cases(directory: Path) -> Iterator[SearchCase]:
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    stripes = np.sin(np.arange(12) * (1 + labels[:, None, None])) + rng.normal(size=(600, 12, 12))
    pixels = (128 + 25 * stripes).clip(0, 255).astype(np.uint8)
    np.savez(data := directory / "stripes.npz", images=pixels, labels=labels)
    for seed, strategy in enumerate(itertools.cycle(("auto", "thesis", "pso"))):
        search = ["classify", data, "--strategy", strategy, "--seed", seed, "--evaluations", 16]
        search += ["--device", "cpu", "--set", "filters=4", "--set", "final_epochs=40"]
        if strategy == "auto":
            search += ["--set", "rungs=2"]
        yield SearchCase(strategy, search, [data], start_up_seconds=6)


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--image-kills", type=int, default=15)
    arguments = parse_arguments(parser)
    rng, rows = random.Random(0), {}
    with TemporaryDirectory() as directory:
        for label, cases, min_kill_count in (
            ("Forecasting", generate_forecast_cases(Path(directory)), arguments.kills),
            ("Images, on the CPU", generate_image_cases(Path(directory)), arguments.image_kills),
        ):
            totals = rows[label] = {"run_count": 0, "kill_count": 0, "mismatch_count": 0}
            while totals["kill_count"] < min_kill_count:
                case = next(cases)
                counts = log_row(f"{label}, {case.strategy}", soak_search(case, rng))
                for key, count in counts.items():
                    totals[key] += count
    return report_result(SOAK, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
