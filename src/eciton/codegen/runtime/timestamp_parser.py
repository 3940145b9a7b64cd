"""Parses the timestamp of one row. Exports copy this file: standard library only."""

import datetime as dt
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from eciton.codegen.runtime.number_parser import read_number
from eciton.codegen.runtime.strptime import parse_timestamp
from eciton.tables.timestamps.column_formats import (
    DATE_PARTS,
    DURATION_FORMATS,
    FORMAT_REWRITES,
    SECONDS_PER_DAY,
    TIME_FORMATS,
    UNIX_SCALES,
    format_date,
    parse_week,
)
from eciton.tables.timestamps.formats import (
    END_OF_DAY,
    REWRITES,
    WEEK_FORMAT,
    get_formats,
    rewrite_text,
)

TimeIndex = Mapping[str, Any]  # the "clock" entry of the interface

_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):\d\d[-+:.\dZ]*)?")
_NUMERIC_TIMESTAMP = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_MAX_UNIX_SECONDS = 1e10  # the year 2286


def read_seconds(value: Any, time_index: TimeIndex, last_time: float) -> float:
    """Return the timestamp `value` in seconds since 1970; NaN if it is not a timestamp.

    `value` is one value, or a dict of the timestamp's columns in order. `time_index` comes from
    `describe_time_index`. `last_time` is the previous result, or NaN.
    """
    if isinstance(value, dict):
        return _read_columns(list(value.values()), time_index, last_time)
    if isinstance(value, dt.date | dt.time):
        return _convert_to_seconds(value, time_index, last_time)
    text, column_format = str(value).strip(), time_index["formats"][0]
    if _NUMERIC_TIMESTAMP.fullmatch(text):
        return _read_digits(text, isinstance(value, float), time_index, last_time)
    return _read_text(_rewrite_value(text, column_format), time_index, last_time)


def _read_columns(values: list[Any], time_index: TimeIndex, last_time: float) -> float:
    if len(values) != len(time_index["formats"]):
        return math.nan
    by_format = dict(zip(time_index["formats"], values, strict=True))
    first, first_format = values[0], time_index["formats"][0]
    if isinstance(first, dt.date):
        text = str(first)[:10]
    elif first_format in DATE_PARTS:
        text = format_date({key: str(by_format[key]) for key in by_format if key in DATE_PARTS})
    else:
        text = _rewrite_value(str(first).strip().removesuffix(".0"), first_format)
    offset = 0.0
    for column_format, value in by_format.items():
        if column_format in TIME_FORMATS:
            text += " " + _rewrite_value(str(value).strip(), column_format)
        elif column_format in DURATION_FORMATS:
            offset += DURATION_FORMATS[column_format](read_number(str(value).replace(",", ".")))
    return _read_text(text, time_index, last_time) + offset


def _read_digits(text: str, is_float: bool, time_index: TimeIndex, last_time: float) -> float:
    """Read a number in the training format or as seconds, whichever is nearer `last_time`."""
    seconds, column_format = float(text.replace(",", ".")), time_index["formats"][0]
    if column_format in UNIX_SCALES:
        scaled = seconds / UNIX_SCALES[column_format]
        if abs(seconds) >= _MAX_UNIX_SECONDS or math.isnan(last_time):
            return scaled if abs(seconds) >= _MAX_UNIX_SECONDS else seconds
        return min(scaled, seconds, key=lambda candidate: abs(candidate - last_time))
    digits = text.removesuffix(".0")
    is_short = len(digits) < len("yyyymmdd")
    if is_short and not time_index["local"] and (is_float or not time_index["format"]):
        return seconds  # the time index has no dates
    parsed = _read_text(_rewrite_value(digits, column_format), time_index, last_time)
    if math.isnan(parsed):
        # A number too small for seconds since 1970 is an invalid date or one part of a date.
        is_encoded = column_format in (*DATE_PARTS, *FORMAT_REWRITES) and time_index["local"]
        return math.nan if is_encoded and not is_float and 0 < seconds < 1e7 else seconds
    # If `last_time` is NaN, `min` returns its first argument.
    return min(parsed, seconds, key=lambda candidate: abs(candidate - last_time))


def _rewrite_value(text: str, column_format: str) -> str:
    rewrite = FORMAT_REWRITES.get(column_format)
    return rewrite_text(text, [rewrite] if rewrite else [])


def _read_text(text: str, time_index: TimeIndex, last_time: float) -> float:
    time_format = time_index["format"]
    if time_format and (timestamp := parse_timestamp(text, time_format)) is not None:
        return _convert_to_seconds(timestamp, time_index, last_time)
    if not time_format and _ISO_TIMESTAMP.fullmatch(text):
        with suppress(ValueError):
            return _convert_to_seconds(dt.datetime.fromisoformat(text), time_index, last_time)
    rewritten = rewrite_text(text, REWRITES)
    normalized = rewrite_text(rewritten, [END_OF_DAY])
    parsed = _parse_text(normalized, time_index)
    if parsed is None:
        with suppress(ValueError):  # the rarer forms of ISO 8601
            if "T" in text:
                return _convert_to_seconds(dt.datetime.fromisoformat(text), time_index, last_time)
        return math.nan
    is_next_day = normalized != rewritten and isinstance(parsed, dt.date)
    return _convert_to_seconds(parsed, time_index, last_time) + is_next_day * SECONDS_PER_DAY


def _parse_text(text: str, time_index: TimeIndex) -> dt.date | dt.time | None:
    """Use the training data's format or date order, or else the only order that reads `text`."""
    formats = get_formats(text)
    if WEEK_FORMAT in formats.values():
        return parse_week(text, time_index["weeks"])
    for known_format in filter(None, (time_index["format"], formats.get(time_index["order"]))):
        if (timestamp := parse_timestamp(text, known_format)) is not None:
            return timestamp
    timestamps = {parse_timestamp(text, candidate) for candidate in set(formats.values())} - {None}
    return timestamps.pop() if len(timestamps) == 1 else None


def _convert_to_seconds(
    timestamp: dt.date | dt.time, time_index: TimeIndex, last_time: float
) -> float:
    if isinstance(timestamp, dt.time):  # a time of day continues past midnight
        seconds = dt.datetime.combine(dt.date(1970, 1, 1), timestamp, dt.UTC).timestamp()
        if math.isnan(last_time):
            return seconds
        return seconds + math.ceil((last_time - seconds) / SECONDS_PER_DAY - 0.5) * SECONDS_PER_DAY
    if timestamp != timestamp:  # NaT differs from itself
        return math.nan
    if not isinstance(timestamp, dt.datetime):
        timestamp = dt.datetime.combine(timestamp, dt.time())
    if timestamp.tzinfo is None or time_index["local"]:
        timestamp = timestamp.replace(tzinfo=dt.UTC)
    return timestamp.timestamp()
