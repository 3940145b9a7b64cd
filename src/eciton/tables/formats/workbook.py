"""Reads one sheet of an xlsx workbook, by way of the text that a spreadsheet would save."""

import csv
import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from itertools import islice
from typing import Any

import polars as pl

from eciton.errors import InputError
from eciton.tables import value_parsing
from eciton.tables.formats.cell_types import is_value
from eciton.tables.formats.delimited import read_delimited
from eciton.tables.formats.hints import NameHints
from eciton.tables.formats.sheet_times import convert_time_columns
from eciton.tables.read_options import DecimalMark, ReadOptions
from eciton.tables.table import Table, normalize_name

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_CELLS = 30_000_000
_MIN_TABLE_ROWS = 3  # fewer rows with values make a cover sheet or a note

SheetRows = Sequence[Sequence[object]]


def read_workbook(
    data: bytes, source_name: str, name: str, read_options: ReadOptions, hints: NameHints
) -> Table:
    import python_calamine as calamine

    try:
        _check_size(data, source_name)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            sheet.name: _read_rows(
                book.get_sheet_by_name(sheet.name, load_merged_cells=True), source_name
            )
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and (
                sheet.visible == calamine.SheetVisibleEnum.Visible
                or _is_requested_sheet(sheet.name, read_options)
            )
        }
    except calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
        raise InputError(
            f"{source_name} is a damaged workbook or another kind of zip archive. "
            "Save the table as CSV or xlsx."
        ) from None
    filled: dict[str, SheetRows] = {title: rows for title, rows in sheets.items() if rows}
    title = _select_sheet(filled, source_name, read_options)
    convert_time_columns(sheets[title], read_options)
    mark = _infer_decimal_mark(sheets[title], source_name, read_options)
    text = io.StringIO()
    lines = ([_format_cell(cell, mark) for cell in row] for row in sheets[title])
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(lines)
    table = read_delimited(
        text.getvalue().encode(), source_name, name, hints, "\t", line_word="row"
    )
    table.decimal_mark = mark
    if len(filled) > 1:
        table.warnings.insert(0, f"{source_name}: read only the sheet {title!r}.")
    return table


def _read_rows(sheet: Any, source_name: str) -> list[list[object]]:
    """Return the cells of `sheet`, with each merged cell's value in all the rows that it spans."""
    rows: list[list[object]] = sheet.to_python(skip_empty_area=False)
    filled_count = 0
    for (first_row, column), (last_row, _) in sheet.merged_cell_ranges:
        spanned_rows = rows[first_row : last_row + 1]
        filled_count += len(spanned_rows)
        if filled_count > MAX_CELLS:
            raise InputError(
                f"{source_name} has more merged cells than the limit of {MAX_CELLS:,}. Unmerge "
                "them, or save the table as CSV."
            )
        if spanned_rows and column < len(spanned_rows[0]):
            for row in spanned_rows[1:]:
                row[column] = spanned_rows[0][column]
    return rows


def _check_size(data: bytes, source_name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{source_name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
                "Save the table as CSV."
            )
        # Reading each part also fails one that is larger than it says.
        area = sum(_count_sheet_cells(archive.read(part)) for part in archive.infolist())
    if area > MAX_CELLS:
        raise InputError(
            f"{source_name} spans {area:,} cells and the limit is {MAX_CELLS:,}. Delete any "
            "isolated cells far from the table, or save it as CSV."
        )


def _count_sheet_cells(part: bytes) -> int:
    """The cells from A1 to a sheet's far corner: all are held in memory, even the empty ones."""
    last = re.compile(rb'<c r="([A-Z]+)(\d+)"').match(
        part, max(0, part.rfind(b"<c ", 0, max(0, part.rfind(b"</c>"))))
    )
    if last is None:
        return 0
    columns = {last[1], *re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>/]*>', part)}
    widest = max(columns, key=lambda letters: (len(letters), letters))
    width = sum((letter - ord("A") + 1) * 26**index for index, letter in enumerate(widest[::-1]))
    return width * int(last[2])


def _is_requested_sheet(title: str, read_options: ReadOptions) -> bool:
    return read_options.sheet is not None and normalize_name(title) == normalize_name(
        read_options.sheet
    )


def _select_sheet(sheets: dict[str, SheetRows], source_name: str, read_options: ReadOptions) -> str:
    """The named sheet, or else the only one that holds a table."""
    if not sheets:
        raise InputError(f"{source_name} is empty. It needs a header and rows of data.")
    if named := [title for title in sheets if _is_requested_sheet(title, read_options)]:
        return named[0]
    tables = [title for title, rows in sheets.items() if _contains_table(rows)] or [*sheets]
    if read_options.sheet is not None and not read_options.resolved:
        problem, tables = f"has no data in a sheet {read_options.sheet!r}", [*sheets]
    elif len(tables) > 1:
        problem = "has tables in several sheets"
    else:
        return tables[0]
    raise InputError(f"{source_name} {problem}. Pass --sheet with one of {repr(tables)[1:-1]}.")


def _contains_table(rows: SheetRows) -> bool:
    with_values = (row for row in rows if any(is_value(_format_cell(cell, ".")) for cell in row))
    return len([*islice(with_values, _MIN_TABLE_ROWS)]) == _MIN_TABLE_ROWS


def _infer_decimal_mark(
    rows: SheetRows, source_name: str, read_options: ReadOptions
) -> DecimalMark:
    """That of the numbers stored as text. Real numbers have none, and are written to match."""
    words = {cell: None for row in rows for cell in row if isinstance(cell, str)}
    text = value_parsing.strip_cells(pl.Series([*words], dtype=pl.String))
    text = value_parsing.strip_units(text.filter(text.str.contains(r"\d[.,]\d")))
    if mark := value_parsing.infer_decimal_mark(text) or read_options.decimal:
        return mark
    is_ambiguous = text.str.contains(",") & value_parsing.parse_numbers(text, ",").is_not_null()
    for example in text.filter(is_ambiguous).head(1):
        raise value_parsing.create_ambiguous_decimal_error(f"{source_name}: the text {example!r}")
    return "."


def _format_cell(cell: object, mark: DecimalMark) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return " ".join(str(cell).splitlines())  # so that lines of the text are rows of the sheet
