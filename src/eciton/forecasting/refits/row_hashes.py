"""Recognises rows that a model was trained on, whatever their file name or timestamps.

A model keeps the smallest hashes of all runs of the target's changes, as MinHash does. Other
data that shares more than a small fraction of those rows almost surely has one of the hashes.
"""

from collections.abc import Iterable

import numpy as np

from eciton.timeseries.timeline import Split
from eciton.utils.arrays import Int64Array

_RUN_CHANGE_COUNT = 16  # enough that a run of a binary target does not recur by chance
_MAX_HASH_COUNT = 256
_MULTIPLIER = np.int64(6364136223846793005)  # from Knuth's MMIX generator


def hash_rows(split: Split, target: str) -> Int64Array:
    """Return a hash of the values and the spacing of each run of changes that ends in `split`."""
    timeline = split.timeline
    values = np.nan_to_num(timeline.get_last_observed_values(target)).astype(np.float32)
    rows = np.flatnonzero(np.diff(values, prepend=0) != 0)
    events = values[rows].view(np.int32) + (np.diff(rows, prepend=0) << 32)
    ends = np.flatnonzero(split.row_mask[rows][_RUN_CHANGE_COUNT:]) + _RUN_CHANGE_COUNT
    ends = ends[rows[ends] - rows[ends - _RUN_CHANGE_COUNT] < timeline.segment_offsets[rows[ends]]]
    hashes = np.zeros(len(ends), np.int64)
    for lag in range(_RUN_CHANGE_COUNT):
        hashes = (hashes + events[ends - lag]) * _MULTIPLIER
    return hashes


def keep_smallest_hashes(hash_arrays: Iterable[Int64Array]) -> Int64Array:
    hashes = np.concatenate([*hash_arrays])
    if len(hashes) > _MAX_HASH_COUNT:
        hashes = np.partition(hashes, _MAX_HASH_COUNT)[:_MAX_HASH_COUNT]
    return np.unique(hashes)
