"""Finds the rows below the header that hold no data: rules, comments, repeats and footers."""

import re

import polars as pl

from eciton.tables.formats.cell_types import (
    HORIZONTAL_RULE_PATTERN,
    is_comment,
    is_horizontal_rule,
    is_value,
    is_word,
)
from eciton.tables.formats.header import TableHeader
from eciton.tables.formats.sample import TextSample
from eciton.tables.formats.whitespace import WHITESPACE
from eciton.tables.value_parsing import MISSING_MARKERS

MAX_FOOTER_ROWS = 1_000
_COMMENT = r"^\s*#(\s|$)"
_TOTAL = r"^\s*(?i:(grand )?totals?):?\s*$"
_SUMMARY = re.compile(
    r"(?i)((grand )?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|count"
    r"|std?[ .]?(dev)?)\.?"
)
_HORIZONTAL_RULE_CELL = r"^[-=_*~─═\s,;|:+]*$"


def find_non_data_rows(frame: pl.DataFrame, sample: TextSample, header: TableHeader) -> pl.Series:
    """Return the sorted indexes of the rows of `frame` that are not part of the table."""
    is_single_column = (sum(map(bool, header.names or [])) or header.width) == 1
    footer_start = _find_footer_start(frame, sample, is_single_column)
    skipped = _find_skipped_rows(frame.head(footer_start), sample, header, is_single_column)
    return skipped.append(pl.int_range(footer_start, frame.height, eager=True).cast(skipped.dtype))


def _find_skipped_rows(
    frame: pl.DataFrame, sample: TextSample, header: TableHeader, is_single_column: bool
) -> pl.Series:
    """Return the indexes of blank rows, rules, comments, a final total and repeated headers."""
    first, index = pl.col("0"), pl.col("index")
    header_rows = [row for row in sample.rows[: header.body_row] if not is_horizontal_rule(row)]
    annotations = {row[0] for row in header_rows if is_comment(row)}
    repeatable = [
        row
        for row in [*sample.rows[header.name_row : header.body_row][:10], header.names or []]
        if any(map(is_word, row))
    ]
    keys = "|".join(map(pl.escape_regex, {*annotations, *(row[0] for row in repeatable)}))
    pattern = rf"{_COMMENT}|{_TOTAL}|{_HORIZONTAL_RULE_CELL}|^\s*({keys})\s*$"
    suspects = frame.with_row_index("index")
    if not re.search(r"(^|\|)[0-9]", keys):  # a comparison is much faster than the pattern
        suspects = suspects.filter(
            ~first.is_between(pl.lit("0"), pl.lit(":"), "left") | first.is_null()
        )
    suspects = suspects.filter(first.is_null() | first.str.contains(pattern))
    if suspects.is_empty():
        return suspects["index"]
    stripped_first = first.str.strip_chars().fill_null("")
    cells = pl.exclude("index").str.strip_chars().fill_null("")
    text = pl.concat_str(cells, separator=",").str.strip_chars_end(",")
    is_at_end = index - pl.int_range(pl.len()) == frame.height - pl.len()  # only suspects follow
    is_blank = pl.all_horizontal(cells == "")
    is_missing = pl.all_horizontal(cells.is_in(MISSING_MARKERS))
    if is_single_column:  # where a blank line or a missing marker is a missing value
        is_blank &= is_at_end & first.ne_missing("")
    else:
        is_missing &= pl.sum_horizontal(cells != "") > 1
    is_repeat = text.is_in([",".join(row).rstrip(",") for row in repeatable])
    is_total = first.str.contains(_TOTAL)  # several would be a series of that name
    return suspects.filter(
        is_blank
        | (text.str.contains(HORIZONTAL_RULE_PATTERN) & ~is_missing)
        | is_repeat
        | first.str.contains(_COMMENT)
        | stripped_first.is_in([*annotations])
        | (is_at_end & is_total & (is_total.sum() == 1))
    )["index"]


def _find_footer_start(frame: pl.DataFrame, sample: TextSample, is_single_column: bool) -> int:
    """Return the index of the first row of the text below the table, or the row count."""
    footer_start = frame.height
    if not sample.value_columns:
        return footer_start
    has_text = False
    for index in reversed(range(max(1, frame.height - MAX_FOOTER_ROWS), frame.height)):
        row = [(cell or "").strip() for cell in frame.row(index)]
        if is_horizontal_rule(row):
            if has_text:
                footer_start = index
            continue
        if not _is_footer_row(row, sample):
            break
        has_text = True
        # Any other row may be a malformed record, unless a blank row or prose precedes it.
        if _is_free_text_or_summary(row, sample, is_single_column):
            footer_start = index
    return footer_start


def _is_footer_row(row: list[str], sample: TextSample) -> bool:
    if sample.timestamp_column is None:
        if _get_shape(row[0]) == _get_shape(sample.typical_rows[-1][0]):
            return False  # a record whose measurements are blank
        cells = sample.get_value_cells(row)
        if sample.value_columns[0] == 0 and is_word(row[0]):
            return True
        return any(map(is_word, row)) and not any(map(is_value, cells))
    timestamp = sample.get_timestamp_cell(row)
    has_values = any(map(is_value, sample.get_value_cells(row)))
    if is_value(timestamp):
        return len(timestamp) < 5 and any(map(is_word, sample.get_value_cells(row)))  # a footnote
    if has_values:  # a summary such as "Mean", as opposed to a record with a malformed timestamp
        return is_word(timestamp) and re.search(r"\d\d", timestamp) is None
    return any(map(is_word, row))


def _get_shape(cell: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", cell))


def _is_free_text_or_summary(row: list[str], sample: TextSample, is_single_column: bool) -> bool:
    if row[0].count(" ") > 1:
        return True
    if is_single_column:
        return False
    filled_count = sum(map(bool, row))
    if sample.timestamp_column is not None and not any(map(is_value, sample.get_value_cells(row))):
        return True
    if sample.separator == WHITESPACE and filled_count != sample.width:
        return True
    is_label = ":" in row[0] or _SUMMARY.fullmatch(row[0]) is not None
    return bool(row[0]) and (is_label or filled_count == 1 or filled_count > sample.width)
