"""Panels that hold only some rows of another panel."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eciton.tables.panel import Panel
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array


class PanelSlicer:
    """Creates subsets of `panel`, which parse each column only once between them."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.parse_numbers = cache(panel.parse_numbers)
        self.parse_labels = cache(panel.parse_labels)
        self.find_unparsable_cells = cache(panel.find_unparsable_cells)
        self.compute_seconds = cache(panel.compute_seconds)

    def select_first_rows(self, row_counts: Int64Array) -> Panel:
        """Return the first `row_counts[i]` rows of each series i. Empty series are dropped."""
        return _PanelSubset(self, row_counts)


class _PanelSubset(Panel):
    def __init__(self, slicer: PanelSlicer, row_counts: Int64Array) -> None:
        parent, kept = slicer.panel, np.flatnonzero(row_counts)
        vars(self).update(vars(parent))
        self.series_offsets = np.append(0, np.cumsum(row_counts[kept]))
        shifts = parent.series_offsets[kept] - self.series_offsets[:-1]
        self._slicer = slicer
        self._rows: Int64Array = np.repeat(shifts, row_counts[kept])
        self._rows += np.arange(len(self._rows))
        self.series_names = [parent.series_names[index] for index in kept.tolist()]
        self.series_ids = parent.series_ids[kept]
        self.absent_step_counts = parent.absent_step_counts[self._rows]

    def parse_numbers(self, column: str) -> Float64Array:
        return self._slicer.parse_numbers(column)[self._rows]

    def parse_labels(self, column: str) -> pl.Series:
        return self._slicer.parse_labels(column).gather(self._rows)

    def find_unparsable_cells(self, column: str) -> BoolArray:
        return self._slicer.find_unparsable_cells(column)[self._rows]

    def format_location(self, row: int) -> str:
        return self._slicer.panel.format_location(int(self._rows[row]))

    def compute_timestamps(
        self, rows: NDArray[np.integer[Any]], steps_ahead: NDArray[np.integer[Any]] | int = 0
    ) -> pl.Series | None:
        return self._slicer.panel.compute_timestamps(self._rows[rows], steps_ahead)

    def compute_seconds(self) -> Float64Array | None:
        seconds = self._slicer.compute_seconds()
        return None if seconds is None else seconds[self._rows]

    def find_incomplete_last_rows(self) -> Int64Array:
        return np.flatnonzero(np.isin(self._rows, self._slicer.panel.find_incomplete_last_rows()))
