"""What the cells of a timestamp column mean. Exports copy this file: standard library only.

One cell cannot show whether 202405 is a month or a week, or whether 18.05.09 is a date or a time.
`format_inference` infers one of these formats from all cells of a column, and `ReadOptions`
stores the result:

- "text", "number" and "time": a timestamp, a numeric time index, and a time of day beside a date;
- a key of `FORMAT_REWRITES`: text or digits that a rewrite turns into "text" or "time";
- a key of `UNIX_SCALES`;
- one of `DATE_PARTS`, which `format_date` joins;
- a key of `DURATION_FORMATS`: a number that gives the time since midnight.
"""

import datetime as dt
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal

from eciton.tables.timestamps.formats import (
    DAY_OF_MONTH,
    MAX_TWO_DIGIT_YEAR,
    MONTH,
    MONTH_NUMBERS,
    YEAR,
    Rewrite,
)

WeekNumbering = Literal["iso", "mmwr", "us"]

SECONDS_PER_DAY = 86_400
UNIX_SCALES = {"unix_s": 1, "unix_ms": 10**3, "unix_us": 10**6, "unix_ns": 10**9}
DATE_PARTS = ("spreadsheet_day", "year", "month", "day", "day_of_year", "week", "quarter")
TIME_FORMATS = ("time", "dotted_time", "interval")
PERIODS_PER_DAY = (24, 48, 96, 144, 288)

FORMAT_REWRITES: dict[str, Rewrite] = {
    "yyyyww": (
        rf"^({YEAR})(?:[-/]?(0[1-9]|[1-4]\d|5[0-3])|[-/]([1-9]))(?:\.0)?$",
        "${1}-W${2}${3}",
    ),
    "yyyyh": (rf"^({YEAR})[-/]?([12])(?:\.0)?$", "${1}H${2}"),
    "yyyyq": (rf"^({YEAR})[-/]?([1-4])(?:\.0)?$", "${1}Q${2}"),
    "yyyyddd": (rf"^({YEAR})-?([0-2]\d\d|3[0-6]\d)(?:\.0)?$", "${1}-D${2}"),
    "yyyymmddhh": (
        rf"^((?:19|20)\d\d{MONTH}{DAY_OF_MONTH})([01]\d|2[0-4])(?:\.0)?$",
        "${1} ${2}:00",
    ),
    "year_range": (rf"^({YEAR}) ?[-/\u2013] ?(?:\d\d)?\d\d$", "${1}-01"),
    "dotted_time": (r"^([01]?\d|2[0-4])\.([0-5]\d)\.([0-5]\d(?:[.,]\d+)?)$", "${1}:${2}:${3}"),
    "interval": (r"^(.*\d:\d\d)-\d\d?:\d\d(?::\d\d)?$", "${1}"),
}


def _convert_hhmm(value: Any) -> Any:
    return value // 100 * 3600 + value % 100 * 60


def _make_period_converter(count: int) -> Callable[[Any], Any]:
    return lambda value: (value - 1) * (SECONDS_PER_DAY / count)


# Each converts a float, or a Polars series of floats, to seconds.
DURATION_FORMATS: dict[str, Callable[[Any], Any]] = {
    "hour": lambda value: value * 3600,
    "minute": lambda value: value * 60,
    "second": lambda value: value,
    "hhmm": _convert_hhmm,
    "hh.mm": lambda value: _convert_hhmm((value * 100 + 0.5) // 1),
    "hhmmss": lambda value: _convert_hhmm(value // 100) + value % 100,
    "day_fraction": lambda value: (value * SECONDS_PER_DAY + 0.5) // 1,
    **{f"period_{count}": _make_period_converter(count) for count in PERIODS_PER_DAY},
}

# The first day of the week (Monday is 0), and the day of January that week 1 always contains.
_WEEK_RULES = {"iso": (0, 4), "mmwr": (6, 4), "us": (6, 1)}
_SPREADSHEET_EPOCH = dt.date(1899, 12, 30)
_PART_PATTERN = re.compile(r"(?:m|q|qtr|quarter|w|wk|week|cw|kw)? ?(\d{1,5})(?:[.,]0+)?")


def parse_week(text: str, numbering: WeekNumbering) -> dt.date | None:
    """Return the Monday in a week such as 2024-W05; None if `numbering` has no such week."""
    if not (match := re.fullmatch(rf"({YEAR})-W(\d\d?)", text)):
        return None
    year, week = map(int, match.groups())
    first_weekday, anchor_day = _WEEK_RULES[numbering]
    anchor = dt.date(year, 1, anchor_day)
    start = anchor + dt.timedelta(days=7 * (week - 1) - (anchor.weekday() - first_weekday) % 7)
    if week < 1 or (start + dt.timedelta(days=anchor_day - 1)).year > year:
        return None
    return start + dt.timedelta(days=-first_weekday % 7)


def parse_date_part(text: str) -> int | None:
    """Return the number in a cell such as 3, 3.0, M03, Q3 or March; None for other text."""
    word = text.strip().lower()
    if match := _PART_PATTERN.fullmatch(word):
        return int(match[1])
    return MONTH_NUMBERS.get("sep" if word.startswith("sept") else word.rstrip("."))


def expand_year(year: int) -> int:
    """Return a two-digit `year` with its century, and any other unchanged."""
    return MAX_TWO_DIGIT_YEAR - (MAX_TWO_DIGIT_YEAR - year) % 100 if year < 100 else year


def format_date(cells: Mapping[str, str]) -> str:
    """Join cells, keyed by their `DATE_PARTS` format, into timestamp text.

    Cells that make no date are joined unchanged, for an error message to quote.
    """
    parsed = {part: parse_date_part(text) for part, text in cells.items()}
    numbers = {part: number for part, number in parsed.items() if number is not None}
    return (len(numbers) == len(cells) and _format_numbers(numbers)) or " | ".join(cells.values())


def _format_numbers(numbers: Mapping[str, int]) -> str | None:
    if "spreadsheet_day" in numbers:
        return str(_SPREADSHEET_EPOCH + dt.timedelta(days=numbers["spreadsheet_day"]))
    year = expand_year(numbers["year"])
    if "week" in numbers:
        return f"{year}-W{numbers['week']:02}"
    month = numbers.get("month", 3 * numbers.get("quarter", 1) - 2)
    with suppress(ValueError, OverflowError):
        date = dt.date(year, month, numbers.get("day", 1))
        date += dt.timedelta(days=numbers.get("day_of_year", 1) - 1)
        return str(date) if date.year == year else None
    return None
