"""Finds a year followed by finer parts of the date, where the names alone do not identify them.

The columns have no header, or names such as `sale_year` and `sale_month`. Together, their values
must move one way.
"""

from collections.abc import Sequence

import polars as pl

from eciton.tables.table import SAMPLE_ROWS, Table
from eciton.tables.timestamps import column_names as names
from eciton.tables.timestamps.formats import YEAR_RANGE
from eciton.tables.timestamps.row_keys import RowKeys
from eciton.tables.value_parsing import cast_numbers

_MAX_YEAR_INDEX = 10
# Of the moves. Each series of a panel goes back once; a fiscal year does so every 12 months.
_MAX_REVERSAL_FRACTION = 0.03
_RANGES = {
    "year": YEAR_RANGE,
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day_of_year": (1, 366),
    "day": (1, 31),
    "hour": (0, 24),
    "minute": (0, 59),
}
_SEQUENCES = (
    ("year", "month", "day", "hour", "minute"),
    ("year", "week"),
    ("year", "quarter"),
    ("year", "day_of_year", "hour", "minute"),
)
# Without a name or a finer part, only a whole cycle sets these apart from the ids of a panel.
_CYCLE_LENGTHS = {"month": 12, "day_of_year": 365}


def find_adjacent_parts(keys: RowKeys) -> dict[str, str]:
    """Return the columns with their formats, the year first; empty if none."""
    table, columns = keys.table, keys.columns
    for index, name in enumerate(columns[:_MAX_YEAR_INDEX]):
        if not _is_part(table, name, "year"):
            continue
        for sequence in _SEQUENCES:
            chain = _match_sequence(keys, columns[index:], sequence)
            if len(chain) > 2 or (len(chain) == 2 and _is_identified(table, *[*chain.items()][1])):
                return chain
    return {}


def infer_part_formats(table: Table, columns: Sequence[str]) -> list[str]:
    """Return the formats of the `columns` that `find_adjacent_parts` gave; empty for others."""
    for sequence in _SEQUENCES:
        parts = sequence[: len(columns)]
        if len(parts) == len(columns) and all(
            _is_part(table, name, part) for name, part in zip(columns, parts, strict=True)
        ):
            return list(parts)
    return []


def _match_sequence(
    keys: RowKeys, columns: Sequence[str], sequence: Sequence[str]
) -> dict[str, str]:
    """Return the longest start of `columns` that is in order and is needed to identify rows."""
    chain: dict[str, str] = {}
    ordinals = pl.zeros(keys.table.frame.height, eager=True)
    for name, part in zip(columns, sequence, strict=False):
        if not _is_part(keys.table, name, part) or (chain and keys.is_unique([*chain])):
            break
        ordinals = ordinals * 1000 + cast_numbers(keys.table.get_cells(name))
        is_forward = keys.compute_differences(ordinals).values > 0
        reversal_count = min(is_forward.sum(), (~is_forward).sum())
        if chain and reversal_count > _MAX_REVERSAL_FRACTION * len(is_forward):
            break
        chain[name] = part
    return chain if chain and keys.is_unique_or_panel([*chain]) else {}


def _is_part(table: Table, name: str, part: str) -> bool:
    is_unnamed = names.is_positional_name(name) and part not in ("week", "quarter")
    if not (is_unnamed or names.has_part_word(name, part)):
        return False
    column = table.get_cells(name)
    for cells in (column.head(SAMPLE_ROWS), column):
        values = cast_numbers(cells)
        if not (values.is_between(*_RANGES[part]) & (values % 1 == 0)).all(ignore_nulls=False):
            return False
    return True


def _is_identified(table: Table, name: str, part: str) -> bool:
    if not names.is_positional_name(name):
        return True
    return cast_numbers(table.get_cells(name)).n_unique() >= _CYCLE_LENGTHS[part]
