"""Formats timestamps for summaries, reports and CSV output."""

import re
from collections.abc import Sequence

import polars as pl


def format_iso_timestamps(times: pl.Series) -> pl.Series:
    """ISO 8601, with fractions of a second only where there are any."""
    if times.dtype == pl.Time:
        return times.dt.to_string("%H:%M:%S%.f")
    if isinstance(times.dtype, pl.Datetime):
        offset_format = "%:z" if times.dtype.time_zone else ""
        return times.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{offset_format}")
    return times.cast(pl.String)


def shorten_timestamps(timestamps: Sequence[str]) -> list[str]:
    """Remove the UTC offset, and the seconds or the time of day if they are zero in all."""
    labels = [timestamp.removesuffix("+00:00") for timestamp in timestamps]
    for suffix in (r"(?<=\d\d:\d\d):00$", "T00:00$"):
        if all(re.search(suffix, label) for label in labels):
            labels = [re.sub(suffix, "", label) for label in labels]
    return labels
