"""Normalise table arguments, and convert results to the caller's data frame library."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from narwhals.dependencies import get_pandas, is_pandas_dataframe, is_pandas_series

from eciton.tables.panel import TableSource

TableData = TableSource | Sequence[TableSource]


def to_source_list(data: TableData | None) -> list[TableSource]:
    if data is None:
        return []
    return list(data) if isinstance(data, Sequence) and not isinstance(data, str) else [data]


def convert_to_source_frame_type(source: object, result: pl.DataFrame) -> Any:
    """Return `result` as a pandas frame if `source` is a pandas object, otherwise unchanged."""
    if not is_pandas_dataframe(source) and not is_pandas_series(source):
        return result
    # `to_pandas` would require PyArrow.
    frame = get_pandas().DataFrame({column.name: column.to_numpy() for column in result})
    for name, dtype in result.schema.items():
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            frame[name] = frame[name].dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return frame
