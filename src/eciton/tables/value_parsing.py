"""What cells mean: numbers however they are written, labels and missing markers."""

from collections.abc import Sequence

import polars as pl

from eciton.errors import InputError
from eciton.tables import number_formats as formats
from eciton.tables.read_options import DecimalMark

_MIN_PARALLEL_ROW_COUNT = 50_000
MISSING_MARKERS = frozenset(
    {"", "-", "--", "---", "\u2013", "\u2014", "?", ".", "na", "n/a", "n.a.", "<na>", "nat"}
    | {"nan", "-nan", "null", "(null)", "\\n", "none", "missing", "err", "error"}
    | {"#n/a", "#value!", "#div/0!", "#num!", "#ref!", "#name?", "#null!"}
    | {"..", "...", "\u2026", ":", "***", "n/e"}  # of statistical offices
    | {"bad", "bad input", "no data", "i/o timeout", "comm fail"}
)


def strip_cells(cells: pl.Series) -> pl.Series:
    """Cells as text without padding, null where blank."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    text = cells.cast(pl.String).str.strip_chars(formats.PADDING)
    return text.set(text == "", None)


def mask_missing_markers(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Cells as text without padding, null where blank or written as a missing marker."""
    markers = [*MISSING_MARKERS, *(word.strip().lower() for word in missing)]
    text = strip_cells(cells)
    return text.set(text.str.to_lowercase().is_in(markers), None)


def mask_sentinels(values: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Float `values` with those listed in `missing` set to null."""
    if not missing:
        return values
    sentinels = pl.Series(missing).str.strip_chars().cast(values.dtype, strict=False)
    return values.set(values.is_in(sentinels.drop_nulls().to_list()), None)


def parse_labels(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Cells as labels, written alike whether they came from a file or from a typed frame."""
    text = mask_missing_markers(cells, missing)
    if missing:
        values = text.cast(pl.Float64, strict=False)
        text = text.set(values.is_not_null() & mask_sentinels(values, missing).is_null(), None)
    text = text.str.replace(r"^(-?\d+)[.,]0$", "${1}").str.normalize("NFC")
    text = text.str.replace_all("\u00a0", " ", literal=True)
    return text.replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})


def split_units(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return `number_formats.split_unit` of each cell, with null in place of no unit."""
    text = text.str.replace_many(formats.ASCII_FORMS)
    sign, currency, rest, unit = text.str.extract_groups(formats.NUMBER_WITH_UNIT).struct.unnest()
    text = (sign + rest).fill_null(text)
    for pattern, replacement in formats.REWRITE_RULES:
        text = text.str.replace(pattern, replacement.replace(r"\1", "${1}"))
    is_spaced = text.str.contains(formats.SPACE_GROUPED)
    text = text.str.replace_all(formats.DIGIT_SPACE, "").zip_with(is_spaced, text)
    return text, strip_cells(currency + unit)


def strip_units(text: pl.Series) -> pl.Series:
    """Text with signs and spaced digits put in the plain form, and without units."""
    return split_units(text)[0]


def find_column_units(units: pl.Series, cell_count: int) -> tuple[str, ...]:
    """Return the most common of `units`, if it is a currency or over half of the cells have it."""
    counts = units.drop_nulls().alias("unit").value_counts().sort("count", "unit")
    return tuple(
        unit
        for unit, count in counts.tail(1).iter_rows()
        if 2 * count > cell_count or unit in formats.CURRENCY_SYMBOLS
    )


def cast_numbers(column: pl.Series) -> pl.Series:
    """Return floats, null where a cell is not a plain number. Cheaper than `Table.numbers`."""
    if column.dtype == pl.String:
        return column.str.strip_chars().cast(pl.Float64, strict=False)
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    return pl.repeat(None, len(column), dtype=pl.Float64, eager=True)


def cast_to_floats(text: pl.Series, mark: DecimalMark) -> pl.Series:
    """Floats, null where the text is anything more than sign, digits, mark and exponent."""
    if mark == ",":
        text = text.str.replace_many({",": ".", ".": ","})
    if len(text) < _MIN_PARALLEL_ROW_COUNT:
        return text.cast(pl.Float64, strict=False)
    # The streaming engine casts one column on all cores.
    query = text.to_frame().lazy().cast(pl.Float64, strict=False)
    return query.collect(engine="streaming").to_series()


def parse_numbers(text: pl.Series, mark: DecimalMark) -> pl.Series:
    """Floats, null where the text is not a number with this decimal mark."""
    group, grouped = formats.GROUP_SEPARATORS[mark], text.str.contains(formats.GROUPED[mark])
    text = text.set(text.str.contains(group, literal=True) & ~grouped, None)
    return cast_to_floats(text.str.replace_all(group, "", literal=True), mark)


def create_ambiguous_decimal_error(cell: str) -> InputError:
    return InputError(
        f"{cell} may have decimals or thousands. "
        "Pass the decimal mark with --decimal . or --decimal ,"
    )


def infer_decimal_mark(text: pl.Series) -> DecimalMark | None:
    """The decimal mark under which more of the text is numbers, if there is one."""
    points, commas = parse_numbers(text, ".").count(), parse_numbers(text, ",").count()
    return None if points == commas else "." if points > commas else ","
