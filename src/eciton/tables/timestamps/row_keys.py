"""Measures how well candidate timestamp columns identify and order the rows of each series."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eciton.tables.table import SAMPLE_ROWS, Table
from eciton.tables.timestamps.column_names import is_time_name
from eciton.tables.timestamps.frequency import JITTER_TOLERANCE

_MAX_REPEAT_FRACTION = 0.05  # of the rows, as `TimeIndex` allows
_MAX_KEY_CANDIDATES = 8


@dataclass(frozen=True)
class RowDifferences:
    """The nonzero differences between consecutive values of each series."""

    values: NDArray[np.float64]

    @property
    def direction(self) -> int:
        """1 or -1 if nearly all moves go that way, and otherwise 0."""
        balance = np.sign(self.values).sum()
        return int(np.sign(balance)) if abs(balance) > 0.75 * len(self.values) else 0

    def find_step(
        self, tolerance: float = JITTER_TOLERANCE / 2, min_fraction: float = 0.7
    ) -> float:
        """Return the median if `min_fraction` of all are within `tolerance` of it, else 0."""
        if len(self.values) < 2:
            return 0.0
        step = float(np.quantile(self.values, 0.5, method="nearest"))
        return step if (abs(self.values / step - 1) <= tolerance).mean() >= min_fraction else 0.0


@dataclass(frozen=True)
class RowKeys:
    table: Table
    series_keys: Sequence[str]
    columns: Sequence[str]  # those that may be part of the time index

    def count_repeats(self, columns: Sequence[str], row_count: int | None = None) -> int:
        """Count the rows, among the first `row_count`, that repeat a series key and `columns`."""
        frame = self.table.frame[:row_count, [*dict.fromkeys([*self.series_keys, *columns])]]
        return frame.height - frame.n_unique()

    def is_unique(self, columns: Sequence[str], row_count: int | None = None) -> bool:
        """Whether `columns` tell the rows of each series apart, but for a few repeats."""
        limit = _MAX_REPEAT_FRACTION * len(self.table.frame[:row_count])
        return self.count_repeats(columns, row_count) <= limit

    def is_unique_or_panel(self, columns: Sequence[str]) -> bool:
        """Whether `columns` are unique, if need be with one or two undeclared series keys."""
        if self.is_unique(columns):
            return True
        frame = self.table.frame
        groups = frame[:, [*dict.fromkeys([*self.series_keys, *columns])]].to_struct()
        limit = min(2 * groups.unique_counts().to_numpy().max(), frame.height / 2)
        candidates = [
            name
            for name in self.columns
            if name not in columns
            and not is_time_name(name)
            and frame[name].head(10 * SAMPLE_ROWS).n_unique() <= limit
            and 1 < frame[name].n_unique() <= limit
        ][:_MAX_KEY_CANDIDATES]
        return any(
            frame[:, keys].n_unique() <= limit and self.is_unique([*columns, *keys])
            for size in (1, 2)
            for keys in map(list, combinations(candidates, size))
        )

    def compute_differences(self, values: pl.Series) -> RowDifferences:
        """`values` has one number for each row."""
        frame = self.table.frame[:, [*self.series_keys]] if self.series_keys else None
        is_finite = values.is_finite().fill_null(False)
        numbers = values.filter(is_finite).to_numpy()
        if frame is None:
            sizes = np.diff(numbers)
        else:
            series = frame.hash_rows().filter(is_finite).to_numpy()
            order = np.argsort(series, kind="stable")
            sizes = np.diff(numbers[order])[np.diff(series[order]) == 0]
        return RowDifferences(sizes[sizes != 0])
