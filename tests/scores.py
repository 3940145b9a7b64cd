"""Builds `Observations` from plain arrays."""

import numpy as np

from eciton.timeseries.scores.observations import Observations


def make_observations(values, series_count=1, scales=None, names=None):
    """Divide the origins of [steps, origins] `values` equally among concurrent series."""
    length = values.shape[1] // series_count
    return Observations(
        values,
        np.repeat(np.arange(series_count), length),
        np.tile(np.arange(length), series_count),
        names or [f"s{index}" for index in range(series_count)],
        np.ones(series_count) if scales is None else np.array(scales, float),
    )
