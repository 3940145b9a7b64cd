"""Inputs from a target's seasonal profile, which averages all its past seasons."""

import math
from typing import Literal, Self

import numpy as np

from eciton.recurrent.kernel.seasonal_profiles import (
    DEVIATION_SPANS,
    MAX_PROFILE_INPUT,
    compute_profiles,
)
from eciton.timeseries.features.columns import Feature, NumericFeature
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import Float32Array, Float64Array

_FIRST_STEP_INPUT = 2 + len(DEVIATION_SPANS)


class ProfileFeature(Feature, frozen=True):
    """The profile's reliability and drift, and deviations of the seasonally adjusted target.

    Then, for each of `steps`, the profile's change without the drift, both as it is and times the
    reliability. Those are zero in the first `period` rows of a segment.
    """

    kind: Literal["profile"] = "profile"
    period: int
    steps: int  # the horizon, or the period if that is less: further steps would repeat
    scale: float  # of a one-step change
    relative: bool  # whether changes are divided by the series' volatility

    @classmethod
    def from_target(cls, target: NumericFeature, period: int, horizon: int) -> Self:
        return cls(
            name=target.name,
            period=period,
            steps=min(horizon, period),
            scale=target.change_scale,
            relative=target.initial_scale is not None,
        )

    @property
    def input_descriptors(self) -> list[tuple[str, int]]:
        names = ["reliability", "drift", *(f"adjusted lead over {n} rows" for n in DEVIATION_SPANS)]
        descriptors = [(name, 0) for name in names]
        for step in range(1, self.steps + 1):
            descriptors += [(f"change to +{step}", step), (f"reliable change to +{step}", step)]
        return [(f"{self.period}-row profile's {name}", step) for name, step in descriptors]

    @property
    def input_scales(self) -> list[float]:
        """The divisor of each input after the reliability, besides the series' volatility."""
        row_counts = [self.period, *DEVIATION_SPANS, *[min(self.steps, 4)] * (2 * self.steps)]
        return [self.scale * math.sqrt(row_count) for row_count in row_counts]

    def get_linear_skip_inputs(self, target: str, step: int) -> list[int]:
        first = _FIRST_STEP_INPUT + 2 * ((step - 1) % self.period)
        return [*range(1, _FIRST_STEP_INPUT), first, first + 1] if target == self.name else []

    def encode_inputs(self, split: Split, out: Float32Array) -> None:
        timeline, period = split.timeline, self.period
        changes = timeline.compute_differences(timeline.get_last_observed_values(self.name))
        means, states = (
            np.empty(timeline.row_count),
            np.empty((len(DEVIATION_SPANS) + 2, timeline.row_count)),
        )
        compute_profiles(np.nan_to_num(changes), timeline.segment_offsets, period, means, states)
        totals, reliabilities, *deviations = states
        factors = np.ones(timeline.row_count)
        if self.relative:
            factors = np.nan_to_num(1 / timeline.get_volatility(self.name))
        rows = zip(out[1:], self.input_scales, strict=True)

        def write_input(values: Float64Array) -> None:
            row, scale = next(rows)
            np.clip(values / scale, -MAX_PROFILE_INPUT, MAX_PROFILE_INPUT, out=row)

        out[0] = reliabilities
        for values in (totals, *deviations):
            write_input(values * factors)
        factors *= timeline.segment_offsets >= period
        path, drifts = np.zeros(timeline.row_count), totals / period
        for step in range(1, self.steps + 1):
            path += np.roll(means, period - step) - drifts
            write_input(scaled := path * factors)
            write_input(scaled * reliabilities)
