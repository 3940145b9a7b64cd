"""What the name of a column suggests about time. Its values must confirm each suggestion."""

import re
from functools import lru_cache

from eciton.tables.table import MAX_COLUMNS, normalize_name

_UNITS = {
    "unix_s": "s|secs?|seconds?",
    "unix_ms": "ms|msec|millis|milliseconds?",
    "unix_us": "us|\u03bcs|micros|microseconds?",
    "unix_ns": "ns|nanos|nanoseconds?",
}
_UNIT = "|".join([*_UNITS.values(), "mins?|minutes?|h|hrs?|hours?|d|days?|years?|utc|gmt|local"])
_DATE = "ds|date|datum|fecha|data|dato|yyyymm(dd)?"
_TIME = "time|zeit|uhrzeit|temps|tiempo|tempo|tijd|tid"
_YEAR = "year|yr|yy|yyyy|jahr|an|ann[eé]e|a[nñ]o|anno|jaar|år|rok|fy"
_MONTH = "month|mon|mo|mth|mnth|mm|monat|mois|mes|mês|mese|maand"
_WEEK = "week|wk|ww|kw|cw|woche|semaine|semana|settimana|weeknum"
_QUARTER = "quarter|qtr|q|quartal|trimestre"
_DAY = "day|dy|dd|tag|jour|d[ií]a|giorno|dag"
_PERIOD = "period|p[eé]riode|per[ií]odo"
_PREFIX = "((iso|mmwr|epi|calendar|fiscal|financial|decimal|report(ing)?|obs|ref|trade|trading) ?)?"
_SUFFIX = "( ?(no|nr|num|number|name|id|index|of (the )?(year|month|day)))?"


def _compile_name_pattern(alternatives: str) -> re.Pattern[str]:
    return re.compile(f"{_PREFIX}({alternatives}){_SUFFIX}")


# Keyed by the part of a timestamp that such a column holds.
PART_NAMES = {
    "year": _compile_name_pattern(_YEAR),
    "month": _compile_name_pattern(f"{_MONTH}|m|{_PERIOD}"),
    "quarter": _compile_name_pattern(f"{_QUARTER}|{_PERIOD}"),
    "week": _compile_name_pattern(f"{_WEEK}|w|weekofyear|{_PERIOD}"),
    "day": _compile_name_pattern(f"{_DAY}|d|da|dom|date"),
    "day_of_year": _compile_name_pattern(f"{_DAY}|doy|ddd|dayofyear|yday|jday|julian( day)?"),
    "hour": _compile_name_pattern(
        rf"(hour|hr|hh|h|he|stunde|heure|hora|ora|uur|hhmm(ss)?|hrmn|{_TIME})"
        r"( ?(end(ing)?|begin(ning)?|start(ing)?))?( (?:[a-z]{1,2}[sd]?t|utc|local))?"
    ),
    "period": _compile_name_pattern(
        f"(settlement|delivery|time)? ?({_PERIOD}|interval|slot|block)|sp|half ?hour"
    ),
    "minute": _compile_name_pattern("minutes?|min|mn|mm|mi|minuto"),
    "second": _compile_name_pattern("seconds?|sec|ss|sekunde"),
}
# A column of this name is the time index if its values move one way, even at irregular steps.
TIME_NAME = re.compile(
    rf"((elapsed|unix|epoch|posix|rel(ative)?|sim(ulation)?|test|sample|log) ?)?"
    rf"({_DATE}|{_TIME}|ts|date ?time|time ?stamp|zeitstempel|unix|elapsed)( ?({_UNIT}))?"
    rf"|(t|epoch) ({_UNIT})|time ?(step|idx|index|period)"
)
# These are also measurements (t is a temperature), so their values must have a constant step.
PERIOD_NAME = _compile_name_pattern(
    f"t|epoch|hour|minute|second|doy|(({_YEAR}) ?)?({_MONTH}|{_WEEK}|{_QUARTER})"
    f"|{_YEAR}|{_DAY}|{_PERIOD}"
)
# A name that contains one of these words may hold Unix times or compact dates.
TIME_WORD = re.compile(
    rf"\b({_DATE}|{_TIME}|ts|t|dt|at|unix|epoch|utc|created|updated)\b|time ?stamp|date ?time"
)
# These number the rows or measure a duration, which does not show which way time runs.
COUNTER_NAME = re.compile(
    r"(.* )?(id|idx|index|no|nr|num|number|seq|sequence)|n|i|k|row|record|obs|observation|sample"
    r"|step|tick|frame|cycle|iter|iteration|count(er)?|column 1|unnamed 0|secs?|seconds|minutes"
    r"|hours|days|weeks|months|years|"
)
COUNTDOWN_WORD = re.compile(r"\b(rul|tt[fle]|left|to|until|till|life)\b|remain|countdown")
# These date a record's publication, so any other column of timestamps is the better time index.
PUBLICATION_WORD = re.compile(r"\b(publish(ed)?|updated?|modified|released?|issued?|as of)\b")
YEAR_WORD = re.compile(rf"year|jahr|\b({_YEAR}|season|saison)\b")
WEEK_WORD = re.compile(rf"week|\b({_WEEK})\b|yyyyww")


@lru_cache(maxsize=MAX_COLUMNS)
def normalize_name_words(name: str) -> str:
    """Return the words of `name` in lower case: "Time (s)" gives "time s", "openTs" "open ts"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", normalize_name(spaced)))


def match_name(pattern: re.Pattern[str], name: str) -> bool:
    return pattern.fullmatch(normalize_name_words(name)) is not None


def search_name(pattern: re.Pattern[str], name: str) -> bool:
    return pattern.search(normalize_name_words(name)) is not None


def is_time_name(name: str) -> bool:
    """Whether `name` is that of a time, a period or a part of a timestamp."""
    return any(
        match_name(pattern, name) for pattern in (TIME_NAME, PERIOD_NAME, *PART_NAMES.values())
    )


def has_part_word(name: str, part: str) -> bool:
    """Whether `name`, or a word in it as in "sale_year", names that part of a timestamp."""
    words = [word for word in normalize_name_words(name).split() if len(word) > 1]
    return match_name(PART_NAMES[part], name) or any(map(PART_NAMES[part].fullmatch, words))


def is_positional_name(name: str) -> bool:
    """Whether `name` is that of one of the first columns of a table without a header."""
    return re.fullmatch(r"column_1?\d", name) is not None


def is_time_or_counter_name(name: str) -> bool:
    """Whether any pattern for a time or a row counter applies to `name`."""
    has_word = search_name(TIME_WORD, name) or search_name(YEAR_WORD, name)
    has_word = has_word or has_part_word(name, "hour") or is_positional_name(name)
    return has_word or is_time_name(name) or match_name(COUNTER_NAME, name)


def get_named_unit(name: str) -> str | None:
    """Return the Unix format whose unit ends `name`, as in "time_ms", if one does."""
    last_word = normalize_name_words(name).rpartition(" ")[2]
    return next((unit for unit, words in _UNITS.items() if re.fullmatch(words, last_word)), None)
