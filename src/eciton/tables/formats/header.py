"""Finds the column names and the first data row in a sample of a text file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from eciton.errors import InputError
from eciton.tables.formats import whitespace
from eciton.tables.formats.cell_types import (
    is_comment,
    is_horizontal_rule,
    is_timestamp,
    is_value,
    is_word,
)
from eciton.tables.formats.hints import NameHints
from eciton.tables.formats.sample import TextSample
from eciton.tables.table import deduplicate_names, is_timestamp_name, normalize_name

_MAX_HEADER_ROWS = 6
_COMMENT_PREFIX = re.compile(r"^\s*#+")
_TIME_OF_DAY_NAME = re.compile(r"(?i)\b(time|hour|hh|utc|zeit|uhrzeit|heure|hora)")
_UNIT = re.compile(
    r"[\[(].*[\])]|%.{0,3}|°.?|\S{1,4}/\S{1,4}|(?i:units?|deg ?[cf]?|yyyy.*|hh:mm.*|rpm|ppm|psi)"
    r"|[mkMh]?(W|Wh|V|A|Pa|Hz|bar|Nm)|kg|mm|cm|ms|sec|min|[CFKms]|UTC"
)


@dataclass(frozen=True)
class TableHeader:
    names: list[str] | None  # None when the file starts with data
    width: int
    name_row: int  # the index of the row with the names, or else of the first data row
    body_row: int  # the index of the first data row
    field_pattern: str = whitespace.FIELD_PATTERN  # for space-separated columns


@dataclass(frozen=True)
class _HeaderCandidate:
    """A row that may hold the column names."""

    index: int
    names: list[str]
    field_pattern: str = whitespace.FIELD_PATTERN


def find_header(sample: TextSample, hints: NameHints, source_name: str) -> TableHeader:
    rows = sample.rows
    if not sample.value_columns:
        index = max(
            range(len(rows)),
            key=lambda i: _count_nonempty_cells(rows[i]) * (not is_horizontal_rule(rows[i])),
        )
        return TableHeader(rows[index], len(rows[index]), index, index + 1)
    if rows[0][1:] and rows[0] == ["", *map(str, range(len(rows[0]) - 1))]:
        # pandas numbers the columns that have no names.
        return TableHeader(rows[0], len(rows[0]), 0, 1)
    data_row = _find_data_row(sample, 0)
    chosen = _choose_candidate(sample, data_row, hints)
    if (later_row := _find_later_header(sample, data_row, chosen, hints)) is not None:
        data_row = _find_data_row(sample, later_row + 1)
        chosen = _choose_candidate(sample, data_row, hints)
    if sample.separator == whitespace.WHITESPACE and not (
        chosen and hints.has_target(chosen.names)
    ):
        _check_name_count(sample, data_row, hints, source_name)
    if chosen is None:
        return _create_unnamed_header(sample, data_row)
    body_row = _find_body_row(sample, chosen.index, data_row)
    names = chosen.names
    if sample.separator != whitespace.WHITESPACE:
        names = _merge_header_rows(sample, chosen, body_row, hints)
    return TableHeader(names, len(names), chosen.index, body_row, chosen.field_pattern)


def _is_data_row(sample: TextSample, index: int) -> bool:
    row = sample.rows[index]
    cells = sample.get_value_cells(row)
    return (
        sample.weights[index] > 0
        and len(row) == sample.width
        and not any(map(is_word, cells))
        and 2 * sum(map(is_value, cells)) > len(cells)
        and (sample.timestamp_column is None or is_timestamp(sample.get_timestamp_cell(row)))
    )


def _find_data_row(sample: TextSample, start: int) -> int:
    """Return the index of the first row from `start` on that is certainly data."""
    indexes = range(start, len(sample.rows))
    typical = (index for index in indexes if sample.rows[index] in sample.typical_rows)
    certain = next((index for index in indexes if _is_data_row(sample, index)), None)
    return next(typical, indexes.stop - 1) if certain is None else certain


def _find_later_header(
    sample: TextSample, data_row: int, chosen: _HeaderCandidate | None, hints: NameHints
) -> int | None:
    """Return the index of a header row that shows the rows before it to be metadata."""
    if chosen is not None and (not hints.targets or hints.has_target(chosen.names)):
        return None
    for index in range(data_row + 1, len(sample.rows) - 1):
        row = sample.rows[index]
        if len(row) < sample.width or not all(map(is_word, sample.get_value_cells(row))):
            continue
        is_early = 4 * (index - data_row) < len(sample.rows) - index and sample.width > 1
        is_unnamed = chosen is None and not hints.targets and not is_comment(row)
        if hints.has_target(_strip_comment(row)) or (is_unnamed and is_early):
            return index
    return None


def _choose_candidate(
    sample: TextSample, data_row: int, hints: NameHints
) -> _HeaderCandidate | None:
    """Prefer the row that names the hinted columns, then the row with the most names."""
    candidates = [
        candidate
        for index in range(data_row)
        if (candidate := _create_candidate(sample, index, data_row, hints))
    ]
    widest = max((min(_count_nonempty_cells(c.names), sample.width) for c in candidates), default=0)
    candidates = [
        c
        for c in candidates
        if 2 * _count_nonempty_cells(c.names) > widest or hints.has_target(c.names)
    ]
    max_width = max(map(len, sample.rows[data_row:]))
    last_index = candidates[-1].index if candidates else None
    last_uncommented_index = max(
        (c.index for c in candidates if not is_comment(sample.rows[c.index]) and not _has_unit(c)),
        default=-1,
    )

    def get_rank(candidate: _HeaderCandidate) -> tuple[int, bool, bool, int]:
        names = candidate.names
        word_count = sum(map(is_word, names))
        return (
            hints.count_matches(names) * (len(names) >= sample.width),
            # Trailing cells may be absent from the data, so the last row can be wider.
            _count_nonempty_cells(names) <= max_width
            or (candidate.index == last_index and word_count == _count_nonempty_cells(names)),
            not is_comment(sample.rows[candidate.index])
            or candidate.index > last_uncommented_index,
            min(word_count, max_width),
        )

    ranks = [*map(get_rank, candidates)]
    best_rank = max(ranks, default=None)
    tied = [c for c, rank in zip(candidates, ranks, strict=True) if rank == best_rank]
    timestamp_tables = {c.index: c for c in tied if any(map(is_timestamp_name, c.names))}
    first_table_columns = [
        c for index, c in timestamp_tables.items() if index - 1 not in timestamp_tables
    ]
    named = [c for c in tied if not _has_unit(c) and (len(c.names) < 3 or len(set(c.names)) > 2)]
    return next(iter(first_table_columns[-1:] or named[-1:] or tied), None)


def _has_unit(candidate: _HeaderCandidate) -> bool:
    return any(map(_UNIT.fullmatch, candidate.names))


def _create_candidate(
    sample: TextSample, index: int, data_row: int, hints: NameHints
) -> _HeaderCandidate | None:
    row = sample.rows[index]
    if is_horizontal_rule(_strip_comment(row or [""])) or is_timestamp(
        sample.get_timestamp_cell(row)
    ):
        return None
    is_spaced = sample.separator == whitespace.WHITESPACE
    candidate: _HeaderCandidate | None = _HeaderCandidate(index, row)
    if is_spaced:
        candidate = _fit_spaced_names(sample, index, data_row, hints)
    elif is_comment(row) and row[0] != "#" and not hints.count_matches(row[:1]):
        candidate = _HeaderCandidate(index, _strip_comment(row))
    if candidate is None or not any(map(is_word, sample.get_value_cells(candidate.names))):
        return None
    names = candidate.names
    is_mostly_values = 2 * sum(map(is_value, names)) >= len(names)
    if is_mostly_values and hints.has_target(_generate_positional_names(names)):
        return None  # a record with a word in it
    later_names = (f"column_{number}" for number in range(len(names) + 1, sample.width + 1))
    if hints.has_target(later_names):
        return None  # a title above a table without a header
    if (is_spaced or names != row) and not hints.has_target(names):
        # Prose can have as many words as the table has columns.
        distance = sum(not is_horizontal_rule(other) for other in sample.rows[index:data_row][:50])
        positional_names = _generate_positional_names(names)
        is_narrow = not is_spaced and len(names) < sample.width
        if distance > _MAX_HEADER_ROWS or is_narrow or hints.count_matches(positional_names):
            return None
    return candidate


def _generate_positional_names(names: list[str]) -> Iterator[str]:
    """Yield the names that the filled cells' columns have only in a table without a header."""
    for position, name in enumerate(names, 1):
        if name and normalize_name(name) != f"column {position}":
            yield f"column_{position}"


def _strip_comment(row: list[str]) -> list[str]:
    return [_COMMENT_PREFIX.sub("", row[0]).strip().strip('"'), *row[1:]]


def _fit_spaced_names(
    sample: TextSample, index: int, data_row: int, hints: NameHints
) -> _HeaderCandidate | None:
    """Split a line into as many names as a data row has fields, if that is possible."""
    line = _COMMENT_PREFIX.sub(lambda prefix: " " * len(prefix[0]), sample.lines[index])
    data_line = sample.lines[data_row]
    joined_width = len(whitespace.split_fields(data_line, whitespace.JOINED_FIELD_PATTERN))
    # The most common row is not the widest if a column is mostly blank.
    fits = [
        _HeaderCandidate(index, names, pattern)
        for width in sorted({sample.width, sample.max_data_width})
        for names in whitespace.generate_name_splits(line, data_line)
        for pattern, surplus in (
            (whitespace.FIELD_PATTERN, 0),
            (whitespace.JOINED_FIELD_PATTERN, sample.width - joined_width),
        )
        if len(names) == width - surplus
    ]
    has_time_field = joined_width < sample.width
    names_time = _TIME_OF_DAY_NAME.search(" ".join(line.split()[1:])) is not None

    def get_rank(fit: _HeaderCandidate) -> tuple[int, bool]:
        is_joined = fit.field_pattern == whitespace.JOINED_FIELD_PATTERN
        return hints.count_matches(fit.names), is_joined and has_time_field and not names_time

    return max(fits, key=get_rank, default=None)


def _check_name_count(
    sample: TextSample, data_row: int, hints: NameHints, source_name: str
) -> None:
    """Reject a space-separated header that names a target but does not match the columns."""
    for index in reversed(range(max(0, data_row - _MAX_HEADER_ROWS), data_row)):
        names = [name for name in _strip_comment(sample.rows[index] or [""]) if name]
        if hints.has_target(names):
            raise InputError(
                f"{source_name}, line {index + 1} has {len(names)} space-separated names, but line "
                f"{data_row + 1} has {sample.width} cells. Name every column, put names that "
                "contain spaces in quotes, or save the table as CSV."
            )


def _create_unnamed_header(sample: TextSample, data_row: int) -> TableHeader:
    """Start the body at `data_row`, or at the incomplete data rows directly above it."""
    start = data_row
    for index in reversed(range(data_row)):
        row = sample.rows[index]
        if is_horizontal_rule(row):
            continue
        cells = sample.get_value_cells(row)
        if is_comment(row) or not any(map(is_value, cells)) or is_word(cells[0]):
            break
        if sample.separator == whitespace.WHITESPACE and len(row) != sample.width:
            break
        start = index
    return TableHeader(None, max(sample.max_data_width, len(sample.rows[start])), start, start)


def _find_body_row(sample: TextSample, name_row: int, data_row: int) -> int:
    """Return the index of the first row below the names that is no unit, annotation or rule."""
    body_row = name_row + 1
    for index in range(name_row + 1, data_row):
        row = sample.rows[index]
        if not any(row):
            continue
        has_words = any(map(is_word, sample.get_value_cells(row)))
        if (
            (has_words and not any(map(is_value, row)))
            or (sample.width > 1 and is_horizontal_rule(row))
            or is_comment(row)
            or is_word(sample.get_timestamp_cell(row))
            or (is_word(row[0]) and sample.is_first_column_sorted)
        ):
            body_row = index + 1
        elif any(map(is_value, row)):
            break
    return body_row


def _merge_header_rows(
    sample: TextSample, chosen: _HeaderCandidate, body_row: int, hints: NameHints
) -> list[str]:
    """Complete the chosen names from the other rows of a multi-row header."""
    names = list(chosen.names)
    rows = [
        (index, row)
        for index, row in enumerate(sample.rows[:body_row])
        if index >= body_row - _MAX_HEADER_ROWS and len(row) == len(names) and not is_comment(row)
    ]
    # Below a column MultiIndex, pandas writes the names of the index in a row of their own.
    last_index, last_row = rows[-1] if rows else (0, [])
    index_count = _count_nonempty_cells(last_row)
    if last_index <= chosen.index or index_count == len(names) or not all(last_row[:index_count]):
        index_count = 0
    has_index_names = False
    for position, name in enumerate(last_row[:index_count]):
        is_better = is_timestamp_name(name) and not is_timestamp_name(names[position])
        if not hints.count_matches([names[position] or f"column_{position + 1}"]) and (
            not names[position] or is_better or hints.count_matches([name])
        ):
            names[position] = name
        has_index_names = names[position] == name
    if len(set(names)) == len(names):
        return names
    levels = [
        chosen.names if index == chosen.index else row
        for index, row in rows[: -1 if index_count else None]
        if index == chosen.index or all(row[max(1, index_count) :])
    ]
    key_count = max(1, index_count)
    joined = (
        names[:key_count] + [" ".join(c).strip() for c in zip(*levels, strict=True)][key_count:]
    )
    if len(set(map(normalize_name, joined))) < len(names):
        return names
    numbered = [name for name in deduplicate_names(names) if name not in names]
    is_requested = hints.count_matches(joined) > hints.count_matches(names)
    return joined if is_requested or (has_index_names and not hints.has_target(numbered)) else names


def _count_nonempty_cells(row: list[str]) -> int:
    return sum(map(bool, row))
