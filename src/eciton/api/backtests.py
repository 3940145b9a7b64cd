"""Runs a backtest, and writes its directory."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import polars as pl

from eciton.backtesting.pipeline import Backtest, run_backtest
from eciton.backtesting.summary import BacktestSummary
from eciton.backtesting.windows import WindowOptions
from eciton.errors import ClusterError, InputError, StorageError
from eciton.forecasting.dataset import Sources
from eciton.forecasting.options import ForecastOptions
from eciton.runs.directory import SUMMARY_FILE
from eciton.runs.driver import RunDriver
from eciton.runs.run import REPORT_FILE, PathArgument, warn_on_report_failure
from eciton.tables.csv_writing import write_escaped_csv
from eciton.utils.atomic_files import open_atomically, write_atomically

_FORECASTS_FILE = "forecasts.csv"


def execute_backtest(
    sources: Sources,
    options: ForecastOptions,
    windows: int,
    stride: int | None,
    output_directory: PathArgument | None,
    driver: RunDriver,
) -> tuple[pl.DataFrame, BacktestSummary]:
    """Return the forecasts and the summary. `output_directory` is created only at the end."""
    stride = options.horizon if stride is None else stride
    window_options = WindowOptions.parse_values({"windows": windows, "stride": stride})
    if output_directory is not None:
        _check_output_directory(Path(output_directory))
    backtest = run_backtest(sources, options, window_options, replace(driver, render_report=None))
    table = backtest.forecasts.build_table()
    if output_directory is not None:
        _write_results(Path(output_directory), table, backtest)
    if backtest.cluster_error:
        raise ClusterError(backtest.cluster_error)
    return table, backtest.summary


def _check_output_directory(path: Path) -> None:
    if os.path.lexists(path) and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists and is never overwritten. Choose a new directory.")
    existing = next(item for item in (path, *path.absolute().parents) if os.path.lexists(item))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise StorageError(
            f"Cannot write to {path}: {existing} is not a writable directory. Choose another."
        )


def _write_results(directory: Path, table: pl.DataFrame, backtest: Backtest) -> None:
    """Write the summary last. After a failure or a signal, none of the files remains."""
    from eciton.reports.backtest_page import render_backtest_page

    _check_output_directory(directory)  # another process may have used it in the meantime
    with ExitStack() as rollback:
        if not directory.exists():
            directory.mkdir(parents=True)
            rollback.callback(directory.rmdir)
        for name in (_FORECASTS_FILE, REPORT_FILE, SUMMARY_FILE):
            rollback.callback((directory / name).unlink, missing_ok=True)
        with open_atomically(directory / _FORECASTS_FILE) as file:
            write_escaped_csv(table, file)
        with warn_on_report_failure():
            page = render_backtest_page(backtest)
            write_atomically(directory / REPORT_FILE, f"{page}\n".encode())
        summary_json = backtest.summary.model_dump_json(indent=2)
        write_atomically(directory / SUMMARY_FILE, f"{summary_json}\n".encode())
        rollback.pop_all()
