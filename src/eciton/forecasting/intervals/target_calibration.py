"""Fits the `TargetCalibration` of one target to the held-out forecasts of all folds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from eciton.forecasting.intervals.input_sensitivity import ColumnEffect, select_sensitivities
from eciton.timeseries.adaptation import AdaptiveForecasts, NetworkRun
from eciton.timeseries.conformal import MEAN_ABSOLUTE_TO_DEVIATION, ResidualSample, estimate_offsets
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.intervals import Calibration, InputSensitivity, TargetCalibration
from eciton.utils.arrays import Float64Array, Int64Array

# In scaled units. Float32 noise must stay far below it, or exports of an exact fit would diverge.
_MIN_REFERENCE_ERROR = 3e-3
_MAX_RESIDUAL = 1e9  # keeps the offsets of an overflowed network finite
# A step's error counts as accumulated step-1 errors up to this multiple of their sum. The rest has
# another cause, as at the steps beyond the lead time of an input, and does not follow them.
_MAX_ERROR_GROWTH = 1.5
# With fewer held-out origins at which no input is missing, the added variance is subtracted.
_MIN_COMPLETE_ORIGINS, _MIN_COMPLETE_VARIANCE_FRACTION = 10, 0.01
_WINSORIZING_QUANTILE = 0.99
_SHIFT_THRESHOLDS = 10.0, 20.0, 40.0, 80.0, 160.0
_SHIFT_THRESHOLD_MARGIN = 2
_SHIFT_LOSS_TOLERANCE = 0.001  # relative to the loss without a correction
_LEVEL_WEIGHTS = 0.5, 1.0
_MIN_LIKELIHOOD_GAIN = 0.005  # in nats per residual
_MAX_COUNT_MEDIAN = 10  # larger counts are treated as continuous
_ZEROING_LOSS_TOLERANCE = 0.01
_MIN_ZERO_FRACTION = 0.05


class HeldOutForecasts:
    """One fold's forecasts of `target`, from the origins of `encoded` at `origin_indices`."""

    def __init__(
        self,
        encoded: EncodedSplit,
        origin_indices: Int64Array,
        run: NetworkRun,
        target: str,
        unscored_rows: int,
    ) -> None:
        self._split, self._origin_indices = encoded.split, origin_indices
        self.forecasts = AdaptiveForecasts(run, target, unscored_rows)
        self.raw = raw = self.forecasts.raw
        self.origin_count = len(encoded.split.origins)
        is_unscored = np.isnan(
            encoded.targets[run.encoding.get_output_slice(target), origin_indices]
        )
        values = encoded.split.timeline.get_observed_values(target)
        self.history_values = values[run.rows][~np.isnan(values[run.rows])]
        # These two are [steps, origins].
        self.observed = np.where(
            is_unscored, np.nan, values.take(raw.rows + raw.steps, mode="clip")
        )
        self.scales = np.outer(raw.step_scales, raw.series_scales)

    def set_sensitivities(self, sensitivities: tuple[InputSensitivity, ...]) -> None:
        self._history_missing = self.forecasts.history.measure_missing_data(sensitivities)
        self._origin_missing = self.raw.measure_missing_data(sensitivities)

    def compute_errors(self, settings: TargetCalibration) -> tuple[Float64Array, Float64Array]:
        """Return [steps, origins] observed minus forecast, and the widths that offsets multiply."""
        error_scales, corrections = self.forecasts.track_errors(settings, self._history_missing)
        errors = self.observed - self.forecasts.apply_corrections(settings.shift_gains, corrections)
        return errors, self.raw.compute_widths(settings, self._origin_missing, error_scales)

    def compute_design_effect(self, residuals: Float64Array) -> float:
        """Return the design effect of all origins, from the [origins] `residuals` of the sample."""
        expanded = np.zeros(self.origin_count, np.float32)
        expanded[self._origin_indices] = _winsorize(residuals)
        sample_effect = self._split.compute_design_effect(expanded)
        return 1 + (sample_effect - 1) * self.origin_count / len(residuals)


@dataclass(frozen=True)
class TargetCalibrator:
    encoding: Encoding
    target: str
    folds: Sequence[HeldOutForecasts]
    calibration: Calibration
    quantiles: tuple[float, ...]
    comparison_count: int

    def calibrate_target(self, effects: list[ColumnEffect]) -> TargetCalibration:
        mean_errors = self._estimate_complete_errors(effects)
        step_errors = mean_errors * self.folds[0].raw.step_scales
        max_errors = _MAX_ERROR_GROWTH * step_errors[0] * np.arange(1, len(step_errors) + 1)
        settings = TargetCalibration(
            reference_error=mean_errors[0],
            offsets=np.zeros(0, np.float32),
            shift_gains=np.ones(self.encoding.horizon, np.float32),
            scale_weights=np.minimum(max_errors / step_errors, 1).astype(np.float32),
            sensitivities=self._select_sensitivities(effects, mean_errors),
        )
        for fold in self.folds:
            fold.set_sensitivities(settings.sensitivities)
        settings = self._select_shift_threshold(self._select_level_weight(settings))
        offsets = estimate_offsets(
            self._sample_residuals(settings),
            self.calibration.tail_probability,
            self.quantiles,
            self.comparison_count,
            self.calibration.is_median,
        )
        return self._select_snapping(settings.model_copy(update={"offsets": offsets}))

    def _estimate_complete_errors(self, effects: list[ColumnEffect]) -> Float64Array:
        """Return the [steps] mean absolute scaled error of forecasts with no input missing."""
        errors = np.hstack([(fold.observed - fold.raw.points) / fold.scales for fold in self.folds])
        mean_errors = _compute_mean_errors(errors)
        sensitivities = self._select_sensitivities(effects, mean_errors)
        added = np.hstack(
            [
                fold.raw.measure_missing_data(sensitivities).input_variances + 0 * fold.scales
                for fold in self.folds
            ]
        )
        if (is_complete := ~added.any(axis=0)).all():
            return mean_errors
        if is_complete.sum() >= _MIN_COMPLETE_ORIGINS:
            return _compute_mean_errors(errors[:, is_complete])
        remainders = np.maximum(1 - added.mean(axis=1), _MIN_COMPLETE_VARIANCE_FRACTION)
        complete_errors: Float64Array = mean_errors * np.sqrt(remainders)
        return complete_errors.clip(_MIN_REFERENCE_ERROR)

    def _select_sensitivities(
        self, effects: list[ColumnEffect], mean_errors: Float64Array
    ) -> tuple[InputSensitivity, ...]:
        variances = np.square(mean_errors * MEAN_ABSOLUTE_TO_DEVIATION)
        return select_sensitivities(effects, self.encoding, self.target, variances)

    @property
    def _is_non_negative(self) -> bool:
        return self.encoding.get_target_feature(self.target).is_non_negative

    def _compute_errors(self, settings: TargetCalibration) -> tuple[Float64Array, Float64Array]:
        errors, widths = zip(*(fold.compute_errors(settings) for fold in self.folds), strict=True)
        return np.hstack(errors), np.hstack(widths)

    def _select_level_weight(self, settings: TargetCalibration) -> TargetCalibration:
        """Maximise the likelihood of Laplace errors, with a penalty on a positive weight."""
        if not self._is_non_negative:
            return settings

        def compute_loss(candidate: TargetCalibration) -> float:
            errors, widths = self._compute_errors(candidate)
            is_scored = ~np.isnan(errors)
            counts = is_scored.sum(axis=1)
            magnitudes = np.nansum(np.abs(errors) / widths, axis=1) / np.maximum(counts, 1)
            total = np.log(magnitudes + 1e-6) @ counts + np.log(widths[is_scored]).sum()
            penalty = _MIN_LIKELIHOOD_GAIN + 2 / max(counts.max(), 1)
            return float(total / max(counts.sum(), 1) + penalty * bool(candidate.level_weight))

        weighted = [settings.model_copy(update={"level_weight": w}) for w in _LEVEL_WEIGHTS]
        return min([settings, *weighted], key=compute_loss)

    def _select_shift_threshold(self, settings: TargetCalibration) -> TargetCalibration:
        """Return `settings` with a low threshold that does not raise the loss."""
        scales = np.hstack([fold.scales for fold in self.folds])
        exponent = 1 if self.calibration.is_median else 2
        errors, widths = self._compute_errors(settings)
        max_loss = np.nansum(np.abs(errors / scales) ** exponent) * (1 + _SHIFT_LOSS_TOLERANCE)
        gains = _estimate_shift_gains(errors / widths).astype(np.float32)
        if self.calibration.is_median:
            scores = (errors[0] / widths[0])[~np.isnan(errors[0])]
            centered = scores - (np.median(scores) if len(scores) else 0)
            skew = np.nan_to_num(_compute_mean(centered) / (_compute_mean(np.abs(centered)) or 1))
            settings = settings.model_copy(update={"error_skew": float(skew)})
        for threshold in _SHIFT_THRESHOLDS:
            update = {"shift_threshold": threshold, "shift_gains": gains}
            errors, _ = self._compute_errors(candidate := settings.model_copy(update=update))
            if np.nansum(np.abs(errors / scales) ** exponent) <= max_loss:
                # Errors that run long enough to do harm here will run longer in other rows.
                margin = 1 if threshold == _SHIFT_THRESHOLDS[0] else _SHIFT_THRESHOLD_MARGIN
                return candidate.model_copy(update={"shift_threshold": margin * threshold})
        return settings

    def _sample_residuals(self, settings: TargetCalibration) -> ResidualSample:
        residuals = [
            np.divide(*fold.compute_errors(settings)).clip(-_MAX_RESIDUAL, _MAX_RESIDUAL)
            for fold in self.folds
        ]
        origin_counts = [fold.origin_count for fold in self.folds]
        effects = [
            fold.compute_design_effect(values[0])
            for fold, values in zip(self.folds, residuals, strict=True)
        ]
        pooled, design_effect = np.hstack(residuals), np.average(effects, weights=origin_counts)
        return ResidualSample(pooled, float(design_effect), pooled.shape[1] / sum(origin_counts))

    def _select_snapping(self, settings: TargetCalibration) -> TargetCalibration:
        """Round the quantiles of low counts, and zero them unless that raises the pinball loss."""
        values = np.concatenate([fold.history_values for fold in self.folds])
        has_quantiles = self.quantiles or self.calibration.is_median
        if not (has_quantiles and self._is_non_negative and len(values)):
            return settings
        is_count = bool((values % 1 == 0).all() and np.median(values) < _MAX_COUNT_MEDIAN)
        settings = settings.model_copy(update={"is_count": is_count})
        if np.mean(values == 0) < _MIN_ZERO_FRACTION:
            return settings
        intermittent = settings.model_copy(update={"is_intermittent": True})
        max_loss = (1 + _ZEROING_LOSS_TOLERANCE) * self._compute_pinball_loss(settings)
        return intermittent if self._compute_pinball_loss(intermittent) <= max_loss else settings

    def _compute_pinball_loss(self, settings: TargetCalibration) -> float:
        calibration = self.calibration.model_copy(update={"targets": {self.target: settings}})
        loss = 0.0
        for fold in self.folds:
            forecast = fold.forecasts.build_forecast(calibration, self.quantiles)
            predictions: Iterable[Float64Array] = [forecast.points]
            if self.quantiles:
                predictions = map(forecast.compute_quantile, range(len(self.quantiles)))
            for probability, values in zip(self.quantiles or [0.5], predictions, strict=True):
                errors = (fold.observed - values) / fold.scales
                loss += float(np.nansum(errors * (probability - (errors < 0))))
        return loss


def _estimate_shift_gains(residuals: Float64Array) -> Float64Array:
    """Return, by step, the error that a lasting bias of one in the step-1 errors accumulates to.

    That is the cumulative impulse response: 1 for white noise and the step for a random walk. Each
    term is the slope of a step's `residuals` on those of step 1, less two standard errors.
    """
    first, gains = _winsorize(residuals[0]), [1.0]
    for step_residuals in residuals[1:]:
        is_scored = ~np.isnan(first) & ~np.isnan(step_residuals)
        x, y = first[is_scored], step_residuals[is_scored]
        slope = 0.0
        if len(x) > 2 and (sum_of_squares := np.square(x).sum()) > 0:
            slope = (x * y).sum() / sum_of_squares
            slope -= 2 * np.sqrt(np.square(x * (y - slope * x)).sum()) / sum_of_squares
        gains.append(gains[-1] + min(max(slope, 0), 1))
    return np.array(gains)


def _compute_mean_errors(errors: Float64Array) -> Float64Array:
    means = np.array([_compute_mean(np.abs(_winsorize(row))) for row in errors])
    # Without a residual, the error is taken to be that of the last value.
    clipped: Float64Array = np.nan_to_num(means, nan=1).clip(_MIN_REFERENCE_ERROR, _MAX_RESIDUAL)
    return clipped


def _winsorize(values: Float64Array) -> Float64Array:
    magnitudes = np.abs(values[~np.isnan(values)])
    if not len(magnitudes):
        return values
    index = min(int(len(magnitudes) * _WINSORIZING_QUANTILE), len(magnitudes) - 1)
    limit = np.partition(magnitudes, index)[index] or np.inf
    return values.clip(-limit, limit)


def _compute_mean(values: Float64Array) -> float:
    """Return the mean of the numbers in `values`, or NaN if there are none."""
    return np.nan if np.isnan(values).all() else float(np.nanmean(values))
