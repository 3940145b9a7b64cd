"""Accuracy suite: the regret of the discrete strategies and of Optuna's TPE on NAS-Bench-201.

TABLE is a CSV file with a row for each cell: `arch`, as six digits, and its recorded validation
accuracies in columns named like `cifar10_val_acc_1`.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import optuna
import polars as pl
from harness.arguments import create_parser, parse_arguments
from harness.results import log_row, report_result
from suites.accuracy import NAS_BENCH

import eciton

DATA_SETS = "cifar10", "cifar100", "imagenet16"
CHOICE_COUNTS = [5] * 6
STRATEGIES = "auto", "tpe", "aging-evolution", "ga", "cascading-ga", "pso", "subswarm-pso", "random"


def read_accuracies(path: Path, data_set: str) -> np.ndarray:
    """Return an array indexed by the six choices and the run. NaN marks a missing run."""
    cells = pl.read_csv(path, schema_overrides={"arch": pl.String}).sort("arch")
    return cells.select(f"^{data_set}_val_acc_.*$").to_numpy().reshape(*CHOICE_COUNTS, -1)


def run_tpe(objective: Callable[[tuple[int, ...]], float], evaluations: int, seed: int) -> tuple:
    """Return the best choices that Optuna's TPE finds."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))

    def suggest_choices(trial: optuna.Trial) -> tuple[int, ...]:
        return tuple(
            trial.suggest_categorical(str(index), range(count))
            for index, count in enumerate(CHOICE_COUNTS)
        )

    study.optimize(lambda trial: objective(suggest_choices(trial)), evaluations)
    return tuple(study.best_params[str(index)] for index in range(len(CHOICE_COUNTS)))


def measure_regret(accuracies: np.ndarray, strategy: str, evaluations: int, seed: int) -> float:
    """An evaluation draws one of a cell's runs. The regret uses the mean of its runs."""
    rng = np.random.default_rng([seed, 201])

    def sample_accuracy(choices: tuple[int, ...]) -> float:
        return rng.choice(accuracies[choices][np.isfinite(accuracies[choices])])

    if strategy == "tpe":
        best = run_tpe(sample_accuracy, evaluations, seed)
    else:
        best = eciton.maximize(sample_accuracy, CHOICE_COUNTS, evaluations, strategy, seed).best
    means = np.nanmean(accuracies, axis=-1)
    return means.max() - means[best]


def measure_strategy(tables: list, strategy: str, evaluations: int, seed_count: int) -> dict:
    regrets = np.array(
        [
            [measure_regret(table, strategy, evaluations, seed) for seed in range(seed_count)]
            for table in tables
        ]
    )
    return dict(zip(DATA_SETS, regrets.mean(axis=1), strict=True)) | {
        "regret": regrets.mean(),
        "standard_error": regrets.mean(axis=0).std() / seed_count**0.5,
    }


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("table", type=Path, metavar="TABLE")
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parse_arguments(parser)
    tables, rows = [read_accuracies(arguments.table, name) for name in DATA_SETS], {}
    for evaluations in (50, 100):
        for strategy in STRATEGIES:
            label = f"{strategy}, {evaluations}"
            row = measure_strategy(tables, strategy, evaluations, arguments.seeds)
            rows[label] = log_row(label, row)
    return report_result(NAS_BENCH, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
