"""Puts the rows of all series in time order and checks that they are evenly spaced."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eciton.errors import InputError
from eciton.tables.read_options import DateOrder, ReadOptions
from eciton.tables.timestamps import column_detection, frequency, resampling
from eciton.tables.timestamps.frequency import Frequency
from eciton.tables.timestamps.frequency_inference import add_schedule
from eciton.tables.timestamps.order import LocationFormatter, RowOrder, StackedRows
from eciton.tables.timestamps.schedules.monthly import MonthlySchedule

_MAX_IRREGULAR_FRACTION = (
    0.05  # the fraction of rows that may repeat a time, lack one or fall between steps
)
_STEP_TOLERANCE = 0.1
_HOUR_MICROSECONDS = 3600 * frequency.SECOND_MICROSECONDS
_DAILY_FREQUENCY = Frequency(
    size=frequency.DAY_MICROSECONDS / frequency.SECOND_MICROSECONDS, unit="second"
)


class TimeIndex:
    """One reading of the times. Its arrays are in series and time order, without repeats."""

    def __init__(
        self, timestamps: list[pl.Series], rows: StackedRows, read_options: ReadOptions
    ) -> None:
        self.dtype = timestamps[0].dtype.base_type()
        self.is_utc = any(getattr(part.dtype, "time_zone", None) for part in timestamps)
        self.date_order: DateOrder | None = None
        times = pl.concat(map(column_detection.to_numeric_times, timestamps)).to_numpy()
        self.row_order = order = RowOrder(times, rows)
        if not len(order.record_indices):
            raise InputError(
                f"{rows.format_location(0)} has no time, nor has any other. Use --time none."
            )
        self._resample_frequency = (
            None
            if read_options.resample is None
            else resampling.parse_frequency(read_options.resample)
        )
        self._check_dtype(rows.format_location, read_options)
        times, series = times[order.record_indices], rows.row_series[order.record_indices]
        if self._resample_frequency is not None:
            times = resampling.align_times_to_grid(times, self._resample_frequency)
        last = np.append((np.diff(series) != 0) | (np.diff(times) != 0), True)
        self.row_indices, self.times, self.row_series = (
            order.record_indices[last],
            times[last],
            series[last],
        )
        starts = np.flatnonzero(np.roll(last, 1))
        self.resample_bins = (
            resampling.ResampleBins(order.record_indices, starts)
            if self._resample_frequency
            else None
        )
        self.has_predecessor = np.diff(self.row_series, prepend=-1) == 0
        self.frequency = read_options.step or self._infer_frequency()
        self.elapsed_steps = _measure_elapsed_steps(
            self.times, self.has_predecessor, self.frequency
        )
        if read_options.step is None and self.frequency and self._has_dates:
            step = add_schedule(
                self.frequency, self.times, self.has_predecessor, self.elapsed_steps
            )
            if step != self.frequency and self._matches_resample_frequency(step):
                self.frequency, self.elapsed_steps = (
                    step,
                    _measure_elapsed_steps(self.times, self.has_predecessor, step),
                )
        self.is_after_gap = self.elapsed_steps > frequency.GAP_THRESHOLD
        self.is_on_step = abs(self.elapsed_steps - 1) <= frequency.JITTER_TOLERANCE

    @property
    def irregular_row_count(self) -> int:
        return int((~self.is_on_step).sum())

    def check_regularity(self, format_location: LocationFormatter) -> None:
        """Reject times that do not make evenly spaced series."""
        undated, repeats = self.row_order.undated_rows, self.row_order.repeated_time_rows
        max_irregular_count = max(
            1, _MAX_IRREGULAR_FRACTION * (len(self.row_order.record_indices) - len(repeats))
        )
        if len(undated) > max_irregular_count:
            raise InputError(
                f"{format_location(undated[0])} has no time, like {len(undated) - 1:,} more rows. "
                "Fill the times in, or use --time none."
            )
        if self._resample_frequency is not None:
            return
        if len(repeats) > max_irregular_count and not self.has_repeated_dst_hour:
            raise InputError(
                f"{format_location(repeats[0])} repeats an earlier time, like "
                f"{len(repeats) - 1:,} more rows. If these are several series, name the columns "
                "that tell them apart with --series, separated by commas. If they are one, "
                f"average the rows with {self._suggest_resample_option()}, or take them as evenly "
                "spaced with --time none."
            )
        self._check_series_frequencies(format_location)
        between = ~self.is_on_step & ~self.is_after_gap
        if between.sum() > max_irregular_count or self.irregular_row_count > max(
            2, self.has_predecessor.sum() / 2
        ):
            raise self._create_irregularity_error(format_location)

    def collect_warnings(self, format_location: LocationFormatter) -> list[str]:
        order = self.row_order
        repeats = "Kept the last row of each time at {} repeat(s)"
        if self._resample_frequency is not None:
            repeats = "Averaged {} row(s) with others of the same time (--series keeps them apart)"
        elif self.has_repeated_dst_hour:
            repeats += ", as when summer time ends"
        events = (
            (order.undated_rows, "Dropped {} row(s) without a time; the first is {}."),
            (order.duplicate_rows, "Dropped {} exact repeat(s) of other rows; the first is {}."),
            (
                order.out_of_order_rows,
                "Sorted by time, since {} row(s) went back; the first is {}.",
            ),
            (order.repeated_time_rows, repeats + "; the first is {}."),
            (
                self.row_indices[self.is_after_gap],
                "The timestamps have {} gap(s); the first ends at {}.",
            ),
            (
                self.row_indices[self._is_off_schedule],
                f"{{}} row(s) are outside the schedule of {self.frequency}; the first is {{}}. "
                "Each counts as one step, and forecasts are for the schedule's next times.",
            ),
        )
        warnings = [
            warning.format(f"{len(rows):,}", format_location(rows[0]))
            for rows, warning in events
            if len(rows)
        ]
        if self._resample_frequency is not None and self.is_after_gap.sum() > max(
            2, self.has_predecessor.sum() / 2
        ):
            warnings.append(
                f"Most steps have no record. The data suits {self._suggest_resample_option()} "
                "better."
            )
        return warnings

    def compute_timestamps(
        self, rows: NDArray[np.int64], step_counts: NDArray[np.int64]
    ) -> pl.Series:
        timestamps = self._timestamps.gather(rows)
        if (step := self._forecast_frequency) is not None:
            month_ends = step.unit == "month" and not step.schedule and self._is_at_month_ends
            timestamps = frequency.advance_timestamps(timestamps, step_counts, step, month_ends)
        else:  # single rows show no step
            timestamps = timestamps.set(pl.Series(step_counts != 0), None)
        if self.dtype == pl.Float64:
            whole = (
                self.frequency is not None
                and self.frequency.size % 1 == 0
                and not (self.times % 1).any()
            )
            return timestamps.cast(pl.Int64) if whole else timestamps.round(9)
        return timestamps.dt.time() if self.dtype == pl.Time else timestamps

    @property
    def _has_dates(self) -> bool:
        return self.dtype not in (pl.Float64, pl.Time)

    @cached_property
    def _forecast_frequency(self) -> Frequency | None:
        """`step`, without its monthly schedule if these rows use another day of the month."""
        step = self.frequency
        if step and isinstance(step.schedule, MonthlySchedule) and not step.counting_schedule:
            is_exact = step.schedule.measure_shifts(self.times / frequency.SECOND_MICROSECONDS) == 0
            if (~is_exact).sum() > max(2, 0.75 * len(is_exact)):
                return step.model_copy(update={"schedule": None})
        return step

    @cached_property
    def _is_off_schedule(self) -> NDArray[np.bool_]:
        if (step := self._forecast_frequency) is None or step.schedule is None:
            return np.zeros(len(self.times), np.bool_)
        return ~step.schedule.is_on_schedule(self.times / frequency.SECOND_MICROSECONDS)

    @cached_property
    def _timestamps(self) -> pl.Series:
        times = pl.Series("time", self.times)
        if self.dtype == pl.Float64:
            return times
        return times.cast(pl.Int64).cast(pl.Datetime("us", "UTC" if self.is_utc else None))

    @cached_property
    def _is_at_month_ends(self) -> bool:
        return (self._timestamps == self._timestamps.dt.month_end()).all()

    @cached_property
    def has_repeated_dst_hour(self) -> bool:
        """Whether the repeats are those of the end of summer time."""
        repeated = self.row_order.times[self.row_order.repeated_time_rows]
        local = self.dtype != pl.Float64 and not self.is_utc
        if not local or not len(repeated) or np.ptp(self.times) <= _HOUR_MICROSECONDS:
            return False
        at_night = (
            repeated[0] + _HOUR_MICROSECONDS
        ) % frequency.DAY_MICROSECONDS < 5 * _HOUR_MICROSECONDS
        return bool(at_night and np.ptp(repeated) < _HOUR_MICROSECONDS)

    def _suggest_resample_option(self, among: NDArray[np.bool_] | bool = True) -> str:
        spans = np.diff(self.times)[(self.has_predecessor & among)[1:]]
        return f"--resample {resampling.suggest_frequency(spans, numeric=self.dtype == pl.Float64)}"

    def _check_dtype(self, format_location: LocationFormatter, read_options: ReadOptions) -> None:
        numeric = self.dtype == pl.Float64
        if read_options.step and (read_options.step.unit == "unit") != numeric:
            raise InputError(
                f"{format_location(0)}: the times are not of the kind that the earlier data had, "
                f"whose step was {read_options.step}. Write them as that data did."
            )
        if self._resample_frequency and (self._resample_frequency.unit == "unit") != numeric:
            need = "are plain numbers, so it takes one too" if numeric else "need a unit: 1min, 2h"
            raise InputError(
                f"{format_location(0)}: --resample {read_options.resample!r} does not fit the "
                f"times, which {need}."
                + (" For Unix seconds, add --time-format %s." if numeric else "")
            )

    def _infer_frequency(self) -> Frequency | None:
        if self._resample_frequency not in (None, _DAILY_FREQUENCY):
            return self._resample_frequency
        series_rows = self._infer_base_frequency(self.has_predecessor)
        return (
            series_rows
            if self._resample_frequency is None or (series_rows and series_rows.unit == "weekday")
            else self._resample_frequency
        )

    def _matches_resample_frequency(self, step: Frequency) -> bool:
        if self._resample_frequency is None:
            return True
        return (
            step.unit == self._resample_frequency.unit == "second"
            and step.size == self._resample_frequency.size
        )

    def _infer_series_frequency(self, series: int) -> Frequency | None:
        start, stop = np.searchsorted(self.row_series, [series, series + 1])
        times, has_predecessor = self.times[start:stop], self.has_predecessor[start:stop]
        step = frequency.infer_frequency(times, has_predecessor, numeric=self.dtype == pl.Float64)
        if step is None or not self._has_dates:
            return step
        return add_schedule(
            step, times, has_predecessor, _measure_elapsed_steps(times, has_predecessor, step)
        )

    def _infer_base_frequency(self, has_predecessor: NDArray[np.bool_]) -> Frequency | None:
        return frequency.infer_frequency(
            self.times, has_predecessor, numeric=self.dtype == pl.Float64
        )

    def _check_series_frequencies(self, format_location: LocationFormatter) -> None:
        """Reject a series that runs at a step of its own."""

        def sum_by_series(values: NDArray[np.generic]) -> NDArray[np.float64]:
            return np.bincount(self.row_series, np.where(self.has_predecessor, values, 0)).astype(
                np.float64
            )

        spans, gaps = sum_by_series(self.has_predecessor), sum_by_series(self.is_after_gap)
        on_step_counts = sum_by_series(self.is_on_step)
        drift = abs(sum_by_series((self.elapsed_steps - 1) * self.is_on_step))
        has_other_step = (on_step_counts == 0) & ((spans > 2) | (gaps < spans))
        # An intermittent series without its empty days is on the grid, with gaps of many lengths.
        mean = sum_by_series(self.elapsed_steps) / np.maximum(spans, 1)
        has_varied_spans = (
            sum_by_series(abs(self.elapsed_steps - mean[self.row_series]))
            > frequency.JITTER_TOLERANCE * mean * spans
        )
        fractional = (
            abs(self.elapsed_steps - np.rint(self.elapsed_steps)) > frequency.JITTER_TOLERANCE
        )
        off_grid = sum_by_series(fractional | self._is_off_schedule) > 0
        has_other_step &= ~has_varied_spans | off_grid
        for series in np.flatnonzero(
            has_other_step | ((on_step_counts > 9) & (drift > _STEP_TOLERANCE * on_step_counts))
        ):
            step = self._infer_series_frequency(int(series))
            if step and step.unit == "second" and step.counting_schedule and not off_grid[series]:
                continue  # its slots are a subset of the common ones
            series_rows = self.has_predecessor & (self.row_series == series)
            if step == self.frequency:
                raise self._create_irregularity_error(format_location)
            slower_rows = (
                series_rows if self.elapsed_steps[series_rows].mean() > 1 else ~series_rows
            )
            raise InputError(
                f"{format_location(self.row_indices[series_rows][0])}: the rows here are {step} "
                f"apart, but those of the other data are {self.frequency} apart. Bring all the "
                "data to one step, such as with "
                f"{self._suggest_resample_option(slower_rows)}."
            )

    def _create_irregularity_error(self, format_location: LocationFormatter) -> InputError:
        return InputError(
            f"{format_location(self.row_indices[np.argmin(self.is_on_step)])}: the times are "
            f"irregular. The typical step is {self.frequency}, but this row and "
            f"{self.irregular_row_count - 1:,} more depart from it. Put the rows on a grid with "
            f"{self._suggest_resample_option()}, or take them as evenly spaced with --time none."
        )


def _measure_elapsed_steps(
    times: NDArray[np.float64], has_predecessor: NDArray[np.bool_], step: Frequency | None
) -> NDArray[np.float64]:
    """[rows] The steps since the previous row; 1 for the first row of a series."""
    return np.where(
        has_predecessor, frequency.count_elapsed_steps(times, step) if step else 1.0, 1.0
    )
