"""The x axis of a chart with one point for each timestamp."""

import re
from collections.abc import Sequence

from eciton.reports.chart import Ticks
from eciton.tables.timestamps.iso_text import shorten_timestamps

# Rows between ticks, chosen to match common time units.
_TICK_STRIDES = (1, 2, 3, 6, 12, 24, 30, 60)


def build_time_axis(timestamps: Sequence[str]) -> tuple[str, Ticks]:
    """Return the time zone's label, which may be empty, and ticks at indices of `timestamps`."""
    return "UTC" if timestamps[0].endswith("+00:00") else "", _compute_time_ticks(timestamps)


def _compute_time_ticks(timestamps: Sequence[str]) -> Ticks:
    """Return up to four ticks from the roundest timestamp on, without common trailing zeros."""
    labels = [timestamp.removesuffix("+00:00") for timestamp in timestamps]
    stride = next(n for n in (*_TICK_STRIDES, len(labels)) if 4 * n + 1 >= len(labels))
    first_row = min(range(stride), key=lambda row: len(re.sub(r"(-01)*[T0:]*$", "", labels[row])))
    labels = shorten_timestamps(labels)
    rows = range(first_row, len(labels), stride)[:4]
    return [(row, labels[row].replace("T", "\n")) for row in rows]
