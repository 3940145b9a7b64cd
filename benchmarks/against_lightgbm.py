"""Accuracy suite: `eciton forecast` against LightGBM on lag features, on the same test rows.

DATA has the files that data_sets/sensor_logs.py names. Options after `--` go to `eciton forecast`,
which never reads the test files.
"""

import sys
import time
import warnings
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import lightgbm
import numpy as np
import polars as pl
from data_sets.sensor_logs import SENSOR_LOGS, SensorLog, SplitFiles, open_splits
from harness.arguments import create_parser, parse_arguments
from harness.results import log_row, report_result
from harness.timing import time_eciton
from suites.accuracy import LIGHTGBM, MEAN_ROW

import eciton

# Rows at the start of each file that are read but not scored.
WARM_UP_ROWS = 32
COVARIATE_LAGS = 1, 2, 4, 8
# Their values never repeat, so they would only mislead a tree.
COUNTER_COLUMNS = "No", "year"
BOOSTING_PARAMETERS = {
    "min_data_in_leaf": 50,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "num_threads": 1,
    "early_stopping_round": 50,
    "verbosity": -1,
}
FULL_SIZE = {"learning_rate": 0.05, "num_leaves": 31, "num_iterations": 2000}
# 300 thresholds and leaves.
SMALL_SIZE = {"learning_rate": 0.25, "num_leaves": 8, "num_iterations": 20}


class Variant(NamedTuple):
    eciton_options: str
    seed_count: int = 1
    lightgbm_size: dict = FULL_SIZE


VARIANTS = {
    "default": Variant("", seed_count=3),
    "10s": Variant("--budget 10s"),
    "300-weights": Variant("--max-weights 300", lightgbm_size=SMALL_SIZE),
    "random": Variant("--strategy random --set members=12 --set plain=true --set trends=true"),
}


class Measurement(NamedTuple):
    error: float  # the MSE over that of repeating the last value
    size: float  # weights, or thresholds and leaves
    seconds: float


def read_table(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, null_values=["NA", "NaN"], infer_schema_length=None)


def select_scored_rows(table: pl.DataFrame, target: str, horizon: int) -> pl.DataFrame:
    """Return each row's index, its last known value, and the value `horizon` rows later."""
    values = pl.col(target).cast(pl.Float64)
    pairs = table.select(last=values.forward_fill(), actual=values.shift(-horizon))
    return pairs.with_row_index("row")[WARM_UP_ROWS:].drop_nulls()


def compute_relative_error(scored_rows: pl.DataFrame, forecasts: np.ndarray) -> float:
    actual, last = scored_rows["actual"].to_numpy(), scored_rows["last"].to_numpy()
    return np.square(forecasts - actual).sum() / np.square(last - actual).sum()


def build_lag_features(table: pl.DataFrame, log: SensorLog) -> pl.DataFrame:
    """Return each column's level and a few differences, all of the target's, and the calendar."""
    signals = table.drop(*COUNTER_COLUMNS, log.timestamp_column or "", strict=False)
    categorical = [
        column.name for column in signals if column.dtype == pl.String and column.count()
    ]
    signals = signals.to_dummies(categorical) if categorical else signals
    signals = signals.cast(pl.Float64).fill_null(strategy="forward")
    features = [
        pl.col(name).diff(lag).alias(f"{name} since {lag}")
        for name in signals.columns
        for lag in (range(1, WARM_UP_ROWS) if name == log.target else COVARIATE_LAGS)
    ]
    if log.timestamp_column:
        timestamps = table[log.timestamp_column].str.to_datetime(time_zone="UTC").dt
        features.append(timestamps.hour().alias("calendar hour"))
        features.append(timestamps.weekday().alias("calendar weekday"))
    return signals.with_columns(features)


def measure_lightgbm(log: SensorLog, files: SplitFiles, horizon: int, size: dict) -> Measurement:
    """Return the mean of three seeds. The time excludes reading and building features."""
    feature_tables, scored_splits = [], []
    for paths in files:
        scored_tables = []
        for table in map(read_table, paths):
            scored_tables.append(select_scored_rows(table, log.target, horizon))
            feature_tables.append(build_lag_features(table, log)[scored_tables[-1]["row"]])
        scored_splits.append(pl.concat(scored_tables))
    # One matrix first, so that all splits have the same dummy columns.
    matrix = pl.concat(feature_tables, how="diagonal").cast(pl.Float32).to_numpy()
    features = np.split(matrix, np.cumsum([*map(len, scored_splits)])[:-1])
    labels = [(split["actual"] - split["last"]).to_numpy() for split in scored_splits]
    measurements, test_rows = [], scored_splits[2]
    for seed in range(3):
        start = time.perf_counter()
        training = lightgbm.Dataset(features[0], labels[0])
        validation = training.create_valid(features[1], labels[1])
        parameters = BOOSTING_PARAMETERS | size | {"seed": seed}
        booster = lightgbm.train(parameters, training, valid_sets=[validation])
        seconds = time.perf_counter() - start
        value_count = sum(2 * tree["num_leaves"] - 1 for tree in booster.dump_model()["tree_info"])
        forecasts = test_rows["last"].to_numpy() + booster.predict(features[2])
        measurements.append((compute_relative_error(test_rows, forecasts), value_count, seconds))
    return Measurement(*np.mean(measurements, axis=0))


def measure_eciton(
    log: SensorLog, files: SplitFiles, horizon: int, options: list[str], run_directory: Path
) -> Measurement:
    """Run one search. The time is that of the whole command."""
    options = [*options, *(f"--validation={path}" for path in files.validation)]
    options += [f"--target={log.target}", f"--horizon={horizon}", f"--out={run_directory}"]
    seconds = time_eciton("forecast", *files.training, *options)
    forecaster, scored_tables = eciton.load(run_directory), []
    for path in files.test:
        with warnings.catch_warnings(action="ignore", category=eciton.DataWarning):
            forecasts = forecaster.predict(path, every_row=True).filter(step=horizon)[log.target]
        scored_rows = select_scored_rows(read_table(path), log.target, horizon)
        scored_tables.append(scored_rows.with_columns(forecast=forecasts[scored_rows["row"]]))
    test_rows = pl.concat(scored_tables)
    error = compute_relative_error(test_rows, test_rows["forecast"].to_numpy())
    return Measurement(error, forecaster.summary_["weights"], seconds)


def measure_task(name: str, horizon: int, arguments) -> dict:
    log, variant = SENSOR_LOGS[name], VARIANTS[arguments.variant]
    options = [*variant.eciton_options.split(), *arguments.options]
    with (
        open_splits(log, arguments.data, arguments.dev) as files,
        TemporaryDirectory() as directory,
    ):
        measurements = []
        for seed in range(arguments.seeds or variant.seed_count):
            run_directory = Path(arguments.keep or directory, f"{name}-{horizon}-{seed}")
            seeded_options = [*options, f"--seed={seed}"]
            measurements.append(measure_eciton(log, files, horizon, seeded_options, run_directory))
        sides = {
            "lightgbm": measure_lightgbm(log, files, horizon, variant.lightgbm_size),
            "eciton": Measurement(*np.mean(measurements, axis=0)),
        }
    row = {
        f"{side}_{key}": value
        for side, measurement in sides.items()
        for key, value in measurement._asdict().items()
    }
    return row | {"ratio": row["eciton_error"] / row["lightgbm_error"]}


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("options", nargs="*", default=[])
    parser.add_argument("--variant", choices=VARIANTS, default="default")
    parser.add_argument("--logs", nargs="+", choices=SENSOR_LOGS, default=list(SENSOR_LOGS))
    parser.add_argument("--horizons", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--seeds", type=int, help="default: 3 for the default variant, otherwise 1")
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the runs")
    parser.add_argument("--dev", action="store_true", help="score without the test rows")
    arguments = parse_arguments(parser)
    rows = {}
    for name in arguments.logs:
        for horizon in arguments.horizons:
            label = f"{SENSOR_LOGS[name].label}, {horizon}"
            rows[label] = log_row(label, measure_task(name, horizon, arguments))
    rows[MEAN_ROW] = {"ratio": geometric_mean(row["ratio"] for row in rows.values())}
    return report_result(LIGHTGBM[arguments.variant], rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
