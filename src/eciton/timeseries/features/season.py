"""Detects a target's season length, and encodes the previous season as network inputs."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, Self

import numpy as np

from eciton.tables.timestamps.schedules.weekly import WeeklySchedule
from eciton.timeseries.features.calendar import CYCLE_SECONDS, get_mean_step_seconds
from eciton.timeseries.features.columns import Feature, NumericFeature
from eciton.timeseries.timeline import Split, Timeline
from eciton.utils.arrays import Float32Array, Float64Array
from eciton.utils.stored_models import store_as

MAX_SEASON_LENGTH = 400  # rows; an exported model keeps that many values
MAX_SEASONAL_INPUT = 20.0  # in units of `scale`
_MAX_SAMPLED_ROWS = 4000
_MAX_VARIANCE_RATIO, _MAX_CALENDAR_VARIANCE_RATIO = 0.7, 0.9
_MIN_EXCESS_AGREEMENT, _MIN_Z_SCORE = 0.01, 5
_VARIANCE_TOLERANCE_FACTOR = 1.15


class SeasonalFeature(Feature, frozen=True):
    """The target's seasonal difference, then its changes over `steps` rows from `period` rows ago.

    All inputs are zero in the first `period` rows of a segment.
    """

    kind: Literal["season"] = "season"
    period: int
    steps: int  # the horizon, or the period if that is less: further steps would repeat
    scale: Annotated[float, store_as("spread")]
    relative: bool  # whether changes are divided by the series' volatility

    @classmethod
    def from_target(
        cls, target: NumericFeature, period: int, horizon: int, training: Split
    ) -> Self:
        relative, steps = target.initial_scale is not None, min(horizon, period)
        unscaled = cls(name=target.name, period=period, steps=steps, scale=1, relative=relative)
        differences = unscaled._compute_seasonal_differences(training.timeline, 1)
        changes = np.concatenate([values[training.row_mask] for values in differences])
        changes = changes[~np.isnan(changes)]
        scale = float(np.sqrt(np.mean(np.square(changes)))) if changes.any() else 1.0
        return unscaled.model_copy(update={"scale": scale * np.sqrt(steps)})

    @property
    def input_descriptors(self) -> list[tuple[str, int]]:
        changes = [(f"last season's change to +{n}", n) for n in range(1, self.steps + 1)]
        return [("rise over a season", 0), *changes]

    def get_linear_skip_inputs(self, target: str, step: int) -> list[int]:
        return [0, 1 + (step - 1) % self.period] if target == self.name else []

    def encode_inputs(self, split: Split, out: Float32Array) -> None:
        differences = self._compute_seasonal_differences(split.timeline, self.steps)
        for values, row in zip(differences, out, strict=True):
            np.clip(values / self.scale, -MAX_SEASONAL_INPUT, MAX_SEASONAL_INPUT, out=row)
        out[np.isnan(out)] = 0

    def _compute_seasonal_differences(
        self, timeline: Timeline, steps: int
    ) -> Iterator[Float64Array]:
        values = timeline.get_last_observed_values(self.name)
        previous_season = timeline.get_lagged_values(values, self.period)
        series_scale = timeline.get_volatility(self.name) if self.relative else 1.0
        for lag in (0, *range(self.period - 1, self.period - 1 - steps, -1)):
            yield (np.roll(values, lag) - previous_season) / series_scale


def compute_seasonal_naive_changes(
    split: Split, target: str, period: int, step: int
) -> Float64Array:
    """Return the [origins] seasonal naive forecast as a change; 0 without enough history."""
    values = split.timeline.get_last_observed_values(target)
    forecasts = split.timeline.get_lagged_values(values, -step % period)
    return np.nan_to_num(forecasts - values)[split.origins]


def find_period(training: Split, target: str) -> int | None:
    """Return the lag at which the variogram of `target` has a significant local minimum, or None.

    The variogram of a trend or a random walk grows with the lag, and that of noise is flat.
    """
    variances = _compute_variance_by_lag(training, target, range(1, 3 * MAX_SEASON_LENGTH // 2 + 2))
    lags = np.arange(2, min(2 * len(variances) // 3, MAX_SEASON_LENGTH + 1))
    if not len(lags):
        return None
    totals, radii = np.cumsum(variances), lags // 2
    # The mean variance of the neighboring lags, on both sides of each lag.
    means = (totals[lags + radii] - totals[lags - radii - 1] - variances[lags]) / (2 * radii)
    ratios = np.full(len(variances), np.inf)
    ratios[lags] = np.divide(variances[lags], means, out=np.ones(len(lags)), where=means > 0)
    # With few seasons a minimum can occur by chance. Calendar periods get a looser threshold.
    noise = np.sqrt(np.arange(len(ratios)) / training.row_mask.sum())
    is_calendar_minimum = ratios < np.minimum(_MAX_CALENDAR_VARIANCE_RATIO, 1 - 1.5 * noise)
    periods = [
        period
        for period in _get_calendar_periods(training)
        if period < len(ratios) and is_calendar_minimum[period]
    ]
    is_trough = (variances <= np.roll(variances, 1)) & (variances <= np.roll(variances, -1))
    is_significant = ratios < np.minimum(_MAX_VARIANCE_RATIO, 1 - 2.5 * noise)
    periods += np.flatnonzero(is_trough & is_significant).tolist()
    # A multiple of the period scores about as well, so take the first that is near the minimum.
    limit = _VARIANCE_TOLERANCE_FACTOR * min((variances[period] for period in periods), default=0)
    for period in periods:
        if variances[period] <= limit + variances[:period].max() / 100:
            return period
    return None


def find_pooled_periods(training: Split, target: str) -> list[int]:
    """Return the calendar periods at which the changes of `target` recur, over all series.

    A season that is weak, or that only some series have, is invisible in the variogram. The signs
    of changes that are one such period apart still agree more than those of the neighbouring lags.
    """
    timeline = training.timeline
    changes = timeline.compute_differences(timeline.get_observed_values(target))
    signs = np.sign(np.nan_to_num(changes)) * training.row_mask
    periods: list[int] = []
    for period in _get_calendar_periods(training):
        rows = np.flatnonzero((signs != 0) & (timeline.segment_offsets > period + 1))
        if period > MAX_SEASON_LENGTH or len(rows) < np.count_nonzero(signs) / 3:
            continue
        # A multiple of a shorter period must add to that period's neighbouring multiple.
        distance = periods[-1] if periods else 1
        rows = rows[timeline.segment_offsets[rows] > period + distance]
        neighbours = (signs[rows - period + distance] + signs[rows - period - distance]) / 2
        excess = signs[rows] * (signs[rows - period] - neighbours)
        threshold = max(_MIN_EXCESS_AGREEMENT, _MIN_Z_SCORE / math.sqrt(len(rows) or 1))
        if len(rows) and excess.mean() > threshold:
            periods.append(period)
    return periods


def find_long_period(training: Split, target: str) -> int | None:
    """Return a calendar period above `MAX_SEASON_LENGTH` rows, tested on 13 lags, or None."""
    for period in _get_calendar_periods(training):
        if MAX_SEASON_LENGTH < period < training.timeline.segment_offsets.max():
            lags = np.linspace(period / 2, 3 * period / 2, 13).round().astype(int).tolist()
            variances = _compute_variance_by_lag(training, target, lags)[1:]
            noise = np.sqrt(period / training.row_mask.sum())
            max_ratio = min(_MAX_CALENDAR_VARIANCE_RATIO, 1 - 1.5 * noise)
            is_complete = len(variances) == len(lags)
            if is_complete and variances[6] < max_ratio * np.delete(variances, 6).mean():
                return period
    return None


def _get_calendar_periods(training: Split) -> list[int]:
    panel = training.timeline.panel
    if panel.read_options.step is None or panel.time_index_kind == "numbers":
        return []
    step = panel.read_options.step
    periods = {
        cycle: length / get_mean_step_seconds(step) for cycle, length in CYCLE_SECONDS.items()
    }
    if isinstance(step.schedule, WeeklySchedule):
        periods["day"] = step.schedule.slots_per_day or 0
    elif step.counting_schedule:
        periods = {"month": step.counting_schedule.slot_count} | periods
    return [period for period in map(round, periods.values()) if period >= 2]


def _compute_variance_by_lag(training: Split, target: str, lags: Iterable[int]) -> Float64Array:
    """Return the variance of the differences at lag 0, then at `lags` while enough rows remain.

    Each series is first divided by its mean absolute change.
    """
    timeline = training.timeline
    values = np.where(training.row_mask, timeline.get_observed_values(target), np.nan)
    magnitudes, starts = np.abs(timeline.compute_differences(values)), timeline.series_bounds[:-1]
    totals = np.add.reduceat(np.nan_to_num(magnitudes), starts)
    counts = np.add.reduceat(~np.isnan(magnitudes), starts, dtype=int)
    scales = np.divide(totals, counts, out=np.ones(len(totals)), where=totals > 0)
    values /= timeline.repeat_per_series(scales)
    rows = np.flatnonzero(~np.isnan(values))
    sample_size = min(len(rows), _MAX_SAMPLED_ROWS)
    rows = np.sort(np.random.default_rng(0).choice(rows, sample_size, replace=False))
    offsets = rows - timeline.get_segment_starts(rows)
    variances = [0.0]
    for lag in lags:
        later_rows = rows[offsets >= lag]
        changes = values[later_rows] - values[later_rows - lag]
        changes = changes[~np.isnan(changes)]
        if len(changes) < max(len(rows) / 4, 4):
            break
        variances.append(float(changes.var()))
    return np.array(variances)
