"""The definition of a result table, and its Markdown form."""

from collections.abc import Iterable
from dataclasses import dataclass
from string import Formatter
from typing import Any

from harness.targets import Rows, Target


@dataclass(frozen=True)
class Table:
    """One published table.

    Attributes:
        name: The stem of its file in `results/`, and its marker in the docs.
        command: The command that measures it.
        label_header: The header above the rows' labels.
        columns: For each header, a `str.format` template over the keys of a row.
        targets: The limits that determine the script's exit status.
        is_transposed: Whether to show each column as a line, which suits a table with one row.
    """

    name: str
    command: str
    label_header: str
    columns: dict[str, str]
    targets: tuple[Target, ...] = ()
    is_transposed: bool = False


class _CellFormatter(Formatter):
    """Shows text unchanged, and a pair of numbers as a range."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list):
            return " to ".join(format(bound, format_spec) for bound in value)
        return value if isinstance(value, str) else format(value, format_spec)


def format_cell(template: str, row: dict[str, Any]) -> str:
    """Fill `template` from `row`. The cell is empty if `row` lacks one of its keys."""
    try:
        return _CellFormatter().vformat(template, (), row)
    except KeyError:
        return ""


def format_table(table: Table, rows: Rows) -> str:
    """Return `rows` as a Markdown table, without the columns that are empty in every row."""
    columns = [[table.label_header, *rows]]
    for header, template in table.columns.items():
        cells = [format_cell(template, row) for row in rows.values()]
        if any(cells):
            columns.append([header, *cells])
    headers, *lines = columns if table.is_transposed else zip(*columns, strict=True)
    separator = "|---" + "|---:" * (len(headers) - 1) + "|"
    return "\n".join([_format_line(headers), separator, *map(_format_line, lines)])


def _format_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
