"""Rejects a table that holds several series which no key column is declared to separate.

A label that separates series looks much like one that is an input, such as a machine's mode. So
a column is reported only if it explains repeated timestamps, or on two independent signs.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations, islice

import numpy as np
import polars as pl

from eciton.errors import InputError
from eciton.tables import value_parsing
from eciton.tables.column_roles import ColumnRoles, is_calendar_name, is_key_name
from eciton.tables.stacked_tables import StackedTables
from eciton.tables.table import SAMPLE_ROWS, normalize_name
from eciton.tables.timestamps import frequency
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array
from eciton.utils.formatting import format_list

_MIN_ROWS_PER_SERIES = 3
_MIN_EVENT_COUNT = 5  # of repeats or label changes, below which nothing is concluded
_MAX_COMBINED_COLUMNS = 6  # among which pairs and triples are tried
_MAX_SAMPLED_SPANS = 20_000
_MIN_REGULAR_FRACTION = 0.8
_MIN_WHOLE_FRACTION = 0.95  # of the spans between rows that are whole steps
_MAX_BLOCK_LENGTH_RANGE = 0.15  # of the longest block
_MIN_JUMP_RATIO = 5  # of the target's typical change between labels to that within one
_CALENDAR_LABEL = (
    r"(?i)^(q[1-4]|[ap]m|day|night|spring|summer|autumn|fall|winter"
    r"|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?"
    r"|(jan|feb)(r?uary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|oct(ober)?"
    r"|(sept?|nov|dec)(ember)?)\.?$"
)


def check_series_keys(stack: StackedTables, roles: ColumnRoles) -> tuple[str, ...]:
    """Raise `InputError` for undeclared series keys. Return `ReadOptions.constant_labels`."""
    read_options = stack.read_options
    if read_options.series is not None and not stack.key_columns[0] and not read_options.resolved:
        return ()  # --series none
    detector = _SeriesDetector(stack, roles)
    detector.check_keys(stack.key_columns[0])
    return detector.find_constant_columns()


class _SeriesDetector:
    """Tests the label columns of `stack`, within the series that are already declared."""

    def __init__(self, stack: StackedTables, roles: ColumnRoles) -> None:
        self._stack, self._tables, self._read_options = stack, stack.tables, stack.read_options
        self._row_series = stack.series.row_series
        self._time_index = time_index = stack.time_index
        self._targets = list(filter(stack.has_column, roles.targets))
        declared = *stack.index_columns, *roles.targets, *roles.future_covariates, *roles.inputs
        self._excluded_columns = set(map(normalize_name, declared))
        self._has_repeats = (
            time_index is not None
            and len(time_index.row_order.repeated_time_rows) >= _MIN_EVENT_COUNT
        )
        self._has_irregular_timestamps = self._has_repeats or not self._has_even_steps()
        self._is_text: dict[str, bool] = {}
        self._codes = dict(self._encode_label_columns())

    def find_constant_columns(self) -> tuple[str, ...]:
        """Return the normalized names of the label columns that have one value in each series."""
        return tuple(
            normalize_name(name)
            for name, codes in self._codes.items()
            if not self._find_changes(codes).any()
        )

    def check_keys(self, key_columns: Sequence[str]) -> None:
        """Raise `InputError` if further columns than `key_columns` separate series."""
        varying = [name for name, codes in self._codes.items() if self._find_changes(codes).any()]
        if not (columns := self._find_repeat_keys(varying) or self._find_label_key(varying)):
            return
        labels = self._get_labels(columns[0]).drop_nulls().unique(maintain_order=True)
        finding = (
            f"{self._tables[0].source_name} seems to hold several series, told apart by "
            f"{' and '.join(map(repr, columns))} ({format_list(labels.to_list(), 3)})."
        )
        if self._read_options.resolved:
            raise InputError(
                f"{finding} The training data had one. Pass each in a file of its own."
            )
        option = shlex.quote(",".join(_quote_name(name) for name in [*key_columns, *columns]))
        alternative = (
            f"If {columns[0]!r} is an input of one series, name it in --inputs."
            if key_columns
            else "If the rows are one series, pass --series none."
        )
        raise InputError(f"{finding} Pass --series {option} to forecast each. {alternative}")

    def _find_candidates(self) -> Iterator[tuple[str, bool]]:
        """Yield each column whose first rows look like labels, and whether they are text."""
        sample = self._tables[0].frame.head(SAMPLE_ROWS)
        # In one query, since a table may have thousands of numeric columns.
        text_cells = pl.selectors.string().str.strip_chars().str.replace(",", ".", literal=True)
        numbers = sample.select(
            pl.selectors.numeric().cast(pl.Float64), text_cells.cast(pl.Float64, strict=False)
        )
        numeric_columns = {column.name for column in numbers.iter_columns() if column.count()}
        for index, (name, dtype) in enumerate(sample.schema.items()):
            is_new = (
                self._read_options.resolved
                and normalize_name(name) not in self._read_options.constant_labels
            )
            if is_new or dtype.is_temporal() or normalize_name(name) in self._excluded_columns:
                continue
            if name not in numeric_columns:
                text = value_parsing.mask_missing_markers(
                    sample[name], self._read_options.missing
                ).drop_nulls()
                if len(text) and not _is_numeric_text(text):
                    yield name, True
                continue
            # Integer sensors are common, and each column costs a pass over all rows.
            is_leading = self._time_index is None and index < 2
            is_suspect = self._has_repeats or is_leading or is_key_name(name, is_text=False)
            if (is_suspect and (numbers[name] % 1 == 0).all()) or (
                self._has_irregular_timestamps and 2 * numbers[name].n_unique() <= len(sample)
            ):
                yield name, False

    def _encode_label_columns(self) -> Iterator[tuple[str, Int64Array]]:
        """Yield the name and the [rows] codes of each column that may hold labels."""
        for name, is_text in self._find_candidates():
            if not self._stack.has_column(name):
                continue
            labels = self._get_labels(name)
            if labels.approx_n_unique() * _MIN_ROWS_PER_SERIES <= len(labels):  # type: ignore[operator]
                self._is_text[name] = is_text
                categories = pl.Enum(labels.drop_nulls().unique())
                codes = labels.cast(categories).to_physical().cast(pl.Int64).fill_null(-1)
                yield name, codes.to_numpy() + 1

    def _is_named(self, column: str) -> bool:
        return is_key_name(column, self._is_text[column])

    def _get_labels(self, column: str) -> pl.Series:
        return pl.concat(table.get_cells(column).cast(pl.String) for table in self._tables)

    @cached_property
    def _record_indices(self) -> Int64Array:
        """Row indices by series, then time. Without a time index, the file's order is time."""
        if self._time_index is None:
            return np.argsort(self._row_series, kind="stable")
        return self._time_index.row_order.record_indices

    @cached_property
    def _series(self) -> Int64Array:
        return self._row_series[self._record_indices]

    @cached_property
    def _times(self) -> Float64Array:
        if self._time_index is None:
            return np.arange(len(self._record_indices), dtype=np.float64)
        return self._time_index.row_order.times[self._record_indices]

    def _find_changes(self, codes: Int64Array) -> BoolArray:
        """Return, for each record but the first, whether its label changed within a series."""
        return np.asarray(
            (np.diff(codes[self._record_indices]) != 0) & (np.diff(self._series) == 0)
        )

    def _group_records(self, columns: Sequence[str]) -> tuple[Int64Array, BoolArray]:
        """Return the order of the records by series, labels and time, and which follow another."""
        keys = [*(self._codes[name][self._record_indices] for name in columns), self._series]
        order = np.lexsort(keys)
        return order, np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])

    def _find_repeat_keys(self, columns: list[str]) -> list[str]:
        """Return the fewest `columns` within whose labels timestamps hardly repeat."""
        if not self._has_repeats or self._time_index is None:
            return []
        repeat_count = len(self._time_index.row_order.repeated_time_rows)
        ranked = sorted(
            columns, key=lambda name: (not self._is_named(name), not self._is_text[name])
        )
        leading = ranked[:_MAX_COMBINED_COLUMNS]
        for keys in (
            *combinations(ranked, 1),
            *combinations(leading, 2),
            *combinations(leading, 3),
        ):
            order, has_predecessor = self._group_records(keys)
            spans = np.diff(self._times[order])[has_predecessor]
            if 10 * (spans == 0).sum() > repeat_count or 2 * len(spans) < len(order):
                continue
            # Corrected rows and integer sensors separate a few repeats too, by chance.
            is_named = all(self._is_text[name] or self._is_named(name) for name in keys)
            is_common = 20 * repeat_count > len(order)
            if (is_named and is_common) or (
                _is_regular(spans) and (is_common or (is_named and self._has_consecutive_repeats()))
            ):
                return [name for name in self._codes if name in keys]
        return []

    def _has_consecutive_repeats(self) -> bool:
        """Return whether the repeats are consecutive steps, and not the end of summer time."""
        assert self._time_index is not None
        repeated_times = np.unique(
            self._time_index.row_order.times[self._time_index.row_order.repeated_time_rows]
        )
        if len(repeated_times) < _MIN_EVENT_COUNT or self._time_index.has_repeated_dst_hour:
            return False
        spans = np.diff(self._times)
        return bool(
            np.median(np.diff(repeated_times))
            <= frequency.GAP_THRESHOLD * np.median(spans[spans > 0])
        )

    def _find_label_key(self, columns: list[str]) -> list[str]:
        """Return the first of `columns` that shows two signs of separating series, if any."""
        keys = (
            name
            for name in columns
            if not self._is_calendar(name) and self._count_key_indicators(name) > 1
        )
        return list(islice(keys, 1))

    def _is_calendar(self, column: str) -> bool:
        if is_calendar_name(column):
            return True
        return (
            value_parsing.strip_cells(self._get_labels(column).unique())
            .str.contains(_CALENDAR_LABEL)
            .all()
        )

    def _count_key_indicators(self, column: str) -> int:
        codes, is_named = self._codes[column], self._is_named(column)
        if 2 * np.count_nonzero(codes) < len(codes):  # mostly blank, as the names of holidays are
            return 0
        is_change = self._find_changes(codes)
        order, has_predecessor = self._group_records([column])
        extra_label_count = int((~has_predecessor).sum() - np.count_nonzero(np.diff(self._series)))
        if is_change.sum() == extra_label_count:  # each label is one block of time
            if (
                self._read_options.resolved
            ):  # a deployed model must outlast a change of product or device
                return 0
            restarts = self._has_restarting_column(is_change)
            if not (is_named or self._is_text[column] or restarts):
                return 0
            # Runs to failure vary in length, unlike the days or months of one series.
            lengths = np.diff(np.flatnonzero(is_change))
            is_uneven = (
                len(lengths) > 1 and np.ptp(lengths) > _MAX_BLOCK_LENGTH_RANGE * lengths.max()
            )
            is_undated = self._time_index is None and (
                is_named or self._is_text[column] or is_uneven
            )
            return (
                is_named
                + restarts
                + is_undated
                + self._has_jumps(is_change, order, has_predecessor)
            )

        # The rows outside the most common label must come singly, unlike the modes of a machine.
        minority_count = len(codes) - np.bincount(codes).max()
        is_rare = 20 * minority_count < len(codes) and not is_named
        is_interleaved = is_change.sum() >= max(_MIN_EVENT_COUNT, minority_count / 2)
        if is_rare or not is_interleaved:
            return 0
        is_even = self._has_even_steps()
        label_spans = np.diff(self._times[order])[has_predecessor]
        is_cyclic = _is_regular(
            label_spans, codes[self._record_indices][order][1:][has_predecessor]
        )
        if is_cyclic and is_even and self._time_index:
            spans = np.diff(self._times)[np.diff(self._series) == 0]
            # Labels that recur after whole days name a time of day or a weekday.
            is_daily = not label_spans.max() % frequency.DAY_MICROSECONDS
            is_cyclic = not (is_daily and 2 * spans.min() > np.median(spans))
        is_stored_in_blocks = np.count_nonzero(np.diff(codes)) * _MIN_EVENT_COUNT < is_change.sum()
        if is_even and not (is_cyclic or is_stored_in_blocks):
            return 0  # labels that share one time index at random, as products do a machine
        has_jumps = self._has_jumps(is_change, order, has_predecessor)
        if not (is_named or self._is_text[column]) and not (is_cyclic and has_jumps):
            return 0  # a number without a telling name needs both
        return sum([is_named, not is_even, is_cyclic, bool(is_stored_in_blocks), has_jumps])

    def _has_even_steps(self) -> bool:
        """Return whether the rows fill most steps of one time index, as trading days do."""
        time_index = self._time_index
        is_resampled = self._read_options.resample is not None
        if time_index is None or not (
            is_resampled or self._has_repeats or time_index.irregular_row_count
        ):
            return True
        if _is_regular(np.diff(self._times)[np.diff(self._series) == 0]):
            return True
        if self._has_repeats or is_resampled:
            return False
        is_whole = (
            abs(time_index.elapsed_steps - np.maximum(np.rint(time_index.elapsed_steps), 1))
            <= frequency.JITTER_TOLERANCE
        )
        return bool(is_whole.mean() > _MIN_WHOLE_FRACTION and time_index.elapsed_steps.mean() < 2)

    def _has_jumps(
        self, is_change: BoolArray, order: Int64Array, has_predecessor: BoolArray
    ) -> bool:
        """Return whether a target changes far more between labels than within one."""
        for target in self._targets:
            values = self._stack.parse_target(target).to_numpy()[self._record_indices]
            values[~np.isfinite(values)] = np.nan
            between, within = (
                abs(np.diff(values)[is_change]),
                abs(np.diff(values[order])[has_predecessor]),
            )
            between, within = between[~np.isnan(between)], within[~np.isnan(within)]
            if len(between) and len(within) and between.mean() > _MIN_JUMP_RATIO * within.mean():
                return True
        return False

    def _has_restarting_column(self, is_change: BoolArray) -> bool:
        """Return whether a column, such as a cycle count, starts every block with the same run."""
        if self._time_index is not None or len(self._tables) > 1:
            return False
        starts = np.append(0, np.flatnonzero(is_change) + 1)
        rows = self._record_indices[
            np.minimum(starts[:, None] + np.arange(3), len(self._record_indices) - 1)
        ]
        for column in self._tables[0].frame.iter_columns():
            with suppress(pl.exceptions.PolarsError):
                values = [column.gather(offset_rows).unique() for offset_rows in rows.T]
                if max(map(len, values)) == 1 and pl.concat(values).n_unique() == len(values):
                    return True
        return False


def _is_numeric_text(text: pl.Series) -> bool:
    bare = value_parsing.strip_units(text)
    return any(
        2 * value_parsing.parse_numbers(bare, mark).count() > len(text) for mark in (".", ",")
    )


def _is_regular(spans: Float64Array, groups: Int64Array | None = None) -> bool:
    """Return whether most `spans` are close to the median of their group, in every group."""
    frame = pl.DataFrame({"span": spans}).with_columns(group=0 if groups is None else groups)
    frame = frame.sample(min(len(frame), _MAX_SAMPLED_SPANS), seed=0)
    span = pl.col("span")
    is_typical = (span - span.median()).abs() < frequency.JITTER_TOLERANCE * span.median()
    fractions = frame.group_by("group").agg(is_typical.mean())["span"]
    return len(fractions) > 0 and (fractions >= _MIN_REGULAR_FRACTION).all()


def _quote_name(name: str) -> str:
    return f'"{name}"' if "," in name else name
