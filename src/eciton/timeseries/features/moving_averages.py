"""Inputs computed from a numeric column's changes: EWMA deviation, volatility, first difference."""

from typing import Annotated, Literal, Self

import numpy as np

from eciton.recurrent.kernel.moving_averages import (
    EWMA_DEVIATION_GAIN,
    MAX_EWMA_DEVIATION,
    MAX_EWMA_INPUT_CHANGE,
    compute_ewma_deviations,
    compute_volatilities,
)
from eciton.utils.arrays import BoolArray, Float32Array, Float64Array
from eciton.utils.stored_models import StoredModel, store_as

# The stored names of the EWMA deviation, the volatility and the first difference.
MovingAverageRole = Literal["lead", "unrest", "plain change"]
_TARGET_SPANS, _INPUT_SPANS, _VOLATILITY_SPANS = (2, 4, 8, 16, 64), (4, 16), (2, 8, 64)  # rows


class MovingAverageFeature(StoredModel, frozen=True):
    """One input, computed from a column's scaled changes, in which NaN starts a segment."""

    role: MovingAverageRole
    span: int = 1
    # The root mean square of an EWMA deviation, or the mean absolute change for a volatility.
    scale: Annotated[float, store_as("usual")] = 1.0

    @classmethod
    def create_features(
        cls, changes: Float64Array, training_mask: BoolArray, is_target: bool
    ) -> tuple[Self, ...]:
        features, deviations = [], np.empty(len(changes), np.float32)
        for span in _TARGET_SPANS if is_target else _INPUT_SPANS:
            compute_ewma_deviations(changes, float(span), deviations)
            scale = np.sqrt(np.square(deviations[training_mask]).mean(dtype=np.float64))
            features.append(cls(role="lead", span=span, scale=scale or 1))
        if is_target:
            magnitudes = np.abs(changes[training_mask]).clip(max=MAX_EWMA_INPUT_CHANGE)
            scale = np.nan_to_num(magnitudes).mean() or 1
            features += [cls(role="unrest", span=span, scale=scale) for span in _VOLATILITY_SPANS]
            features.append(cls(role="plain change"))
        return tuple(features)

    @property
    def name(self) -> str:
        return self.role if self.span == 1 else f"{self.role} over {self.span} rows"

    def encode_input(self, changes: Float64Array, out: Float32Array) -> None:
        if self.role == "lead":
            compute_ewma_deviations(changes, float(self.span), out)
            out /= self.scale
            out *= EWMA_DEVIATION_GAIN / (1 + np.abs(out) / MAX_EWMA_DEVIATION)
        elif self.role == "unrest":
            compute_volatilities(changes, float(self.span), self.scale, out)
        else:
            out[:] = changes
