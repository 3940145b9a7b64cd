"""An encoded split: the arrays that networks and baselines are trained or scored on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.lanes import Lanes, count_warm_up_rows, pack_lanes
from eciton.recurrent.kernel.running import run_network
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import BoolArray, Float32Array, Int64Array

_WARM_UP_ROWS = 16
_MAX_SAMPLE_SIZE = 30_000


@dataclass(frozen=True)
class EncodedSplit:
    split: Split
    inputs: Float32Array  # [inputs, timeline rows]
    targets: Float32Array  # [outputs, origins]
    # [outputs, origins] Targets that are scored but not trained on: the scale of their series is
    # still unstable, so they would dominate the loss.
    unstable_scale_mask: BoolArray | None = None
    season_rows: int = 0  # seasonal inputs are zero for this many rows of a segment

    @classmethod
    def from_split(cls, encoding: Encoding, split: Split, inputs: Float32Array) -> Self:
        targets = encoding.encode_targets(split)
        season_rows = encoding.max_season_feature_period
        return cls(split, inputs, targets, encoding.compute_unstable_scale_mask(split), season_rows)

    @cached_property
    def training_targets(self) -> Float32Array:
        """`targets`, with NaN where `unstable_scale_mask` is set."""
        if self.unstable_scale_mask is None:
            return self.targets
        return np.where(self.unstable_scale_mask, np.float32(np.nan), self.targets)

    @property
    def warm_up_rows(self) -> int:
        """The number of leading rows that training leaves unscored in a typical segment."""
        segment_starts = self.split.timeline.get_segment_starts(self.split.origins)
        _, origin_counts = np.unique(segment_starts, return_counts=True)
        return min(_WARM_UP_ROWS, int(np.median(origin_counts)) // 4)

    def select_origins_with_history(self, min_history_rows: int) -> BoolArray:
        """Return the [origins] mask of those with that much history, or all if under a quarter."""
        mask = self.split.timeline.segment_offsets[self.split.origins] >= min_history_rows
        return mask | (mask.mean() < 1 / 4)

    def sample_origin_indices(
        self, min_history_rows: int = 0, max_count: int = _MAX_SAMPLE_SIZE
    ) -> Int64Array:
        """Return up to `max_count` sorted indices of origins with `min_history_rows`."""
        eligible = np.flatnonzero(self.select_origins_with_history(min_history_rows))
        # The sample is random because a fixed stride could alias with a season.
        count = min(len(eligible), max_count, _MAX_SAMPLE_SIZE)
        sample = np.random.default_rng(0).choice(len(eligible), count, replace=False)
        return eligible[np.sort(sample)]

    def estimate_independent_rows(self, horizon: int) -> float:
        """Return the effective sample size. Overlapping horizons have correlated errors."""
        return len(self.split.origins) / ((1 + horizon) / 2)

    def compute_outputs(self, genome: Genome) -> Float32Array:
        """Return the [outputs, origins] outputs of `genome`, equal to those of a stream."""
        starts, stops = self.split.timeline.segment_starts, self.split.timeline.segment_stops
        return run_network(genome, self.inputs, starts, stops, self.split.origins)

    def to_lanes(self, window: int, longest_skip: int = 1, is_absolute: bool = False) -> Lanes:
        return pack_splits([self], window, longest_skip, is_absolute)

    def lay_out_rows(self, longest_skip: int) -> tuple[Float32Array, Int64Array, Int64Array]:
        """Return [outputs, timeline rows] targets, and the starts and stops of the rows to run.

        The first rows of each segment are left unscored.
        """
        timeline, origins = self.split.timeline, self.split.origins
        segment_starts, first_indices, origin_counts = np.unique(
            timeline.get_segment_starts(origins), return_index=True, return_counts=True
        )
        starts = origins[first_indices] - count_warm_up_rows(longest_skip)
        starts = np.maximum(starts, segment_starts)
        stops = origins[first_indices + origin_counts - 1] + 1
        # The network's state needs a warm-up, which takes at most a quarter of a short segment.
        warm_up_stops = segment_starts + np.minimum(_WARM_UP_ROWS, origin_counts // 4)
        is_scored = origins >= np.repeat(warm_up_stops, origin_counts)
        is_scored &= self.select_origins_with_history(self.season_rows)
        if np.isnan(self.training_targets[:, is_scored]).all():
            is_scored[:] = True
        targets = np.full((len(self.targets), timeline.row_count), np.nan, np.float32)
        targets[:, origins[is_scored]] = self.training_targets[:, is_scored]
        return targets, starts, stops


def pack_splits(
    splits: Sequence[EncodedSplit], window: int, longest_skip: int, is_absolute: bool
) -> Lanes:
    """Pack `splits`, which may be of different timelines, for the kernel."""
    targets, starts, stops = zip(*(s.lay_out_rows(longest_skip) for s in splits), strict=True)
    offsets = np.cumsum([0, *(encoded.split.timeline.row_count for encoded in splits)])
    row_offsets = np.repeat(offsets[:-1], [*map(len, starts)])
    lanes = pack_lanes(
        _join_rows([encoded.inputs for encoded in splits]),
        _join_rows(targets),
        np.concatenate(starts) + row_offsets,
        np.concatenate(stops) + row_offsets,
        window,
        longest_skip,
    )
    return lanes._replace(is_absolute=is_absolute)


def sample_origins(
    splits: Sequence[EncodedSplit], min_history_rows: int = 0, max_count: int = _MAX_SAMPLE_SIZE
) -> Iterator[tuple[EncodedSplit, Int64Array]]:
    """Yield each split with a sample of its origin indices, about `max_count` in total."""
    fraction = min(max_count, _MAX_SAMPLE_SIZE) / sum(len(s.split.origins) for s in splits)
    for encoded in splits:
        count = math.ceil(fraction * len(encoded.split.origins))
        yield encoded, encoded.sample_origin_indices(min_history_rows, count)


def _join_rows(arrays: Sequence[Float32Array]) -> Float32Array:
    return np.hstack(arrays) if len(arrays) > 1 else arrays[0]  # a single one is not copied
