"""Limits on the arrays that grow with both the row count and the horizon."""

from eciton.errors import InputError
from eciton.timeseries.timeline import Timeline

MAX_HORIZON_VALUES = 250_000_000  # a search holds about 15 bytes for each
MAX_FORECAST_VALUES = 100_000_000  # a table of forecasts takes about 100 bytes for each


def check_value_count(
    timeline: Timeline, column_count: int, horizon: int, limit: int = MAX_HORIZON_VALUES
) -> None:
    """Raise `InputError` if rows times `horizon` times `column_count` exceeds `limit`."""
    value_count = timeline.row_count * horizon * column_count
    if value_count > limit:
        raise InputError(
            f"{', '.join(timeline.panel.source_names)}: {timeline.row_count:,} rows at a horizon "
            f"of {horizon:,} in {column_count:,} column(s) make {value_count:,} values, and the "
            f"limit is {limit:,}. Pass at most {limit // (horizon * column_count):,} rows, or use "
            "a shorter horizon, for which --resample can lengthen the step."
        )
