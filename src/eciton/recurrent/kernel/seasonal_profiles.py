"""A seasonal profile: the mean change at each phase over past seasons, and its reliability.

`update_profile` has no branches, so it is both compiled here and traced into the step program.
"""

from typing import Any, NamedTuple

import numpy as np

from eciton.recurrent.kernel.compiling import jit_entry_point, jit_internal
from eciton.utils.arrays import Float64Array, Int64Array

DEVIATION_SPANS = 2, 4, 12, 48  # in rows
MAX_PROFILE_INPUT = 20.0
_MIN_ALPHA = 0.2  # the weight of the latest season, once there are many
_MIN_RELIABILITY_SPAN = 48  # in rows; otherwise three seasons
_PRIOR_RELIABILITY, _PRIOR_ROWS, _MAX_RELIABILITY = 0.5, 8.0, 1.5
_UNDERFLOW_THRESHOLD = 1e-150  # smaller numbers would soon be subnormal, and slow


class ProfileState(NamedTuple):
    """All fields start at zero. Each is a float, or a value of the step program."""

    season_total: Any  # the sum of the mean changes of all phases
    product_sum: Any  # of each change times the profile's forecast of it
    square_sum: Any  # of those forecasts
    row_weight: Any
    reliability: Any  # the slope of the changes on the profile's forecasts
    # The seasonally adjusted value, less its moving average over each of `DEVIATION_SPANS`.
    deviation_0: Any
    deviation_1: Any
    deviation_2: Any
    deviation_3: Any


def update_profile(
    last: ProfileState, change: Any, last_mean: Any, offset: Any, period: int
) -> tuple[ProfileState, Any]:
    """Return the state after one row, and the new mean change at that row's phase.

    `last_mean` is that mean one season ago, or zero. `offset` is the row's index in its segment.
    """
    has_season = np.minimum(np.maximum(offset - period, 0.0), 1.0)
    continues = np.minimum(offset, 1.0)
    season_count = np.floor((np.maximum(offset, 1.0) - 0.5) / period) + 1
    alpha = np.maximum(continues / season_count, _MIN_ALPHA)
    mean = last_mean + (change - last_mean) * alpha

    drift = last.season_total / period
    expected = (last_mean - drift) * has_season
    decay = continues * (1 - 1 / max(_MIN_RELIABILITY_SPAN, 3 * period))
    product_sum = last.product_sum * decay + (change - drift) * expected + _UNDERFLOW_THRESHOLD
    # The second term keeps the slope stable where the profile is flat.
    square = expected * expected + change * change * has_season * 1e-3
    square_sum = last.square_sum * decay + square + 2 * _UNDERFLOW_THRESHOLD
    row_weight = last.row_weight * decay + has_season
    # ONNX Runtime drops the addition of so small a constant, so the sums may still be zero.
    slope = np.maximum(product_sum, _UNDERFLOW_THRESHOLD)
    slope /= np.maximum(square_sum, 2 * _UNDERFLOW_THRESHOLD)
    slope = np.minimum(slope, _MAX_RELIABILITY)
    adjusted = change - expected * last.reliability + _UNDERFLOW_THRESHOLD
    state = ProfileState(
        last.season_total * continues + mean - last_mean,
        product_sum,
        square_sum,
        row_weight,
        (slope * row_weight + _PRIOR_RELIABILITY * _PRIOR_ROWS) / (row_weight + _PRIOR_ROWS),
        (last.deviation_0 + adjusted) * continues * (1 - 1 / DEVIATION_SPANS[0]),
        (last.deviation_1 + adjusted) * continues * (1 - 1 / DEVIATION_SPANS[1]),
        (last.deviation_2 + adjusted) * continues * (1 - 1 / DEVIATION_SPANS[2]),
        (last.deviation_3 + adjusted) * continues * (1 - 1 / DEVIATION_SPANS[3]),
    )
    return state, mean


_update_profile_compiled = jit_internal(update_profile)


@jit_entry_point
def compute_profiles(
    changes: Float64Array,
    offsets: Int64Array,
    period: int,
    means: Float64Array,
    states: Float64Array,
) -> None:
    """Fill the [rows] `means` and the [6, rows] season total, reliability and deviations."""
    state = ProfileState(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for row in range(len(changes)):
        last_mean = means[row - period] if offsets[row] >= period else 0.0
        state, means[row] = _update_profile_compiled(
            state, changes[row], last_mean, float(offsets[row]), period
        )
        states[0, row], states[1, row] = state.season_total, state.reliability
        states[2, row], states[3, row] = state.deviation_0, state.deviation_1
        states[4, row], states[5, row] = state.deviation_2, state.deviation_3
