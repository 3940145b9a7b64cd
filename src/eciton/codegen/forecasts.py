"""Lowers the step from a network's outputs to forecasts, intervals and quantiles."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eciton.codegen import ir
from eciton.codegen.ir import Value
from eciton.codegen.readings import StepInputs, build_running_mean
from eciton.recurrent.kernel.error_tracking import (
    TrackerState,
    compute_missing_input_factors,
    update_tracker,
)
from eciton.timeseries import intervals
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.intervals import Calibration, TargetCalibration
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.target_forecast import TargetForecast


class _RawForecasts(NamedTuple):
    """One target's uncorrected forecasts; see `RawForecasts`."""

    target: str
    points: Value  # (horizon,)
    staleness_factors: Value  # (horizon,)
    step_scales: tuple[float, ...]
    series_scale: Value
    last_value: Value
    constant_run_mask: Value | None  # 0 while the target is constant beyond its limit, else 1
    bounds: tuple[Value, Value] | None


def build_forecasts(
    model: ForecastModel, step_inputs: StepInputs, outputs: Value, segment_offset: Value
) -> dict[str, Value]:
    """Lower `ForecastModel.forecast_split`.

    Each result is a flattened (horizon, targets), but "quantiles" has the quantiles as a last axis.
    """
    # Saved stream states depend on the order in which states are created: volatilities first.
    for target in model.encoding.targets:
        step_inputs.get_volatility([target])
    raw_forecasts = _build_raw_forecasts(model.encoding, step_inputs, outputs)
    if model.calibration:
        lowering = _AdaptiveLowering(model, model.calibration, step_inputs, segment_offset)
        forecasts = list(map(lowering.build_forecast, raw_forecasts))
    else:
        forecasts = [_build_symmetric_forecast(model, step_inputs, raw) for raw in raw_forecasts]
    columns = {
        "forecast": [forecast.points.set_name("forecasts") for forecast in forecasts],
        "lo": [forecast.compute_lower().set_name("interval_lows") for forecast in forecasts],
        "hi": [forecast.compute_upper().set_name("interval_highs") for forecast in forecasts],
        "quantiles": [
            forecast.compute_quantile(index).set_name("quantile_forecasts")
            for forecast in forecasts
            for index in range(len(model.quantiles))
        ],
    }
    steps = range(model.encoding.horizon)
    return {
        name: ir.gather_elements(value.get_element(step) for step in steps for value in values)
        for name, values in columns.items()
        if values
    }


def _build_raw_forecasts(
    encoding: Encoding, step_inputs: StepInputs, outputs: Value
) -> list[_RawForecasts]:
    targets = encoding.targets
    raw_values = step_inputs.get_raw_values(targets).set_name("raw_targets")
    last_ages = ir.create_state("last_target_ages", len(targets))
    ages = ir.select_if_equal(raw_values, raw_values, 0, last_ages + 1)
    last_ages.next_value = ages.set_name("target_ages")
    ages = ages.fill_nan(0).set_name("filled_target_ages")
    steps = ir.create_constant(range(1, encoding.horizon + 1), "output_steps")
    bounds = _build_bounds(encoding, step_inputs)
    masks = _build_constant_run_mask(encoding, step_inputs, raw_values)
    forecasts = []
    for index, target in enumerate(targets):
        feature = encoding.get_target_feature(target)
        output_slice = encoding.get_output_slice(target)
        series_scale = ir.create_constant(1, "unit_factor")
        if feature.initial_scale is not None:
            series_scale = step_inputs.get_volatility([target]).fill_nan(feature.initial_scale)
        step_scales = encoding.scales[output_slice]
        scales = ir.create_constant(step_scales, "output_scales")
        target_outputs = outputs[range(outputs.size)[output_slice]]
        changes = target_outputs * (series_scale.set_name("series_scale") * scales)
        if mask := masks and masks[[index]]:
            changes *= mask
        last_value = step_inputs.get_filled_values([target]).fill_nan(feature.mean)
        # The difference is NaN after an overflow, which the bounds would otherwise hide.
        points = changes + last_value.set_name("last_target") + (target_outputs - target_outputs)
        if target in bounds:
            points = points.set_name("unbounded_forecasts").clip(*bounds[target])
        staleness = intervals.compute_staleness_factors(ages[[index]], steps)
        forecasts.append(
            _RawForecasts(
                target,
                points.set_name("raw_forecasts"),
                staleness.set_name("staleness_factors"),
                step_scales,
                series_scale,
                last_value,
                mask,
                bounds.get(target),
            )
        )
    return forecasts


def _build_bounds(encoding: Encoding, step_inputs: StepInputs) -> dict[str, tuple[Value, Value]]:
    """Lower `Encoding.get_row_bounds`, for each target that has a bound."""
    bounds = {}
    for target in encoding.bounded_targets:
        low, high = encoding.get_fixed_bounds(target)
        bounds[target] = ir.create_constant(low, "lower_bound"), ir.create_constant(high)
    if floored := encoding.floored_targets:
        last_floors = ir.create_state("last_zero_floors", len(floored), 0.0)
        floors = ir.select_if_less(step_inputs.get_raw_values(floored), 0, -math.inf, last_floors)
        last_floors.next_value = floors.set_name("zero_floors")
        for index, target in enumerate(floored):
            bounds[target] = floors[[index]], bounds[target][1]
    return bounds


def _build_constant_run_mask(
    encoding: Encoding, step_inputs: StepInputs, raw_values: Value
) -> Value | None:
    """Lower `Encoding.detect_constant_runs`: 0 for a target constant beyond its limit, else 1."""
    if not encoding.constant_run_limits:
        return None
    targets = encoding.targets
    last_lengths = ir.create_state("last_constant_run_lengths", len(targets), 0.0)
    lengths = ir.select_if_equal(step_inputs.get_changes(targets), 0, last_lengths + 1, 0)
    last_lengths.next_value = lengths.set_name("constant_run_lengths")
    observed_lengths = ir.select_if_equal(raw_values, raw_values, lengths, 0)
    limits = [encoding.constant_run_limits[target] for target in targets]
    mask = ir.select_if_less(ir.create_constant(limits, "max_run_lengths"), observed_lengths, 0, 1)
    return mask.set_name("constant_run_mask")


def _build_symmetric_forecast(
    model: ForecastModel, step_inputs: StepInputs, raw: _RawForecasts
) -> TargetForecast[Value]:
    """Lower the intervals of a model without a `Calibration`."""
    half_widths = model.interval_half_widths[model.encoding.get_output_slice(raw.target)]
    scales = ir.create_constant(half_widths * np.array(raw.step_scales), "half_width_scales")
    widths = raw.staleness_factors * scales * raw.series_scale
    if (reference := model.reference_volatility.get(raw.target)) is not None:
        ratio = (step_inputs.get_volatility([raw.target]) / reference).set_name("volatility_ratio")
        widths *= intervals.compute_volatility_factors(ratio.fill_nan(1))
    widths.set_name("interval_half_widths")
    return TargetForecast(raw.target, raw.points, lambda: widths, (-1, 1), raw.bounds)


@dataclass(frozen=True)
class _AdaptiveLowering:
    """Lowers `AdaptiveForecasts`."""

    model: ForecastModel
    calibration: Calibration
    step_inputs: StepInputs
    segment_offset: Value

    def build_forecast(self, raw: _RawForecasts) -> TargetForecast[Value]:
        calibration, settings = self.calibration, self.calibration.targets[raw.target]
        prior_error = raw.series_scale * (settings.reference_error * raw.step_scales[0])
        factors = self._build_base_factors(raw, settings, prior_error.set_name("prior_error"))
        variances = self._build_missing_variances(settings)
        first_variance = variances[[0]] if variances else 0.0
        error_scale, correction = self._build_tracker(
            raw, factors[[0]], first_variance, prior_error
        )
        weights = ir.create_constant(settings.scale_weights, "scale_weights")
        scales = intervals.compute_step_scales(error_scale, prior_error, weights)
        scales.set_name("step_error_scales")
        if variances:
            factors *= compute_missing_input_factors(variances, scales, prior_error)
        centers = raw.points + correction * ir.create_constant(settings.shift_gains, "shift_gains")
        if raw.bounds:
            centers = centers.set_name("shifted_forecasts").clip(*raw.bounds)
        widths = (factors * scales).set_name("interval_widths")
        zero_fraction = None
        if settings.is_intermittent:
            observed = self.step_inputs.get_raw_values([raw.target])
            is_zero = ir.select_if_equal(observed, 0, 1, observed - observed).set_name("is_zero")
            zero_fraction = build_running_mean(is_zero, "zero_fraction").fill_nan(0)
        return TargetForecast(
            raw.target,
            centers.set_name("forecast_centers"),
            lambda: widths,
            [ir.create_constant(offsets, "quantile_offsets") for offsets in settings.offsets],
            raw.bounds,
            self.model.quantiles,
            calibration.tail_probability,
            calibration.is_median,
            settings.is_count,
            zero_fraction,
        )

    def _build_missing_variances(self, settings: TargetCalibration) -> Value | None:
        columns = self.model.encoding.get_column_features(self.model.genome.live_nodes)
        terms = [
            (
                ir.create_constant(sensitivity.variances, "missing_input_variances"),
                sensitivity.saturation_age,
                self.step_inputs.get_ages(sensitivity.column),
            )
            for sensitivity in settings.sensitivities
            if sensitivity.column in columns
        ]
        variances: Value = intervals.sum_missing_variances(terms)
        return variances.set_name("missing_variances") if terms else None

    def _build_base_factors(
        self, raw: _RawForecasts, settings: TargetCalibration, prior_error: Value
    ) -> Value:
        factors = raw.staleness_factors
        if weight := settings.level_weight:
            mean_level = self.step_inputs.get_running_mean([raw.target]).fill_nan(raw.last_value)
            factors *= intervals.compute_level_factors(raw.points, mean_level, prior_error, weight)
        return factors.set_name("base_factors")

    def _build_tracker(
        self,
        raw: _RawForecasts,
        base_factor: Value,
        missing_variance: Value | float,
        prior_error: Value,
    ) -> tuple[Value, Value]:
        """Return the error scale and the step-1 correction."""
        last_forecast = ir.create_state("last_raw_forecast", 1)
        last_forecast.next_value = forecast = raw.points[[0]]
        observed = self.step_inputs.get_raw_values([raw.target])
        error = ir.select_if_less(
            self.calibration.unscored_rows, self.segment_offset, observed - last_forecast, math.nan
        ).set_name("forecast_error")
        is_scored = ir.select_if_equal(error, error, 1, 0).set_name("is_error_scored")
        limits = [ir.create_constant(limit) for limit in (-math.inf, math.inf)]
        if raw.bounds:
            limits = [(bound - forecast).set_name("correction_limit") for bound in raw.bounds]
        if mask := raw.constant_run_mask:
            limits = [ir.select_if_equal(mask, 0, 0, limit) for limit in limits]
        last = TrackerState(
            *(ir.create_state(f"last_{name}", 1, 0.0) for name in TrackerState._fields)
        )
        min_correction, max_correction = limits
        state, error_scale = update_tracker(
            last,
            error.fill_nan(0),
            is_scored,
            base_factor,
            missing_variance,
            prior_error,
            min_correction,
            max_correction,
            self.calibration.targets[raw.target].shift_threshold,
            self.calibration.targets[raw.target].error_skew,
        )
        for name, last_value, value in zip(TrackerState._fields, last, state, strict=True):
            last_value.next_value = value.set_name(name)
        return error_scale.set_name("error_scale"), state.shift_correction
