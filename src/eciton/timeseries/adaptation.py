"""Turns a network's outputs into forecasts that adapt to its earlier errors.

`codegen/forecasts.py` computes the same for one row at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.error_tracking import compute_missing_input_factors, track_errors
from eciton.recurrent.kernel.running import run_network_with_history
from eciton.timeseries import intervals
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.input_ages import compute_input_ages
from eciton.timeseries.intervals import Calibration, InputSensitivity, TargetCalibration
from eciton.timeseries.target_forecast import TargetForecast
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import BoolArray, Float32Array, Float64Array, Int64Array

OVERFLOW_VALUE = 1e30  # NaN would be mistaken for a missing target


@dataclass(frozen=True)
class NetworkRun:
    """A network's outputs at `origins`, and its step-1 outputs at the `rows` that lead to them."""

    encoding: Encoding
    genome: Genome
    split: Split
    rows: Int64Array  # ascending; includes `origins`
    origins: Int64Array
    outputs: Float32Array  # [outputs, origins]
    first_outputs: Float32Array  # [targets, rows]

    @classmethod
    def from_inputs(
        cls,
        encoding: Encoding,
        genome: Genome,
        split: Split,
        inputs: Float32Array,
        origins: Int64Array,
        rows: Int64Array | None = None,
    ) -> Self:
        """Run over `rows`, by default all. The network restarts where they are not consecutive."""
        timeline = split.timeline
        if rows is None:
            rows = np.arange(timeline.row_count)
            starts, stops = timeline.segment_starts, timeline.segment_stops
        else:
            is_start = (np.diff(rows, prepend=-2) > 1) | (timeline.segment_offsets[rows] == 0)
            starts, stops = rows[is_start], rows[np.roll(is_start, -1)] + 1
        outputs, first_outputs = run_network_with_history(
            genome, inputs, starts, stops, origins, len(encoding.targets)
        )
        return cls(encoding, genome, split, rows, origins, outputs, first_outputs[:, rows])


class MissingData(NamedTuple):
    """The effects of missing values on forecasts. Both broadcast to [steps, rows]."""

    staleness_factors: Float64Array
    input_variances: Any


class RawForecasts:
    """The forecasts of `target` from `rows`, before any correction.

    `outputs` is [steps, rows], for the first steps of the horizon.
    """

    def __init__(self, run: NetworkRun, target: str, rows: Int64Array, outputs: Float32Array):
        encoding, timeline = run.encoding, run.split.timeline
        self._run, self._timeline, self.target, self.rows = run, timeline, target, rows
        self.steps = np.arange(1, len(outputs) + 1)[:, None]
        self.step_scales = np.array(encoding.scales[encoding.get_output_slice(target)])
        self.series_scales = encoding.get_series_scales(timeline, target, rows)
        self.last_values = encoding.get_last_values(timeline, target)[rows]
        self.is_constant = encoding.detect_constant_runs(timeline, target, rows)
        self.bounds: tuple[Any, Any] = encoding.get_row_bounds(timeline, target, rows)
        self.points: Float64Array = np.outer(self.step_scales[: len(outputs)], self.series_scales)
        self.points *= outputs
        self.points[:, self.is_constant] = 0
        self.points += self.last_values
        self.points.clip(*self.bounds, out=self.points)
        self.has_overflowed: BoolArray = ~np.isfinite(outputs).all(axis=0)
        if self.has_overflowed.any():
            self.points[:, self.has_overflowed] = OVERFLOW_VALUE
            self.bounds = self.bounds[0], np.where(self.has_overflowed, np.inf, self.bounds[1])

    def compute_prior_errors(self, reference_error: float) -> Float64Array:
        """Return the [rows] `reference_error` in data units."""
        prior_errors: Float64Array = self.series_scales * (reference_error * self.step_scales[0])
        return prior_errors

    def compute_staleness_factors(self) -> Float64Array:
        """Return the [steps, rows] factors for the age of the target's last value."""
        is_observed = ~np.isnan(self._timeline.get_observed_values(self.target))
        last_rows = self._timeline.find_latest_rows(is_observed)[self.rows]
        ages = np.where(last_rows < 0, 0, self.rows - last_rows)
        factors: Float64Array = intervals.compute_staleness_factors(ages, self.steps)
        return factors

    def measure_missing_data(self, sensitivities: tuple[InputSensitivity, ...]) -> MissingData:
        variances = intervals.sum_missing_variances(self._iterate_missing_inputs(sensitivities))
        return MissingData(self.compute_staleness_factors(), variances)

    def compute_widths(
        self, calibration: TargetCalibration, missing: MissingData, error_scales: Float64Array
    ) -> Float64Array:
        """Return the [steps, rows] widths, which the offsets multiply."""
        prior_errors = self.compute_prior_errors(calibration.reference_error)
        weights = calibration.scale_weights[:, None]
        widths: Float64Array = intervals.compute_step_scales(error_scales, prior_errors, weights)
        if np.any(missing.input_variances):
            widths *= compute_missing_input_factors(missing.input_variances, widths, prior_errors)
        widths *= missing.staleness_factors
        widths *= self.compute_level_factors(calibration)
        return widths

    def compute_level_factors(self, calibration: TargetCalibration) -> Float64Array | float:
        if not calibration.level_weight:
            return 1.0
        prior_errors = self.compute_prior_errors(calibration.reference_error)
        factors: Float64Array = intervals.compute_level_factors(
            self.points, self._mean_levels, prior_errors, calibration.level_weight
        )
        return factors

    def compute_zero_fractions(self) -> Float64Array:
        """Return the [rows] running fraction of the target's values that are zero."""
        values = self._timeline.get_observed_values(self.target)
        fractions = self._timeline.compute_running_mean(
            np.where(np.isnan(values), np.nan, values == 0)
        )
        return np.where(self.has_overflowed, 0, np.nan_to_num(fractions[self.rows]))

    @cached_property
    def _mean_levels(self) -> Float64Array:
        values = self._timeline.get_observed_values(self.target)
        means = self._timeline.compute_running_mean(values)[self.rows]
        return np.where(np.isnan(means), self.last_values, means)

    def _iterate_missing_inputs(
        self, sensitivities: tuple[InputSensitivity, ...]
    ) -> Iterator[tuple[Float64Array, float, Int64Array]]:
        run, step_count = self._run, len(self.steps)
        features = run.encoding.get_column_features(run.genome.live_nodes)
        future_columns = run.encoding.get_future_columns(run.genome.live_nodes)
        for sensitivity in sensitivities:
            if feature := features.get(sensitivity.column):
                future_steps = step_count if feature.name in future_columns else 0
                ages = compute_input_ages(run.split, feature, self.rows, future_steps)
                if ages.any():
                    variances = sensitivity.variances[:step_count, None].astype(np.float64)
                    yield variances, sensitivity.saturation_age, ages


class AdaptiveForecasts:
    """The forecasts of `target` in `run`, and the step-1 errors that precede them."""

    def __init__(self, run: NetworkRun, target: str, unscored_rows: int) -> None:
        timeline, rows, index = run.split.timeline, run.rows, run.encoding.targets.index(target)
        outputs = run.outputs[run.encoding.get_output_slice(target)]
        self.raw = RawForecasts(run, target, run.origins, outputs)
        self.history = history = RawForecasts(run, target, rows, run.first_outputs[index, None])
        self._origin_indices = np.searchsorted(rows, run.origins)
        self._is_series_start = np.zeros(len(rows) + 1, np.bool_)
        self._is_series_start[np.searchsorted(rows, timeline.series_bounds)] = True

        forecasts = history.points[0]
        errors = timeline.get_observed_values(target)[rows] - np.roll(forecasts, 1)
        is_scored = ~np.isnan(errors) & ~np.roll(history.has_overflowed, 1)
        is_scored &= timeline.segment_offsets[rows] > unscored_rows
        is_scored &= np.diff(rows, prepend=-2) == 1
        self._arguments = np.empty((7, len(rows)))  # see `track_errors`
        self._arguments[0], self._arguments[1] = np.where(is_scored, errors, 0), is_scored
        for limits, bound in zip(self._arguments[5:], history.bounds, strict=True):
            limits[:] = np.where(history.is_constant, 0, bound - forecasts)

    def track_errors(self, calibration: TargetCalibration, missing: MissingData) -> Float64Array:
        """Return the [2, origins] error scales and step-1 corrections.

        `missing` describes the rows of `history`.
        """
        level_factors = self.history.compute_level_factors(calibration)
        self._arguments[2:3] = missing.staleness_factors * level_factors
        self._arguments[3:4] = missing.input_variances
        self._arguments[4] = self.history.compute_prior_errors(calibration.reference_error)
        settings = float(calibration.shift_threshold), float(calibration.error_skew)
        results = track_errors(self._arguments, self._is_series_start[:-1], *settings)
        return results[:, self._origin_indices]

    def apply_corrections(self, gains: Float32Array, corrections: Float64Array) -> Float64Array:
        """Return the [steps, origins] forecasts with the step-1 `corrections`."""
        if not corrections.any():
            return self.raw.points
        points: Float64Array = np.outer(gains, corrections)
        points += self.raw.points
        return points.clip(*self.raw.bounds, out=points)

    def build_forecast(
        self, calibration: Calibration, quantiles: tuple[float, ...]
    ) -> TargetForecast:
        raw, settings = self.raw, calibration.targets[self.raw.target]
        history_missing = self.history.measure_missing_data(settings.sensitivities)
        error_scales, corrections = self.track_errors(settings, history_missing)

        def compute_widths() -> Float64Array:
            missing = raw.measure_missing_data(settings.sensitivities)
            return raw.compute_widths(settings, missing, error_scales)

        return TargetForecast(
            raw.target,
            self.apply_corrections(settings.shift_gains, corrections),
            compute_widths,
            list(settings.offsets[:, :, None]),
            raw.bounds,
            quantiles,
            calibration.tail_probability,
            calibration.is_median,
            settings.is_count,
            raw.compute_zero_fractions() if settings.is_intermittent else None,
        )
