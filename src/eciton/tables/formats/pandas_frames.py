"""Converts pandas frames through NumPy, because `pl.from_pandas` needs pyarrow for text."""

import zoneinfo
from typing import Any

import numpy as np
import polars as pl


def convert_pandas_frame(frame: Any) -> tuple[list[pl.Series], list[Any]]:
    """Return the columns and their labels, starting with the named or temporal index levels."""
    columns, labels = [], []
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        is_temporal = level.dtype.kind == "M" or hasattr(level, "to_timestamp")
        if (level.name or is_temporal) and level.name not in frame.columns:
            columns.append(_convert_column(level.to_series()))
            labels.append(level.name or "time")
    columns += [_convert_column(column) for _, column in frame.items()]
    return columns, [*labels, *frame.columns]


def _convert_column(column: Any) -> pl.Series:
    dtype = column.dtype
    if hasattr(dtype, "pyarrow_dtype"):  # so pyarrow is installed
        array = column.array.__arrow_array__()
        if getattr(array.type, "tz", None) or hasattr(array.type, "index_type"):
            return _convert_column(array.to_pandas())
        return pl.Series(array)
    if dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return _convert_column(dtype.categories.to_series()).gather(codes)
    if dtype.name.startswith("period"):
        return _convert_column(column.dt.to_timestamp())
    if (zone := getattr(dtype, "tz", None)) is not None:
        if str(zone) in zoneinfo.available_timezones():  # others become text with their offsets
            timestamps = _convert_column(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
            return timestamps.dt.convert_time_zone(str(zone))
    elif dtype.kind in "mM":
        return pl.Series(column.to_numpy().astype(f"{dtype.kind}8[us]"))
    elif dtype.kind in "fiub" and isinstance(dtype, np.dtype):
        return pl.Series(column.to_numpy(), nan_to_null=True)
    elif dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):  # nullable
        values = pl.Series(column.to_numpy(dtype.numpy_dtype, na_value=0))
        return values.set(pl.Series(column.isna().to_numpy()), None)
    elif dtype.name == "object" and (inferred := column.infer_objects()).dtype.kind in "iu":
        return _convert_column(inferred)
    return pl.Series(
        column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String
    )
