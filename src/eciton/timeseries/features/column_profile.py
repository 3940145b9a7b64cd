"""Decides, from the training rows alone, which feature each column of a table becomes."""

import re
from collections.abc import Sequence

import numpy as np

from eciton.errors import InputError
from eciton.timeseries.features.columns import (
    COMMON_SENTINEL_VALUES,
    CategoricalFeature,
    ColumnFeature,
    NumericFeature,
)
from eciton.timeseries.features.moving_averages import MovingAverageFeature
from eciton.timeseries.timeline import MIN_CHANGES_FOR_SCALE, Split
from eciton.utils.arrays import Float64Array

_MAX_CATEGORIES = 24
_MIN_INTERMITTENT_ZERO_FRACTION = 0.3
_MAX_MAGNITUDE = 1e150  # its square must stay finite
_PER_SERIES_SCALING_RATIO = 5  # series whose changes differ by this factor are scaled separately
_OUTLIER_RANGE_FACTOR = 20  # times the range of the other values
_SENTINEL_PATTERN = re.compile(r"(-999|9999)9*(\.9+)?")
_MIN_OUTLIER_SAMPLE_SIZE = 30  # the other values that a series needs for outlier detection


class ColumnProfile:
    """The features for the `targets`, `inputs` (None for all columns) and `known` covariates."""

    def __init__(
        self,
        training: Split,
        targets: Sequence[str],
        inputs: Sequence[str] | None,
        known: Sequence[str] = (),
        horizon: int = 1,
        with_moving_averages: bool = False,
        scales_each_series: bool = False,
    ) -> None:
        self._scaling_ratio = 0 if scales_each_series else _PER_SERIES_SCALING_RATIO
        self._has_moving_average_features = with_moving_averages
        self._split, self._timeline, panel = training, training.timeline, training.timeline.panel
        self.targets = list(dict.fromkeys(map(panel.resolve_column_name, targets)))
        self.columns: list[ColumnFeature] = []  # targets first
        self.excluded_columns: dict[str, str] = {}  # the reason, by column
        self.missing_fractions: dict[str, float] = {}  # of the training rows, by column
        self.warnings: list[str] = []
        self._training_rows = np.flatnonzero(training.panel_row_mask)
        input_names = panel.columns if inputs is None else map(panel.resolve_column_name, inputs)
        covariate_names = list(map(panel.resolve_column_name, known))
        for name in set(covariate_names) & set(self.targets):
            raise InputError(f"{name!r} is a target, so it cannot be known ahead. Change --known.")
        for name in dict.fromkeys([*self.targets, *input_names, *covariate_names]):
            result = self._profile_column(name)
            if not isinstance(result, str):
                step_count = horizon if name in covariate_names else 0
                self.columns.append(result.model_copy(update={"future_step_count": step_count}))
            elif name in self.targets:
                raise InputError(
                    f"The target {name!r} is {result} in the training rows of "
                    f"{', '.join(panel.source_names)}. Choose a column of numbers that vary."
                )
            else:
                self.excluded_columns[name] = result

    def _profile_column(self, name: str) -> ColumnFeature | str:
        """Return the feature for column `name`, or the reason to exclude it."""
        timeline, panel, rows = self._timeline, self._timeline.panel, self._training_rows
        is_target = name in self.targets
        values = np.where(self._split.row_mask, timeline.read_numbers(name), np.nan)
        observed = values[~np.isnan(values)]
        is_complete = len(observed) == len(rows)
        text_rows = rows[:0] if is_complete else rows[panel.find_unparsable_cells(name)[rows]]
        # A numeric sensor may report a status text in most of its rows.
        is_text = len(text_rows) > len(observed) and len(np.unique(observed)) <= _MAX_CATEGORIES
        if is_text and not is_target:
            return self._create_categorical_feature(name)
        if len(text_rows):
            row = int(text_rows[0])
            example = f"{panel.parse_labels(name)[row]!r} at {panel.format_location(row)}"
            if is_text:
                return f"mostly text ({example})"
            self.warnings.append(
                f"{name!r} has text in {len(text_rows):,} training row(s), such as {example}. "
                "Text among numbers counts as missing."
            )
        if len(observed) == 0:
            return "empty"
        extremes = sorted({float(observed.min()), float(observed.max())})
        sentinels = [value for value in extremes if self._is_sentinel_value(name, values, value)]
        if sentinels:
            values[np.isin(values, sentinels)] = np.nan
            observed = values[~np.isnan(values)]
        if len(observed) == 0 or observed.min() == observed.max():
            return "constant"
        changes = timeline.compute_differences(values)
        if not is_target:
            if _is_row_counter(changes[~np.isnan(changes)]):
                return "a row counter"
            sentinels += [value for value in COMMON_SENTINEL_VALUES if value < 2 * observed.min()]
        self.missing_fractions[name] = 1 - len(observed) / len(rows)
        run_lengths = timeline.count_constant_rows(values, np.flatnonzero(self._split.row_mask))
        feature = NumericFeature(
            name=name,
            mean=float(observed.mean()),
            sentinel_values=tuple(dict.fromkeys(sentinels)),
            training_range=(observed.min(), observed.max()),
            max_constant_run=run_lengths.max(),
            is_intermittent=is_target and _is_intermittent(observed),
        )
        return self._fit_scaling(feature, values, changes)

    def _create_categorical_feature(self, name: str) -> CategoricalFeature | str:
        cells = self._timeline.panel.parse_labels(name).gather(self._training_rows)
        labels = tuple(cells.drop_nulls().unique().sort().head(_MAX_CATEGORIES + 1))
        self.missing_fractions[name] = cells.null_count() / len(cells)
        if len(labels) > _MAX_CATEGORIES:
            return f"text with over {_MAX_CATEGORIES} different values"
        return CategoricalFeature(name=name, labels=labels) if len(labels) > 1 else "constant"

    def _is_sentinel_value(self, name: str, values: Float64Array, extreme: float) -> bool:
        """Return whether `extreme` marks a missing value, and warn if it is an outlier.

        One outlier would set the scale, and in a target would dominate a squared loss.
        """
        row, bounds = int((values == extreme).argmax()), self._timeline.series_bounds
        series = np.searchsorted(bounds, row, side="right") - 1
        series_values = values[bounds[series] : bounds[series + 1]]
        others = series_values[(series_values != extreme) & ~np.isnan(series_values)]
        span = np.ptp(others) if len(others) else 0
        distance = np.abs(others - extreme).min() if span else 0
        is_all_nines = _SENTINEL_PATTERN.fullmatch(f"{extreme:.10g}") is not None
        is_sentinel = bool(is_all_nines and distance > 2 * span) or abs(extreme) > _MAX_MAGNITUDE
        is_far = len(others) >= _MIN_OUTLIER_SAMPLE_SIZE and distance > _OUTLIER_RANGE_FACTOR * span
        if not is_sentinel and not (name in self.targets and is_far):
            return False
        location = self._timeline.format_location(row)
        problem = f"{location}: {name!r} holds {extreme:.10g}, far from its other values."
        remedy = f"If it marks a missing value, pass --missing={extreme:.10g}."
        # Only the user decides which rows of a target are scored.
        if is_sentinel and name in self.targets:
            raise InputError(f"{problem} {remedy}")
        self.warnings.append(f"{problem} {'It counts as missing.' if is_sentinel else remedy}")
        return is_sentinel

    def _fit_scaling(
        self, feature: NumericFeature, values: Float64Array, changes: Float64Array
    ) -> NumericFeature:
        # An input is scaled per series only if a target is: otherwise its magnitude is informative.
        is_target = feature.name in self.targets
        if is_target or any(
            isinstance(other, NumericFeature) and other.initial_scale for other in self.columns
        ):
            initial_scale = self._compute_initial_scale(changes)
            feature = feature.model_copy(update={"initial_scale": initial_scale})
        is_observed = ~np.isnan(values)
        offset, series_scale = feature.compute_offset_and_scale(self._timeline, values)
        levels = ((values - offset) / series_scale)[is_observed]
        levels = levels[~np.isnan(levels)]
        filled_changes = self._timeline.compute_differences(self._timeline.forward_fill(values))
        center, scale = levels.mean(), levels.std() or 1.0
        scaling = {
            "center": center,
            "scale": scale,
            "change_scale": root_mean_square((filled_changes / series_scale)[is_observed]) or scale,
        }
        feature = feature.model_copy(update={key: float(value) for key, value in scaling.items()})
        feature = feature.with_level_range(levels)
        if not self._has_moving_average_features:
            return feature
        scaled_changes = feature.scale_changes(filled_changes, series_scale)
        averages = MovingAverageFeature.create_features(scaled_changes, is_observed, is_target)
        return feature.model_copy(update={"moving_average_features": averages})

    def _compute_initial_scale(self, changes: Float64Array) -> float | None:
        """Return the smallest series' mean absolute change; None if the series are similar."""
        magnitudes, starts = np.nan_to_num(np.abs(changes)), self._timeline.series_bounds[:-1]
        totals = np.add.reduceat(magnitudes, starts)
        counts = np.add.reduceat(magnitudes > 0, starts, dtype=int)
        is_stable = counts > MIN_CHANGES_FOR_SCALE
        scales = totals[is_stable] / counts[is_stable]
        if len(scales) < 2:
            return None
        low, high = np.quantile(scales, [0.02, 0.98], method="nearest")
        return float(low) if high > self._scaling_ratio * low else None


def _is_intermittent(values: Float64Array) -> bool:
    return bool(values.min() == 0 and (values == 0).mean() >= _MIN_INTERMITTENT_ZERO_FRACTION)


def _is_row_counter(changes: Float64Array) -> bool:
    """Return whether all `changes` have one sign, and nearly all equal the same integer.

    This allows for dropped rows and for reversed order.
    """
    if len(changes) < 2 or not ((changes > 0).all() or (changes < 0).all()):
        return False
    median = float(np.median(changes))
    return median.is_integer() and bool((changes == median).mean() >= 0.9)


def root_mean_square(values: Float64Array) -> float:
    """Return the root mean square of `values`, ignoring NaN; zero if all are NaN."""
    observed = values[~np.isnan(values)]
    return float(np.sqrt(np.mean(np.square(observed)))) if len(observed) else 0.0
