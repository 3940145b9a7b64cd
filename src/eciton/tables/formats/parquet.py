"""Reads Parquet, including the time zones, periods and indexes that pandas stores in it."""

import base64
import io
import json
import re
from typing import Any

import polars as pl

from eciton.errors import InputError
from eciton.tables.formats.hints import NameHints
from eciton.tables.formats.limits import check_cell_count
from eciton.tables.table import check_column_count

# A UTC offset in the Arrow schema, as a FlatBuffers string: 32-bit length, text, terminator.
_FRACTIONAL_OFFSET = re.compile(rb"(?<=\x06\0\0\0)[-+]\d\d:(?!00)\d\d(?=\0)")
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_PER_PERIOD = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_DAY_MICROSECONDS = 86_400_000_000
_MICROSECONDS_PER_PERIOD = {
    **{"D": _DAY_MICROSECONDS, "h": 3_600_000_000, "min": 60_000_000, "s": 1_000_000},
    **{"H": 3_600_000_000, "T": 60_000_000, "S": 1_000_000},  # the aliases before pandas 2.2
    **{"ms": 1000, "L": 1000, "us": 1, "U": 1},
}


def read_parquet(
    data: bytes, source_name: str, hints: NameHints, keep_row_labels: bool
) -> pl.DataFrame:
    """Return the table in `data`. An unnamed pandas index is dropped unless `keep_row_labels`."""
    metadata = pl.read_parquet_metadata(io.BytesIO(data))
    data, offsets = _replace_fractional_offsets(data, metadata.get("ARROW:schema", ""))
    scan = pl.scan_parquet(data)
    column_count = len(scan.collect_schema())
    check_column_count(column_count, source_name)
    check_cell_count(scan.select(pl.len()).collect().item(), column_count, source_name)
    frame = scan.collect()
    temporal_names = set()
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
            frame = frame.with_columns(_convert_periods(frame[name], dtype, source_name))
        if frame[name].dtype in (pl.Date, pl.Datetime):
            temporal_names.add(name)
        if isinstance(dtype, pl.Datetime) and dtype.time_zone in offsets:
            frame = frame.with_columns(_format_with_offset(frame[name], offsets[dtype.time_zone]))
    for index in reversed(_get_pandas_indexes(metadata)):
        if isinstance(index, dict):
            frame = _insert_range_index(frame, index)
        elif _UNNAMED_INDEX.fullmatch(str(index)) and index in frame.columns:
            if hints.count_matches([index]):
                continue
            if index in temporal_names and "time" not in frame.columns:
                frame = frame.drop(index).insert_column(0, frame[index].alias("time"))
            elif index not in temporal_names and not keep_row_labels:
                frame = frame.drop(index)
    return frame


def _replace_fractional_offsets(data: bytes, arrow_schema: str) -> tuple[bytes, dict[str, str]]:
    """Replace offsets such as +05:30, on which Polars panics, by unused whole-hour offsets.

    The stored values are in UTC whatever the offset. Returns the file, with its length unchanged,
    and the original offset for each time zone that Polars will report.
    """
    try:
        schema = base64.b64decode(arrow_schema)
    except ValueError:
        return data, {}
    unused_hours = (
        hour
        for hour in range(12, 0, -1)
        if b"-%02d:00" % hour not in schema and b"GMT+%d" % hour not in schema
    )
    hours = dict(zip(sorted(set(_FRACTIONAL_OFFSET.findall(schema))), unused_hours, strict=False))
    if not hours:
        return data, {}
    patched = _FRACTIONAL_OFFSET.sub(
        lambda match: b"-%02d:00" % hours[match[0]] if match[0] in hours else match[0], schema
    )
    offsets = {f"Etc/GMT+{hour}": offset.decode() for offset, hour in hours.items()}
    return data.replace(arrow_schema.encode(), base64.b64encode(patched)), offsets


def _format_with_offset(timestamps: pl.Series, offset: str) -> pl.Series:
    """Return ISO 8601 text, since a Polars time zone cannot represent `offset`."""
    local = timestamps.dt.convert_time_zone("UTC").dt.offset_by(
        f"{offset[0].strip('+')}{offset[1:3]}h{offset[4:]}m"
    )
    return local.dt.to_string(f"%Y-%m-%d %H:%M:%S%.6f{offset}")


def _convert_periods(periods: pl.Series, dtype: pl.Extension, source_name: str) -> pl.Series:
    """Return the start of each pandas period, which is stored as a count of periods since 1970."""
    frequency = re.search(r'"freq": ?"\d*(\w+)-?(\w*)"', dtype.ext_metadata() or "")
    unit, anchor = frequency.groups() if frequency else ("", "")
    ordinal = pl.lit(periods.ext.storage())
    if unit in _MONTHS_PER_PERIOD and anchor in ("", *_MONTHS):
        # A fiscal year is numbered by the calendar year of its last month, `anchor`.
        month = ordinal * _MONTHS_PER_PERIOD[unit] + _MONTHS.index(anchor or "DEC") - 11
        start = pl.datetime(1970 + month // 12, month % 12 + 1, 1)
    elif unit == "W" and anchor in _WEEKDAYS:  # week 1 of W-SUN starts on 1969-12-29
        start = (7 * ordinal + _WEEKDAYS.index(anchor) - 10) * _DAY_MICROSECONDS
    elif unit == "B":  # 1970-01-01 is a Thursday
        start = ((ordinal + 3) // 5 * 7 + (ordinal + 3) % 5 - 3) * _DAY_MICROSECONDS
    elif unit in _MICROSECONDS_PER_PERIOD:
        start = ordinal * _MICROSECONDS_PER_PERIOD[unit]
    else:
        raise InputError(
            f"{source_name}: column {periods.name!r} has pandas periods of the unsupported "
            f"frequency {unit!r}. Convert it with to_timestamp() before saving."
        )
    return pl.select(start.cast(pl.Datetime("us")).alias(periods.name)).to_series()


def _get_pandas_indexes(metadata: dict[str, str]) -> list[Any]:
    """Return the name of each stored index column, or the description of a RangeIndex."""
    try:
        return list(json.loads(metadata["pandas"])["index_columns"])
    except KeyError, TypeError, ValueError:
        return []


def _insert_range_index(frame: pl.DataFrame, index: dict[str, Any]) -> pl.DataFrame:
    """Insert a named RangeIndex, which pandas stores in the metadata only."""
    match index:
        case {"name": str(name), "start": int(start), "stop": int(stop), "step": int(step)} if (
            step and name not in frame.columns and start + step * frame.height == stop
        ):
            return frame.insert_column(0, pl.int_range(start, stop, step, eager=True).alias(name))
    return frame
