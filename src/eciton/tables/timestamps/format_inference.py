"""Infers the format of a timestamp column (see `column_formats`) from its name and its cells."""

import datetime
import re
from collections.abc import Sequence
from itertools import compress
from typing import Literal

import polars as pl

from eciton.tables import value_parsing
from eciton.tables.read_options import ReadOptions
from eciton.tables.table import SAMPLE_ROWS, Table, is_timestamp_name, normalize_name
from eciton.tables.timestamps import column_names as names
from eciton.tables.timestamps import parsing
from eciton.tables.timestamps.adjacent_date_parts import infer_part_formats
from eciton.tables.timestamps.column_formats import (
    FORMAT_REWRITES,
    PERIODS_PER_DAY,
    UNIX_SCALES,
    parse_date_part,
)
from eciton.tables.timestamps.formats import (
    DAY_OF_MONTH,
    MONTH,
    MONTH_NUMBERS,
    WEEK_FORMAT,
    YEAR,
    get_formats,
    is_time_of_day,
    rewrite_text,
)
from eciton.tables.value_parsing import cast_numbers

# "moment" has a date and a time of day; "period" is a week or longer.
TimestampKind = Literal["moment", "date", "period", "time"]

UNIX_RANGE = (3e8, 4.2e9)  # seconds: 1979 to 2103
_COMPACT_DATE = rf"^{YEAR}{MONTH}{DAY_OF_MONTH}(([01]\d|2[0-4])[0-5]\d([0-5]\d)?)?(\.0)?$"
_DATE_LIKE = r"^(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})[ T]\d"
_SPREADSHEET_RANGE = (20_000, 80_000)  # 1954 to 2119
_MAX_UTC_OFFSETS = 4  # distinct ones in a column; more are the ends of intervals
# In order of preference, with the largest value of each.
_NEXT_PARTS = {
    "year": {"quarter": 4, "month": 13, "week": 53, "day_of_year": 366},
    "month": {"day": 31},
    "hour": {"minute": 60},
    "minute": {"second": 61},
}
_PART_LABELS = {
    "month": rf"(?i)^(m\d\d|sept|{'|'.join(MONTH_NUMBERS)})\.?$",
    "quarter": r"(?i)^(q|qtr|quarter) ?0?[1-4]$",
    "week": r"(?i)^(w|wk|week) ?\d\d?$",
}
_DAY_FORMATS = {"text", "number", "yyyyddd", "spreadsheet_day", "day", "day_of_year"}


def list_candidate_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """Return `columns` without those whose name and first rows show a plain measurement.

    It screens all columns in one query, so that a wide table costs little more than a narrow one.
    """
    head = table.frame[:SAMPLE_ROWS, list(columns)]
    text = head.select(pl.selectors.string() | pl.selectors.numeric()).cast(pl.String)
    if not text.width:
        return list(columns)
    values = pl.concat(text.get_columns()).str.strip_chars()
    numbers = values.cast(pl.Float64, strict=False).abs()
    is_suspect = numbers.is_null() | (numbers >= 1e8) | values.str.contains(rf"^{YEAR}")
    is_suspect |= numbers.diff() == -1  # a descending counter
    suspect_counts, present_counts = (
        flags.fill_null(False).to_numpy().reshape(text.width, -1).sum(axis=1)
        for flags in (is_suspect & values.is_not_null(), values.is_not_null())
    )
    plain = set(compress(text.columns, 2 * suspect_counts <= present_counts)) - {*columns[:1]}
    return [name for name in columns if name not in plain or names.is_time_or_counter_name(name)]


def resolve_column_formats(
    table: Table, columns: Sequence[str], read_options: ReadOptions
) -> list[str]:
    """Return the format of each of `columns`: from `read_options`, or else inferred."""
    stored = read_options.get_timestamp_column_formats()
    if len(columns) == 1 and stored[:1] and stored[0] in UNIX_SCALES:
        is_seconds = infer_first_format(table, columns[0], read_options) == "unix_s"
        return ["unix_s"] if is_seconds else stored[:1]  # a stream accepts seconds too
    if len(stored) == len(columns) and stored != ["text"]:
        return stored
    first = infer_first_format(table, columns[0], read_options)
    if len(columns) > 1 and first == "number":
        is_year = is_year_column(table, columns[0], read_options)
        if not (is_year and all(map(names.is_time_name, columns))) and (
            parts := infer_part_formats(table, columns)
        ):
            return parts
        first = "year" if is_year else "spreadsheet_day"
    formats = [first]
    for name in columns[1:]:
        formats.append(infer_next_format(table, name, formats[-1], read_options) or "time")
    return formats


def infer_first_format(table: Table, name: str, read_options: ReadOptions) -> str:
    """Return the format of a column that is the whole time index, or the first of several."""
    column = table.get_cells(name)
    if column.dtype.is_temporal():
        return "text"
    sample = sample_cells(column, read_options)
    if sample.is_empty():
        return "text"
    if read_options.time_format == "%s" and is_numeric(sample):
        return _infer_unix_unit(cast_numbers(sample)) or "unix_s"
    if read_options.time_format and (
        not read_options.resolved
        or parsing.parse_timestamps(sample, read_options.time_format).count()
    ):
        return "text"
    if read_options.has_numeric_time_index and is_numeric(sample):
        return "number"
    if digit_format := _infer_digit_format(column, sample, read_options):
        return digit_format
    if is_numeric(sample):
        return _infer_unix_format(name, cast_numbers(sample)) or "number"
    if text_format := None if read_options.resolved else _infer_text_format(column, sample):
        return text_format
    formats = _get_sample_formats(sample)
    if not formats and 2 * table.parse_numbers(name, read_options).count() > column.count():
        return "number"  # with a decimal comma or a unit
    return "yyyyww" if WEEK_FORMAT in formats else "text"


def infer_next_format(
    table: Table, name: str, previous: str, read_options: ReadOptions
) -> str | None:
    """Return the format under which `name` refines a column of format `previous`, if any."""
    column = table.get_cells(name)
    if previous in _DAY_FORMATS:
        return _infer_time_format(table, name, read_options)
    for part, maximum in _NEXT_PARTS.get(previous, {}).items():
        # Invalid cells under these exact names are reported when they are read.
        is_exact = normalize_name(name) == part and part in ("month", "day", "minute", "second")
        if is_exact and is_numeric(column) and (part != "month" or table.find_column_name("day")):
            return part
        is_named = names.match_name(names.PART_NAMES[part], name)
        if part in _PART_LABELS and column.dtype in (pl.String, pl.Categorical, pl.Enum):
            head = value_parsing.mask_missing_markers(
                column.head(SAMPLE_ROWS), read_options.missing
            ).drop_nulls()
            if 2 * head.str.contains(_PART_LABELS[part]).sum() > len(head):
                return part
        if is_named and is_numeric(column) and (sample := sample_cells(column, read_options)).len():
            numbers = pl.Series(map(parse_date_part, sample), dtype=pl.Int64)
            is_valid = numbers.is_between(0 if part in ("minute", "second") else 1, maximum)
            if is_valid.sum() > 0.98 * len(sample):
                return part
    return None


def get_text_kind(table: Table, name: str, read_options: ReadOptions) -> TimestampKind | None:
    """Return the kind of timestamp that a typed or text column holds, if it holds any."""
    column = table.get_cells(name).head(SAMPLE_ROWS)
    if column.dtype == pl.Datetime and column.count():
        return "date" if (column.dt.time() == datetime.time()).all() else "moment"
    has_numbers = is_numeric(column)
    if has_numbers and not (
        is_timestamp_name(name)
        or (read_options.time_format and is_named_as_time(name, read_options))
    ):
        return None
    sample = value_parsing.mask_missing_markers(column, read_options.missing).drop_nulls()
    if read_options.time_format != "%s" and not has_numbers and sample.str.contains(r"\d").any():
        text_format = _infer_text_format(table.get_cells(name), sample)
        sample = parsing.rewrite_column(
            sample, [FORMAT_REWRITES[text_format]] if text_format else []
        )
    sample = sample.head(5)
    formats = [] if has_numbers else _get_sample_formats(sample)
    if (
        read_options.time_format not in (None, "%s")
        and parsing.parse_timestamps(sample, read_options.time_format).count()
    ):
        formats = formats or [read_options.time_format] * len(sample)
    if 2 * len(formats) > len(sample):
        return _classify_formats(formats)
    if 2 * sample.str.contains(_DATE_LIKE).sum() > len(sample) or (
        is_timestamp_name(name) and not has_numbers and sample.str.contains(r"\d{4}").any()
    ):
        return "moment"  # in a format for which reading will ask
    return None


def get_digit_kind(table: Table, name: str, read_options: ReadOptions) -> TimestampKind | None:
    """Return the kind of timestamp that a numeric column writes in digits, if it writes any."""
    column_format = infer_first_format(table, name, read_options)
    if column_format == "number" or column_format in UNIX_SCALES:
        return None
    rewrites = [FORMAT_REWRITES[column_format]] if column_format in FORMAT_REWRITES else []
    sample = parsing.rewrite_column(
        sample_cells(table.get_cells(name), read_options).head(5), rewrites
    )
    formats = _get_sample_formats(sample)
    return _classify_formats(formats) if formats else None


def is_named_as_time(name: str, read_options: ReadOptions) -> bool:
    """Whether `read_options.time` or the name itself says that the column holds times."""
    return normalize_name(name) == normalize_name(read_options.time or "") or any(
        names.match_name(pattern, name) for pattern in (names.TIME_NAME, names.PERIOD_NAME)
    )


def is_numeric(column: pl.Series) -> bool:
    """Whether at least half of the first cells are plain numbers."""
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    head = column.head(SAMPLE_ROWS)
    return 2 * cast_numbers(head).count() >= head.count()


def is_year_column(table: Table, name: str, read_options: ReadOptions) -> bool:
    if not names.match_name(names.PART_NAMES["year"], name):
        return False
    sample = sample_cells(table.get_cells(name), read_options)
    return 2 * sample.str.contains(rf"^({YEAR}|\d\d?)([.,]0+)?$").sum() > len(sample)


def is_spreadsheet_column(table: Table, name: str, read_options: ReadOptions) -> bool:
    days = sample_cells(table.get_cells(name), read_options).cast(pl.Float64, strict=False)
    return bool(days.count() and (days.is_between(*_SPREADSHEET_RANGE) & (days % 1 == 0)).all())


def sample_cells(column: pl.Series, read_options: ReadOptions) -> pl.Series:
    """Return the present cells of the first rows and of evenly spread later ones, as text."""
    later = column.slice(SAMPLE_ROWS).gather_every(1 + len(column) // (10 * SAMPLE_ROWS))
    return value_parsing.parse_labels(
        pl.concat([column.head(SAMPLE_ROWS), later]), read_options.missing
    ).drop_nulls()


def _get_sample_formats(sample: pl.Series) -> list[str]:
    cell_formats = (get_formats(rewrite_text(cell)) for cell in sample.head(5))
    return [next(iter(formats.values())) for formats in cell_formats if formats]


def _classify_formats(formats: list[str]) -> TimestampKind:
    if is_time_of_day(formats[0]):
        return "time"
    if any(re.search("%-?[HIRT]", time_format) for time_format in formats):
        return "moment"
    return "date" if re.search("%-?[dejuFD]", formats[0]) else "period"


def _matches_most_cells(sample: pl.Series, pattern: str) -> bool:
    return sample.str.contains(pattern).sum() > 0.9 * len(sample)


def _infer_digit_format(
    column: pl.Series, sample: pl.Series, read_options: ReadOptions
) -> str | None:
    """Dates written as digits. The short ones resemble counters, so they need more evidence."""
    if _matches_most_cells(sample, _COMPACT_DATE):
        return "text"
    if _matches_most_cells(sample, FORMAT_REWRITES["yyyymmddhh"][0]):
        return "yyyymmddhh"
    if read_options.resolved or not _matches_most_cells(sample, rf"^{YEAR}[-/]?\d{{1,3}}(\.0)?$"):
        is_month = sample.str.contains(rf"^{YEAR}{MONTH}(\.0)?$").all()
        return "text" if is_month else None
    distinct = value_parsing.parse_labels(column.unique(), read_options.missing).drop_nulls()
    if _is_year_range(distinct):
        return "year_range"
    is_week_name = names.search_name(names.WEEK_WORD, column.name)
    if distinct.str.contains(rf"^{YEAR}[-/]?{MONTH}(\.0)?$").all() and not is_week_name:
        return "text"
    has_several_years = distinct.str.head(4).n_unique() > 1
    if not (has_several_years or is_week_name or names.is_time_name(column.name)):
        return None
    ordinals = distinct.str.extract(r"^\d{4}[-/]?(\d+)").cast(pl.Int64, strict=False)
    largest = ordinals.fill_null(0).to_numpy().max()
    # Up to 13 in each year, the ordinals are months, fiscal periods or months with an annual total.
    is_week = is_week_name or largest > 13 or (largest == 13 and not has_several_years)
    plausible = {"yyyyh": has_several_years, "yyyyq": True, "yyyyww": is_week, "yyyyddd": True}
    for digit_format in filter(plausible.get, plausible):
        if distinct.str.contains(FORMAT_REWRITES[digit_format][0]).all():
            return digit_format
    return None


def _is_year_range(text: pl.Series) -> bool:
    """Whether each cell names two consecutive years, as 2019/20 does."""
    if not text.str.contains(FORMAT_REWRITES["year_range"][0]).all():
        return False
    starts, ends = text.str.head(4).cast(pl.Int64), text.str.tail(2).cast(pl.Int64)
    return len(text) > 1 and ((starts + 1) % 100 == ends).all()


def _infer_text_format(column: pl.Series, sample: pl.Series) -> str | None:
    """Formats that one cell would show as a month, a date or a time with a UTC offset."""
    if _is_year_range(sample.unique()):
        return "year_range"
    if _matches_most_cells(sample, FORMAT_REWRITES["dotted_time"][0]):
        text = value_parsing.strip_cells(column)
        is_date = text.str.contains(r"^0?([1-9]|[12]\d|3[01])\.(0[1-9]|1[0-2])\.\d\d$")
        is_time = text.str.contains(FORMAT_REWRITES["dotted_time"][0])
        if (is_time & ~is_date).sum() > (is_date & ~is_time).sum():
            return "dotted_time"
    if _matches_most_cells(sample, FORMAT_REWRITES["interval"][0]):
        ends = sample.str.extract(r"-(\d\d?:\d\d(?::\d\d)?)$")
        return "interval" if ends.n_unique() > _MAX_UTC_OFFSETS else None
    return None


def _infer_unix_unit(values: pl.Series) -> str | None:
    """Return the unit under which the largest of `values` is between 1973 and 5138."""
    largest = values.filter(values.is_finite()).abs().to_numpy().max(initial=0)
    return next(
        (unit for unit, scale in UNIX_SCALES.items() if 1e8 <= largest / scale < 1e11), None
    )


def _infer_unix_format(name: str, values: pl.Series) -> str | None:
    unit = _infer_unix_unit(values)
    if unit is None or names.get_named_unit(name) not in (None, unit):
        return None
    seconds = values.filter(values.is_finite()) / UNIX_SCALES[unit]
    # An uptime counter also reaches 1e9, but it starts near zero and ignores calendar days.
    is_calendar = seconds.is_between(*UNIX_RANGE).sum() > 0.95 * len(seconds) or (
        (seconds % 86_400 == 0).all() and (seconds < UNIX_RANGE[1]).all()
    )
    return unit if is_calendar else None


def _infer_time_format(table: Table, name: str, read_options: ReadOptions) -> str | None:
    """Return the format under which `name` holds the time of day beside a date, if any."""
    column = table.get_cells(name)
    is_hour, is_period = (names.match_name(names.PART_NAMES[p], name) for p in ("hour", "period"))
    if not is_numeric(column):
        sample = sample_cells(column, read_options)
        if is_hour and _matches_most_cells(sample, FORMAT_REWRITES["dotted_time"][0]):
            return "dotted_time"
        if get_text_kind(table, name, read_options) == "time":
            return _infer_text_format(column, sample) or "time"
    if not is_hour and not is_period:
        return "hour" if _has_every_hour(column) else None
    values = table.parse_numbers(name, read_options).drop_nulls().drop_nans()
    if 2 * len(values) <= column.count():
        return None
    largest, is_whole = values.to_numpy().max(), (values % 1 == 0).all()
    if is_period:
        # The days on which summer time ends have one more hour.
        counts = (n for n in PERIODS_PER_DAY if largest in (n, n + n // 24))
        count = next(counts, None) if is_whole and (values >= 1).all() else None
        return f"period_{count}" if count else None
    return None if (values < 0).any() else _infer_hour_format(name, values, largest, is_whole)


def _has_every_hour(column: pl.Series) -> bool:
    """Whether `column` has the 24 hours, under no name or one such as "Delivery Hour"."""
    is_named = names.has_part_word(column.name, "hour")
    if not is_named and not names.is_positional_name(column.name):
        return False
    if not cast_numbers(column.head(SAMPLE_ROWS)).is_in([*map(float, range(26))]).all():
        return False
    hours = cast_numbers(column.unique()).drop_nulls().unique().sort().head(26).to_list()
    # Ids also count from 1. The day on which summer time ends may have an hour 25.
    return hours == [*range(24)] or (is_named and hours in ([*range(1, 25)], [*range(1, 26)]))


def _infer_hour_format(name: str, values: pl.Series, largest: float, is_whole: bool) -> str | None:
    if is_whole and largest > 100 and (values % 100 < 60).all():
        if largest <= 2400:
            return "hhmm"
        if largest <= 240_000 and (values // 100 % 100 < 60).all():
            return "hhmmss"
    if not is_whole and largest <= 1:
        return "day_fraction"
    hundredths = (values * 100).round(6) % 100
    if largest <= 24 and (hundredths % 5 == 0).all() and (hundredths < 60).all():
        return "hour" if (hundredths % 25 == 0).all() else "hh.mm"  # 18.5 is a decimal hour
    return "hour" if largest <= 25 or normalize_name(name) == "hour" else None
