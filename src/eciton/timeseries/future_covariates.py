"""Aligns the `--future` table with the steps that follow the end of each series."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from eciton.errors import InputError
from eciton.tables.panel import Panel
from eciton.tables.timestamps.column_detection import to_numeric_times
from eciton.utils.arrays import Int64Array


class FutureCovariates(NamedTuple):
    panel: Panel
    row_indices: Int64Array  # [history series, steps] The row of `panel`, or -1 if it has none.

    @classmethod
    def from_panels(cls, history: Panel, future: Panel, horizon: int) -> Self:
        """Match rows by timestamp, or by order if either panel has no time index."""
        matches, offsets = _match_series(history, future), future.series_offsets
        last_rows = history.series_offsets[1:, None] - 1
        expected = history.compute_timestamps(last_rows, np.arange(horizon + 1))
        available = future.compute_timestamps(np.arange(offsets[-1]))
        if expected is None or available is None:
            rows = offsets[matches, None] + np.arange(horizon)
            is_present = (rows < offsets[matches + 1, None]) & (matches >= 0)[:, None]
            return cls(future, np.where(is_present, rows, -1))
        times = to_numeric_times(expected).to_numpy().reshape(len(matches), -1)
        steps = pl.DataFrame({"series": np.repeat(matches, horizon), "time": times[:, 1:].ravel()})
        series = np.repeat(np.arange(len(future.series_names)), np.diff(offsets))
        future_rows = pl.DataFrame({"series": series, "time": to_numeric_times(available)})
        joined = steps.join_asof(
            future_rows.with_row_index("row"),
            on="time",
            by="series",
            strategy="nearest",
            tolerance=float(np.nan_to_num(np.diff(times)).min()) / 4,
            check_sortedness=False,
        )
        rows = joined["row"].cast(pl.Int64).fill_null(-1).to_numpy()
        return cls(future, rows.reshape(-1, horizon))


def _match_series(history: Panel, future: Panel) -> Int64Array:
    """Return, for each series of `history`, its index in `future`, or -1."""
    indices = {name: index for index, name in enumerate(future.series_names)}
    matches = np.array([indices.get(name, -1) for name in history.series_names])
    if (matches >= 0).any():
        return matches
    # Without a series column, series are named after their files and are paired in order.
    counts = {len(history.source_names), len(future.source_names), len(future.series_names)}
    have_series_columns = history.has_series_column and future.has_series_column
    if counts == {len(history.series_names)} and not have_series_columns:
        return np.arange(len(history.series_names))
    raise InputError(
        f"{future.source_names[0]} has none of the series of {history.source_names[0]}, such as "
        f"{history.series_names[0]!r}. Use the same series column, or pass one file per series."
    )
