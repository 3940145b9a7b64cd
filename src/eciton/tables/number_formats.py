"""The formats of numbers in text. Exports copy this file: standard library only.

`cells` applies these patterns to whole columns with Polars, and the functions below apply them to
one cell, so each pattern must mean the same to Rust's and Python's regular expressions.
"""

import re

PADDING = ' \t\r\n\u00a0\u202f"'
CURRENCY_SYMBOLS = "\u20ac$\u00a3\u00a5\u20b9"
# Full-width characters and the minus sign, with their ASCII forms.
ASCII_FORMS = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,"} | {"\u2212": "-"}
DIGIT_SPACE = r"[\s'\u2019]"  # between groups of digits
# The groups are a sign, a currency symbol, the rest of the number, and a unit.
NUMBER_WITH_UNIT = (
    rf"^([-+(]?)([{CURRENCY_SYMBOLS}]?)\s*([-+]?[0-9.,\s'\u2019]*[0-9](?:[eE][-+]?[0-9]+)?[-)]?)"
    rf"(\s+(?:[^\W\d_]|[\u00b0%])\S*|\s*[%\u2103{CURRENCY_SYMBOLS}]|\u00b0[CF]?|)$"
)
REWRITE_RULES = (
    (r"^\(([0-9.,\s'\u2019]+)\)$", r"-\1"),
    (r"^([0-9.,\s'\u2019]+)-$", r"-\1"),
    ("(?i)^true$", "1"),
    ("(?i)^false$", "0"),
)
SPACE_GROUPED = rf"^[-+]?[0-9]{{1,3}}({DIGIT_SPACE}[0-9]{{3}})+([.,][0-9]*)?$"
GROUP_SEPARATORS = {".": ",", ",": "."}  # by decimal mark
GROUPED = {
    mark: rf"^[-+]?[1-9][0-9]{{0,2}}([{separator}][0-9]{{3}})+([{mark}][0-9]*)?$"
    for mark, separator in GROUP_SEPARATORS.items()
}
# What Polars casts to a float. Python's `float` also takes underscores and other scripts' digits.
PLAIN_NUMBER = r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)"


def split_unit(cell: str) -> tuple[str, str]:
    """Return `cell` without its unit, sign conventions and spaces, and that unit or ""."""
    text, unit = cell.strip(PADDING).translate(str.maketrans(ASCII_FORMS)), ""
    if groups := re.match(NUMBER_WITH_UNIT, text):
        text, unit = groups[1] + groups[3], (groups[2] + groups[4]).strip()
    for pattern, replacement in REWRITE_RULES:
        text = re.sub(pattern, replacement, text)
    return re.sub(DIGIT_SPACE, "", text) if re.match(SPACE_GROUPED, text) else text, unit


def parse_number(text: str, decimal_mark: str) -> float | None:
    """Return the value of `text` from `split_unit`; None if `decimal_mark` does not fit it."""
    separator = GROUP_SEPARATORS[decimal_mark]
    if separator in text and not re.match(GROUPED[decimal_mark], text):
        return None
    text = text.replace(separator, "").replace(decimal_mark, ".")
    return float(text) if re.fullmatch(PLAIN_NUMBER, text) else None
