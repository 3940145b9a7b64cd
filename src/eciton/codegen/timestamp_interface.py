"""Describes the training data's timestamps for the row-by-row predictor."""

from typing import Any

from eciton.tables.read_options import ReadOptions
from eciton.tables.timestamps.frequency import uses_local_time


def describe_time_index(read_options: ReadOptions) -> dict[str, Any] | None:
    """Return the `clock` entry of an export's interface; None if there is no time index."""
    if read_options.step is None:
        return None
    return {
        "name": read_options.time,
        "step": str(read_options.step),
        "numeric": read_options.step.unit == "unit",
        # If true, UTC offsets are ignored.
        "local": uses_local_time(read_options.step, read_options.utc),
        "format": read_options.time_format,
        "parts": list(read_options.timestamp_columns),
        "formats": read_options.get_timestamp_column_formats(),
        "order": read_options.date_order,
        "weeks": read_options.week_numbering or "iso",
    }
