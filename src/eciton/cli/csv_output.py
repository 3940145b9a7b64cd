"""Write a result as CSV, protecting input files."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from eciton.errors import InputError
from eciton.tables.csv_writing import write_escaped_csv
from eciton.utils.atomic_files import open_atomically

_RUN_FILE_SUFFIXES = ".json", ".jsonl", ".safetensors"


def check_destination(
    output_path: Path | None, run_directory: Path, data_paths: Sequence[Path], are_tables: bool
) -> None:
    """Reject an `output_path` that would overwrite the run or the data, or be read as data."""
    if output_path is None:
        return
    if are_tables and any(output_path.resolve().parent == path.resolve() for path in data_paths):
        raise InputError(
            f"--out {output_path} is inside a data directory. Choose a file outside it."
        )
    if not output_path.exists():
        return
    is_run_file = (
        output_path.resolve().is_relative_to(run_directory.resolve())
        and output_path.suffix in _RUN_FILE_SUFFIXES
    )
    is_data_file = any(
        output_path.samefile(path)
        or (output_path.suffix != ".csv" and output_path.resolve().is_relative_to(path.resolve()))
        for path in data_paths
        if path.exists()
    )
    if is_run_file or is_data_file:
        raise InputError(
            f"--out {output_path} would overwrite the data or the run. Choose another file."
        )


def write_csv(table: pl.DataFrame, output_path: Path | None) -> None:
    if output_path is not None:
        with open_atomically(output_path) as file:
            write_escaped_csv(table, file)
        return
    if hasattr(signal, "SIGPIPE"):  # exit silently when a reader such as `head` closes the pipe
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    write_escaped_csv(table, sys.stdout.buffer)
