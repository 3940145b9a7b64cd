"""The observed values that forecasts are scored against, grouped by series and by time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import Float64Array, Int64Array

MAX_BLOCK_COUNT = 20
_MIN_MASE_DIFFERENCES = 4
_CHUNK_VALUES = 1 << 16  # so that the temporaries of a chunk stay in the CPU cache


class OriginGroups(NamedTuple):
    """Runs of consecutive origins that share their series and their block of time."""

    starts: Int64Array  # [groups] the index of the first origin
    series_indices: Int64Array  # [groups]
    block_indices: Int64Array  # [groups]


@dataclass(frozen=True)
class Observations:
    """The observed values of one target. Origins are ordered by series, and then by time.

    At least one value must be scored. `series_indices` index `series_names` and `mase_scales`.
    """

    values: Float64Array  # [steps, origins]; NaN where unscored
    series_indices: Int64Array  # [origins]
    time_ranks: Int64Array | None  # [origins]; None if the series share no time axis
    series_names: Sequence[str]
    mase_scales: Float64Array  # [series] from `compute_mase_scales`
    mase_lag: int = 1
    origin_stride: int = 1  # the number of rows between consecutive origins of a series

    @classmethod
    def from_split(cls, encoding: Encoding, encoded: EncodedSplit, target: str) -> Self:
        split, timeline = encoded.split, encoded.split.timeline
        observed = timeline.get_observed_values(target)
        values = np.empty((encoding.horizon, len(split.origins)))
        for index, changes in enumerate(encoded.targets[encoding.get_output_slice(target)]):
            observed.take(split.origins + (index + 1), out=values[index], mode="clip")
            values[index, np.isnan(changes)] = np.nan
        lag = encoding.season_lengths.get(target, 1)
        return cls(
            values,
            np.searchsorted(timeline.series_bounds, split.origins, side="right") - 1,
            split.timestamp_ranks,
            timeline.panel.series_names,
            compute_mase_scales(split, target, lag),
            lag,
        )

    def iterate_chunks(self) -> Iterator[slice]:
        """Yield consecutive slices of the origins, each with a bounded number of values."""
        step_count, origin_count = self.values.shape
        size = max(_CHUNK_VALUES // step_count, 256)
        return (slice(start, start + size) for start in range(0, origin_count, size))

    @cached_property
    def _counts(self) -> tuple[Int64Array, Int64Array]:
        is_scored = ~np.isnan(self.values)
        return is_scored.sum(axis=1), is_scored.sum(axis=0)

    @property
    def step_counts(self) -> Int64Array:
        """[steps] The number of scored values."""
        return self._counts[0]

    @property
    def origin_counts(self) -> Int64Array:
        """[origins] The number of scored values."""
        return self._counts[1]

    @property
    def value_count(self) -> int:
        return int(self.step_counts.sum())

    @cached_property
    def series_counts(self) -> Int64Array:
        """[series] The number of scored values."""
        return self.sum_by_series(self.origin_counts).astype(np.int64)

    @property
    def is_panel(self) -> bool:
        """Whether more than one series has scored values."""
        return bool(np.count_nonzero(self.series_counts) > 1)

    @cached_property
    def mean_magnitude(self) -> float:
        """The mean of the absolute scored values."""
        totals = (np.nansum(np.abs(self.values[:, chunk])) for chunk in self.iterate_chunks())
        return float(sum(totals) / self.value_count)

    @cached_property
    def groups(self) -> OriginGroups:
        """The origins grouped by series and into blocks with equal numbers of scored origins."""
        order = slice(None) if self.time_ranks is None else self.time_ranks.argsort(kind="stable")
        ranks = np.cumsum(self.origin_counts[order] > 0)
        blocks = np.empty_like(ranks)
        blocks[order] = np.maximum(ranks - 1, 0) * min(MAX_BLOCK_COUNT, ranks[-1]) // ranks[-1]
        keys = self.series_indices * MAX_BLOCK_COUNT + blocks
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return OriginGroups(starts, self.series_indices[starts], blocks[starts])

    def sum_by_series(self, values: Float64Array | Int64Array) -> Float64Array:
        """Reduce `values` from [origins] to their [series] sums."""
        sums = np.bincount(self.series_indices, values, len(self.series_names))
        return sums.astype(np.float64, copy=False)

    def average_by_series(self, origin_sums: Float64Array | Int64Array) -> Float64Array:
        """Return the [series] mean per scored value of [origins] sums; NaN without any."""
        return divide_or_nan(self.sum_by_series(origin_sums), self.series_counts)


def compute_mase_scales(split: Split, target: str, lag: int) -> Float64Array:
    """Return the [series] mean absolute difference at `lag` over the rows before `split`.

    A series with too few such differences uses those that end in `split`, and is NaN without any.
    """
    timeline, series_count = split.timeline, len(split.starts)
    values = timeline.get_observed_values(target)
    differences = np.abs(values - timeline.get_lagged_values(values, lag))
    is_known = ~np.isnan(differences)
    differences[~is_known] = 0
    # Each series has three ranges of rows: before, in and after the split.
    edges = np.column_stack([timeline.series_bounds[:-1], split.starts, split.stops]).ravel()
    lengths = np.diff(np.append(np.maximum.accumulate(edges), timeline.row_count))
    range_indices = np.repeat(np.arange(3 * series_count), lengths)
    sums, counts = (
        np.bincount(range_indices, weights, 3 * series_count).reshape(-1, 3)
        for weights in (differences, is_known)
    )
    means = divide_or_nan(sums, counts)
    return np.where(counts[:, 0] >= _MIN_MASE_DIFFERENCES, means[:, 0], means[:, 1])


def divide_or_nan(
    numerators: Float64Array | Int64Array, denominators: Float64Array | Int64Array
) -> Float64Array:
    """Return the quotients, with NaN where the denominator is not positive."""
    return numerators / np.where(denominators > 0, denominators, np.nan)
