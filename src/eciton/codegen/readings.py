"""Lowers the preprocessing of one row: missing values, forward fill and running means."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

import numpy as np

from eciton.codegen import ir
from eciton.codegen.ir import Value
from eciton.timeseries.features.columns import CategoricalFeature, NumericFeature
from eciton.timeseries.timeline import VOLATILITY_ROWS

ColumnFeature = NumericFeature | CategoricalFeature
_EWMA_DECAY = 1 - 2 / (VOLATILITY_ROWS + 1)


class StepInputs:
    """The column values that one step reads. Each getter returns one element for each name.

    They derive from two arguments of the routine: `values`, of shape (columns,), and `ahead`, a
    flattened (future_covariates, horizon).
    """

    def __init__(
        self,
        columns: Sequence[ColumnFeature],
        future_covariates: Sequence[ColumnFeature],
        missing_markers: Sequence[str],
        segment_offset: Value,
    ) -> None:
        self._future_covariates, self._missing_markers = future_covariates, missing_markers
        self._column_indices = {column.name: index for index, column in enumerate(columns)}
        values = ir.create_argument("values", len(columns))
        self._raw_values = self._mask_missing_values(values, columns).set_name("raw_values")
        last_values = ir.create_state("last_values", len(columns))
        filled = self._raw_values.fill_nan(last_values).set_name("filled_values")
        last_values.next_value = self._filled_values = filled
        changes = ir.select_if_less(segment_offset, 1, math.nan, filled - last_values)
        self._changes = changes.set_name("value_changes")
        self._running_means: dict[str, Value] = {}
        self._volatilities: dict[str, Value] = {}
        self._ages: dict[str, Value] = {}
        self._raw_future_values = self._future_values = filled
        if future_covariates:
            self._raw_future_values = self._build_raw_future_values()
            current = self.get_filled_values([column.name for column in future_covariates])
            self._future_values = _fill_forward(current, self._raw_future_values, "future_values")

    def get_raw_values(self, names: Sequence[str]) -> Value:
        return self._raw_values[map(self._column_indices.__getitem__, names)]

    def get_changes(self, names: Sequence[str]) -> Value:
        return self._changes[map(self._column_indices.__getitem__, names)]

    def get_filled_values(self, names: Sequence[str], steps: Sequence[int] = ()) -> Value:
        """Return each column's forward-filled value, `steps` ahead. Default: the current row."""
        offsets = {
            column.name: index * (column.future_step_count + 1)
            for index, column in enumerate(self._future_covariates)
        }
        return ir.gather_elements(
            self._future_values.get_element(offsets[name] + step)
            if step
            else self._filled_values.get_element(self._column_indices[name])
            for name, step in zip_longest(names, steps)
        )

    def get_running_mean(self, names: Sequence[str]) -> Value:
        if new_names := [name for name in dict.fromkeys(names) if name not in self._running_means]:
            values = self.get_raw_values(new_names)
            self._running_means |= _build_running_means(new_names, values, "running_mean")
        return ir.gather_elements(self._running_means[name].get_element(0) for name in names)

    def get_volatility(self, names: Sequence[str]) -> Value:
        """Return the running mean of each column's nonzero absolute changes."""
        if new_names := [name for name in dict.fromkeys(names) if name not in self._volatilities]:
            changes = abs(self.get_changes(new_names)).set_name("absolute_changes")
            nonzero = ir.select_if_less(0, changes, changes, math.nan).set_name("nonzero_changes")
            self._volatilities |= _build_running_means(new_names, nonzero, "volatility")
        return ir.gather_elements(self._volatilities[name].get_element(0) for name in names)

    def get_ages(self, name: str) -> Value:
        """Lower `compute_input_ages`: one age, or one for each step of a future covariate."""
        if name not in self._ages:
            value, last_age = self.get_raw_values([name]), ir.create_state("last_input_age", 1, 0.0)
            age = ir.select_if_equal(value, value, 0, last_age + 1).set_name("input_age")
            last_age.next_value = self._ages[name] = age
            for index, column in enumerate(self._future_covariates):
                if column.name == name:
                    self._ages[name] = self._build_future_ages(index, age)
        return self._ages[name]

    def _build_future_ages(self, covariate_index: int, age: Value) -> Value:
        horizon = self._future_covariates[covariate_index].future_step_count
        first = covariate_index * horizon
        values = self._raw_future_values[range(first, first + horizon)]
        steps = ir.create_constant(range(1, horizon + 1), "future_steps")
        present_steps = ir.select_if_equal(values, values, steps, math.nan)
        last_steps = _fill_forward(0 - age, present_steps, "last_present_steps")
        ages = steps - last_steps[range(1, horizon + 1)]
        return ir.select_if_less(ages, age, age, ages).set_name("future_ages")

    def _mask_missing_values(self, values: Value, columns: Sequence[ColumnFeature]) -> Value:
        """Replace infinities and each column's sentinel values with NaN."""
        values = ir.select_if_less(abs(values), math.inf, values, math.nan)
        for numbers in zip_longest(*map(self._get_sentinel_values, columns), fillvalue=math.inf):
            sentinels = ir.create_constant(numbers, "sentinel_values")
            values = ir.select_if_equal(values, sentinels, math.nan, values)
        return values

    def _get_sentinel_values(self, column: ColumnFeature) -> list[float]:
        if isinstance(column, CategoricalFeature):
            return []
        sentinels = list(column.sentinel_values)
        for marker in self._missing_markers:
            with suppress(ValueError):
                sentinels.append(float(marker))
        # A device may have stored the sentinel as a float32.
        rounded = [float(np.float32(number)) for number in sentinels if 1e-30 < abs(number) < 1e30]
        return [number for number in dict.fromkeys(sentinels + rounded) if math.isfinite(number)]

    def _build_raw_future_values(self) -> Value:
        columns, horizon = self._future_covariates, self._future_covariates[0].future_step_count
        ahead = ir.create_argument("ahead", len(columns) * horizon)
        ahead_columns = [column for column in columns for _ in range(horizon)]
        return self._mask_missing_values(ahead, ahead_columns).set_name("raw_future_values")


def _fill_forward(current: Value, future: Value, name: str) -> Value:
    """Return a flattened (columns, 1 + horizon): `current`, then `future` with NaN filled."""
    horizon, future_elements = future.size // current.size, future.elements
    values = ir.gather_elements(
        element
        for index, current_element in enumerate(current.elements)
        for element in (current_element, *future_elements[index * horizon :][:horizon])
    )
    indices = np.arange(values.size)
    for exponent in range(horizon.bit_length()):  # each pass doubles the fill distance
        source_indices = indices - np.minimum(indices % (horizon + 1), 2**exponent)
        values = values.fill_nan(values[source_indices.tolist()]).set_name(name)
    return values


def build_running_mean(values: Value, role: str) -> Value:
    """Lower `Timeline.compute_running_mean`. `role` names the generated values."""
    last_mean = ir.create_state(f"last_{role}", values.size)
    last_weight = ir.create_state(f"last_{role}_weight", values.size, 0.0)
    weight = (last_weight * _EWMA_DECAY + 1).set_name(f"{role}_weight")
    last_weight.next_value = ir.select_if_equal(values, values, weight, last_weight)
    mean = (last_mean + (values - last_mean) / weight).fill_nan(last_mean.fill_nan(values))
    last_mean.next_value = mean.set_name(role)
    return mean


def _build_running_means(names: Sequence[str], values: Value, role: str) -> dict[str, Value]:
    mean = build_running_mean(values, role)
    return {name: mean[[index]] for index, name in enumerate(names)}
