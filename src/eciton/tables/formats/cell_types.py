"""Classifies single cells, so that header, data and footer rows can be told apart."""

import re
from collections.abc import Iterable

from eciton.tables.value_parsing import MISSING_MARKERS

MONTH_PATTERN = (
    r"(?i:(?:(?:jan|febr?)(?:uary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|oct(?:ober)?"
    r"|(?:sept?|nov|dec)(?:ember)?)\.?)"
)
_TIME = r"\d\d?[:.]\d\d[\d:.,]*(?: ?[AP]M)?(?: ?\(?(?:Z|UTC|[A-Z]{1,3}T)\)?)?(?: ?[-+][\d:]+)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{4}[-/]\d\d|\d\d/\d{4}"
    r"|\d{4}[- ]?(?:[MWQ]|KW)\d\d?(?:-\d)?|[QW]\d\d?[- /]?\d{4}|\dQ ?\d{4}"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?[- ]?)?{MONTH_PATTERN}[- ]?(?:\d\d?,? )?\d\d(?:\d\d)?"
    rf"|\d{{4}}[- ]{MONTH_PATTERN}(?:[- ]\d\d?)?"
)
_DATETIME = rf"(?:{_DATE})(?:[T_ ,]+(?:{_TIME}|\d\d))?|\d{{8}}[:T_ ][\d:]{{2,8}}Z?"
_TIMESTAMP = re.compile(
    rf"(?:{_DATETIME})(?: ?(?:[-/\u2013]|to) ?(?:{_DATETIME}|{_TIME}))?(?: \([A-Z/]+\))?",
    re.IGNORECASE,
)
_VALUE = re.compile(
    r"[-+\u2212(€$£]*[.,]?\d[-+\d\s.,:/'eTZQ)%]*([AP]M|UTC)?|-?inf|true|false"
    r"|[-+]?\d[\d.,]* \S{1,5}|(\d\d?[- ])?[a-z]{3,9}[- ](\d\d?, )?\d{4}([ T]\d.*)?",
    re.IGNORECASE,
)
_MAX_TIMESTAMP_LENGTH = 80
_MAX_VALUE_LENGTH = 400
# A row of field separators, or a horizontal rule. Python and Polars both compile this pattern.
HORIZONTAL_RULE_PATTERN = r"^[\s,;|]*$|^[\s,;|:+]*(?:[-=_*~─═]{3}|:--?|--:)[-=_*~─═\s,;|:+]*$"
_HORIZONTAL_RULE = re.compile(HORIZONTAL_RULE_PATTERN)


def is_timestamp(cell: str) -> bool:
    """Return whether `cell` is a date, a period or an interval that cannot be a number."""
    return len(cell) <= _MAX_TIMESTAMP_LENGTH and _TIMESTAMP.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number, a Boolean, a time of day or a timestamp."""
    return len(cell) <= _MAX_VALUE_LENGTH and (bool(_VALUE.fullmatch(cell)) or is_timestamp(cell))


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither a value nor a missing marker."""
    return cell.lower() not in MISSING_MARKERS and not is_value(cell)


def is_horizontal_rule(row: Iterable[str]) -> bool:
    """Return whether `row` is blank, a horizontal rule, or separators of any kind."""
    return _HORIZONTAL_RULE.match(",".join(row)) is not None


def is_comment(row: list[str]) -> bool:
    """Return whether `row` starts with `#`, other than in a spreadsheet error such as `#N/A`."""
    return bool(row) and row[0].startswith("#") and row[0].lower() not in MISSING_MARKERS
