"""Tracks the step-1 errors of one target: their scale, and a correction for a level shift.

`update_tracker` has no branches, so it is both compiled here and traced into the step program.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from eciton.recurrent.kernel.compiling import jit_entry_point, jit_internal
from eciton.utils.arrays import BoolArray, Float64Array

_SLOW_ALPHA, _FAST_ALPHA = 2 / 65, 0.2  # the smoothing factors of the two mean absolute errors
_PRIOR_WEIGHT = 6.5  # in rows; keeps the slow mean above a sixth of the prior
_MAX_SLOW_ERROR = 20.0  # in units of the slow mean, so that one spike does not dominate it
_FAST_FRACTION = 0.25  # the weight of the fast mean in the scale
_CUSUM_DRIFT, _MAX_CUSUM_INPUT = 0.6, 3.5  # in units of the slow mean
_GATE_RAMP = 2.0  # the correction is complete this far above the threshold
_CUSUM_MARGIN = 4.0  # the sums are capped this far above the threshold, so that they fall quickly
_BIAS_ALPHA = 0.5
_MIN_MISSING_INPUT_SCALE, _MAX_MISSING_INPUT_SCALE = 0.75, 3.0  # in units of the prior
_UNDERFLOW_THRESHOLD = 1e-150  # smaller numbers would soon be subnormal, and slow


class TrackerState(NamedTuple):
    """All fields start at zero. Each is a float, or a value of the step program."""

    slow_error_sum: Any
    slow_error_weight: Any
    fast_error_sum: Any
    fast_error_weight: Any
    upward_cusum: Any
    downward_cusum: Any
    raw_error: Any
    error_bias: Any
    shift_correction: Any  # added to the step-1 forecast from this row
    width_factor: Any  # the expected error of that forecast, over the error scale


@register_jitable  # type: ignore[untyped-decorator]
def compute_missing_input_factors(variances: Any, error_scales: Any, prior_errors: Any) -> Any:
    """Return the factor on `error_scales` for the relative `variances` of missing inputs.

    The added error follows the scale only within limits. Errors far from the prior have another
    cause, such as a level shift or a refit, which does not change what a missing input costs.
    """
    prior_ratios = prior_errors / error_scales
    ratios = np.minimum(prior_ratios * _MAX_MISSING_INPUT_SCALE, 1.0)
    ratios = np.maximum(ratios, prior_ratios * _MIN_MISSING_INPUT_SCALE)
    return np.sqrt(variances * (ratios * ratios) + 1)


def update_tracker(
    last: TrackerState,
    raw_error: Any,
    is_scored: Any,
    base_factor: Any,
    missing_variance: Any,
    prior_error: Any,
    min_correction: Any,
    max_correction: Any,
    shift_threshold: float,
    error_skew: float,
) -> tuple[TrackerState, Any]:
    """Return the state after one row, and the expected absolute error of the next step.

    `raw_error` is the observed value minus the previous row's uncorrected forecast. It is ignored,
    but must be finite, if `is_scored` is 0 instead of 1. The other arguments describe this row's
    step-1 forecast: `base_factor` is the factor on its error apart from missing inputs, and
    `prior_error` is its error scale without any history. `error_skew` is the mean of errors whose
    median is zero, relative to their mean size; it is not evidence of a shift.
    """
    width_factor = np.maximum(last.width_factor, 1e-9)  # zero before the first row
    prior_sum = prior_error * _PRIOR_WEIGHT
    last_slow = (last.slow_error_sum + prior_sum) / (last.slow_error_weight + _PRIOR_WEIGHT)
    error = abs(raw_error - last.shift_correction) / width_factor + _UNDERFLOW_THRESHOLD
    slow_decay, fast_alpha = 1 - is_scored * _SLOW_ALPHA, is_scored * _FAST_ALPHA
    clipped_error = np.minimum(error, last_slow * _MAX_SLOW_ERROR)
    slow_sum = last.slow_error_sum * slow_decay + is_scored * clipped_error
    slow_weight = last.slow_error_weight * slow_decay + is_scored
    fast_sum = last.fast_error_sum + fast_alpha * (error - last.fast_error_sum)
    fast_weight = last.fast_error_weight + fast_alpha * (1 - last.fast_error_weight)
    slow = (slow_sum + prior_sum) / (slow_weight + _PRIOR_WEIGHT)
    fast = fast_sum + (1 - fast_weight) * prior_error
    # The second term dominates once the fast mean is well above the slow one.
    scale = np.maximum(slow + _FAST_FRACTION * (fast - slow), fast - slow / 2)

    score = raw_error / (width_factor * last_slow)
    score = np.minimum(np.maximum(score, -_MAX_CUSUM_INPUT), _MAX_CUSUM_INPUT)
    max_cusum = shift_threshold + _CUSUM_MARGIN
    upward = last.upward_cusum + is_scored * (score - (_CUSUM_DRIFT + max(error_skew, 0.0)))
    upward = np.minimum(np.maximum(upward, 0.0), max_cusum)
    downward = last.downward_cusum - is_scored * (score + (_CUSUM_DRIFT - min(error_skew, 0.0)))
    downward = np.minimum(np.maximum(downward, 0.0), max_cusum)
    gate = (np.maximum(upward, downward) - shift_threshold) / _GATE_RAMP
    gate = np.minimum(np.maximum(gate, 0.0), 1.0)

    # The median of the bias and the last two errors, which a single spike cannot move far.
    median = np.maximum(last.error_bias, np.minimum(raw_error, last.raw_error))
    median = np.minimum(median, np.maximum(raw_error, last.raw_error))
    bias = last.error_bias + is_scored * _BIAS_ALPHA * (median - last.error_bias)
    correction = np.minimum(np.maximum(gate * bias, min_correction), max_correction)
    last_error = is_scored * raw_error + (1 - is_scored) * last.raw_error
    next_factor = base_factor * compute_missing_input_factors(missing_variance, scale, prior_error)
    state = TrackerState(
        slow_sum,
        slow_weight,
        fast_sum,
        fast_weight,
        upward,
        downward,
        last_error,
        bias,
        correction,
        next_factor,
    )
    return state, scale


_update_tracker_compiled = jit_internal(update_tracker)


@jit_entry_point
def track_errors(
    arguments: Float64Array, is_series_start: BoolArray, shift_threshold: float, error_skew: float
) -> Float64Array:
    """Return the [2, rows] error scales and corrections.

    `arguments` is [7, rows], with the per-row arguments of `update_tracker` in their order.
    """
    results = np.empty((2, len(is_series_start)))
    state = initial_state = TrackerState(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for row in range(len(is_series_start)):
        state, results[0, row] = _update_tracker_compiled(
            initial_state if is_series_start[row] else state,
            arguments[0, row],
            arguments[1, row],
            arguments[2, row],
            arguments[3, row],
            arguments[4, row],
            arguments[5, row],
            arguments[6, row],
            shift_threshold,
            error_skew,
        )
        results[1, row] = state.shift_correction
    return results
