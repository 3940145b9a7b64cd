"""The forecasts, bounds and quantiles of one target, in the units of the data.

The arithmetic applies both to NumPy arrays and to the values of a step program.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eciton.utils.arrays import Float64Array

# Rounding and zeroing are continuous, so that float32 noise cannot change a result by a whole unit.
_ROUNDING_RAMP = 0.02  # in counts, up to a count of 1; it then grows with the count, as noise does
_ZERO_RAMP = 0.2  # in the fraction of zeros, relative to the probability of a quantile


@dataclass(frozen=True)
class TargetForecast[Array = Float64Array]:
    """Results are [steps, origins]. Bounds and quantiles are computed on demand."""

    target: str
    centers: Array  # within `bounds`
    compute_widths: Callable[[], Array]
    # In units of the widths, by step: the lower bound, the upper bound, and then `quantiles`.
    offsets: Sequence[Any]
    bounds: tuple[Any, Any] | None
    quantiles: tuple[float, ...] = ()
    tail_probability: float = 0.0  # on each side of the interval
    is_median: bool = False  # whether the point forecast is the 0.5 quantile
    is_count: bool = False  # whether quantiles are rounded
    zero_fractions: Any = None  # by origin; if given, quantiles up to this probability are zero

    @property
    def points(self) -> Array:
        points: Array = self._points
        return points

    def compute_lower(self) -> Array:
        lower = self._apply_offset(0)
        if self.zero_fractions is not None:
            lower = self._apply_bounds(self._apply_zeros(lower, self.tail_probability))
        result: Array = np.minimum(lower, self._points) if self._is_snapped else lower
        return result

    def compute_upper(self) -> Array:
        upper = self._apply_offset(1)
        result: Array = np.maximum(upper, self._points) if self._is_snapped else upper
        return result

    def compute_quantile(self, index: int) -> Array:
        """Return the forecasts of `quantiles[index]`."""
        probability = self.quantiles[index]
        values = self._snap_values(self._apply_offset(2 + index), probability)
        if self._is_snapped:  # snapping could cross a bound of the interval
            lower, upper = self._interval
            excess = round(abs(probability - 0.5) + self.tail_probability - 0.5, 9)
            if excess < 0:
                values = values.clip(lower, upper)
            elif excess == 0:
                values = lower if probability < 0.5 else upper
            else:
                values = (
                    np.minimum(values, lower) if probability < 0.5 else np.maximum(values, upper)
                )
        result: Array = values
        return result

    @cached_property
    def _points(self) -> Any:
        return self._snap_values(self.centers, 0.5) if self.is_median else self.centers

    @cached_property
    def _widths(self) -> Any:
        return self.compute_widths()

    @cached_property
    def _interval(self) -> tuple[Any, Any]:
        return self.compute_lower(), self.compute_upper()

    @property
    def _is_snapped(self) -> bool:
        return self.is_count or self.zero_fractions is not None

    def _apply_offset(self, index: int) -> Any:
        return self._apply_bounds(self._widths * self.offsets[index] + self.centers)

    def _apply_bounds(self, values: Any) -> Any:
        return values if self.bounds is None else values.clip(*self.bounds)

    def _apply_zeros(self, values: Any, probability: float) -> Any:
        gate = ((self.zero_fractions / probability - 1) / _ZERO_RAMP + 1).clip(0, 1)
        return values - np.maximum(values, 0) * gate

    def _snap_values(self, values: Any, probability: float) -> Any:
        """Move the quantile `values` to zero or to a count. This preserves their order."""
        if self.zero_fractions is not None:
            values = self._apply_zeros(values, probability)
        if self.is_count:
            whole = np.floor(values)
            ramp = (whole * _ROUNDING_RAMP).clip(_ROUNDING_RAMP, 1)
            values = whole + ((values - whole - 0.5) / ramp + 0.5).clip(0, 1)
        return self._apply_bounds(values) if self._is_snapped else values
