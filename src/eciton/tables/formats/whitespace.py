"""Splits lines whose columns are separated by runs of spaces."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from eciton.errors import InputError
from eciton.tables.formats.cell_types import MONTH_PATTERN
from eciton.tables.table import SAMPLE_ROWS, Table

WHITESPACE = " "
_TIME = r"\d\d?:\d\d\S*(?: [AaPp][Mm]\b)?(?: (?:UTC|GMT)\b)?"
_DATE = (
    r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}|\d{8}\b"
    rf"|\d\d? {MONTH_PATTERN} \d{{4}}|{MONTH_PATTERN} (?:\d\d?,? )?\d{{4}}"
)
# Python and Polars both compile these patterns. The second keeps a date with its time of day.
FIELD_PATTERN = rf'"[^"]*"|{_TIME}|\S+'
JOINED_FIELD_PATTERN = (
    rf"(?:{_DATE})(?:\s+(?:{_TIME}|\d\d\.\d\d\.\d\d)|(?:\s|$))|Q\d \d{{4}}|\d{{4}} Q\d"
    rf"|{FIELD_PATTERN}"
)
_PADDING = ' \t"'
_NAME_WITH_UNIT = r'"[^"]*"|\S+(?: ?(?:\([^()]*\)|\[[^\[\]]*\]))?(?!\S)'

type Span = tuple[int, int]


def split_fields(line: str, pattern: str = FIELD_PATTERN) -> list[str]:
    return [field.strip(_PADDING) for field in re.findall(pattern, line.rstrip())]


def generate_name_splits(line: str, data_line: str) -> Iterator[list[str]]:
    """Yield the ways to split the header `line` into names, the most likely first."""
    names = split_fields(line)
    yield split_fields(line, _NAME_WITH_UNIT)
    yield names
    yield re.split(r"\s{2,}|\t", line.strip())
    # R and pandas write no name above the row labels.
    label_end = re.match(r"\s*\S*", data_line)
    is_indented = label_end is not None and line[: label_end.end()].isspace()
    if is_indented or (line.startswith('"') and data_line.startswith('"')):
        yield ["", *names]


def split_lines(lines: pl.Series, pattern: str, column_count: int) -> pl.DataFrame:
    """Return the first `column_count` fields of each line, in columns "0", "1" and so on."""
    fields = lines.str.extract_all(pattern).alias("fields").to_frame()
    return fields.select(
        pl.col("fields").list.get(index, null_on_oob=True).str.strip_chars(_PADDING).alias(name)
        for index, name in enumerate(map(str, range(column_count)))
    )


def align_short_rows(table: Table, lines: pl.Series, pattern: str, width: int) -> None:
    """Move the fields of rows with fewer than `width` fields to their columns.

    A blank cell leaves no field, so the later fields would shift to the left. `lines` has the
    text of each row of `table`.
    """
    is_short = table.frame[str(width - 1)].is_null()
    if not is_short.any():
        return
    full_lines = lines.filter(~is_short).head(SAMPLE_ROWS).to_list()
    spans = _find_column_spans(full_lines, pattern)
    is_padded = any(line.startswith(" ") or "  " in line for line in full_lines)
    indexes = is_short.arg_true()
    rows = []
    for index, line in zip(indexes, lines.filter(is_short), strict=True):
        row = None if is_padded else _split_at_single_spaces(line, pattern, width)
        row = row or _split_at_spans(line, pattern, spans)
        if row is None:
            raise InputError(
                f"{table.format_location(index)} has {len(split_fields(line, pattern))} "
                f"space-separated cells where the table has {width}, and their positions do not "
                "show which are blank. Write NA in blank cells, or save the table as CSV."
            )
        rows.append(row)
    table.frame = table.frame.with_columns(
        column.scatter(indexes, pl.Series([row[index] or None for row in rows], dtype=pl.String))
        for index, column in enumerate(table.frame.get_columns()[:width])
    )


def drop_trailing_annotations(table: Table, width: int) -> None:
    """Drop words such as `Provisional` that follow a number in the last of `width` columns."""
    last, surplus = pl.col(str(width - 1)), pl.col(str(width))
    has_remark = last.str.contains(r"^[-+.]*\d|^-+$") & surplus.str.contains(r"^[(#*]*\p{L}{4}")
    indexes = table.frame.select(has_remark.arg_true()).to_series()
    if len(indexes):
        table.warnings.append(
            f"Ignored a remark at the end of {len(indexes):,} row(s); the first is "
            f"{table.format_location(indexes[0])}."
        )
        surplus_names = table.frame.columns[width:]
        table.frame = table.frame.with_columns(
            pl.when(~has_remark.fill_null(False)).then(name).alias(name) for name in surplus_names
        )


def _find_spans(line: str, pattern: str) -> list[Span]:
    return [
        (field.start(), field.start() + len(field[0].rstrip()))
        for field in re.finditer(pattern, line)
    ]


def _find_column_spans(lines: Sequence[str], pattern: str) -> list[Span]:
    """Return the start and end offset that all fields of a column share; -1 where they vary."""
    spans = []
    for column in zip(*(_find_spans(line, pattern) for line in lines), strict=False):
        starts, ends = map(set, zip(*column, strict=True))
        spans.append((min(starts) if len(starts) == 1 else -1, min(ends) if len(ends) == 1 else -1))
    return [] if (-1, -1) in spans else spans


def _split_at_single_spaces(line: str, pattern: str, width: int) -> list[str] | None:
    """Split `line` with each space as one separator, if that gives `width` cells."""
    row: list[str] = []
    previous_end = -1
    for start, end in _find_spans(line, pattern):
        row += [""] * (start - previous_end - 1) + [line[start:end].strip(_PADDING)]
        previous_end = end
    row += [""] * (len(line) - previous_end)
    return row if len(row) == width else None


def _split_at_spans(line: str, pattern: str, spans: list[Span]) -> list[str] | None:
    """Assign each field of `line` to the column that it is left- or right-aligned with."""
    row = [""] * len(spans)
    columns = enumerate(spans)
    for start, end in _find_spans(line, pattern):
        index = next((i for i, span in columns if start == span[0] or end == span[1]), None)
        if index is None:
            return None
        row[index] = line[start:end].strip(_PADDING)
    return row or None
