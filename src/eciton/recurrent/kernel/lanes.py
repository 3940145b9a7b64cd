"""Distribute the rows of many series over the kernel's SIMD lanes, in windows of equal length.

Every series starts a new window, so the kernel resets state only between windows.
"""

from typing import NamedTuple

import numpy as np

from eciton.recurrent.kernel.vectors import BLOCK_ROWS, LANES, allocate_aligned_zeros
from eciton.utils.arrays import BoolArray, Float32Array, Int64Array


def count_warm_up_rows(max_skip: int) -> int:
    """Return the number of unscored rows to run before a segment that starts mid-series."""
    return max(32, 3 * max_skip)  # skips add up along a path


class Windows(NamedTuple):
    starts: Int64Array  # the first row of each window
    lengths: Int64Array  # shorter at the end of a series
    continues: BoolArray  # false at the start of a series


def split_into_windows(starts: Int64Array, stops: Int64Array, window: int) -> Windows:
    """Split the series in rows `starts[i]:stops[i]` into windows of `window` rows."""
    if window < 1 or window % BLOCK_ROWS:
        raise ValueError(f"window={window} must be a positive multiple of {BLOCK_ROWS} rows")
    window_counts = -((starts - stops) // window)
    first_windows = np.cumsum(window_counts) - window_counts
    index_in_series = np.arange(window_counts.sum()) - np.repeat(first_windows, window_counts)
    first_rows = np.repeat(starts, window_counts) + window * index_in_series
    lengths = np.minimum(np.repeat(stops, window_counts) - first_rows, window)
    return Windows(first_rows, lengths, index_in_series > 0)


class Lanes(NamedTuple):
    """Inputs and targets in the kernel's memory layout."""

    inputs: Float32Array  # [windows, inputs, window rows, LANES]
    targets: Float32Array  # [windows, outputs, window rows, LANES]; NaN where nothing is scored
    continues: Float32Array  # [windows, LANES] 0 where a lane's state resets
    target_counts: Int64Array  # [windows] the number of targets that are not NaN
    is_absolute: bool = False  # whether the loss is of absolute errors instead of squared ones

    @property
    def window_length(self) -> int:
        return int(self.inputs.shape[2])

    def take_first_windows(self, window_count: int) -> Lanes:
        """Return the shortest prefix that has as many targets as `window_count` full windows."""
        is_enough = np.cumsum(self.target_counts) >= window_count * self.targets[0].size
        stop = int(is_enough.argmax()) + 1 if is_enough.any() else None
        return Lanes(
            self.inputs[:stop],
            self.targets[:stop],
            self.continues[:stop],
            self.target_counts[:stop],
            self.is_absolute,
        )


def pack_lanes(
    inputs: Float32Array,
    targets: Float32Array,
    starts: Int64Array,
    stops: Int64Array,
    window: int,
    max_skip: int = 1,
) -> Lanes:
    """Distribute the windows of the series in rows `starts[i]:stops[i]` evenly over the lanes.

    `inputs` and `targets` have shape (columns, rows). `window` is the window length, and
    `max_skip` the longest skip of any network that will be run, both in rows.
    """
    windows = split_into_windows(starts, stops, window)
    window_count = len(windows.starts)
    windows_per_lane = -(-window_count // LANES)
    lane_starts = windows_per_lane * np.arange(LANES)
    is_series_split = windows.continues[lane_starts[lane_starts < window_count]].any()
    warm_up_windows = -(-count_warm_up_rows(max_skip) // window) if is_series_split else 0

    step = np.arange(-warm_up_windows, windows_per_lane)[:, None]
    requested = lane_starts + step  # [windows, LANES]
    exists = (requested >= 0) & (requested < window_count)
    window_indices = np.where(exists, requested, 0)
    continues = windows.continues[window_indices] & exists & (step > -warm_up_windows)

    # Padding repeats a series' last row. It is never scored, and the state is reset after it.
    offsets = np.arange(window)[:, None]
    lengths = windows.lengths[window_indices][:, None, :]
    rows = windows.starts[window_indices][:, None, :] + np.minimum(offsets, lengths - 1)
    is_unscored = (offsets >= lengths) | ~(exists & (step >= 0))[:, None, :]

    packed_targets = _gather_rows(targets, rows)
    np.copyto(packed_targets, np.nan, where=is_unscored[:, None])
    target_counts = np.count_nonzero(~np.isnan(packed_targets), axis=(1, 2, 3))
    packed_inputs = _gather_rows(inputs, rows)
    return Lanes(packed_inputs, packed_targets, continues.astype(np.float32), target_counts)


def _gather_rows(columns: Float32Array, rows: Int64Array) -> Float32Array:
    packed = allocate_aligned_zeros(len(rows), len(columns), *rows.shape[1:])
    for index, column in enumerate(columns):
        packed[:, index] = column[rows]
    return packed
