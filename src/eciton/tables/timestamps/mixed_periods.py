"""Rejects annual rows that are stacked with shorter periods, as statistical offices publish."""

import re
from collections.abc import Sequence
from itertools import pairwise

from eciton.errors import InputError
from eciton.tables import value_parsing
from eciton.tables.table import Table
from eciton.tables.timestamps.formats import YEAR, get_formats, rewrite_text

_END_ROWS = 3


def check_period_length(table: Table, columns: Sequence[str]) -> None:
    """Raise `InputError` if one of `columns` has years at one end and timestamps at the other."""
    for name in columns if table.frame.height >= 2 * _END_ROWS else ():
        column = table.get_cells(name)
        first, last = (
            value_parsing.strip_cells(end).fill_null("").to_list()
            for end in (column.head(_END_ROWS), column.tail(_END_ROWS))
        )
        for years, others in ((first, last), (last, first)):
            if _are_consecutive_years(years) and all(get_formats(rewrite_text(c)) for c in others):
                raise InputError(
                    f"{table.source_name}: {name!r} mixes years such as {years[0]!r} with shorter "
                    f"periods such as {others[0]!r}. Keep the rows of one frequency."
                )


def _are_consecutive_years(texts: Sequence[str]) -> bool:
    return all(re.fullmatch(YEAR, text) for text in texts) and all(
        abs(int(later) - int(earlier)) == 1 for earlier, later in pairwise(texts)
    )
