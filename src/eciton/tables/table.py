"""One file or frame as named columns, with the locations that messages refer to."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eciton.errors import InputError, find_closest_match
from eciton.tables import value_parsing
from eciton.tables.number_formats import GROUP_SEPARATORS, NUMBER_WITH_UNIT
from eciton.tables.read_options import DecimalMark, NumberFormat, ReadOptions

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 100
_FORMAT_SAMPLE_CELLS = 20_000
_TIMESTAMP_NAME_PATTERN = re.compile(r"ds|time|date|date ?time|time ?stamp")


def normalize_name(name: str) -> str:
    """A column name without the differences that users do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def is_timestamp_name(name: str) -> bool:
    return _TIMESTAMP_NAME_PATTERN.fullmatch(normalize_name(name)) is not None


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """The names with each repeat numbered: a, a (2), a (3)."""
    unique: dict[str, None] = {}
    uses: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in unique:
            uses[name] += 1
            candidate = f"{name} ({uses[name] + 1})"
        unique[candidate] = None
    return list(unique)


def build_column_names(
    header: Iterable[object], source_name: str, warnings: list[str]
) -> list[str]:
    """Usable names for a header's cells, which may be padded, empty or repeated."""
    header_names = [
        " ".join(str(cell).split()) or f"column_{i}" for i, cell in enumerate(header, 1)
    ]
    check_column_count(len(header_names), source_name)
    names = deduplicate_names(header_names)
    if renamed := [name for name, old in zip(names, header_names, strict=True) if name != old]:
        warnings.append(
            f"{source_name}: repeated column names were numbered, as in {renamed[0]!r}."
        )
    return names


def check_column_count(columns: int, source_name: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source_name} has {columns:,} columns and the limit is {MAX_COLUMNS:,}. "
            "Use one row for each timestamp and one column for each measurement."
        )


@dataclass
class Table:
    source_name: str
    default_series_name: str
    frame: pl.DataFrame
    warnings: list[str] = field(default_factory=list)
    line_numbers: pl.Series | None = (
        None  # of a text file: each row's line, were no cell multi-line
    )
    separator: str | None = None
    line_label: str = "line"  # a sheet's lines are called rows
    # By column, for those parsed so far that are not plain numbers.
    number_formats: dict[str, NumberFormat] = field(default_factory=dict)
    _fully_parsed: set[str] = field(default_factory=set)  # columns with no unreadable cell
    _cached_numbers: dict[tuple[str, tuple[str, ...]], pl.Series] = field(default_factory=dict)

    def format_location(self, row: int) -> str:
        if self.line_numbers is None:
            return f"{self.source_name}, row {row + 1}"
        line_number = self.line_numbers[row] + self._line_break_counts.head(row).sum()
        return f"{self.source_name}, {self.line_label} {line_number}"

    def filter_rows(self, is_kept: NDArray[np.bool_]) -> Table:
        """Return a table of the rows where `is_kept`, which messages locate as before."""
        lines, line_word = pl.int_range(1, self.frame.height + 1, eager=True), "row"
        if self.line_numbers is not None:
            lines, line_word = (
                self.line_numbers + self._line_break_counts.cum_sum() - self._line_break_counts,
                self.line_label,
            )
        lines = lines.filter(is_kept)
        table = replace(
            self,
            frame=self.frame.filter(is_kept),
            line_numbers=lines,
            line_label=line_word,
            number_formats={},
            _fully_parsed=set(),
            _cached_numbers={},
        )
        table.decimal_mark, table._line_break_counts = self.decimal_mark, lines * 0
        return table

    def find_column_name(self, column: str) -> str | None:
        """Return this table's name for `column`, if it has it."""
        if column in self._column_names:
            return column
        # The reader drops the comment sign of a commented header.
        return self._columns_by_normalized_name.get(
            normalize_name(column)
        ) or self._columns_by_normalized_name.get(normalize_name(column.lstrip("#")))

    def resolve_column_name(self, column: str) -> str:
        if (name := self.find_column_name(column)) is not None:
            return name
        raise InputError(
            f"{self.source_name} has no column {column!r}. "
            f"The nearest name is {find_closest_match(column, self.frame.columns)!r}."
            + "".join(f" {warning}" for warning in self.warnings)
        )

    def get_cells(self, column: str) -> pl.Series:
        return self.frame.get_column(self.resolve_column_name(column))

    def parse_numbers(
        self, column: str, read_options: ReadOptions, is_cached: bool = False
    ) -> pl.Series:
        """Floats, null where the cell is missing or not a number.

        `is_cached` keeps the result for later calls, which is worth its memory for a target.
        """
        raw = self.get_cells(column)
        if (cache_key := (raw.name, read_options.missing)) in self._cached_numbers:
            return self._cached_numbers[cache_key]
        if raw.dtype.is_float():  # a float32 sentinel equals its text only as float32
            values = raw
        elif raw.dtype.is_numeric() or raw.dtype == pl.Boolean:
            values = raw.cast(pl.Float64)
        else:
            values = self._parse_text_numbers(raw, read_options)
        if values.null_count() == raw.null_count():
            self._fully_parsed.add(raw.name)
        values = value_parsing.mask_sentinels(values, read_options.missing).cast(pl.Float64)
        if is_cached:
            self._cached_numbers[cache_key] = values
        return values

    def find_number_formats(self, read_options: ReadOptions) -> dict[str, NumberFormat]:
        """Return, by normalized name, the formats of columns that are not plain numbers."""
        text = self.frame.select(pl.selectors.string())
        if not text.width:
            return {}
        sample_size = max(_FORMAT_SAMPLE_CELLS // text.width, SAMPLE_ROWS)
        sample = text.gather_every(max(text.height // sample_size, 1))
        cell = pl.concat(sample.get_columns()).str.strip_chars()
        is_plain = cell.str.contains(
            rf"^[-+\d{self.decimal_mark or read_options.decimal or '.'}eE]*$"
        )
        is_special = (~is_plain & cell.str.contains(NUMBER_WITH_UNIT)).arg_true()
        for index in (is_special // sample.height).unique():
            with suppress(InputError):  # an ambiguous column is an error only once it is used
                self.parse_numbers(text.columns[index], read_options)
        return {normalize_name(name): entry for name, entry in sorted(self.number_formats.items())}

    def find_unparsable_cells(self, column: str, read_options: ReadOptions) -> pl.Series:
        raw = self.get_cells(column)
        if raw.name in self._fully_parsed:
            return pl.repeat(False, len(raw), eager=True)
        unread = self.parse_numbers(
            column, read_options.model_copy(update={"missing": ()})
        ).is_null()
        suspects = unread.arg_true()
        return unread.scatter(
            suspects,
            value_parsing.mask_missing_markers(raw[suspects], read_options.missing).is_not_null(),
        )

    @cached_property
    def decimal_mark(self) -> DecimalMark | None:
        """The mark that the first rows show, all columns taken together."""
        text = self.frame.head(SAMPLE_ROWS).select(pl.selectors.string())
        if not text.width:
            return None
        sample = value_parsing.strip_cells(pl.concat(text.get_columns()).unique())
        return value_parsing.infer_decimal_mark(sample) or value_parsing.infer_decimal_mark(
            value_parsing.strip_units(sample)
        )

    def _parse_text_numbers(self, raw: pl.Series, read_options: ReadOptions) -> pl.Series:
        raw = raw if raw.dtype == pl.String else value_parsing.strip_cells(raw)
        trained = (read_options.number_formats or {}).get(normalize_name(raw.name), NumberFormat())
        default_mark = trained.decimal_mark or read_options.decimal
        # Semicolons come from locales where 1.234 may be a thousand and more.
        is_ambiguous = self.separator == ";" or (
            default_mark == "," and (self.separator != "," or trained.has_grouping)
        )
        table_mark = self.decimal_mark or (None if is_ambiguous else ".")
        if table_mark is not None:
            values = value_parsing.cast_to_floats(raw, table_mark)
            if values.null_count() == raw.null_count():
                return values
            others = value_parsing.mask_missing_markers(
                raw.filter(values.is_null()).unique(), read_options.missing
            )
            if not others.str.contains(r"(?i)\d|true|false").any():
                return values
        text, cell_units = value_parsing.split_units(
            value_parsing.mask_missing_markers(raw, read_options.missing)
        )
        units = trained.units or value_parsing.find_column_units(cell_units, text.count())
        text = text.set(cell_units.is_not_null() & ~cell_units.is_in(units), None)
        mark = value_parsing.infer_decimal_mark(text) or self.decimal_mark
        if mark is None and not text.str.contains(",").any():
            mark = table_mark
        mark = mark or default_mark
        values = value_parsing.parse_numbers(text, mark or ".")
        if mark is None:
            for row in (values != value_parsing.parse_numbers(text, ",")).arg_true().head(1):
                raise value_parsing.create_ambiguous_decimal_error(
                    f"{self.format_location(row)}: {raw[row]!r} in column {raw.name!r}"
                )
        number_text = text.filter(values.is_not_null())
        self.number_formats[raw.name] = NumberFormat(
            decimal_mark=mark if number_text.str.contains("[.,]").any() else None,
            has_grouping=number_text.str.contains(
                GROUP_SEPARATORS[mark or "."], literal=True
            ).any(),
            units=units if cell_units.is_in(units).any() else (),
        )
        return values

    @cached_property
    def _line_break_counts(self) -> pl.Series:
        """[rows] Line breaks inside the cells."""
        breaks = pl.all().str.count_matches("\n", literal=True)
        return self.frame.select(pl.sum_horizontal(breaks)).to_series()

    @cached_property
    def _column_names(self) -> frozenset[str]:
        return frozenset(self.frame.columns)

    @cached_property
    def _columns_by_normalized_name(self) -> dict[str, str]:
        return {normalize_name(name): name for name in reversed(self.frame.columns)}
