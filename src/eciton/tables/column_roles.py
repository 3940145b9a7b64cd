"""The roles of columns: those that the user declares, and those that a name suggests."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from eciton.tables.table import normalize_name

_CALENDAR_WORD = re.compile(
    r"(iso)?(year|yr|quarter|qtr|season|month|week|wk|weekday|weekend|day|dow|doy|woy|hour|hr|minute)"
    r"(of[a-z]+|name|num|number)?|shift|holiday|daypart"
)
_KEY_WORD = re.compile(
    r"(id|key|tag|name|series|entity|sensor|device|meter|machine|engine|unit|asset|channel|point"
    r"|variable|var|metric|parameter|measure|measurement|field|signal|indicator|element|attribute"
    r"|station|stn|site|location|region|country|city|county|zone|area|room|store|shop|branch|item"
    r"|sku|product|symbol|ticker|record|run|trial|experiment|subject|file|plant|turbine|host)"
    r"(id|name|code|no|nr|number)?"
)
# Under these, numbers are measured values, as in "set point" and "signal", and only text is a key.
_QUANTITY_WORD = re.compile(r"point|variable|var|metric|parameter|measure(ment)?|signal|indicator")


class ColumnRoles(NamedTuple):
    targets: Sequence[str] = ()
    future_covariates: Sequence[str] = ()  # their future values are not measurements
    inputs: Sequence[str] = ()  # as far as the user named them
    requires_all_targets: bool = False  # or else one target with values keeps a series


def is_calendar_name(name: str) -> bool:
    """Return whether `name` suggests a value that follows from the date, such as the weekday."""
    return any(map(_CALENDAR_WORD.fullmatch, _split_words(name)))


def is_key_name(name: str, is_text: bool) -> bool:
    """Return whether `name` suggests that its column, of text or numbers, identifies a series."""
    word = "".join(_split_words(name)[-1:])
    if is_text:  # a numeric "units" or "items" is a count
        is_key = any(map(_KEY_WORD.fullmatch, (word, word.removesuffix("s"))))
    else:
        is_key = bool(_KEY_WORD.fullmatch(word)) and not _QUANTITY_WORD.fullmatch(word)
    return is_key and not is_calendar_name(name)


def _split_words(name: str) -> list[str]:
    return re.findall("[a-z]+", normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))
