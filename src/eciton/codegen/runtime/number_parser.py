"""Parses the numbers of one column, one by one. Exports copy this file: standard library only."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from eciton.tables.number_formats import GROUP_SEPARATORS, PADDING, parse_number, split_unit

_PLAIN_DIGITS = re.compile(r"-?[0-9.]+")


def read_number(value: Any) -> float:
    """Return `value` as a float, whatever its unit; NaN if it is not a number."""
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)
    text = split_unit(str(value))[0]
    numbers = (parse_number(text, mark) for mark in GROUP_SEPARATORS)
    return next((number for number in numbers if number is not None), math.nan)


class NumberParser:
    """Parses the values of `column` in the number format that `interface` records for it."""

    def __init__(self, column: str, interface: Mapping[str, Any]) -> None:
        self._column, self._missing_markers = column, set(interface["missing"])
        self._has_training_formats = interface["number_formats"] is not None
        number_format = (interface["number_formats"] or {}).get(column, {})
        self._units = number_format.get("units", [])
        self._decimal_mark = number_format.get("decimal_mark") or interface["decimal"]

    def parse_value(self, value: Any) -> tuple[float, str]:
        """Return the number (NaN if it is missing) and a warning message ("" if there is none)."""
        if not isinstance(value, str):
            with suppress(TypeError, ValueError, OverflowError):
                return float(value), ""
        text = str(value).strip(PADDING)
        if text.lower() in self._missing_markers:
            return math.nan, ""
        digits, unit = (text, "") if _PLAIN_DIGITS.fullmatch(text) else split_unit(text)
        candidates = {mark: parse_number(digits, mark) for mark in GROUP_SEPARATORS}
        numbers = {mark: number for mark, number in candidates.items() if number is not None}
        if not numbers or (unit and unit not in (self._units or [unit])):
            in_units = f" in {' or '.join(self._units)}" if any(self._units) else ""
            problem = f"is not a number{in_units}, so it counts as missing"
            return math.nan, f"{text!r} in {self._column!r} {problem}."
        # As in the table reader, an unambiguous value sets the decimal mark for ambiguous ones.
        if len(numbers) == 1:
            (self._decimal_mark,) = numbers
        is_new_unit = not self._units and unit and self._has_training_formats
        self._units = self._units or [unit]  # the first number sets the column's unit
        warning = f"{self._column!r} has the unit {unit!r}, and had none in training."
        return numbers[self._decimal_mark], warning if is_new_unit else ""
