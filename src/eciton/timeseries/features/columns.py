"""The `Feature` interface, and the features of numeric and categorical columns."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from eciton.tables.panel import Panel
from eciton.timeseries.features.moving_averages import MovingAverageFeature
from eciton.timeseries.timeline import Split, Timeline
from eciton.utils.arrays import Float32Array, Float64Array
from eciton.utils.stored_models import StoredModel, store_as

MAX_SCALED_CHANGE = 1e6  # in units of `change_scale`
_MAX_SCALED_LEVEL = 5.0  # standard deviations
_MAX_SPIKE_FRACTION = 0.04  # by Chebyshev's inequality, no more of the fitted rows exceed that
_MIN_CONSTANT_RUN_ROWS = 3
# In later data these count as missing, if they are far below the training range.
COMMON_SENTINEL_VALUES = (-999.0, -9999.0, -99999.0)


class Feature(StoredModel, ABC, frozen=True):
    """A group of network inputs that are computed from a table."""

    kind: str
    name: str

    @property
    @abstractmethod
    def input_descriptors(self) -> list[tuple[str, int]]:
        """The name of each input, and the future step that it describes; 0 for the current row."""

    @abstractmethod
    def encode_inputs(self, split: Split, out: Float32Array) -> None:
        """Fill `out`, of shape [inputs, timeline rows]. Look-ahead stops at the end of `split`."""

    def get_linear_skip_inputs(self, target: str, step: int) -> list[int]:
        """Return the indices of its inputs that connect directly to `target` at `step`."""
        return []

    @property
    def input_roles(self) -> list[str]:
        """The kind of quantity of each input."""
        return [self.kind] * self.input_count

    @property
    def input_count(self) -> int:
        return len(self.input_descriptors)


class NumericFeature(Feature, frozen=True):
    """A numeric column: its level, last change, level at each future step, and moving averages."""

    kind: Literal["measurement"] = "measurement"
    future_step_count: Annotated[int, store_as("ahead")] = 0  # the horizon, for a future covariate
    mean: float
    sentinel_values: Annotated[tuple[float, ...], store_as("markers")] = ()  # count as missing
    # Set if the series differ greatly in magnitude. Each is then centered on its running mean and
    # divided by its volatility. This value is the scale of a series that has not changed yet.
    initial_scale: Annotated[float | None, store_as("first_unit")] = None
    center: Annotated[float, store_as("centre")] = 0.0
    scale: Annotated[float, store_as("spread")] = 1.0
    low: float = 0.0  # the scaled level is clipped to [low, high], its range in training
    high: float = 0.0
    change_scale: Annotated[float, store_as("change_spread")] = 1.0
    # Training statistics, against which later data is checked. The run length is in rows.
    training_range: Annotated[tuple[float, float] | None, store_as("extremes")] = None
    max_constant_run: Annotated[int | None, store_as("longest_hold")] = None
    moving_average_features: Annotated[tuple[MovingAverageFeature, ...], store_as("trends")] = ()
    # For a target that is often zero and never negative. Its level input is linear in its value
    # over the whole training range, so that a network can forecast exactly zero.
    is_intermittent: bool = Field(False, exclude_if=operator.not_)

    @property
    def input_descriptors(self) -> list[tuple[str, int]]:
        future = [(f"level at +{step}", step) for step in range(1, self.future_step_count + 1)]
        averages = [(feature.name, 0) for feature in self.moving_average_features]
        return [("level", 0), ("change", 0), *future, *averages]

    @property
    def input_roles(self) -> list[str]:
        averages = [feature.role for feature in self.moving_average_features]
        return ["level", "change", *["future"] * self.future_step_count, *averages]

    @property
    def is_non_negative(self) -> bool:
        """Whether the training range is known and has no value below zero."""
        return self.training_range is not None and self.training_range[0] >= 0

    @property
    def constant_run_limit(self) -> int:
        """The number of rows without a change after which a target counts as stuck."""
        return 2 * (self.max_constant_run or 0) + _MIN_CONSTANT_RUN_ROWS

    def with_level_range(self, levels: Float64Array) -> Self:
        """Return this feature with its level input limited to the range of unscaled `levels`."""
        scaled = (levels[~np.isnan(levels)] - self.center) / self.scale
        limit = np.inf if self.is_intermittent else _MAX_SCALED_LEVEL
        # With the scaling of earlier rows, a lasting level can be further out than any spike was.
        magnitudes = np.abs(scaled)
        outliers = magnitudes[magnitudes > limit]
        if len(outliers) > _MAX_SPIKE_FRACTION * len(scaled):
            limit += np.median(outliers)
        low, high = np.clip([scaled.min(), scaled.max()], -limit, limit).tolist()
        return self.model_copy(update={"low": low, "high": high})

    def get_linear_skip_inputs(self, target: str, step: int) -> list[int]:
        return [0, 1 + step] if self.future_step_count else []

    def read_values(self, panel: Panel) -> Float64Array:
        values = panel.parse_numbers(self.name)
        for sentinel in self.sentinel_values:
            values[values == sentinel] = np.nan
        return values

    def compute_offset_and_scale(
        self, timeline: Timeline, values: Float64Array
    ) -> tuple[Float64Array | float, Float64Array | float]:
        """Return the per-series offset and scale of each row; NaN where not yet known."""
        if self.initial_scale is None:
            return 0.0, 1.0
        offset = 0.0 if self.is_intermittent else timeline.compute_running_mean(values)
        return offset, timeline.compute_volatility(values)

    def encode_inputs(self, split: Split, out: Float32Array) -> None:
        timeline = split.timeline
        values = timeline.expand_to_grid(self.read_values(timeline.panel))
        filled = timeline.forward_fill(values)
        offset, series_scale = self.compute_offset_and_scale(timeline, values)
        center, scale = offset + self.center * series_scale, self.scale * series_scale
        encode_level = partial(self._encode_level, center, scale)
        encode_level(filled, out[0])
        out[1] = changes = self.scale_changes(timeline.compute_differences(filled), series_scale)
        np.arcsinh(out[1], out=out[1])  # preserves small changes and compresses spikes
        future_inputs, average_inputs = np.split(out[2:], [self.future_step_count])
        future_values = split.get_future_values(filled, self.read_values, self.future_step_count)
        for step_values, step_input in zip(future_values, future_inputs, strict=True):
            encode_level(step_values, step_input)
        for feature, average in zip(self.moving_average_features, average_inputs, strict=True):
            feature.encode_input(changes, average)
        out[np.isnan(out)] = 0

    def scale_changes(
        self, changes: Float64Array, series_scale: Float64Array | float
    ) -> Float64Array:
        scale = self.change_scale * series_scale
        return np.clip(changes / scale, -MAX_SCALED_CHANGE, MAX_SCALED_CHANGE)

    def _encode_level(
        self,
        center: Float64Array | float,
        scale: Float64Array | float,
        values: Float64Array,
        out: Float32Array,
    ) -> None:
        np.clip((values - center) / scale, self.low, self.high, out=out)


class CategoricalFeature(Feature, frozen=True):
    """A text column, one-hot encoded for the current row and for each future step."""

    kind: Literal["category"] = "category"
    future_step_count: Annotated[int, store_as("ahead")] = 0  # the horizon, for a future covariate
    labels: tuple[str, ...]

    @property
    def input_descriptors(self) -> list[tuple[str, int]]:
        return [
            (f"is {label} at +{step}" if step else f"is {label}", step)
            for step in range(self.future_step_count + 1)
            for label in self.labels
        ]

    def get_linear_skip_inputs(self, target: str, step: int) -> list[int]:
        if not self.future_step_count:
            return []
        count = len(self.labels)
        return [*range(count), *range(step * count, (step + 1) * count)]

    def read_values(self, panel: Panel) -> Float64Array:
        """Return each row's index into `labels`; -1 for an unknown label, and NaN for none."""
        cells = panel.parse_labels(self.name)
        indices = {label: index for index, label in enumerate(self.labels)}
        codes = cells.replace_strict(indices, default=-1).to_numpy()
        return np.where(cells.is_null().to_numpy(), np.nan, codes)

    def encode_inputs(self, split: Split, out: Float32Array) -> None:
        timeline, count = split.timeline, len(self.labels)
        filled = timeline.forward_fill(timeline.expand_to_grid(self.read_values(timeline.panel)))
        out[:count] = filled == np.arange(count)[:, None]
        future_codes = split.get_future_values(filled, self.read_values, self.future_step_count)
        for step, codes in enumerate(future_codes, 1):
            out[step * count :][:count] = codes == np.arange(count)[:, None]


ColumnFeature = NumericFeature | CategoricalFeature


def select_future_covariates(features: Iterable[Feature]) -> list[ColumnFeature]:
    """Return the `features` whose values are known for the steps of the horizon."""
    return [
        feature
        for feature in features
        if isinstance(feature, ColumnFeature) and feature.future_step_count
    ]
