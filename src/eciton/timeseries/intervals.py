"""The stored calibration of intervals and quantiles, and the factors on their widths.

Arguments of type `Any` are NumPy arrays, or the values of a step program.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from eciton.utils.arrays import Float32Array
from eciton.utils.stored_models import StoredModel

NO_SHIFT_THRESHOLD = 1e12  # a CUSUM never reaches this
_MAX_LEVEL_RATIO = 8.0
# The fraction of the reference volatility that an interval allows for while a series is constant.
_VOLATILITY_FLOOR = 0.2


class InputSensitivity(StoredModel, frozen=True):
    """The error that a missing column adds to the forecasts of a target."""

    column: str
    variances: Float32Array  # [steps] relative to the error variance with the column present
    saturation_age: float  # the rows over which the added variance grows to `variances`


class TargetCalibration(StoredModel, frozen=True):
    reference_error: float  # the mean absolute step-1 error, in scaled units
    # [2 + quantiles, steps] In units of the tracked error scale: the lower bound, the upper bound,
    # and then each quantile.
    offsets: Float32Array
    shift_gains: Float32Array  # [steps] the factor on the correction of a level shift
    scale_weights: Float32Array  # [steps] the fraction of a width that follows the step-1 errors
    shift_threshold: float = NO_SHIFT_THRESHOLD
    error_skew: float = 0.0  # see `update_tracker`
    level_weight: float = 0.0  # the fraction of a width that is proportional to the forecast
    sensitivities: tuple[InputSensitivity, ...] = ()
    is_count: bool = False
    is_intermittent: bool = False


class Calibration(StoredModel, frozen=True):
    level: float  # in percent
    is_median: bool  # whether the point forecast is the 0.5 quantile
    unscored_rows: int  # the errors of forecasts from this many rows of a segment are not tracked
    targets: dict[str, TargetCalibration]

    @property
    def tail_probability(self) -> float:
        """The probability on each side of the interval."""
        return (100 - self.level) / 200

    def validate_shapes(
        self, targets: tuple[str, ...], horizon: int, quantiles: tuple[float, ...]
    ) -> None:
        """Raise ValueError unless there is a value for each target, step and quantile."""
        if tuple(self.targets) != targets:
            raise ValueError("the calibration's targets do not match the encoding")
        for target in self.targets.values():
            vectors = [target.shift_gains, target.scale_weights]
            vectors += [sensitivity.variances for sensitivity in target.sensitivities]
            has_all_steps = all(vector.shape == (horizon,) for vector in vectors)
            if not has_all_steps or target.offsets.shape != (2 + len(quantiles), horizon):
                raise ValueError("the calibration does not match the horizon or the quantiles")


def compute_step_scales(error_scales: Any, prior_errors: Any, scale_weights: Any) -> Any:
    """Return the error scale of each step, between the tracked one and the prior."""
    return (error_scales - prior_errors) * scale_weights + prior_errors


def compute_staleness_factors(ages: Any, steps: Any) -> Any:
    """Return the factor for a last value `ages` rows old, as for the errors of a random walk."""
    return np.sqrt(ages / steps + 1)


def sum_missing_variances(terms: Iterable[tuple[Any, float, Any]]) -> Any:
    """Return the relative variance from the variances, saturation age and ages of each column."""
    return sum((variances * np.minimum(ages / limit, 1) for variances, limit, ages in terms), 0.0)


def compute_level_factors(points: Any, mean_levels: Any, prior_errors: Any, weight: float) -> Any:
    """Return the factor for `points` above or below the running mean of the target."""
    ratios = (np.maximum(points, 0) + prior_errors) / (np.maximum(mean_levels, 0) + prior_errors)
    return np.minimum(ratios, _MAX_LEVEL_RATIO) * weight + (1 - weight)


def compute_volatility_factors(volatility_ratios: Any) -> Any:
    """Return the factor on `interval_half_widths`, for a model without a `Calibration`."""
    return (volatility_ratios + _VOLATILITY_FLOOR) / (1 + _VOLATILITY_FLOOR)
