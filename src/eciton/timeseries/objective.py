"""What a forecast minimises, and the quantiles that it reports."""

from collections.abc import Container, Sequence
from enum import StrEnum

import numpy as np

DECILES = tuple(index / 10 for index in range(1, 10))
QUANTILE_DIGITS = 6


class Metric(StrEnum):
    MSE = "mse"
    MAE = "mae"
    MASE = "mase"
    PINBALL = "pinball"

    @property
    def is_absolute(self) -> bool:
        """Whether weights are fitted to absolute errors, so that a point forecast is a median."""
        return self is not Metric.MSE

    @property
    def error_field(self) -> str:
        """The name of the score by which models are compared with the baselines."""
        return "mae" if self.is_absolute else "mse"


def format_quantile_suffix(quantile: float) -> str:
    """Return the suffix of a quantile's column name, such as "_q0.1"."""
    return f"_q{np.format_float_positional(quantile, QUANTILE_DIGITS, trim='-')}"


def choose_forecast_column_names(
    target: str,
    quantiles: Sequence[float],
    used_names: Container[str],
    extra_suffixes: Sequence[str] = (),
) -> list[str]:
    """Return unused names for the point forecast, its bounds, `quantiles` and `extra_suffixes`."""
    suffixes = ["", "_lo", "_hi", *map(format_quantile_suffix, quantiles), *extra_suffixes]
    while any(target + suffix in used_names for suffix in suffixes):
        target += "_forecast"
    return [target + suffix for suffix in suffixes]
