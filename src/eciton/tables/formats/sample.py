"""Infers the separator and the column types from the first lines of a text file."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from eciton.tables.formats.cell_types import (
    is_comment,
    is_horizontal_rule,
    is_timestamp,
    is_value,
    is_word,
)
from eciton.tables.formats.hints import NameHints
from eciton.tables.formats.whitespace import WHITESPACE, split_fields
from eciton.tables.table import SAMPLE_ROWS, normalize_name

SEPARATORS = "\t;|,"  # a tie goes to the earlier one, since commas also occur inside numbers
NO_SEPARATOR = "\x1f"
MAX_PREAMBLE_LINES = 2_000
_SHORT_SAMPLE_LINES = 2 * SAMPLE_ROWS
_PROBED_CELLS = 8  # of a row, when the separators are compared
_METADATA_WEIGHT = 0.02  # of a row that may be a title or a key with its value
_NUMBER_WITH_COMMAS = re.compile(r"[-+]?[\d.]+(,\d+)*(\.\d+)?([eE][-+]?\d+)?")
_DELIMITED_FIELD = re.compile(r"[;|]|^,|,$|,.*,|[^\d\s][-:/].*,|\d[-:/].*,|,[^\d]|[^\d],")
_SPACED_VALUE = re.compile(
    r"[-+]?\d{1,3}( \d{3})+([.,]\d*)?|[-+\u2212]?[\d.,]+ [^\d\s]+|[€$£] [\d.,]+"
)


@dataclass(frozen=True)
class TextSample:
    """The first lines of a file, split at one separator."""

    lines: Sequence[str]
    separator: str
    rows: list[list[str]]
    start_lines: list[int]  # [rows + 1] the index of each row's first line
    weights: list[float]  # [rows] the evidence that each row is data

    @cached_property
    def width_scores(self) -> dict[int, float]:
        scores: defaultdict[int, float] = defaultdict(float)
        for row, weight in zip(self.rows, self.weights, strict=True):
            if weight and (len(row) > 1 or self.separator == NO_SEPARATOR):
                scores[len(row)] += weight
        return scores

    @cached_property
    def width(self) -> int:
        """The most common cell count of a data row."""
        return max(self.width_scores, key=lambda n: (self.width_scores[n], n), default=1)

    @cached_property
    def max_data_width(self) -> int:
        """The cell count of the widest row that has values in the value columns."""
        first_index = self.rows.index(self.typical_rows[0])
        widths = (
            len(row)
            for row in self.rows[first_index:]
            if len(row) > self.width and not is_comment(row) and not is_horizontal_rule(row)
            if 2 * sum(map(is_value, self.get_value_cells(row))) > len(self.value_columns)
        )
        return max(widths, default=self.width)

    @property
    def score(self) -> float:
        return round(self.width_scores.get(self.width, 0.0), 9)

    @cached_property
    def typical_rows(self) -> list[list[str]]:
        """Up to `SAMPLE_ROWS` of the rows that are most likely data."""
        rows = [
            (row, weight)
            for row, weight in zip(self.rows, self.weights, strict=True)
            if len(row) == self.width and weight and any(map(is_value, row))
        ]
        highest_weight = max((weight for _, weight in rows), default=0)
        typical = [row for row, weight in rows if weight == highest_weight]
        return typical[:: len(typical) // SAMPLE_ROWS + 1]

    @cached_property
    def value_columns(self) -> list[int]:
        """The indexes of the columns that hold numbers or dates more often than words."""
        return [
            index
            for index, column in enumerate(zip(*self.typical_rows, strict=True))
            if sum(1 if is_value(cell) else -is_word(cell) for cell in column) > 0
        ]

    @cached_property
    def timestamp_column(self) -> int | None:
        """The index of the first column that mostly holds timestamps."""
        for index in self.value_columns[:_PROBED_CELLS]:
            cells = [row[index] for row in self.typical_rows]
            if 2 * sum(map(is_timestamp, cells)) > len(cells):
                return index
        return None

    @cached_property
    def is_first_column_sorted(self) -> bool:
        """Whether the first column holds sorted numbers, such as years."""
        try:
            numbers = [float(row[0]) for row in self.typical_rows]
        except ValueError:
            return False
        return len(set(numbers)) > 2 and sorted(numbers) in (numbers, numbers[::-1])

    def get_value_cells(self, row: list[str]) -> list[str]:
        return [row[index] for index in self.value_columns if index < len(row)]

    def get_timestamp_cell(self, row: list[str]) -> str:
        index = self.timestamp_column
        return row[index] if index is not None and index < len(row) else ""


def create_sample(lines: Sequence[str], hints: NameHints, separator: str | None) -> TextSample:
    """Split `lines` at `separator`, or else at the separator that gives the most uniform rows."""
    if _has_short_preamble(lines, hints):
        lines = lines[:_SHORT_SAMPLE_LINES]
    if separator is not None:
        return _split_sample(lines, separator, hints)
    text = "".join(lines)
    samples = [_split_sample(lines, mark, hints) for mark in SEPARATORS if mark in text]
    best = max(samples, key=lambda sample: sample.score, default=None)
    if best is not None and not _is_delimited(best, hints):
        best = None
    if best is not None and _has_matching_header(best, hints):
        return best
    if best is not None and best.separator == "\t" and hints.targets:
        spaced = _split_sample(lines, WHITESPACE, hints)  # tabs may only serve for alignment
        if _has_matching_header(spaced, hints):
            return spaced
    is_uniform = best is not None and all(len(row) in (0, best.width) for row in best.rows)
    if WHITESPACE in text and not is_uniform and (best is None or 2 * best.score < len(lines)):
        spaced = _split_sample(lines, WHITESPACE, hints)
        if (best is None or _is_better_sample(spaced, best)) and _is_space_separated(spaced, hints):
            return spaced
    return best or _split_sample(lines, NO_SEPARATOR, hints)


def _has_matching_header(sample: TextSample, hints: NameHints) -> bool:
    """Return whether a row names a target and has a cell for each column of the data."""
    return any(
        hints.has_target(row)
        for row in sample.rows
        if len(row) == sample.width or (len(row) > sample.width and all(row[1 : sample.width]))
    )


def _is_better_sample(spaced: TextSample, delimited: TextSample) -> bool:
    """Return whether the space-separated rows are the table, and not prose above it."""

    def get_last_data_line(sample: TextSample) -> int:
        rows = zip(sample.start_lines, sample.rows, sample.weights, strict=False)
        lines = (line for line, row, weight in rows if len(row) == sample.width and weight == 1)
        return max(lines, default=0)

    return spaced.score > 2 * delimited.score and (
        delimited.score < 3 or get_last_data_line(spaced) >= get_last_data_line(delimited)
    )


def _has_short_preamble(lines: Sequence[str], hints: NameHints) -> bool:
    """Return whether the table starts early enough to be inferred from a short sample."""

    def get_shapes(part: Sequence[str]) -> set[str]:
        return {re.sub(r"-?[\d.]+", "0", line[:200])[:40] for line in part if line.strip()}

    if len(lines) <= _SHORT_SAMPLE_LINES:
        return True
    early_shapes = get_shapes(lines[SAMPLE_ROWS // 2 : SAMPLE_ROWS])
    return not early_shapes.isdisjoint(get_shapes(lines[-2:])) and (
        _find_target_line(lines, hints) < SAMPLE_ROWS
    )


def _find_target_line(lines: Sequence[str], hints: NameHints) -> int:
    """Return the index of the first line that has a target's name as a field, or else 0."""
    for target in sorted(hints.targets)[:1]:
        name = r"[\s_]*".join(map(re.escape, target.split()))
        pattern = re.compile(rf'(?:^|[\s,;|"#])_*{name}(?:$|[\s,;|"])', re.IGNORECASE)
        return next((index for index, line in enumerate(lines[:-1]) if pattern.search(line)), 0)
    return 0


def _split_sample(lines: Sequence[str], separator: str, hints: NameHints) -> TextSample:
    if separator == WHITESPACE:
        rows, starts = [*map(split_fields, lines)], [*range(len(lines) + 1)]
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        records = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        rows, starts = [row for row, _ in records], [0, *(end for _, end in records)]
    key_counts = Counter(row[0] for row in rows if row)
    # Where the last lines start with identifiers such as `#12`, the `#` marks no comment.
    last_lines = [line for line in lines if line.strip()][-2:]
    is_numbered = all(re.match(r"#\w", line) for line in last_lines)
    target_line = _find_target_line(lines, hints)

    def get_weight(row: list[str], start: int) -> float:
        cells = row[:_PROBED_CELLS]
        if is_horizontal_rule(row) or (is_comment(row) and not is_numbered):
            return 0
        if separator == WHITESPACE and any(map(_is_delimited_field, cells)):
            return 0
        weight = _METADATA_WEIGHT**2 if start < target_line else 1
        if not any(map(is_value, cells)) or (start == target_line and hints.has_target(row)):
            return weight * _METADATA_WEIGHT**2
        is_key = key_counts[row[0]] == 1 and is_word(row[0])
        is_key = is_key and not (len(row) > 2 and any(map(is_timestamp, cells)))
        return weight * _METADATA_WEIGHT if is_key else weight

    return TextSample(
        lines, separator, rows, starts, [*map(get_weight, rows, starts[:-1], strict=True)]
    )


def _is_delimited_field(field: str) -> bool:
    """Return whether a space-separated `field` shows that the line has another separator."""
    return " " not in field and _DELIMITED_FIELD.search(field[:200]) is not None


def _is_delimited(sample: TextSample, hints: NameHints) -> bool:
    """Return whether the separator divides the data, and not just titles or decimal numbers."""
    weighted_rows = [pair for pair in zip(sample.rows, sample.weights, strict=True) if pair[1]]
    if not sample.score:
        return False
    if any(len(row) > 1 and hints.has_target(row) for row in sample.rows[:SAMPLE_ROWS]):
        return True
    single_weight = sum(weight for row, weight in weighted_rows if len(row) == 1)
    if len(weighted_rows[-1][0]) == 1 and single_weight > sum(sample.width_scores.values()):
        return False
    if sample.separator != ",":
        return True
    data_rows = [row for row, _ in weighted_rows if len(row) > 1]
    fields = (field for row in data_rows for field in ",".join(row).split() if "," in field)
    if not all(map(_NUMBER_WITH_COMMAS.fullmatch, fields)):
        return True
    if "," not in next(line for line in sample.lines if line.strip()):
        return sample.width > 2 and not any(" " in cell for cell in data_rows[0])
    return not all(re.fullmatch(r"\d+ +[-+]?\d+", "".join(row[1:2])) for row in data_rows)


def _is_space_separated(sample: TextSample, hints: NameHints) -> bool:
    """Return whether the lines hold several cells, and not one such as `12 kW` or `1 234,5`."""
    lines = [line.strip() for line in sample.lines]
    if any(" " in line and normalize_name(line.strip('"')) in hints.targets for line in lines):
        return False
    single_weight = sum(
        w for row, w in zip(sample.rows, sample.weights, strict=True) if not row[1:]
    )
    if not sample.value_columns or single_weight > sample.score:
        return False
    if _has_matching_header(sample, hints):
        return True
    if any(re.fullmatch(r"column ([2-9]|\d\d+)", name) for name in hints.names):
        return True
    data_lines = [" ".join(row) for row in sample.typical_rows]
    # A date and a number, such as `2024-03-01 18.00`, are two cells.
    return not all(
        _SPACED_VALUE.fullmatch(line)
        or (is_timestamp(line) and (":" in line or not is_timestamp(line.split()[0])))
        for line in data_lines
    )
