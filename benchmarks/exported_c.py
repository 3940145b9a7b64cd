"""Performance suite: the time and size of an exported C model of about 300 weights.

The model has every gated cell type, and reads five numeric inputs, a category and the calendar.
It is compiled with `gcc -O2`.
"""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness.arguments import create_parser, parse_arguments
from harness.results import report_result
from suites.performance import EXPORTED_C

from eciton.api.exporting import export_forecaster
from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.intervals.calibration import FittedFold, calibrate_model
from eciton.forecasting.options import ForecastOptions
from eciton.recurrent.cells import CELL_CODES, HIDDEN_CELL_CODES, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome
from eciton.timeseries.model import ForecastModel

ROW_COUNT, HORIZON, HIDDEN_COUNT, WEIGHT_COUNT = 2000, 4, 12, 300

TIMER_SOURCE = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "model.h"

enum { ROWS = 4096, STEPS = 200000, REPEATS = 7 };
static double rows[ROWS][model_inputs];

int main(void)
{
    model_state state;
    model_output output;
    double fastest = INFINITY;
    for (int row = 0; row < ROWS; row++) {
        for (int i = 0; i < model_inputs; i++)
            rows[row][i] = rand() % 100 ? 4.0 * rand() / RAND_MAX - 2 : NAN;
        rows[row][model_in_mode] = rand() % 3;
    }
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        model_init(&state);
        const clock_t start = clock();
        for (int i = 0; i < STEPS; i++)
            if (model_step(&state, 1.8e9 + 3600.0 * i, rows[i % ROWS], &output)) return 1;
        fastest = fmin(fastest, 1e9 * (clock() - start) / CLOCKS_PER_SEC / STEPS);
    }
    printf("%.0f %zu\n", fastest, sizeof state);
}
"""


def build_model() -> ForecastModel:
    """Return a typical model. Its weights are random, which does not affect a step's time."""
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "time": np.datetime64("2026-01-01", "us") + np.arange(ROW_COUNT).astype("m8[h]"),
            "mode": rng.choice(["auto", "manual", "off"], ROW_COUNT),
            **{f"sensor {index}": rng.standard_normal(ROW_COUNT) for index in range(5)},
        }
    )
    options = ForecastOptions(target="sensor 0", horizon=HORIZON, season="none")
    dataset = PreparedDataset.from_options(options, [frame], [], [])
    shape = dataset.encoding.shape
    cells = [*np.resize(HIDDEN_CELL_CODES, HIDDEN_COUNT), *[CELL_CODES["linear"]] * HORIZON]
    parameters = rng.uniform(-0.5, 0.5, (len(cells), MAX_CELL_PARAMETERS))
    edges = []
    while True:
        target = shape.input_count + rng.integers(len(cells))
        skip = rng.integers(1, 11) * (rng.random() < 1 / 3)
        source = rng.integers(shape.input_count + HIDDEN_COUNT if skip else target)
        edges.append((source, target, skip))
        weights = rng.uniform(-0.3, 0.3, len(edges))
        genome = Genome.from_arrays(shape, cells, parameters, *np.transpose(edges), weights)
        if genome.weight_count >= WEIGHT_COUNT:
            break
    fold = FittedFold(dataset.encoding, genome, dataset.validation)
    return calibrate_model([fold], options, comparison_count=1, warm_up_rows=1)


def run_tool(command: str, directory: Path | None = None) -> str:
    return subprocess.check_output(command.split(), cwd=directory, text=True)


def measure_export(model: ForecastModel, directory: Path) -> dict:
    export_forecaster(model, "c", directory)
    (directory / "timer.c").write_text(TIMER_SOURCE)
    run_tool("gcc -std=c99 -O2 -fstack-usage -c model.c", directory)
    run_tool("gcc -std=c99 -O2 timer.c model.o -o timer -lm", directory)
    nanoseconds, state_bytes = map(int, run_tool("./timer", directory).split())
    section_listing = run_tool("size -A model.o", directory)
    sections = re.findall(r"^\.(text|rodata|data)\S*\s+(\d+)", section_listing, re.M)
    frame_sizes = re.findall(r"\t(\d+)\t", (directory / "model.su").read_text())
    return {
        "microseconds": nanoseconds / 1000,
        "code_bytes": sum(int(size) for name, size in sections if name == "text"),
        "constant_bytes": sum(int(size) for name, size in sections if name != "text"),
        "state_bytes": state_bytes,
        "stack_bytes": sum(map(int, frame_sizes)),
    }


def main() -> int:
    arguments = parse_arguments(create_parser(__doc__))
    model = build_model()
    with TemporaryDirectory() as directory:
        rows = {f"{model.genome.weight_count} weights": measure_export(model, Path(directory))}
    gcc_version = run_tool("gcc -dumpfullversion").strip()
    return report_result(EXPORTED_C, rows, arguments.save, GCC=gcc_version)


if __name__ == "__main__":
    sys.exit(main())
