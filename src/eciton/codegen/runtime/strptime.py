"""A `strptime` that ignores the locale. Exports copy this file: standard library only.

It accepts the directives that Polars accepts, because the table reader uses the group formats.
"""

import datetime as dt
import re
from contextlib import suppress
from functools import cache

from eciton.tables.timestamps.column_formats import expand_year
from eciton.tables.timestamps.formats import MONTH_NUMBERS, is_time_of_day

_DIRECTIVE_ALIASES = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "R": "%H:%M", "D": "%m/%d/%y"}
_DIRECTIVE_PATTERNS = {
    **{code: rf" ?(?P<{code}>\d\d?)" for code in "mdyHIMSUVW"},
    **{code: rf" ?(?P<{group}>\d\d?)" for code, group in ("ed", "kH", "lI")},
    **{code: rf"(?P<{code}>\d{{4}})" for code in "YG"},
    **{code: rf"(?P<{code}>\d)" for code in "uw"},
    **dict.fromkeys("bBh", "(?P<B>[a-z]+)"),
    **dict.fromkeys("aAZ", "[a-z]+"),
    **dict.fromkeys("pP", "(?P<p>[ap])m"),
    "j": r"(?P<j>\d{1,3})",
    "f": r"(?P<f>\d+)",
    ".f": r"(?:\.(?P<f>\d+))?",
    "z": r"(?P<z>Z|[+-]\d\d(?::?\d\d)?)",
    "%": "%",
}


def parse_timestamp(text: str, time_format: str) -> dt.datetime | dt.time | None:
    """Return None if `text` does not match `time_format`, or is not a valid date and time."""
    with suppress(KeyError, ValueError, re.error):
        if match := _compile_format(time_format).fullmatch(text):
            fields = {code: field for code, field in match.groupdict().items() if field is not None}
            timestamp = _convert_fields(fields)
            return timestamp.time() if is_time_of_day(time_format) else timestamp
    return None


@cache
def _compile_format(time_format: str) -> re.Pattern[str]:
    def translate_directive(match: re.Match[str]) -> str:
        if match[2] is None:
            return r"\s*" if match[0].isspace() else re.escape(match[0])
        return _DIRECTIVE_PATTERNS[(match[1] or "") + match[2]]

    expanded = re.sub("%(.)", lambda match: _DIRECTIVE_ALIASES.get(match[1], match[0]), time_format)
    pattern = re.sub(r"%[-_0#:]*(\.)?\d?(.)|.", translate_directive, expanded)
    return re.compile(pattern, re.IGNORECASE)


def _convert_fields(fields: dict[str, str]) -> dt.datetime:
    """Parse `fields`, replacing names with numbers, which every locale reads alike."""
    if "B" in fields:
        fields["m"] = str(MONTH_NUMBERS[fields.pop("B").lower()])
    if "y" in fields:
        fields["Y"] = str(expand_year(int(fields.pop("y"))))
    is_afternoon = fields.pop("p", "a").lower() == "p"
    if "I" in fields:
        fields["H"] = str(int(fields.pop("I")) % 12 + 12 * is_afternoon)
    if "f" in fields:
        fields["f"] = fields["f"][:6]
    if "z" in fields:
        fields["z"] = fields["z"].upper().replace("Z", "+00").ljust(5, "0")
    return dt.datetime.strptime(" ".join(fields.values()), " ".join("%" + key for key in fields))
