"""Converts between the units of the data and a network's scaled inputs and outputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from eciton.errors import InputError
from eciton.recurrent.genome import NetworkShape
from eciton.tables.column_roles import ColumnRoles
from eciton.timeseries.features.calendar import CalendarFeature
from eciton.timeseries.features.column_profile import root_mean_square
from eciton.timeseries.features.columns import (
    CategoricalFeature,
    ColumnFeature,
    Feature,
    NumericFeature,
    select_future_covariates,
)
from eciton.timeseries.features.moving_averages import MovingAverageRole
from eciton.timeseries.features.profile import ProfileFeature
from eciton.timeseries.features.season import SeasonalFeature
from eciton.timeseries.limits import check_value_count
from eciton.timeseries.timeline import Split, Timeline
from eciton.utils.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from eciton.utils.stored_models import StoredModel, store_as

AnyFeature = Annotated[
    NumericFeature | CategoricalFeature | CalendarFeature | SeasonalFeature | ProfileFeature,
    Field(discriminator="kind"),
]
TargetBounds = tuple[float | None, float | None]


class Encoding(StoredModel, frozen=True):
    """A network forecasts each target's change from its last value, divided by `scales`."""

    targets: tuple[str, ...]
    horizon: int
    columns: tuple[AnyFeature, ...]  # the targets come first
    scales: tuple[float, ...]  # [outputs] the root mean square of the change in training
    bounds: dict[str, TargetBounds] = Field(default_factory=dict)  # by target
    # Targets without `bounds` that were never negative in training. Their lower bound is zero
    # in each series until that series has a negative value.
    floored_targets: tuple[str, ...] = ()
    # Seasons too long to become inputs. Only the seasonal baseline uses them.
    long_seasons: dict[str, int] = Field(default_factory=dict)
    # By target: after this many rows without a change, the forecast is the last value.
    constant_run_limits: Annotated[dict[str, int], store_as("stuck_after")] = Field(
        default_factory=dict
    )

    @classmethod
    def fit(
        cls,
        training: Split,
        targets: Sequence[str],
        columns: Sequence[AnyFeature],
        horizon: int,
        bounds: Mapping[str, TargetBounds],
    ) -> Self:
        draft = cls(
            targets=tuple(targets),
            horizon=horizon,
            columns=tuple(columns),
            scales=(),
            bounds=dict(bounds),
        )
        changes = draft._compute_target_changes(training)
        if (unstable_mask := draft.compute_unstable_scale_mask(training)) is not None:
            changes = (values[~mask] for values, mask in zip(changes, unstable_mask, strict=True))
        scales = np.reshape([*map(root_mean_square, changes)], (horizon, -1))
        for target, max_scale in zip(targets, scales.max(axis=0), strict=True):
            if max_scale == 0:
                raise InputError(
                    f"The target {target!r} is constant within each series of "
                    f"{', '.join(training.timeline.panel.source_names)}. "
                    "Choose a column of numbers that vary."
                )
        # A target that repeats exactly has no change at the step of its period.
        scales = np.where(scales > 0, scales, scales.max(axis=0))
        features = {target: draft.get_target_feature(target) for target in targets}
        run_limits = {name: feature.constant_run_limit for name, feature in features.items()}
        floored = [
            name for name in targets if name not in bounds and features[name].is_non_negative
        ]
        statistics = {
            "scales": tuple(scales.ravel().tolist()),
            # A future covariate may predict the end of a long constant run.
            "constant_run_limits": {} if draft.has_future_covariates else run_limits,
            "floored_targets": tuple(floored),
        }
        return draft.model_copy(update=statistics)

    @property
    def shape(self) -> NetworkShape:
        return NetworkShape(self._input_offsets[-1], len(self.targets), self.horizon)

    @property
    def input_steps(self) -> Int64Array:
        """[inputs] The future step that each input describes; 0 for the current row."""
        return np.array([step for column in self.columns for _, step in column.input_descriptors])

    @property
    def input_roles(self) -> NDArray[np.str_]:
        """[inputs] The kind of quantity of each input."""
        return np.array([role for column in self.columns for role in column.input_roles])

    @property
    def moving_average_mask(self) -> BoolArray:
        """[inputs] Whether each input comes from a `MovingAverageFeature`."""
        return np.isin(self.input_roles, get_args(MovingAverageRole))

    @property
    def has_moving_average_features(self) -> bool:
        return bool(self.moving_average_mask.any())

    @property
    def input_names(self) -> list[str]:
        return [
            f"{column.name}: {input_name}"
            for column in self.columns
            for input_name, _ in column.input_descriptors
        ]

    @property
    def season_feature_periods(self) -> dict[str, int]:
        """The season length in rows of each target that has a `SeasonalFeature`."""
        return {
            feature.name: feature.period
            for feature in self.columns
            if isinstance(feature, SeasonalFeature)
        }

    @property
    def max_season_feature_period(self) -> int:
        """The longest of `season_feature_periods`, or 0 if there is none."""
        return max(self.season_feature_periods.values(), default=0)

    @property
    def season_lengths(self) -> dict[str, int]:
        return self.season_feature_periods | self.long_seasons

    @property
    def has_future_covariates(self) -> bool:
        return bool(select_future_covariates(self.columns))

    @property
    def column_roles(self) -> ColumnRoles:
        known = [feature.name for feature in select_future_covariates(self.columns)]
        return ColumnRoles(self.targets, known)

    @cached_property
    def _input_offsets(self) -> list[int]:
        return [0, *accumulate(column.input_count for column in self.columns)]

    def get_linear_skip_inputs(self, target: str, step: int) -> Int64Array:
        """Return the indices of the inputs that connect directly to `target` at `step`."""
        indices = [
            input_slice.start + offset
            for feature, input_slice in self.iterate_features(None)
            for offset in feature.get_linear_skip_inputs(target, step)
        ]
        return np.array(indices, np.int64)

    def get_level_index(self, target: str) -> int:
        """Return the index of the input that holds the level of `target`."""
        return self._input_offsets[self.targets.index(target)]

    def get_first_difference_index(self, target: str) -> int:
        """Return the index of the first difference of `target`. It requires moving averages."""
        return self._input_offsets[self.targets.index(target) + 1] - 1

    def get_fixed_bounds(self, target: str) -> tuple[float, float]:
        low, high = self.bounds.get(target, (None, None))
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def bounded_targets(self) -> list[str]:
        return [*self.bounds, *self.floored_targets]

    def get_row_bounds(
        self, timeline: Timeline, target: str, rows: Int64Array
    ) -> tuple[Float64Array | float, float]:
        """Return the lower and upper bound on the forecasts made from each of `rows`."""
        if target not in self.floored_targets:
            return self.get_fixed_bounds(target)
        is_negative = timeline.get_observed_values(target) < 0
        if not is_negative.any():
            return 0.0, math.inf
        return np.where(timeline.find_latest_rows(is_negative)[rows] < 0, 0, -math.inf), math.inf

    def iterate_outputs(self) -> Iterator[tuple[str, int]]:
        """Yield the target and step of each output."""
        return ((name, step + 1) for step in range(self.horizon) for name in self.targets)

    def iterate_features(self, input_mask: BoolArray | None) -> Iterator[tuple[Feature, slice]]:
        """Yield each feature with an input in `input_mask` (None for all), and its input slice."""
        for column, (start, stop) in zip(self.columns, pairwise(self._input_offsets), strict=True):
            if input_mask is None or input_mask[start:stop].any():
                yield column, slice(start, stop)

    def get_column_features(self, input_mask: BoolArray) -> dict[str, ColumnFeature]:
        """Return, by name, the feature of each table column with an input in `input_mask`."""
        features = (feature for feature, _ in self.iterate_features(input_mask))
        return {feature.name: feature for feature in features if isinstance(feature, ColumnFeature)}

    def get_future_columns(self, input_mask: BoolArray) -> list[str]:
        """Return the table columns with an input in `input_mask` that describes a future step."""
        steps = self.input_steps
        return list(self.get_column_features(input_mask[: len(steps)] & (steps > 0)))

    def encode_inputs(self, split: Split, input_mask: BoolArray | None = None) -> Float32Array:
        """Return [inputs, timeline rows]. Features outside `input_mask` are unread and zero."""
        inputs_per_step = int(np.count_nonzero(self.input_steps)) // self.horizon
        check_value_count(split.timeline, inputs_per_step, self.horizon)
        encoded = np.zeros((self.shape.input_count, split.timeline.row_count), np.float32)
        for feature, input_slice in self.iterate_features(input_mask):
            feature.encode_inputs(split, encoded[input_slice])
        return encoded

    def encode_targets(self, split: Split) -> Float32Array:
        """Return the [outputs, origins] scaled changes of the targets; NaN where unknown."""
        encoded = np.empty((len(self.scales), len(split.origins)), np.float32)
        changes = self._compute_target_changes(split)
        for out, values, scale in zip(encoded, changes, self.scales, strict=True):
            np.clip(values / scale, -1e30, 1e30, out=out)
        return encoded

    def compute_unstable_scale_mask(self, split: Split) -> BoolArray | None:
        """Return the [outputs, origins] mask of unstable per-series scales; None without any."""
        features = map(self.get_target_feature, self.targets)
        is_per_series = [feature.initial_scale is not None for feature in features]
        if not any(is_per_series):
            return None
        is_stable = [
            split.timeline.has_stable_scale(target)[split.origins] for target in self.targets
        ]
        return np.tile(~np.array(is_stable) & np.array(is_per_series)[:, None], (self.horizon, 1))

    def scale_changes(
        self, changes: Float64Array, timeline: Timeline, target: str, rows: Int64Array
    ) -> Float64Array:
        """Convert [steps, rows] `changes` to scaled units: the inverse of `unscale_outputs`."""
        ones = np.ones((len(self.scales), 1), np.float32)
        return changes / self.unscale_outputs(ones, timeline, target, rows)

    def detect_constant_runs(self, timeline: Timeline, target: str, rows: Int64Array) -> BoolArray:
        """Return, for each of `rows`, whether `target` exceeds its constant run limit.

        Training had no such run, so a network would keep forecasting a change.
        """
        values, limit = (
            timeline.get_observed_values(target),
            self.constant_run_limits.get(target, math.inf),
        )
        return (timeline.count_constant_rows(values, rows) > limit) & ~np.isnan(values[rows])

    def clip_outputs(self, outputs: Float32Array, split: Split) -> None:
        """Apply the constant run limits and the bounds to [outputs, origins], in place."""
        timeline, rows = split.timeline, split.origins
        for target in self.constant_run_limits:
            is_constant = self.detect_constant_runs(timeline, target, rows)
            outputs[self.get_output_slice(target), is_constant] = 0
        for target in self.bounded_targets:
            last_values = self.get_last_values(timeline, target)[rows]
            series_scales = self.get_series_scales(timeline, target, rows)
            bounds = self.get_row_bounds(timeline, target, rows)
            low, high = ((bound - last_values) / series_scales for bound in bounds)
            output_slice = self.get_output_slice(target)
            for step_outputs, scale in zip(
                outputs[output_slice], self.scales[output_slice], strict=True
            ):
                step_outputs.clip(low / scale, high / scale, out=step_outputs)

    def get_output_slice(self, target: str) -> slice:
        """Return the slice of the outputs that belong to `target`, one for each step."""
        return slice(self.targets.index(target), None, len(self.targets))

    def get_series_scales(self, timeline: Timeline, target: str, rows: Int64Array) -> Float64Array:
        """Return the [rows] per-series divisor of the changes of `target`, besides `scales`."""
        if (initial_scale := self.get_target_feature(target).initial_scale) is None:
            return np.ones(len(rows))
        return np.nan_to_num(timeline.get_volatility(target)[rows], nan=initial_scale)

    def unscale_outputs(
        self, outputs: Float32Array, timeline: Timeline, target: str, rows: Int64Array
    ) -> Float64Array:
        """Return the [steps, rows] changes of `target` in data units, from [outputs, rows]."""
        output_slice = self.get_output_slice(target)
        series_scales = self.get_series_scales(timeline, target, rows)
        return outputs[output_slice] * np.outer(self.scales[output_slice], series_scales)

    def get_last_values(self, timeline: Timeline, target: str) -> Float64Array:
        """Return the [rows] last value of `target`, or its training mean before the first."""
        mean = self.get_target_feature(target).mean
        return np.nan_to_num(timeline.get_last_observed_values(target), nan=mean)

    def _compute_target_changes(self, split: Split) -> Iterator[Float64Array]:
        timeline = split.timeline
        series_scales = {
            target: self.get_series_scales(timeline, target, split.origins)
            for target in self.targets
        }
        return (
            split.compute_target_changes(target, step) / series_scales[target]
            for target, step in self.iterate_outputs()
        )

    def get_target_feature(self, target: str) -> NumericFeature:
        column = self.columns[self.targets.index(target)]
        assert isinstance(column, NumericFeature)
        return column
