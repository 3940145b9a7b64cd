"""Rejects tables that hold one series per row, which would be misread as one timestamp per row."""

import re
from collections.abc import Sequence
from itertools import pairwise

from eciton.errors import InputError
from eciton.tables.formats.cell_types import MONTH_PATTERN, is_timestamp, is_value, is_word
from eciton.tables.formats.hints import NameHints
from eciton.tables.table import is_timestamp_name, normalize_name
from eciton.tables.timestamps.column_names import PERIOD_NAME, match_name

_MIN_DATE_COLUMNS = 4
_MIN_NUMBERED_COLUMNS = 12
_YEAR = re.compile(r"(?:X|FY ?|YR?|year_?)?(1[89]\d\d|20\d\d)(?: \[YR\d{4}\])?", re.IGNORECASE)
_NUMBERED_NAME = re.compile(r"(\D{0,8})(\d{1,9})")
_TSF_HEADER = re.compile(
    rb"(?im)^@(?:frequency|equallength|missing|horizon|problemname)\b.*\n(?:[@#].*\n|\s)*?@data\b"
    rb"|^@data\s+[a-z]\w*:"
)
_REMEDY = (
    "Reshape it to long format, with one row per series and timestamp (columns unique_id, time and "
    "value)"
)


def check_not_tsf(data: bytes, source_name: str) -> None:
    if b"@data" in data[:20_000] and _TSF_HEADER.search(data[:20_000]):
        raise InputError(f"{source_name} is a tsf file, with one series per line. {_REMEDY}.")


def check_not_wide(
    names: Sequence[str] | None, rows: Sequence[Sequence[str]], hints: NameHints, source_name: str
) -> None:
    """Raise `InputError` if time runs along the columns.

    Args:
        names: The cells of the header row, or None if the table has none.
        rows: The first data rows, as text.
        hints: The columns that the options name.
        origin: The file or frame, for the message.
    """
    finding = _describe_time_columns(names, rows, hints) if rows else None
    if finding is not None:
        raise InputError(
            f"{source_name} is in wide format, with one series per row: {finding}. {_REMEDY}, for "
            "example with pandas.melt, or transpose it. If each row is one time step, give "
            "--time none."
        )


def has_period_names(row: Sequence[str]) -> bool:
    """Return whether most cells of `row` are distinct timestamps or evenly spaced years."""
    filled = [cell for cell in row if cell]
    timestamps = set(filter(is_timestamp, filled))
    years = [int(match[1]) for match in map(_YEAR.fullmatch, filled) if match]
    steps = {later - earlier for earlier, later in pairwise(years)}
    count = max(len(timestamps), len(years) if steps in ({1}, {-1}, {5}, {10}) else 0)
    return count >= _MIN_DATE_COLUMNS and 2 * count >= len(filled)


def _describe_time_columns(
    names: Sequence[str] | None, rows: Sequence[Sequence[str]], hints: NameHints
) -> str | None:
    if hints.is_time_disabled:
        return None
    is_target_absent = bool(hints.targets) and not hints.has_target(names or [])
    first_cells = [row[0] for row in rows if row]
    if names is not None:
        filled = [name for name in names if name]
        span = f"the columns up to {filled[-1]!r}" if filled else ""
        month_count = sum(bool(re.fullmatch(MONTH_PATTERN, name)) for name in names)
        if is_target_absent and month_count >= _MIN_NUMBERED_COLUMNS:
            return "the columns are months"
        has_periods = has_period_names(names)
        if not has_periods and not _has_numbered_names(filled):
            return None
        has_time_column = any(
            is_timestamp(cell)
            or normalize_name(name) == hints.time_name
            or (is_timestamp_name(name) and (is_value(cell) or not has_periods))
            or (has_periods and match_name(PERIOD_NAME, name))
            for name, cell in zip(names, rows[0], strict=False)
        )
        if has_time_column and not (has_periods and is_target_absent):
            return None
        if has_periods:
            return f"{span} are dates"
        unnumbered = [name for name in filled[1:] if not _NUMBERED_NAME.fullmatch(name)]
        is_wide = _are_identifiers(first_cells) and not hints.has_target(unnumbered)
        return f"{span} are time steps" if is_wide else None
    value_count = sum(map(is_value, rows[0]))
    if value_count < max(2 * _MIN_NUMBERED_COLUMNS, len(rows)) or any(
        map(is_timestamp, rows[0][:1])
    ):
        return None
    is_unnamed = is_target_absent and not any(name.startswith("column ") for name in hints.targets)
    if _are_identifiers(first_cells) or (is_unnamed and len(rows) < _MIN_NUMBERED_COLUMNS):
        return f"it has no header, and its first row has {value_count:,} values"
    return None


def _has_numbered_names(names: Sequence[str]) -> bool:
    """Return whether most names form one sequence, such as `d_1`, `d_2` and so on."""
    matches = [match for match in map(_NUMBERED_NAME.fullmatch, names) if match]
    count = 1 + sum(a[1] == b[1] and int(a[2]) + 1 == int(b[2]) for a, b in pairwise(matches))
    return count >= max(_MIN_NUMBERED_COLUMNS, len(matches) - 2) and 3 * count > 2 * len(names)


def _are_identifiers(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and len(set(cells)) == len(cells) and all(map(is_word, cells))
