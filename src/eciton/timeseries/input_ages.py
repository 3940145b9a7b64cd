"""Counts the rows for which an input column has been missing."""

from itertools import islice

import numpy as np

from eciton.tables.panel import Panel
from eciton.timeseries.features.columns import ColumnFeature
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import Float64Array, Int64Array


def compute_input_ages(
    split: Split, feature: ColumnFeature, rows: Int64Array, step_count: int
) -> Int64Array:
    """Return the [1, rows] age of the last value of `feature`.

    With a positive `step_count`, for a future covariate, return [step_count, rows]: the larger of
    that age and the age at each step ahead.
    """
    timeline = split.timeline
    is_present = ~np.isnan(timeline.expand_to_grid(feature.read_values(timeline.panel)))
    current_ages = timeline.count_rows_since(is_present, rows)
    if not step_count:
        return current_ages[None]

    # Each present cell has a unique id, so a step that repeats the previous id is missing.
    def read_future_ids(future: Panel) -> Float64Array:
        values = feature.read_values(future)
        return np.where(np.isnan(values), np.nan, timeline.row_count + np.arange(len(values)))

    cell_ids = timeline.find_latest_rows(is_present).astype(np.float64)
    future_ids = split.get_future_values(cell_ids, read_future_ids, feature.future_step_count)
    ages = np.empty((step_count, len(rows)), np.int64)
    previous_ids, previous_ages = cell_ids[rows], current_ages
    for step_ages, step_ids in zip(ages, islice(future_ids, step_count), strict=True):
        step_ages[:] = np.where(step_ids[rows] == previous_ids, previous_ages + 1, 0)
        previous_ids, previous_ages = step_ids[rows], step_ages
    return np.maximum(ages, current_ages, out=ages)
