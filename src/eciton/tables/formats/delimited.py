"""Reads delimited text as people and programs save it. Every cell stays text."""

import csv
import io
from itertools import islice

import charset_normalizer
import polars as pl

from eciton.errors import InputError
from eciton.tables.formats import limits, whitespace, wide_format
from eciton.tables.formats.cell_types import is_horizontal_rule
from eciton.tables.formats.header import TableHeader, find_header
from eciton.tables.formats.hints import NameHints
from eciton.tables.formats.non_data_rows import find_non_data_rows
from eciton.tables.formats.sample import (
    MAX_PREAMBLE_LINES,
    NO_SEPARATOR,
    SEPARATORS,
    TextSample,
    create_sample,
)
from eciton.tables.table import SAMPLE_ROWS, Table, build_column_names, check_column_count

_MAX_SAMPLE_BYTES = 4 * limits.MAX_LINE_BYTES
_EXTRA_COLUMN_COUNT = 2  # read beyond the header's, to catch rows whose cells have shifted


def read_delimited(
    data: bytes,
    source_name: str,
    name: str,
    hints: NameHints,
    separator: str | None = None,
    line_word: str = "line",
) -> Table:
    data = _convert_to_utf8(data, source_name)
    wide_format.check_not_tsf(data, source_name)
    limits.check_line_lengths(data, source_name)
    first_lines = _read_first_lines(data, source_name)
    try:
        sample = create_sample(first_lines, hints, separator)
        check_column_count(sample.width, source_name)
        header = find_header(sample, hints, source_name)
        _check_not_wide(sample, header, hints, source_name)
        limits.check_text_size(data, header.width + _EXTRA_COLUMN_COUNT, source_name)
        body_line = sample.start_lines[header.body_row]
        body = memoryview(data)[len("".join(first_lines[:body_line]).encode()) :]
        lines = _read_lines(body) if sample.separator == whitespace.WHITESPACE else None
        column_count = header.width + _EXTRA_COLUMN_COUNT
        if lines is None:
            frame = _read_body(body, sample.separator, column_count)
        else:
            frame = whitespace.split_lines(lines, header.field_pattern, column_count)
    except csv.Error, pl.exceptions.PolarsError:
        odd = (n for n, line in enumerate(io.BytesIO(data), 1) if line.count(b'"') % 2)
        raise InputError(
            f"{source_name}, line {next(odd, 1)}: a quotation mark is not closed, or a cell is "
            "far too long. Put such a cell in quotes and double the quotes inside it."
        ) from None
    table = Table(source_name, name, frame, separator=sample.separator, line_label=line_word)
    table.warnings = _collect_header_warnings(sample, header, source_name, line_word)
    table.line_numbers = pl.int_range(frame.height, eager=True) + body_line + 1
    _drop_rows(table, find_non_data_rows(frame, sample, header))
    if lines is not None:
        row_lines = lines.gather(table.line_numbers - body_line - 1)
        whitespace.align_short_rows(table, row_lines, header.field_pattern, header.width)
        whitespace.drop_trailing_annotations(table, header.width)
    _name_columns(table, header)
    return table


def _convert_to_utf8(data: bytes, source_name: str) -> bytes:
    if not data.isascii() or b"\0" in data[:1000]:  # else there is no need to copy the file
        data = _decode_text(data, source_name).encode()
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


def _decode_text(data: bytes, source_name: str) -> str:
    # Statistics of prose misjudge a table of numbers. Sampling one character switches them off,
    # so the first encoding that decodes the whole file wins.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], steps=1, chunk_size=1
    ).best()
    if match is None or "\0" in str(match)[:1000]:
        raise limits.create_binary_content_error(source_name)
    return str(match)


def _read_first_lines(data: bytes, source_name: str) -> list[str]:
    """Return enough lines to hold the longest preamble and the start of the table."""
    prefix = data[:_MAX_SAMPLE_BYTES]
    if len(prefix) < len(data):
        prefix = prefix[: prefix.rfind(b"\n") + 1]
    line_count = MAX_PREAMBLE_LINES + SAMPLE_ROWS
    lines = [line.decode() for line in islice(io.BytesIO(prefix), line_count)]
    if not "".join(lines).strip():
        raise InputError(f"{source_name} is empty. It needs a header and rows of data.")
    longest_line = max(lines, key=len)
    check_column_count(1 + max(map(longest_line.count, SEPARATORS)), source_name)
    return lines


def _check_not_wide(
    sample: TextSample, header: TableHeader, hints: NameHints, source_name: str
) -> None:
    names = header.names
    rows = [
        row for row in sample.rows[header.body_row :][:SAMPLE_ROWS] if not is_horizontal_rule(row)
    ]
    # A header of dates or years consists of values, so it passes for the first data row.
    full_rows = [row for row in rows if 2 * len(row) > sample.width]
    are_periods = [*map(wide_format.has_period_names, full_rows[:2])]
    if are_periods == [True, False] and not hints.has_target(names or []):
        names, *rows = full_rows
    wide_format.check_not_wide(names, rows, hints, source_name)


def _read_lines(body: memoryview) -> pl.Series:
    return pl.read_csv(
        b"".join([b"line\n", body]),
        separator=NO_SEPARATOR,
        quote_char=None,
        infer_schema=False,
        truncate_ragged_lines=True,
    ).to_series()


def _read_body(body: memoryview, separator: str, column_count: int) -> pl.DataFrame:
    # Polars takes the width from the first line, so it is given one of the full width.
    numbered = separator.join(map(str, range(column_count)))
    return pl.read_csv(
        b"".join([numbered.encode(), b"\n", body]),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )


def _collect_header_warnings(
    sample: TextSample, header: TableHeader, source_name: str, line: str
) -> list[str]:
    warnings = []
    if title_count := sample.start_lines[header.name_row]:
        warnings.append(f"{source_name}: skipped {title_count} {line}(s) above the table.")
    if header.names is None:
        warnings.append(
            f"{source_name}: found no header, so the columns are column_1, column_2 and so on."
        )
    elif (
        unit_count := sample.start_lines[header.body_row] - sample.start_lines[header.name_row + 1]
    ):
        warnings.append(
            f"{source_name}: skipped {unit_count} {line}(s) of units or annotations below the "
            "header."
        )
    return warnings


def _drop_rows(table: Table, rows: pl.Series) -> None:
    if rows.is_empty() or table.line_numbers is None:
        return
    kept = pl.repeat(True, table.frame.height, eager=True).scatter(rows, False)
    table.warnings.append(
        f"{table.source_name}: skipped {len(rows):,} {table.line_label}(s) without data, "
        f"the first being {table.line_label} {table.line_numbers[rows[0]]}."
    )
    table.frame, table.line_numbers = table.frame.filter(kept), table.line_numbers.filter(kept)


def _name_columns(table: Table, header: TableHeader) -> None:
    """Name the columns, and drop those that only trailing separators made."""
    header_names = header.names or [""] * header.width
    kept = {}
    for i, column in enumerate(table.frame.iter_columns()):
        if i >= header.width or not header_names[i]:
            if not column.count():
                continue
            filled = (column.str.strip_chars() != "").arg_true()
            if filled.is_empty():
                continue
            if i >= header.width:
                raise InputError(
                    f"{table.format_location(filled[0])} has more cells than the {header.width} "
                    "that the table starts with. Quote any cell that contains "
                    f"{table.separator!r}, or name every column in the header."
                )
        kept[column.name] = header_names[i] or f"column_{i + 1}"
    names = build_column_names(kept.values(), table.source_name, table.warnings)
    table.frame = pl.DataFrame(dict(zip(names, map(table.frame.get_column, kept), strict=True)))
