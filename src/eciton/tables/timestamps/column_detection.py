"""Finds the columns that hold a table's timestamps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from eciton.errors import InputError
from eciton.tables import value_parsing
from eciton.tables.read_options import ReadOptions
from eciton.tables.table import SAMPLE_ROWS, Table, is_timestamp_name, normalize_name
from eciton.tables.timestamps import column_names as names
from eciton.tables.timestamps import format_inference as inference
from eciton.tables.timestamps import parsing
from eciton.tables.timestamps.adjacent_date_parts import find_adjacent_parts
from eciton.tables.timestamps.column_formats import TIME_FORMATS, UNIX_SCALES, parse_date_part
from eciton.tables.timestamps.column_reading import TimestampReader
from eciton.tables.timestamps.descending_rows import check_row_order
from eciton.tables.timestamps.formats import YEAR_RANGE
from eciton.tables.timestamps.frequency import DAY_MICROSECONDS, is_daily_or_longer
from eciton.tables.timestamps.mixed_periods import check_period_length
from eciton.tables.timestamps.row_keys import RowKeys

# Timestamp columns from the coarsest to the finest, each with its format.
ColumnFormats = dict[str, str]

_DEFAULT_SERIES_KEY = "unique_id"
_CHECKED_ROWS = 20_000  # when choosing between time indexes
_MIN_ENCODED_DATE = 16_001  # the first quarter of 1600, as yyyyq


def find_timestamp_columns(
    table: Table, read_options: ReadOptions, targets: Sequence[str] = ()
) -> list[str]:
    """The columns that together form the timestamp, the date's first; empty if there are none.

    `targets` and the series keys are never detected as timestamp columns. Raises `InputError` if no
    time index is found although the rows appear to be newest first.
    """
    named = None
    if read_options.time is not None:
        named = (
            table.find_column_name(read_options.time)
            if read_options.resolved
            else table.resolve_column_name(read_options.time)
        )
    if named is not None and read_options.resolved and read_options.has_numeric_time_index:
        return [named]
    stored = [
        name
        for name in map(table.find_column_name, read_options.timestamp_columns)
        if name is not None
    ]
    if stored and len(set(stored)) == len(read_options.timestamp_columns):
        return stored
    keys = [
        key
        for key in map(table.find_column_name, read_options.series_columns or [_DEFAULT_SERIES_KEY])
        if key
    ]
    excluded = {*keys, *map(table.find_column_name, targets)} - {named}
    usable = [
        name
        for name, dtype in table.frame.schema.items()
        if name not in excluded and not dtype.is_nested() and not dtype.is_object()
    ]
    return [
        *_TimestampColumnDetector(RowKeys(table, keys, usable), read_options, named).find_columns()
    ]


def to_numeric_times(timestamps: pl.Series) -> pl.Series:
    """Microseconds, or a numeric time index's own values. Times of day run on past midnight."""
    if timestamps.dtype != pl.Time:
        return timestamps.to_physical().cast(pl.Float64)
    of_day = timestamps.to_physical().cast(pl.Float64) / 1000
    jumps = of_day.forward_fill().diff().fill_null(0).to_numpy()
    # A jump of over half a day is a step the other way across midnight.
    forward = np.where(abs(jumps) > DAY_MICROSECONDS / 2, -jumps, jumps)
    direction = 1 if np.sign(forward).sum() >= 0 else -1
    midnights = np.cumsum(direction * jumps < -DAY_MICROSECONDS / 2)
    return of_day + pl.Series(direction * midnights * DAY_MICROSECONDS)


def _rank_name(name: str) -> tuple[bool, bool]:
    return not is_timestamp_name(name), names.search_name(names.PUBLICATION_WORD, name)


class _TimestampColumnDetector:
    def __init__(self, keys: RowKeys, read_options: ReadOptions, named: str | None) -> None:
        self._keys, self._table, self._read_options, self._requested_column = (
            keys,
            keys.table,
            read_options,
            named,
        )
        self._candidates = inference.list_candidate_columns(keys.table, keys.columns)
        others = (name for name in self._candidates if name != named)
        self._columns = [*filter(None, [named]), *sorted(others, key=_rank_name)]

    def find_columns(self) -> ColumnFormats:
        text = self._find_text_columns()
        if self._requested_column is not None:
            return self._check_columns(text or self._find_requested_columns(self._requested_column))
        if text and self._kinds[next(iter(text))] != "period":
            chain = self._find_finer_unix_column(text) or self._find_varying_columns(text) or text
            return self._check_columns(chain)
        first: ColumnFormats = {}
        for chain in self._list_candidates(text):
            # One candidate that is not unique is kept, so that `TimeIndex` explains its repeats.
            if self._read_options.resolved or self._keys.is_unique([*chain], _CHECKED_ROWS):
                return chain
            first = first or chain
        if not first and not self._read_options.resolved:
            check_period_length(self._table, self._candidates)
            check_row_order(self._keys, self._candidates, self._read_options)
        return self._check_columns(first)

    @cached_property
    def _kinds(self) -> dict[str, inference.TimestampKind]:
        """The columns of timestamps that need no further evidence, in order of preference."""
        kinds = {}
        for name in self._columns:
            kind = inference.get_text_kind(self._table, name, self._read_options)
            if kind is None and (name == self._requested_column or is_timestamp_name(name)):
                kind = inference.get_digit_kind(self._table, name, self._read_options)
            if kind is not None:
                kinds[name] = kind
        return kinds

    def _find_text_columns(self) -> ColumnFormats:
        kinds, named = self._kinds, self._requested_column
        first = {kind: name for name, kind in reversed(kinds.items())}
        if named is not None and named not in kinds:
            return {}
        if named is not None and (kinds[named] in ("moment", "period") or "date" not in first):
            return {named: "text"}
        preferred = next((kind for kind in kinds.values() if kind != "period"), None)
        if "date" not in first or preferred == "moment":
            name = first.get("moment") or first.get("period")
            return {name: "text"} if name else {}
        if self._is_daily(first["date"]):  # so any time of day is a measurement
            return {named or first["date"]: "text"}
        if "moment" in first and named is None:
            return {first["moment"]: "text"}
        return self._add_finer_columns({first["date"]: "text"})

    def _find_requested_columns(self, named: str) -> ColumnFormats:
        """`named` holds numbers, or labels such as month names. It may be one of several parts."""
        for chain in [*self._list_year_candidates(), *self._list_spreadsheet_candidates([named])]:
            is_whole_date = "day" in chain.values() and named == next(iter(chain))
            if named in chain and (is_whole_date or not self._keys.is_unique([named])):
                return chain
        chain = {} if self._read_options.resolved else find_adjacent_parts(self._keys)
        if named in chain and not self._keys.is_unique([named]):
            return chain
        return {named: self._infer_format(named)}

    def _find_finer_unix_column(self, text: ColumnFormats) -> ColumnFormats:
        """Return a column of Unix times that tells apart the rows of a repeated date."""
        if len(text) > 1 or self._read_options.resolved or self._kinds[next(iter(text))] != "date":
            return {}
        for name in self._columns:
            if names.match_name(names.TIME_NAME, name) and self._infer_format(name) in UNIX_SCALES:
                is_finer = not self._keys.is_unique([*text]) and self._keys.is_unique([name])
                return {name: self._infer_format(name)} if is_finer else {}
        return {}

    def _find_varying_columns(self, text: ColumnFormats) -> ColumnFormats:
        """Return another time index if `text` is constant, as the date of an export is."""
        keys, name = self._keys, next(iter(text))
        if self._read_options.resolved or len(text) > 1 or keys.is_unique([name], SAMPLE_ROWS):
            return {}
        if self._table.get_cells(name).n_unique() > 1:
            return {}
        others = replace(keys, columns=[column for column in keys.columns if column != name])
        chain = _TimestampColumnDetector(others, self._read_options, None).find_columns()
        return {} if "time" in [*chain.values()][:1] else chain

    def _list_candidates(self, period: ColumnFormats) -> Iterator[ColumnFormats]:
        """Yield candidate time indexes of a table without dates as text, the likeliest first."""
        year_chains = [*self._list_year_candidates()]
        yield from (chain for chain in year_chains if "day" in chain.values())
        if period and (is_timestamp_name(next(iter(period))) or self._is_plausible(period)):
            yield period
        yield from self._list_spreadsheet_candidates([*filter(self._has_time_word, self._columns)])
        for name in self._columns:
            if is_timestamp_name(name) and name not in self._kinds and self._get_direction(name):
                yield {name: "number"}
        if not self._read_options.resolved:
            yield from filter(self._is_plausible, year_chains)
            yield from self._list_encoded_candidates()
            yield from filter(None, [find_adjacent_parts(self._keys)])
        for name, kind in self._kinds.items():
            if kind == "time" and self._get_direction(name):
                yield {name: "time"}
        for name in () if self._read_options.resolved else self._columns:
            if self._is_numeric_time_index(name):
                yield {name: "number"}

    def _list_year_candidates(self) -> Iterator[ColumnFormats]:
        for name in self._columns:
            if not inference.is_year_column(self._table, name, self._read_options):
                continue
            chain = self._add_finer_columns({name: "year"})
            parts = [*chain][1:]
            if parts and ("day" in chain.values() or not self._is_fiscal_year(name, parts[0])):
                yield chain

    def _is_fiscal_year(self, year: str, part: str) -> bool:
        """Whether `year` changes where `part` goes on counting, as from March to April."""
        text = parsing.map_distinct_cells(
            value_parsing.strip_cells(self._table.get_cells(part)),
            lambda cell: str(parse_date_part(cell)),
        )
        ordinals = text.cast(pl.Int64, strict=False)
        moves = ordinals.diff().abs().filter(self._get_numbers(year).diff().abs() == 1)
        return ordinals.n_unique() > 2 and 2 * (moves == 1).sum() > len(moves)

    def _list_spreadsheet_candidates(self, columns: Sequence[str]) -> Iterator[ColumnFormats]:
        """Day numbers are dates only beside a time of day. Alone, they are a numeric time index."""
        for name in () if self._read_options.has_numeric_time_index else columns:
            is_day = inference.is_spreadsheet_column(self._table, name, self._read_options)
            if is_day and len(chain := self._add_finer_columns({name: "spreadsheet_day"})) > 1:
                yield chain

    def _list_encoded_candidates(self) -> Iterator[ColumnFormats]:
        """Unix times and dates written as digits, under any name."""
        numeric = (name for name in self._columns if name not in self._kinds)
        for name in sorted(numeric, key=lambda name: not self._has_time_word(name)):
            head = value_parsing.cast_numbers(self._table.get_cells(name).head(SAMPLE_ROWS))
            if not (head.abs() >= _MIN_ENCODED_DATE).any():
                continue
            column_format = self._infer_format(name)
            if column_format in UNIX_SCALES:
                if self._is_unix_time_index(name, UNIX_SCALES[column_format]):
                    yield {name: column_format}
            elif kind := inference.get_digit_kind(self._table, name, self._read_options):
                chain = {name: column_format}
                if kind == "date" and not self._is_daily(name):
                    chain = self._add_finer_columns(chain)
                if self._is_digit_time_index(chain, kind):
                    yield chain

    def _is_digit_time_index(self, chain: ColumnFormats, kind: inference.TimestampKind) -> bool:
        name = next(iter(chain))
        values = self._get_numbers(name)
        moves = self._keys.compute_differences(values)
        is_ordered = bool(moves.direction or moves.find_step())
        if len(chain) > 1 or (self._has_time_word(name) and values.n_unique() > 1):
            return is_ordered or self._is_plausible(chain)
        if (values.abs() < 1e7).all() and not moves.find_step():
            return False  # a meter reading also passes from 2024xxx to 2025xxx
        if kind == "period" and (values // 100).n_unique() == 1:
            return False  # a counter
        return self._is_plausible(chain) if is_ordered else self._keys.is_unique([name])

    def _is_unix_time_index(self, name: str, scale: int) -> bool:
        if names.match_name(names.TIME_NAME, name):
            return self._table.get_cells(name).n_unique() > 1
        moves = self._keys.compute_differences(self._get_numbers(name))
        if self._has_time_word(name):
            return bool(moves.direction or moves.find_step())
        # Under another name, only a step that divides the calendar sets a time apart from an id.
        step = abs(moves.find_step(tolerance=0.01)) / scale
        if step and (step >= 5 or (scale > 1 and step >= 0.01)):
            rounded = float(f"{step:.2g}") if step < 60 else round(step / 60) * 60
            ratio = max(86_400 / rounded, rounded / 86_400)
            return abs(step / rounded - 1) < 0.001 and abs(ratio - round(ratio)) < 1e-6
        return bool(moves.direction) and (self._get_numbers(name) % (3600 * scale) == 0).all()

    def _is_numeric_time_index(self, name: str) -> bool:
        if name in self._kinds or name == "T" or is_timestamp_name(name):  # T is a temperature
            return False
        if names.match_name(names.TIME_NAME, name):
            return bool(self._get_direction(name)) and self._is_plausible({name: "number"})
        is_ordered = self._has_years(name) or (
            names.match_name(names.PERIOD_NAME, name)
            and self._keys.compute_differences(self._get_numbers(name)).find_step()
        )
        return bool(is_ordered) and self._is_plausible({name: "number"})

    def _has_years(self, name: str) -> bool:
        """Whether `name` counts whole or decimal years."""
        head = value_parsing.cast_numbers(self._table.get_cells(name).head(SAMPLE_ROWS))
        if not head.count() or not head.is_between(*YEAR_RANGE).all():
            return False
        values = self._get_numbers(name)
        moves = self._keys.compute_differences(values)
        if names.match_name(names.PART_NAMES["year"], name):
            steps = values.unique().sort().diff()  # the rows may be shuffled
            return bool(moves.direction or moves.find_step()) or steps.mean() == 1
        if names.search_name(names.YEAR_WORD, name) or self._has_time_word(name):
            return bool(moves.find_step())
        if (
            names.is_positional_name(name)
            and abs(moves.find_step(tolerance=0, min_fraction=0.9)) == 1
        ):
            return self._keys.is_unique([name])
        return abs(12 * abs(moves.find_step(min_fraction=0.9)) - 1) < 0.05  # decimal years by month

    def _add_finer_columns(self, chain: ColumnFormats) -> ColumnFormats:
        """Return `chain` with the finer columns that tell the most rows apart."""
        best, previous = chain, [*chain.values()][-1]
        formats = {
            name: inference.infer_next_format(self._table, name, previous, self._read_options)
            for name in self._columns
            if name not in chain
        }
        options = {name: option for name, option in formats.items() if option is not None}
        for name in sorted(
            options, key=lambda n: (n != self._requested_column, options[n] not in TIME_FORMATS)
        ):
            longer = self._add_finer_columns(chain | {name: options[name]})
            added = [*longer.items()][len(chain) :]
            is_certain = normalize_name(name) == options[name] and options[name] not in (
                "week",
                "quarter",
            )
            if options[name] == "month":
                is_certain = is_certain and any(
                    normalize_name(n) == option == "day" for n, option in added
                )
            if options[name] == "minute":  # a constant one tells no rows apart
                is_certain = is_certain or self._is_fixed_minute(name, [*chain][-1])
            if is_certain or (options[name] in TIME_FORMATS and previous == "text"):
                return longer
            if self._read_options.resolved:  # later data may have too few rows to tell
                continue
            margin = 0.01 * self._table.frame.height
            if self._keys.count_repeats([*longer]) < self._keys.count_repeats([*best]) - margin:
                best = longer
        return best

    def _is_fixed_minute(self, name: str, hour: str) -> bool:
        index = self._table.frame.get_column_index
        return index(name) == index(hour) + 1 and self._table.get_cells(name).n_unique() == 1

    def _check_columns(self, chain: ColumnFormats) -> ColumnFormats:
        """Return `chain`, unless it repeats beside a finer column that cannot be read."""
        if self._read_options.resample is not None or self._read_options.resolved:
            return chain
        for name in self._columns if chain else ():
            if (
                name not in chain
                and any(names.match_name(names.PART_NAMES[p], name) for p in ("hour", "period"))
                and not self._keys.is_unique([*chain], _CHECKED_ROWS)
                and self._keys.is_unique([*chain, name])
            ):
                raise InputError(
                    f"{self._table.source_name}: {next(iter(chain))!r} repeats, and {name!r} "
                    "tells its rows apart but cannot be read as a time of day. Join them into "
                    f"one column of dates with times, pass --series {name!r} if it names series, "
                    "or use --time none if the rows are evenly spaced and oldest first."
                )
        return chain

    def _is_daily(self, name: str) -> bool:
        read_options = self._read_options
        if read_options.step is not None:  # later data may have too few rows to tell
            return (
                is_daily_or_longer(read_options.step) and not read_options.has_time_of_day_columns
            )
        if self._table.frame.height < 3 or self._keys.count_repeats([name], SAMPLE_ROWS):
            return False
        # With more series than sampled rows, only later rows show repeats.
        return not self._keys.series_keys or self._keys.is_unique([name], _CHECKED_ROWS)

    def _is_plausible(self, chain: ColumnFormats) -> bool:
        return self._read_options.resample is not None or self._keys.is_unique_or_panel([*chain])

    def _has_time_word(self, name: str) -> bool:
        if names.search_name(names.COUNTDOWN_WORD, name):
            return False
        return names.search_name(names.TIME_WORD, name) or inference.is_named_as_time(
            name, self._read_options
        )

    def _infer_format(self, name: str) -> str:
        return inference.infer_first_format(self._table, name, self._read_options)

    def _get_numbers(self, name: str) -> pl.Series:
        return self._table.parse_numbers(name, self._read_options)

    def _get_direction(self, name: str) -> int:
        """Return which way the times of day, or the numbers, in `name` nearly always move."""
        if name not in self._kinds:
            return self._keys.compute_differences(self._get_numbers(name)).direction
        reader = TimestampReader(
            self._table, [name], [self._infer_format(name)], self._read_options
        )
        return self._keys.compute_differences(
            to_numeric_times(next(iter(reader.read_timestamps().values())))
        ).direction
