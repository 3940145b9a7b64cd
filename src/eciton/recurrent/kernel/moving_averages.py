"""Moving averages of a column's first differences, which a network would be slow to learn."""

import math

from eciton.recurrent.kernel.compiling import jit_entry_point, jit_internal
from eciton.utils.arrays import Float32Array, Float64Array

# Both limits are in units of the input's scale.
MAX_EWMA_INPUT_CHANGE = 20.0  # changes are clipped, or one spike would dominate for many rows
MAX_EWMA_DEVIATION = 6.0  # the asymptote of an EWMA deviation feature
EWMA_DEVIATION_GAIN, VOLATILITY_GAIN = 1.3, 3.0  # these give the features a scale of about 1
_UNDERFLOW_THRESHOLD = 1e-20  # smaller numbers would soon be subnormal, and slow


@jit_internal
def _clip_change(change: float) -> float:
    limit = MAX_EWMA_INPUT_CHANGE
    return math.copysign(limit, change) if abs(change) > limit else change


@jit_entry_point
def compute_ewma_deviations(changes: Float64Array, span: float, output: Float32Array) -> None:
    """Write to `output` each value minus its exponential moving average over `span` rows.

    `changes` holds the first differences of the values. A NaN change resets the average.
    """
    decay, deviation = 1 - 1 / span, 0.0
    for row in range(len(changes)):
        deviation = (deviation + _clip_change(changes[row])) * decay
        output[row] = deviation = deviation if abs(deviation) > _UNDERFLOW_THRESHOLD else 0.0


@jit_entry_point
def compute_volatilities(
    changes: Float64Array, span: float, reference: float, output: Float32Array
) -> None:
    """Write to `output` the moving average of `abs(changes)` over `span` rows, as a feature.

    The feature is zero where the average equals `reference`. A NaN change resets the average.
    """
    volatility = reference
    for row in range(len(changes)):
        volatility += (abs(_clip_change(changes[row])) + _UNDERFLOW_THRESHOLD - volatility) / span
        volatility = reference if math.isnan(volatility) else volatility
        output[row] = VOLATILITY_GAIN * (volatility - reference) / (volatility + reference)
