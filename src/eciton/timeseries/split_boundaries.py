"""Chooses split boundaries so that no row of a split is dated in or after a later split.

Series share shocks such as weather and promotions. A model that is trained on one series' March
can therefore recall another series' March, so every boundary is one timestamp for all series.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from eciton.tables.timestamps.iso_text import format_iso_timestamps
from eciton.timeseries.features.calendar import get_mean_step_seconds
from eciton.timeseries.timeline import Split, Timeline, TimeSplitRole
from eciton.utils.arrays import Float64Array, Int64Array

_HELD_OUT_PERCENT = 15  # for validation, and again for test
_MAX_HELD_OUT_PERCENT = 30
_MIN_SERIES_TO_WIDEN = 10
_MIN_COMMON_STEPS = 16  # on fewer, even a perfect correlation is hardly significant
_SIGNIFICANT_Z_SCORE = 3
_MAX_EQUAL_FRACTION = 0.1  # of the changes that two independent ranges have in common


@dataclass(eq=False)
class TimeRange:
    """The rows of `timeline` whose timestamps, in seconds, lie in [`start`, `stop`)."""

    role: TimeSplitRole
    timeline: Timeline
    start: float = -math.inf
    stop: float = math.inf
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def seconds(self) -> Float64Array:
        """[panel rows] Timestamps in seconds, or row indices if there is no time index."""
        seconds = self.timeline.panel.compute_seconds()
        row_count = len(self.timeline.observed_rows)
        return np.arange(row_count, dtype=np.float64) if seconds is None else seconds

    @property
    def step_numbers(self) -> Float64Array:
        """[panel rows] Equal for concurrent rows of different files, in spite of jitter."""
        step = self.timeline.panel.read_options.step
        return np.rint(self.seconds / (get_mean_step_seconds(step) if step else 1))

    @property
    def has_dates(self) -> bool:
        return self.timeline.panel.time_index_kind == "dates"

    def count_rows_before(self, timestamp: float) -> Int64Array:
        """Return, for each series, the number of its rows dated before `timestamp`."""
        is_earlier = self.seconds < timestamp
        return np.add.reduceat(is_earlier, self.timeline.panel.series_offsets[:-1], dtype=np.int64)

    def find_boundary(
        self, seconds: Float64Array, percent: int, horizon: int, stop: float
    ) -> float:
        """Return the timestamp that `percent` of `seconds` precede.

        If series start at different times, the rows from that timestamp to `stop` may span fewer
        than `horizon` steps in every series. The boundary then moves back until they do in one.
        """
        index = len(seconds) * percent // 100
        boundary = float(np.partition(seconds, index)[index])
        row_counts = self.count_rows_before(stop)
        is_long = row_counts > horizon
        if not is_long.any():
            return boundary
        ends = (self.timeline.panel.series_offsets[:-1] + row_counts)[is_long]
        return min(boundary, float(self.seconds[ends - horizon].max()))

    def select_scorable_seconds(self, target: str, horizon: int) -> Float64Array:
        """Return the timestamps, before `stop`, of the rows whose count sets the boundaries.

        Among unequal series, those too short for `horizon` and the rows without `target` would
        fill a split with rows that cannot be scored.
        """
        row_counts, is_counted = self.count_rows_before(self.stop), self.seconds < self.stop
        if row_counts.min() < row_counts.max():
            is_long = row_counts * _MAX_HELD_OUT_PERCENT >= 100 * horizon
            values = self.timeline.get_observed_values(target)[self.timeline.observed_rows]
            is_scorable = np.repeat(is_long, np.diff(self.timeline.panel.series_offsets))
            is_scorable &= is_counted & ~np.isnan(values)
            is_counted = is_scorable if is_scorable.any() else is_counted
        return self.seconds[is_counted]

    def select_rows(self, start: float, stop: float) -> Split:
        return self.timeline.select_rows(*map(self.count_rows_before, (start, stop)))

    def compute_changes(self, target: str) -> pl.DataFrame:
        """Return each row's `step` since 1970, and the `change` of `target` there."""
        timeline, values = self.timeline, self.timeline.get_observed_values(target)
        changes = timeline.compute_differences(values)[timeline.observed_rows]
        return pl.DataFrame({"step": self.step_numbers, "change": changes}).drop_nans()

    def format_timestamp(self, timestamp: float) -> str:
        """Return the ISO 8601 text of the earliest row dated at or after `timestamp`."""
        row = np.where(self.seconds >= timestamp, self.seconds, math.inf).argmin()
        times = self.timeline.panel.compute_timestamps(np.array([row]))
        assert times is not None
        return str(format_iso_timestamps(times)[0])


def split_in_time_order(
    data: TimeRange, roles: Sequence[TimeSplitRole], target: str, horizon: int
) -> dict[TimeSplitRole, Split]:
    """Divide `data` among `roles`. Each role after the first gets one held-out fraction."""
    timeline, row_counts = data.timeline, data.count_rows_before(data.stop)
    percent, max_row_count = _HELD_OUT_PERCENT, int(row_counts.max())
    # Many short series have enough rows between them, if each split is as long as the horizon.
    required_percent = math.ceil(100 * horizon / max_row_count)
    if len(row_counts) >= _MIN_SERIES_TO_WIDEN and required_percent <= _MAX_HELD_OUT_PERCENT:
        percent = max(percent, required_percent)
    percents = [100 - percent * count for count in range(len(roles))]

    if timeline.panel.time_index_kind is None:
        starts = [*percents[1:], 0]
        splits = list(map(timeline.select_split, starts, percents, strict=True))
    else:
        # Never more rows than the longest series would get if it were split alone.
        min_rows = min(horizon, max_row_count * percent // 100) or 1
        stops, seconds = [data.stop], data.select_scorable_seconds(target, horizon)
        for cumulative_percent in percents[1:]:
            stops.append(data.find_boundary(seconds, cumulative_percent, min_rows, stops[-1]))
        splits = list(map(data.select_rows, [*stops[1:], data.start], stops, strict=True))
    *held_out, training = splits
    held_out = [extend_origins(split, horizon) for split in held_out]
    return dict(zip(roles, [training, *reversed(held_out)], strict=True))


def split_off_last_rows(split: Split, row_count: int) -> tuple[Split, Split]:
    """Divide `split`, which starts with its series, into earlier rows and about `row_count`."""
    timeline, is_included = split.timeline, split.panel_row_mask
    counts = np.add.reduceat(is_included, timeline.panel.series_offsets[:-1], dtype=np.int64)
    kept_count = max(int(counts.sum()) - row_count, 0)
    if timeline.panel.time_index_kind is None:
        boundaries = counts * kept_count // counts.sum()
    else:
        rows = TimeRange(TimeSplitRole.TRAINING, timeline)
        timestamp = np.partition(rows.seconds[is_included], kept_count)[kept_count]
        boundaries = np.minimum(rows.count_rows_before(timestamp), counts)
    return timeline.select_rows(0 * counts, boundaries), timeline.select_rows(boundaries, counts)


def select_rows_before_test(splits: Sequence[Split], test: Split | None) -> Split:
    """Return the rows of `splits`, which share a timeline, and its others that precede `test`."""
    timeline = splits[0].timeline
    whole = timeline.select_split()
    if test is None or (seconds := test.timeline.panel.compute_seconds()) is None:
        return whole
    rows = TimeRange(TimeSplitRole.TRAINING, timeline)
    earlier = rows.select_rows(-math.inf, seconds[test.panel_row_mask].min())
    return replace(whole, stops=np.stack([split.stops for split in (earlier, *splits)]).max(axis=0))


def extend_origins(held_out: Split, horizon: int) -> Split:
    """Return `held_out`, with early origins if it is too short to score `horizon` steps without."""
    is_short = held_out.max_forecast_steps.max() < horizon
    return replace(held_out, early_origin_count=horizon - 1) if is_short else held_out


def remove_date_overlap(ranges: Sequence[TimeRange], targets: Sequence[str], horizon: int) -> None:
    """Narrow `ranges`, which come from separate files, until each ends before the next starts.

    The later range drops its first rows, which remain as history, but keeps at least its
    last 15%. The earlier range drops whatever still overlaps. Ranges on the same dates whose
    `targets` are uncorrelated, such as simulations, gain nothing from each other and stay whole.
    """
    dated = [time_range for time_range in ranges if time_range.has_dates]
    while len(dated) > 1:
        held_out = dated.pop()
        first_timestamp = held_out.seconds.min()
        seconds = held_out.select_scorable_seconds(targets[0], horizon)
        overlapping = [
            earlier
            for earlier in dated
            if ((earlier.seconds >= first_timestamp) & (earlier.seconds < earlier.stop)).any()
            and not all(_are_independent(earlier, held_out, target) for target in targets)
        ]
        if not overlapping:
            continue
        latest_start = held_out.find_boundary(
            seconds, 100 - _HELD_OUT_PERCENT, horizon, held_out.stop
        )
        _separate_ranges(overlapping, held_out, latest_start)


def _are_independent(first: TimeRange, second: TimeRange, target: str) -> bool:
    """Return whether the two have common dates, on which the changes of `target` are unrelated."""
    first_rows, second_rows = first.compute_changes(target), second.compute_changes(target)
    # A mean over many series would hide that one of them is in both ranges.
    nonzero_changes = second_rows.filter(pl.col("change") != 0)
    equal_count = nonzero_changes.join(first_rows, ["step", "change"], "semi").height
    if equal_count > _MAX_EQUAL_FRACTION * len(nonzero_changes):
        return False
    changes = first_rows.group_by("step").mean().join(second_rows.group_by("step").mean(), "step")
    if changes.height < _MIN_COMMON_STEPS:
        return False
    correlation = changes.select(pl.corr("change", "change_right", method="spearman")).item()
    return bool(abs(correlation) * math.sqrt(changes.height) < _SIGNIFICANT_Z_SCORE)


def _is_separable(earlier: TimeRange, held_out: TimeRange, latest_start: float) -> bool:
    """Return whether `earlier` keeps enough rows if it ends at `latest_start`.

    Without common dates, a hold-out of an early period does not justify dropping most of them.
    """
    kept_fraction = (earlier.seconds < latest_start).mean()
    has_common_dates = np.isin(held_out.step_numbers, earlier.step_numbers).any()
    return bool(kept_fraction > (0 if has_common_dates else 0.5))


def _separate_ranges(
    overlapping: list[TimeRange], held_out: TimeRange, latest_start: float
) -> None:
    separable = [
        earlier for earlier in overlapping if _is_separable(earlier, held_out, latest_start)
    ]
    for earlier in overlapping:
        if earlier not in separable:
            held_out.warnings.append(
                f"The {held_out.role} rows are dated before most {earlier.role} rows, so their "
                "score does not measure forecasts of later dates. Hold out the latest files."
            )
    if not separable:
        return
    last_kept_timestamp = max(
        earlier.seconds[earlier.seconds < min(latest_start, earlier.stop)].max()
        for earlier in separable
    )
    held_out.start = held_out.seconds[held_out.seconds > last_kept_timestamp].min()
    dropped_count = 0
    for earlier in separable:
        is_dropped = (earlier.seconds >= held_out.start) & (earlier.seconds < earlier.stop)
        dropped_count += int(is_dropped.sum())
        earlier.stop = min(earlier.stop, held_out.start)
    roles = " and ".join(earlier.role for earlier in separable)
    held_out.warnings.append(
        f"The {held_out.role} period overlaps the {roles} period. So {held_out.role} rows are "
        f"scored from {held_out.format_timestamp(held_out.start)} on, and {dropped_count:,} "
        f"{roles} row(s) from then on are not used. If the dates are arbitrary, pass --time none."
    )
