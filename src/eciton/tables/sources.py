"""Turns a path or a data frame into a table."""

import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import narwhals.dependencies
import polars as pl
from narwhals.typing import IntoDataFrame

from eciton.errors import InputError
from eciton.tables.formats.delimited import read_delimited
from eciton.tables.formats.hints import NameHints, collect_hints
from eciton.tables.formats.limits import decompress_gzip
from eciton.tables.formats.pandas_frames import convert_pandas_frame
from eciton.tables.formats.parquet import read_parquet
from eciton.tables.formats.wide_format import check_not_wide
from eciton.tables.formats.workbook import read_workbook
from eciton.tables.read_options import ReadOptions
from eciton.tables.table import Table, build_column_names
from eciton.tables.value_parsing import strip_cells
from eciton.utils.formatting import format_path

type TableSource = str | os.PathLike[str] | IntoDataFrame

TABLE_EXTENSIONS = re.compile(r"(?i)(?<=.)(\.(csv|tsv|tab|txt|dat|log|parquet|pq|xlsx|xlsm|gz))+$")
_GZIP_SIGNATURE, _PARQUET_SIGNATURE, _ZIP_SIGNATURE, _XLS_SIGNATURE = (
    b"\x1f\x8b",
    b"PAR1",
    b"PK\x03\x04",
    b"\xd0\xcf\x11\xe0",
)
_WIDE_CHECK_ROWS, _WIDE_CHECK_COLUMNS = 20, 10


def read_source(
    source: TableSource, frame_name: str, read_options: ReadOptions, targets: Sequence[str] = ()
) -> Table:
    """Read one source. `frame_name` is what messages call it if it is not a file."""
    hints = collect_hints(read_options, targets)
    if isinstance(source, str | os.PathLike):
        table = _read_file(Path(source), read_options, hints)
    elif isinstance(source, pl.DataFrame):
        table = _build_table(source.get_columns(), source.columns, frame_name, "frame", hints)
    elif narwhals.dependencies.is_pandas_dataframe(source):
        table = _build_table(*convert_pandas_frame(source), frame_name, "frame", hints)
    else:
        raise InputError(
            f"Cannot read a {type(source).__name__}. Pass a path, or a pandas or Polars DataFrame."
        )
    if table.frame.is_empty():
        raise InputError(
            f"{table.source_name} has no rows of data. It needs one for each timestamp."
        )
    return table


def _read_file(path: Path, read_options: ReadOptions, hints: NameHints) -> Table:
    source_name = format_path(path)
    name = TABLE_EXTENSIONS.sub("", Path(source_name).name)
    try:
        data = path.read_bytes()
        data = (
            decompress_gzip(data, source_name, (_PARQUET_SIGNATURE, _ZIP_SIGNATURE))
            if data.startswith(_GZIP_SIGNATURE)
            else data
        )
        frame = (
            read_parquet(data, source_name, hints, read_options.resolved)
            if data.startswith(_PARQUET_SIGNATURE)
            else None
        )
    except FileNotFoundError:
        raise InputError(f"{source_name} does not exist. Check the path.") from None
    except (
        OSError,
        EOFError,
        zlib.error,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        raise InputError(
            f"{source_name} cannot be read ({error}). Check that it is complete and readable."
        ) from None
    if frame is not None:
        return _build_table(frame.get_columns(), frame.columns, source_name, name, hints)
    if data.startswith(_ZIP_SIGNATURE):
        return read_workbook(data, source_name, name, read_options, hints)
    if data.startswith(_XLS_SIGNATURE):
        raise InputError(
            f"{source_name} is an xls workbook or has a password. Save the table as CSV or plain "
            "xlsx."
        )
    return read_delimited(data, source_name, name, hints)


def _build_table(
    columns: list[pl.Series], header: list[Any], source_name: str, name: str, hints: NameHints
) -> Table:
    warnings: list[str] = []
    names = build_column_names(header, source_name, warnings)
    columns = [
        column.dt.total_seconds(fractional=True) if column.dtype == pl.Duration else column
        for column in columns
    ]
    first_cells = [
        strip_cells(column.head(_WIDE_CHECK_ROWS)).fill_null("")
        for column in columns[:_WIDE_CHECK_COLUMNS]
    ]
    check_not_wide(names, [*zip(*first_cells, strict=True)], hints, source_name)
    return Table(source_name, name, pl.DataFrame(dict(zip(names, columns, strict=True))), warnings)
