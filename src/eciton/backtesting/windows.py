"""Chooses the cutoffs of a backtest, and the series that are forecast from each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from pydantic import Field

from eciton.errors import InputError
from eciton.search.settings import Settings
from eciton.tables.panel import Panel
from eciton.tables.timestamps.frequency import (
    JITTER_TOLERANCE,
    SECOND_MICROSECONDS,
    count_elapsed_steps,
)
from eciton.tables.timestamps.iso_text import format_iso_timestamps
from eciton.timeseries.limits import MAX_FORECAST_VALUES
from eciton.timeseries.timeline import MAX_FILLED_GAP_ROWS, Timeline
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array
from eciton.utils.formatting import format_count, format_list

_ROUNDING_TOLERANCE = 1e-6  # in steps


class WindowOptions(Settings):
    windows: int = Field(ge=1, le=10**9)
    stride: int = Field(ge=1, le=10**9)


@dataclass(frozen=True)
class WindowPlan:
    """An *origin* is a series at a cutoff. Origins are ordered by series, and then by window."""

    timeline: Timeline  # of all rows
    horizon: int
    stride: int
    # [series, windows] The rows up to each cutoff; 0 while a series lacks a value of some target.
    history_counts: Int64Array
    is_forecast: BoolArray  # [series, windows]
    cutoff_rows: Int64Array | None  # [windows] a panel row at each cutoff; None without times

    @classmethod
    def from_timeline(
        cls, timeline: Timeline, targets: Sequence[str], horizon: int, options: WindowOptions
    ) -> Self:
        panel, offsets = timeline.panel, timeline.panel.series_offsets
        lengths, seconds = np.diff(offsets)[:, None], panel.compute_seconds()
        distances = _count_steps_to_end(panel, seconds)
        cutoff_distances = _select_cutoff_distances(panel, distances, horizon, options)
        _check_forecast_count(panel, options.windows * horizon * len(targets))
        if seconds is None:
            counts, cutoff_rows = np.maximum(lengths - cutoff_distances, 0), None
            is_current = counts > 0
        else:
            order = np.argsort(seconds, kind="stable")
            # The latest row that is at least each distance from the end.
            later_maxima = np.maximum.accumulate(distances[order[::-1]])
            cutoff_rows = order[::-1][np.searchsorted(later_maxima, cutoff_distances)]
            counts = _count_rows_until(offsets, seconds, seconds[cutoff_rows])
            last_seconds = seconds[offsets[:-1, None] + np.maximum(counts - 1, 0)]
            is_current = _count_whole_steps(panel, last_seconds, seconds[cutoff_rows]) == 0
        for target in targets:
            is_missing = np.isnan(timeline.get_observed_values(target)[timeline.observed_rows])
            rows = np.where(is_missing, offsets[-1], np.arange(offsets[-1]))
            first_rows = np.minimum.reduceat(rows, offsets[:-1]) - offsets[:-1]
            counts[counts <= first_rows[:, None]] = 0
        is_forecast = is_current & (counts > 0) & (counts < lengths)
        return cls(timeline, horizon, options.stride, counts, is_forecast, cutoff_rows)

    @property
    def window_count(self) -> int:
        return int(self.is_forecast.shape[1])

    @cached_property
    def origin_series(self) -> Int64Array:
        return np.nonzero(self.is_forecast)[0]

    @cached_property
    def origin_windows(self) -> Int64Array:
        return np.nonzero(self.is_forecast)[1]

    @cached_property
    def origin_offsets(self) -> Int64Array:
        """[origins] The index of the last row used, within its series."""
        return self.history_counts[self.is_forecast] - 1

    @cached_property
    def origin_rows(self) -> Int64Array:
        """[origins] The panel row of the last row used."""
        return self.timeline.panel.series_offsets[self.origin_series] + self.origin_offsets

    @cached_property
    def future_rows(self) -> Int64Array:
        """[steps, origins] The panel row at each step, or -1 if the series has none there."""
        panel, positions = self.timeline.panel, _compute_step_positions(self.timeline.panel)
        expected = positions[self.origin_rows] + np.arange(1, self.horizon + 1)[:, None]
        rows = np.searchsorted(positions, expected)
        is_present = rows < panel.series_offsets[self.origin_series + 1]
        return np.where(is_present & (positions.take(rows, mode="clip") == expected), rows, -1)

    def get_observed_values(self, target: str) -> Float64Array:
        """Return the [steps, origins] values of `target`; NaN where missing or absent."""
        values = self.timeline.get_observed_values(target)[self.timeline.observed_rows]
        return np.append(values, np.nan)[self.future_rows]

    def format_cutoffs(self) -> list[str]:
        """Return each window's timestamp or row number, or its distance from the series' ends."""
        if self.cutoff_rows is not None:
            timestamps = self.timeline.panel.compute_timestamps(self.cutoff_rows)
            assert isinstance(timestamps, pl.Series)
            return format_iso_timestamps(timestamps).to_list()
        if len(self.history_counts) == 1:
            return [f"row {count - 1}" for count in self.history_counts[0]]
        distances = self.horizon + self.stride * np.arange(self.window_count)[::-1]
        return [f"end - {distance}" for distance in distances]

    def describe_omissions(self) -> list[str]:
        """Return a note on the series that are missing from some window, if there are any."""
        panel, is_omitted = self.timeline.panel, ~self.is_forecast
        if not is_omitted.any():
            return []
        has_ended = self.history_counts == np.diff(panel.series_offsets)[:, None]
        has_no_history = self.history_counts == 0
        reasons = {
            "the series had ended": has_ended,
            "it had no target value yet": has_no_history,
            "it has no row at the cutoff": is_omitted & ~has_ended & ~has_no_history,
        }
        counts = [f"{mask.sum():,} since {text}" for text, mask in reasons.items() if mask.any()]
        names = [repr(panel.series_names[i]) for i in np.flatnonzero(is_omitted.any(axis=1))]
        note = (
            f"Omitted {is_omitted.sum():,} of {is_omitted.size:,} pairs of a series and a window: "
            f"{', '.join(counts)}. The series are {format_list(names)}."
        )
        if has_ended.any():
            note += " If the series are unrelated, --time none counts from the end of each."
        return [note]


def _compute_step_positions(panel: Panel) -> Int64Array:
    """Return [panel rows] ascending numbers whose differences within a series count steps."""
    increments = 1 + panel.absent_step_counts
    increments[panel.series_offsets[:-1]] = 1
    return np.cumsum(increments)


def _count_whole_steps(panel: Panel, starts: Float64Array, stops: Float64Array) -> Int64Array:
    """Return the complete steps from `starts` to `stops`, which are broadcast `compute_seconds`."""
    pairs = np.stack(np.broadcast_arrays(starts, stops), axis=-1)
    if (frequency := panel.read_options.step) is None:  # every series has a single row
        return np.zeros(pairs.shape[:-1], np.int64)
    if panel.time_index_kind != "numbers":
        pairs = np.rint(pairs * SECOND_MICROSECONDS)
    steps = count_elapsed_steps(pairs.ravel(), frequency)[1::2].reshape(pairs.shape[:-1])
    # Months are counted at their mean length, so February is less than one step.
    tolerance = JITTER_TOLERANCE if frequency.unit == "month" else _ROUNDING_TOLERANCE
    return np.asarray(np.floor(steps.clip(0, 1e15) + tolerance), np.int64)


def _count_steps_to_end(panel: Panel, seconds: Float64Array | None) -> Int64Array:
    """Return the [panel rows] steps to the latest timestamp, or without any to the series' end."""
    positions, last_rows = _compute_step_positions(panel), panel.series_offsets[1:] - 1
    ends = positions[last_rows]
    if seconds is not None:
        ends += _count_whole_steps(panel, seconds[last_rows], seconds.max(keepdims=True))
    return np.repeat(ends, np.diff(panel.series_offsets)) - positions


def _select_cutoff_distances(
    panel: Panel, distances: Int64Array, horizon: int, options: WindowOptions
) -> Int64Array:
    """Return the [windows] distinct values of `distances` at the cutoffs, earliest first.

    A cutoff at which no series has a row moves back. A long gap counts as one row of the stride.
    """
    candidates = np.unique(distances[distances >= horizon])
    if options.windows <= len(candidates):
        increments = np.diff(candidates, prepend=horizon)
        increments[1:][increments[1:] > MAX_FILLED_GAP_ROWS + 1] = 1
        increments[0] *= increments[0] <= MAX_FILLED_GAP_ROWS
        ranks = np.arange(options.windows)
        indices = np.searchsorted(np.cumsum(increments), options.stride * ranks)
        indices = np.maximum.accumulate(indices - ranks) + ranks
        if indices[-1] < len(candidates):
            return candidates[indices[::-1]]
    raise InputError(
        f"{format_list(panel.source_names)}: too few rows for {describe_windows(horizon, options)}"
        f", and the data spans {len(np.unique(distances)):,}. "
        "Reduce --windows, --stride or --horizon."
    )


def describe_windows(horizon: int, options: WindowOptions) -> str:
    row_count = horizon + (options.windows - 1) * options.stride
    return (
        f"{format_count(options.windows, 'window')} with a horizon of {horizon:,} and a stride of "
        f"{options.stride:,}. The first cutoff is {format_count(row_count, 'row')} from the end"
    )


def _count_rows_until(
    offsets: Int64Array, seconds: Float64Array, cutoffs: Float64Array
) -> Int64Array:
    """Return the [series, cutoffs] number of rows dated at or before the ascending `cutoffs`."""
    series_count, bin_count = len(offsets) - 1, len(cutoffs) + 1
    bins = np.repeat(np.arange(series_count) * bin_count, np.diff(offsets))
    bins += np.searchsorted(cutoffs, seconds)
    counts = np.bincount(bins, minlength=series_count * bin_count).reshape(-1, bin_count)
    return counts.cumsum(axis=1)[:, :-1]


def _check_forecast_count(panel: Panel, count_per_series: int) -> None:
    if (count := count_per_series * len(panel.series_names)) > MAX_FORECAST_VALUES:
        raise InputError(
            f"The series, windows, steps and targets make {count:,} forecasts, and the limit is "
            f"{MAX_FORECAST_VALUES:,}. Reduce --windows or --horizon."
        )
