"""Maps the text of a timestamp to a format. Exports copy this file: standard library only.

The table reader runs these patterns in Polars and the predictor runs them in `re`, so they use
only the syntax that both accept: no lookaround, and `${1}` for a group in a replacement.
"""

import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import Literal, get_args

DateOrder = Literal["dmy", "mdy", "ymd"]
Rewrite = tuple[str, str]  # a pattern and its replacement

DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
MAX_TWO_DIGIT_YEAR = 2045
WEEK_FORMAT = "%G-W%V"
ZONE = r"\s?(?:Z|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?|UTC|GMT)"
YEAR = r"(?:1[6-9]|2[01])\d\d"
YEAR_RANGE = (1600, 2200)
MONTH = r"(?:0[1-9]|1[0-2])"
DAY_OF_MONTH = r"(?:0[1-9]|[12]\d|3[01])"
# The following midnight. The readers parse it as 00:00 and add one day.
END_OF_DAY: Rewrite = (r"(^|[T_ ,])24(:00(?::00(?:\.0+)?)?(?:$|[^:.\d]))", "${1}00${2}")

# `calendar.month_name` and `calendar.day_name` depend on the process's locale.
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
MONTH_NUMBERS = {
    word: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for word in (name, name[:3])
}
_WORD_SHAPES = dict.fromkeys(MONTH_NUMBERS, "B") | {
    word: "A" for name in _DAY_NAMES.split() for word in (name, name[:3])
}

_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[AaPp][Mm])?"
_ISO_DATE = r"(\d{8}|\d{4}-\d\d-\d\d)"
_INTERVAL_SEPARATOR = r"(?:\s+(?:-|to)\s+|\s*\u2013\s*)"
_ZONE_NAME = r"(?:\s\(?[A-Z]{3,4}(?:/[A-Z]{3,4})?\)?)?"
_WEEK_PREFIX = r"(?:w|wk|week|cw|kw) ?"
_PERIOD_MONTHS = {"q1": 1, "q2": 4, "q3": 7, "q4": 10, "[hs]1": 1, "[hs]2": 7}

# Applied in order, they turn formats that one cell identifies into those of `get_formats`.
REWRITES: tuple[Rewrite, ...] = (
    (r"^(\d{6,14})\.0+$", "${1}"),
    (r"(:\d\d:\d\d),(\d)", "${1}.${2}"),
    (r"(?i)\bsept\b", "Sep"),
    # Intervals, as their start. An offset that only the end has applies to both.
    (rf"^(.*{_TIME}){_INTERVAL_SEPARATOR}.*{_TIME}({ZONE})$", "${1}${2}"),
    (rf"^(.*{_TIME}(?:{ZONE})?){_ZONE_NAME}(?:{_INTERVAL_SEPARATOR}|/).*{_TIME}.*$", "${1}"),
    (rf"^([^:]{{5,}}\d){_INTERVAL_SEPARATOR}[^:]{{5,}}\d$", "${1}"),
    (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", "${1}"),
    # 01MAR2024 and 01MAR2024:13:05:00
    (r"^(\d\d?)([A-Za-z]{3})(\d{4}|\d\d)(?::(\d\d:.*))?$", "${1}-${2}-${3} ${4}"),
    (r" $", ""),
    # Chinese, Japanese and Korean dates
    (r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]", "${1}-${2}-${3}"),
    (r"^(\d{4})[年년] ?(\d\d?)[月월]$", "${1}-${2}"),
    (r"^(\d{8})(\d\d:\d\d)$", "${1} ${2}"),
    # Times without colons
    (r"^(\S{8,10}[T_ ]+\d\d?)[.-](\d\d)[.-](\d\d)", "${1}:${2}:${3}"),
    (r"^(\S{8,10}[T_ ]+\d\d?)\.(\d\d)$", "${1}:${2}"),
    (rf"^{_ISO_DATE}[T_: -](\d\d)(\d\d)(\d\d(?:\.\d+)?(?:{ZONE})?)$", "${1} ${2}:${3}:${4}"),
    (rf"^{_ISO_DATE}[T_: -](\d\d)(\d\d(?:{ZONE})?)$", "${1} ${2}:${3}"),
    (rf"^{_ISO_DATE}[T ](\d\d)({ZONE})?$", "${1} ${2}:00${3}"),
    # Weeks, months, quarters, half-years and years, as their start
    (rf"(?i)^({YEAR})[-/ ]?{_WEEK_PREFIX}(\d\d?)$", "${1}-W${2}"),
    (rf"(?i)^{_WEEK_PREFIX}(\d\d?)[-/, ]+({YEAR})$", "${2}-W${1}"),
    (rf"(?i)^({YEAR})[- ]?m(\d\d?)$", "${1}-${2}"),
    (rf"^({YEAR})([A-Za-z]{{3}})$", "${1} ${2}"),
    (r"(?i)^([1-4])q([-/ ]?\d+)$", "Q${1}${2}"),
    (r"(?i)^(q[1-4])[-/ ']+([0-3]\d|4[0-5])$", "20${2}${1}"),
    (r"(?i)^(q[1-4])[-/ ']+(\d\d)$", "19${2}${1}"),
    (r"(?i)^([qhs][1-4])[-/ ]?(\d{4})$", "${2}${1}"),
    *(
        (rf"(?i)^({YEAR})[-/:. ]?{period}$", f"${{1}}-{month:02}")
        for period, month in _PERIOD_MONTHS.items()
    ),
    (rf"(?i)^(?:fy|cy|yr) ?({YEAR})(?:[-/]\d\d(?:\d\d)?)?$", "${1}-01"),
)

_TIMESTAMP_PATTERN = re.compile(
    r"(?P<date>.*?)(?:(?P<gap>^|[T_ ,]+)\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d+)?)?"
    rf"(?P<half>\s?[AaPp][Mm])?(?P<zone>{ZONE})?)?"
)
_FIXED_FORMATS = {
    re.compile(YEAR + MONTH): "%Y%m",
    re.compile(YEAR + MONTH + DAY_OF_MONTH): "%Y%m%d",
    re.compile(YEAR + MONTH + DAY_OF_MONTH + r"\d{4}"): "%Y%m%d%H%M",
    re.compile(YEAR + MONTH + DAY_OF_MONTH + r"\d{6}"): "%Y%m%d%H%M%S",
    re.compile(rf"{YEAR}-W\d\d?"): WEEK_FORMAT,
    re.compile(rf"{YEAR}-W\d\d-\d"): "%G-W%V-%u",
    re.compile(rf"{YEAR}-D\d{{3}}"): "%Y-D%j",
}
# By shape (Y four digits, n one or two, B a month's name): the fields, or those of each order.
_FIELDS: dict[str, str | dict[DateOrder, str]] = {
    "": "", "Ynn": "Ymd", "Yn": "Ym", "nY": "mY", "YBn": "YBd", "YB": "YB",
    "nBY": "dBY", "BnY": "BdY", "nBn": "dBy", "Bnn": "Bdy", "BY": "BY", "Bn": "By",
    "nnY": {"dmy": "dmY", "mdy": "mdY"},
    "nnn": {"dmy": "dmy", "mdy": "mdy", "ymd": "ymd"},
}  # fmt: skip
MAX_TIMESTAMP_LENGTH = 100


def rewrite_text(text: str, rewrites: Iterable[Rewrite] = REWRITES) -> str:
    """Apply `rewrites` in order to one cell."""
    for pattern, replacement in rewrites if len(text) <= MAX_TIMESTAMP_LENGTH else ():
        if match := re.search(pattern, text):
            expanded = match.expand(re.sub(r"\$\{(\d)\}", r"\\g<\1>", replacement))
            text = text[: match.start()] + expanded + text[match.end() :]
    return text


def get_formats(example: str) -> dict[DateOrder, str]:
    """Return the format of `example` under each order it allows; empty if it is no timestamp."""
    match = (
        _TIMESTAMP_PATTERN.fullmatch(example) if 0 < len(example) <= MAX_TIMESTAMP_LENGTH else None
    )
    if match is None:
        return {}
    time = ""
    if match["gap"] is not None:
        time = match["gap"] + ("%I:%M" if match["half"] else "%H:%M")
        time += ":%S%.f" if match["seconds"] else ""
        time += re.sub(r"\w+", "%p", match["half"] or "")
        time += re.sub(r"Z|[+-].*", "%#z", match["zone"] or "")
    return {order: date + time for order, date in _get_date_formats(match["date"]).items()}


def is_time_of_day(time_format: str) -> bool:
    return time_format.startswith(("%H", "%I")) and not re.search("%[yYF]", time_format)


def _get_date_formats(date: str) -> dict[DateOrder, str]:
    for pattern, fixed_format in _FIXED_FORMATS.items():
        if pattern.fullmatch(date):
            return dict.fromkeys(DATE_ORDERS, fixed_format)
    pieces = re.split(r"(\d+|[^\W\d_]+)", date)
    gaps, tokens = pieces[::2], pieces[1::2]
    shape = "".join(
        {1: "n", 2: "n", 4: "Y"}.get(len(token), "?")
        if token.isdigit()
        else _WORD_SHAPES.get(token.lower(), "?")
        for token in tokens
    )
    weekday = "A" if shape.startswith("A") and len(shape) > 1 else ""
    fields = _FIELDS.get(shape.removeprefix(weekday))
    marks = "".join(gaps)
    if fields is None or gaps[0] or not all(gaps[1:-1]) or marks.strip("-/., "):
        return {}
    if shape == "nnn" and len(tokens[-1]) < 2:
        return {}  # 1.2.3 is a version
    if shape and not set(shape) & {"A", "B"} and not re.fullmatch(r"[-/]+|\.{2,3}", marks):
        return {}  # 1949.01 and 1 234,5 are numbers
    if isinstance(fields, str):
        fields = dict.fromkeys(DATE_ORDERS, fields)
    elif "." in marks:
        fields = {"dmy": fields["dmy"]}  # nobody writes the month first with dots
    return {
        order: "".join(
            gap + (code and f"%{code}")
            for gap, code in zip_longest(gaps, weekday + codes, fillvalue="")
        )
        for order, codes in fields.items()
    }
