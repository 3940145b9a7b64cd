"""The time grid of a panel, and its division into training, validation and test splits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eciton.tables.panel import Panel
from eciton.timeseries.future_covariates import FutureCovariates
from eciton.utils.arrays import BoolArray, Float32Array, Float64Array, Int64Array

MAX_FILLED_GAP_ROWS = 16
MIN_CHANGES_FOR_SCALE = 4  # with fewer, the volatility of a series is too noisy to train on
VOLATILITY_ROWS = 64


class TimeSplitRole(StrEnum):
    """What a split of time series is used for. Values appear in messages and in summaries."""

    TRAINING = "training"
    VALIDATION = "validation"
    TEST = "test"
    GIVEN = "given"  # data passed to `evaluate`


class Timeline:
    """The series of a panel on a regular time grid, as *segments* of rows one step apart.

    A short gap is filled with rows of missing values. A longer gap starts a new segment. In
    shapes, [rows] is the grid including those filler rows, and [panel rows] excludes them.
    """

    def __init__(self, panel: Panel, future_covariates: FutureCovariates | None = None) -> None:
        self.panel, self.future_covariates = panel, future_covariates
        first_rows = panel.series_offsets[:-1]
        continues_segment = panel.absent_step_counts <= MAX_FILLED_GAP_ROWS
        continues_segment[first_rows] = False
        filler_counts = panel.absent_step_counts * continues_segment
        self.observed_rows: Int64Array = np.cumsum(1 + filler_counts) - 1  # [panel rows]
        self.row_count = int(self.observed_rows[-1]) + 1
        self.series_bounds: Int64Array = np.append(self.observed_rows[first_rows], self.row_count)
        self.series_last_rows: Int64Array = self.series_bounds[1:] - 1
        self.segment_starts: Int64Array = self.observed_rows[~continues_segment]
        self.segment_stops: Int64Array = np.append(self.segment_starts[1:], self.row_count)
        # Cached, because each step of the horizon reads the targets again.
        self.get_observed_values = cache(self.read_numbers)
        self.get_last_observed_values = cache(
            lambda target: self.forward_fill(self.get_observed_values(target))
        )
        self.get_volatility = cache(
            lambda target: self.compute_volatility(self.get_observed_values(target))
        )

    def read_numbers(self, column: str) -> Float64Array:
        """Return the [rows] values of `column`, with NaN where missing."""
        return self.expand_to_grid(self.panel.parse_numbers(column))

    def expand_to_grid(self, values: Float64Array) -> Float64Array:
        """Expand `values` from [panel rows] to [rows], with NaN in the filler rows."""
        if len(values) == self.row_count:
            return values
        expanded = np.full(self.row_count, np.nan)
        expanded[self.observed_rows] = values
        return expanded

    def format_location(self, row: int) -> str:
        return self.panel.format_location(int(np.searchsorted(self.observed_rows, row)))

    def get_segment_starts(self, rows: Int64Array) -> Int64Array:
        """Return the first row of the segment that contains each of `rows`."""
        return self.segment_starts[np.searchsorted(self.segment_starts, rows, side="right") - 1]

    def repeat_per_series[Number: (np.int64, np.float64)](
        self, values: NDArray[Number]
    ) -> NDArray[Number]:
        """Expand `values` from [series] to [rows]."""
        return np.repeat(values, np.diff(self.series_bounds))

    def repeat_per_segment(self, values: Int64Array) -> Int64Array:
        """Expand `values` from [segments] to [rows]."""
        return np.repeat(values, self.segment_stops - self.segment_starts)

    def find_latest_rows(self, mask: BoolArray) -> Int64Array:
        """Return, for each row, the latest row so far of its series where `mask` is set, or -1."""
        rows = np.maximum.accumulate(np.where(mask, np.arange(self.row_count), -1))
        return np.where(rows >= self.repeat_per_series(self.series_bounds[:-1]), rows, -1)

    def count_rows_since(self, mask: BoolArray, rows: Int64Array) -> Int64Array:
        """Return, for each of `rows`, the rows since `mask` was set or the series started."""
        unset_rows = np.flatnonzero(~mask)  # usually few, so only these are processed
        starts_run = (np.diff(unset_rows, prepend=-2) > 1) | np.isin(unset_rows, self.series_bounds)
        counts = np.zeros(self.row_count, np.int64)
        counts[unset_rows] = unset_rows + 1 - unset_rows[starts_run][np.cumsum(starts_run) - 1]
        return counts[rows]

    def count_constant_rows(self, values: Float64Array, rows: Int64Array) -> Int64Array:
        """Return, for each of `rows`, the number of rows since `values` last changed."""
        return self.count_rows_since(self.compute_differences(self.forward_fill(values)) != 0, rows)

    def get_lagged_values(self, values: Float64Array, lag: int) -> Float64Array:
        """Return the [rows] values `lag` rows earlier; NaN where that precedes the segment."""
        return np.where(self.segment_offsets >= lag, np.roll(values, lag), np.nan)

    @cached_property
    def segment_offsets(self) -> Int64Array:
        """[rows] The index of each row within its segment."""
        return np.arange(self.row_count) - self.repeat_per_segment(self.segment_starts)

    def forward_fill(self, values: Float64Array) -> Float64Array:
        """Replace each NaN with the last value of its series, if there is one."""
        if not (is_missing := np.isnan(values)).any():
            return values
        return np.append(values, np.nan)[self.find_latest_rows(~is_missing)]

    def compute_differences(self, values: Float64Array) -> Float64Array:
        """Return the [rows] first differences; NaN at the start of a segment."""
        changes = np.diff(values, prepend=np.nan)
        changes[self.segment_starts] = np.nan
        return changes

    def compute_running_mean(self, values: Float64Array) -> Float64Array:
        """Return the [rows] exponential moving average by series; NaN before the first value."""
        series = self.repeat_per_series(np.arange(len(self.series_bounds) - 1))
        frame = pl.DataFrame({"series": series, "values": values}, nan_to_null=True)
        means = pl.col("values").ewm_mean(span=VOLATILITY_ROWS, ignore_nulls=True).over("series")
        return self.forward_fill(frame.select(means).to_series().to_numpy())

    def compute_volatility(self, values: Float64Array) -> Float64Array:
        """Return the [rows] running mean of non-zero absolute changes; NaN before the first."""
        changes = np.abs(self.compute_differences(self.forward_fill(values)))
        return self.compute_running_mean(np.where(changes > 0, changes, np.nan))

    def has_stable_scale(self, target: str) -> BoolArray:
        """Return, by row, whether `target` has changed often enough to estimate its volatility."""
        changes = np.abs(self.compute_differences(self.get_last_observed_values(target)))
        change_counts = np.cumsum(changes > 0, dtype=np.int64)
        change_counts -= self.repeat_per_series(change_counts[self.series_bounds[:-1]])
        return change_counts >= MIN_CHANGES_FOR_SCALE

    def select_split(self, from_percent: int = 0, to_percent: int = 100) -> Split:
        """Return the rows between `from_percent` and `to_percent` of each series' length."""
        lengths = np.diff(self.panel.series_offsets)
        return self.select_rows(lengths * from_percent // 100, lengths * to_percent // 100)

    def select_rows(self, starts: Int64Array, stops: Int64Array) -> Split:
        """Return the rows `starts[i]:stops[i]` of each series i, counted in panel rows."""
        # A boundary directly follows an observed row, which is then the split's first origin.
        boundaries, offsets = np.append(0, self.observed_rows + 1), self.panel.series_offsets[:-1]
        return Split(self, boundaries[offsets + starts], boundaries[offsets + stops])


@dataclass(frozen=True)
class Split:
    """Rows `starts[i]:stops[i]` of each series i. Earlier rows serve only as history."""

    timeline: Timeline
    starts: Int64Array
    stops: Int64Array
    # For a split shorter than the horizon: forecasts of its rows also start this many rows earlier.
    early_origin_count: int = 0

    @cached_property
    def row_mask(self) -> BoolArray:
        """[rows] Whether each row is in the split."""
        rows = np.arange(self.timeline.row_count)
        starts, stops = map(self.timeline.repeat_per_series, (self.starts, self.stops))
        return (rows >= starts) & (rows < stops)

    @property
    def panel_row_mask(self) -> BoolArray:
        """[panel rows] Whether each row is in the split."""
        return self.row_mask[self.timeline.observed_rows]

    @cached_property
    def max_forecast_steps(self) -> Int64Array:
        """[rows] The last step that can be forecast from each row within the split, or 0.

        The first forecast is made from the row just before the split, or from an early origin.
        """
        timeline, step_counts = self.timeline, self._count_following_rows()
        first_steps = timeline.repeat_per_series(self.starts) - np.arange(timeline.row_count)
        step_counts[(first_steps > 1 + self.early_origin_count) | (first_steps > step_counts)] = 0
        return step_counts

    def _count_following_rows(self) -> Int64Array:
        """Return the [rows] distance to the end of the segment or split; 0 for filler rows."""
        timeline, rows = self.timeline, self.timeline.observed_rows
        segment_stops = timeline.repeat_per_segment(timeline.segment_stops)
        stops = np.minimum(timeline.repeat_per_series(self.stops), segment_stops)
        counts = np.zeros(timeline.row_count, np.int64)
        counts[rows] = np.maximum(stops[rows] - 1 - rows, 0)
        return counts

    @cached_property
    def origins(self) -> Int64Array:
        """The forecast origins: the rows from which a row of the split is forecast."""
        return np.flatnonzero(self.max_forecast_steps)

    @cached_property
    def timestamp_ranks(self) -> Int64Array | None:
        """[origins] The rank of each timestamp; None for one series or without a time index."""
        panel = self.timeline.panel
        if len(panel.series_names) == 1 or (seconds := panel.compute_seconds()) is None:
            return None
        origin_seconds = self.timeline.expand_to_grid(seconds)[self.origins]
        return np.unique(origin_seconds, return_inverse=True)[1]

    @cached_property
    def time_order(self) -> Int64Array | slice:
        """The index that sorts values, one for each origin, by their timestamps."""
        ranks = self.timestamp_ranks
        return slice(None) if ranks is None else np.argsort(ranks, kind="stable")

    @cached_property
    def concurrent_series_count(self) -> float:
        """The mean, over the origins, of the number of origins with the same timestamp."""
        ranks = self.timestamp_ranks
        return 1.0 if ranks is None else float(np.bincount(ranks)[ranks].mean())

    def compute_design_effect(self, residuals: Float32Array) -> float:
        """Return how many of the [origins] `residuals` are worth one independent residual.

        This is Kish's design effect with timestamps as clusters: 1 for unrelated series, and the
        number of concurrent series if their errors are identical.
        """
        if self.timestamp_ranks is None:
            return 1.0
        values = np.nan_to_num(residuals).astype(np.float64)
        cluster_sums = np.bincount(self.timestamp_ranks, values)
        return max(float(np.square(cluster_sums).sum() / (np.square(values).sum() or 1)), 1.0)

    def get_future_values(
        self, filled: Float64Array, read_values: Callable[[Panel], Float64Array], horizon: int
    ) -> Iterator[Float64Array]:
        """Yield, for each step, the [rows] values of `filled` that many rows ahead.

        The look-ahead stops at the end of the segment or split, and repeats the value there. Past
        the end of a series it continues into the future covariates, whose column `read_values`
        returns. Filler rows have no look-ahead.
        """
        if not horizon:
            return
        timeline, rows = self.timeline, np.arange(self.timeline.row_count)
        lookahead, last_rows = self._count_following_rows(), timeline.series_last_rows
        if covariates := timeline.future_covariates:
            future = np.append(read_values(covariates.panel), np.nan)[covariates.row_indices]
            future = np.column_stack([filled[last_rows], future])
            present_steps = np.where(np.isnan(future), 0, np.arange(horizon + 1))
            future = np.take_along_axis(future, np.maximum.accumulate(present_steps, 1), 1)
            reaches_end = rows + lookahead == timeline.repeat_per_series(last_rows)
            tail_rows = timeline.observed_rows[reaches_end[timeline.observed_rows]]
            tail_rows = tail_rows[lookahead[tail_rows] < horizon]
        for step in range(1, horizon + 1):
            values = filled[rows + np.minimum(lookahead, step)]
            if covariates:
                overrun_rows = tail_rows[lookahead[tail_rows] < step]
                series = np.searchsorted(last_rows, overrun_rows)
                values[overrun_rows] = future[series, step - lookahead[overrun_rows]]
            yield values

    def compute_target_changes(self, target: str, step: int) -> Float64Array:
        """Return the [origins] change from the last value to `step` rows ahead; NaN if unknown."""
        timeline, origins = self.timeline, self.origins
        future = timeline.get_observed_values(target).take(origins + step, mode="clip")
        changes: Float64Array = future - timeline.get_last_observed_values(target)[origins]
        changes[self.max_forecast_steps[origins] < step] = np.nan
        if self.early_origin_count:
            changes[~self.row_mask.take(origins + step, mode="clip")] = np.nan
        return changes
