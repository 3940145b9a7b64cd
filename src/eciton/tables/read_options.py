"""How a user's tables are to be read: their options, and what reading them resolved."""

from typing import Annotated, Literal

import pydantic

from eciton.tables.timestamps.column_formats import DATE_PARTS, DURATION_FORMATS, WeekNumbering
from eciton.tables.timestamps.formats import DateOrder as DateOrder
from eciton.tables.timestamps.frequency import Frequency
from eciton.utils.stored_models import StoredModel, store_as

TimeIndexKind = Literal["dates", "times", "numbers"]
DecimalMark = Literal[".", ","]
NO_TIME_INDEX = "none"
NO_SERIES = "none"


class NumberFormat(pydantic.BaseModel, frozen=True):
    """How one column of text writes its numbers."""

    decimal_mark: DecimalMark | None = None  # None if no cell shows one
    has_grouping: bool = False  # whether the other mark separates thousands
    units: tuple[str, ...] = ()


class ReadOptions(StoredModel, frozen=True):
    """Reading options. A panel's resolved options read further tables the same way."""

    time: str | None = None  # None detects the time index; "none" says that rows are evenly spaced
    # One or several key columns. None detects only `unique_id`; "none" means one series a source.
    series: str | tuple[str, ...] | None = None
    missing: tuple[str, ...] = ()
    time_format: str | None = None
    decimal: DecimalMark | None = None  # consulted only where numbers such as 1,234 leave it open
    resample: str | None = None  # the step of a grid for irregular logs, such as "1min"
    sheet: str | None = None  # needed only for a workbook with tables in several sheets

    resolved: bool = False  # if so, a table may lack the time index or series column
    step: Frequency | None = None
    date_order: DateOrder | None = None
    utc: bool | None = None  # whether the times carried UTC offsets
    # Empty unless the time index takes several columns.
    timestamp_columns: Annotated[tuple[str, ...], store_as("clock_columns")] = ()
    has_time_of_day_columns: Annotated[bool, store_as("split_clock")] = False
    # By normalized name, for columns that are not plain numbers; None if that was not recorded.
    number_formats: dict[str, NumberFormat] | None = None
    # The normalized names of label columns with one value in each series. If one varies in later
    # data, it may separate several series.
    constant_labels: tuple[str, ...] = ()
    # One for each timestamp column; see `get_timestamp_column_formats`.
    timestamp_formats: Annotated[tuple[str, ...], store_as("clock_formats")] = ()
    week_numbering: WeekNumbering | None = None  # where the time index counted weeks

    @property
    def series_columns(self) -> tuple[str, ...]:
        if self.series in (None, NO_SERIES):
            return ()
        return (self.series,) if isinstance(self.series, str) else self.series or ()

    @property
    def has_numeric_time_index(self) -> bool:
        """Whether the step, or else `resample`, says that times are plain numbers."""
        if self.step is not None:
            return self.step.unit == "unit"
        return (self.resample or "").strip().replace(".", "").isdigit()

    def get_timestamp_column_formats(self) -> list[str]:
        """Return the `column_formats` format of each timestamp column; empty if not yet resolved.

        If none are stored, they follow from the step, `time_format` and the columns' names.
        """
        if self.timestamp_formats or not self.resolved:
            return list(self.timestamp_formats)
        if self.has_numeric_time_index:
            return ["number"]
        if not self.timestamp_columns:
            return ["unix_s" if self.time_format == "%s" else "text"]
        first, *others = (name.strip().lower() for name in self.timestamp_columns)
        parts = (*DATE_PARTS, *DURATION_FORMATS)
        first = "year" if [first, *others[:1]] == ["year", "month"] else "text"
        return [first, *(name if name in parts else "time" for name in others)]
