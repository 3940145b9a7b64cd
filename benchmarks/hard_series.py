"""Accuracy suite: the default search on simulated series where a baseline model is hard to beat.

It fails if, over the seeds, a random walk's test MSE is over 1% above that of the last value, or
any series' is over 25% above that of its best baseline.
"""

import sys
from statistics import geometric_mean

import numpy as np
import polars as pl
from data_sets import hard_series
from harness.arguments import create_parser, parse_arguments
from harness.results import log_row, report_result
from suites.accuracy import HARD_SERIES

import eciton

# For each series: its label, its simulator, and the row count and horizon of each case.
SERIES = {
    "walk": (
        "A random walk among 20 noise columns",
        hard_series.simulate_walk,
        [(500, 1), (3000, 1), (3000, 8), (20_000, 1)],
    ),
    "walks": ("A random walk among 10 others", hard_series.simulate_walks, [(3000, 8)]),
    "white": ("White noise", hard_series.simulate_white_noise, [(2000, 1)]),
    "trend": ("A trend", hard_series.simulate_trend, [(300, 6), (3000, 8)]),
    "growing_season": ("A growing season", hard_series.simulate_growing_season, [(150, 12)]),
    "weekly": ("A weekly season on a drifting level", hard_series.simulate_weekly, [(365, 7)]),
    "tones": ("Three tones", hard_series.simulate_tones, [(3000, 8)]),
    "spikes": ("Spikes", hard_series.simulate_spikes, [(5000, 4)]),
    "dead_time": (
        "A dead time of 18 rows, among noise columns",
        hard_series.simulate_dead_time,
        [(6000, 4)],
    ),
    "failing_sensors": (
        "Inputs that are stuck or missing in the test rows",
        hard_series.simulate_failing_sensors,
        [(6000, 4)],
    ),
    "chaos": ("The Mackey-Glass equation", hard_series.simulate_chaos, [(4000, 16)]),
}


def measure_case(simulate, row_count: int, horizon: int, budget: str, seed_count: int) -> dict:
    """Return the test MSE relative to the baselines', as geometric means over the seeds."""
    last_value_ratios, best_baseline_ratios, origins = [], [], []
    for seed in range(seed_count):
        table = pl.DataFrame(simulate(np.random.default_rng([seed, row_count]), row_count))
        forecaster = eciton.Forecaster("y", horizon, budget=budget, seed=seed).fit(table)
        mse = forecaster.summary_["test"]["mse"]["y"]
        baselines = forecaster.summary_["baselines"]["test"]
        baseline_mse = {name: scores["mse"]["y"] for name, scores in baselines.items()}
        last_value_ratios.append(mse / baseline_mse["last_value"])
        best_baseline_ratios.append(mse / min(baseline_mse.values()))
        origins.append(forecaster.front_.filter("delivered")["origin"].item())
    return {
        "last_value_ratio": geometric_mean(last_value_ratios),
        "best_baseline_ratio": geometric_mean(best_baseline_ratios),
        "origins": "; ".join(dict.fromkeys(origins)),
    }


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--budget", default="10s")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--series", default=",".join(SERIES), help="default: %(default)s")
    arguments = parse_arguments(parser, budget="3s")
    names = arguments.series.split(",")
    if unknown_names := set(names) - set(SERIES):
        parser.error(f"--series has no {min(unknown_names)!r}. Choose from {', '.join(SERIES)}.")
    rows = {}
    for name in names:
        description, simulate, cases = SERIES[name]
        for row_count, horizon in cases:
            label = f"{description} ({row_count:,}, {horizon})"
            row = measure_case(simulate, row_count, horizon, arguments.budget, arguments.seeds)
            rows[label] = log_row(label, row)
    return report_result(HARD_SERIES, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
