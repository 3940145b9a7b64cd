"""Sorts rows by series and time, and finds those that repeat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

LocationFormatter = Callable[[int], str]


@dataclass(frozen=True)
class StackedRows:
    """The rows of several tables laid end to end."""

    row_series: NDArray[np.int64]  # the number of each row's series
    format_location: LocationFormatter
    compute_hashes: Callable[[], pl.Series]  # of each row's cells


class RowOrder:
    """Positions among `rows`.

    Attributes:
        undated_rows: The rows without a time.
        duplicate_rows: Those that equal an earlier row in every cell.
        record_indices: All others, by series, then time, then position.
        out_of_order_rows: The records with an earlier time than the one above them in their series.
        repeated_time_rows: The records that share their time with an earlier one.
    """

    def __init__(self, times: NDArray[np.float64], rows: StackedRows) -> None:
        self.times, self._row_series = times, rows.row_series
        self.undated_rows = np.flatnonzero(np.isnan(times))
        self.duplicate_rows = self.undated_rows[:0]
        dated = np.flatnonzero(~np.isnan(times))
        if (np.diff(rows.row_series[dated]) < 0).any():
            dated = dated[np.argsort(rows.row_series[dated], kind="stable")]
        self._sort_records(dated)
        if len(self.repeated_time_rows):
            keys = pl.DataFrame(
                {"series": rows.row_series, "time": times, "cells": rows.compute_hashes()}
            )
            first = keys[dated].to_struct().is_first_distinct().to_numpy()
            self.duplicate_rows = dated[~first]
            self._sort_records(dated[first])
            # Where different records often share a time, as sales do, equal ones are no accident.
            if len(self.repeated_time_rows) > len(self.record_indices) / 4:
                self.duplicate_rows = dated[:0]
                self._sort_records(dated)

    def _sort_records(self, by_series: NDArray[np.int64]) -> None:
        times, series = self.times[by_series], self._row_series[by_series]
        same_series = np.diff(series) == 0
        self.out_of_order_rows = by_series[1:][same_series & (np.diff(times) < 0)]
        self.record_indices = (
            by_series[np.lexsort((times, series))] if len(self.out_of_order_rows) else by_series
        )
        self.repeated_time_rows = self.record_indices[1:][
            same_series & (np.diff(self.times[self.record_indices]) == 0)
        ]
