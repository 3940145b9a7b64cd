"""The regular grid onto which `--resample` puts irregular records."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eciton.errors import InputError
from eciton.tables.timestamps.frequency import DAY_MICROSECONDS, SECOND_MICROSECONDS, Frequency

_FREQUENCY_PATTERN = re.compile(r"(?P<count>\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})? ?(?P<unit>[a-z]*)")
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_MAX_FREQUENCY_SIZES = {"second": 100 * 366 * 86_400, "month": 1200}
_STANDARD_FREQUENCIES = (
    "1ms 10ms 100ms 500ms 1s 2s 5s 10s 30s 1min 2min 5min 10min 15min 30min 1h 2h 6h 12h 1d 2d 1w"
)
_FIRST_MONDAY_MICROSECONDS = 4 * DAY_MICROSECONDS  # 1970 began on a Thursday
_MAX_MONTH_MICROSECONDS = 31 * DAY_MICROSECONDS


def parse_frequency(time_format: str) -> Frequency:
    """The step that `--resample` names. Raises `InputError` for a bad format."""
    if parts := _FREQUENCY_PATTERN.fullmatch(time_format.strip().lower()):
        count, unit = float(parts["count"] or 1), parts["unit"]
        if parts["count"] and count and not unit:
            return Frequency(size=count, unit="unit")
        if unit == "mo" and count.is_integer() and 0 < count <= _MAX_FREQUENCY_SIZES["month"]:
            return Frequency(size=count, unit="month")
        if (
            0
            < (seconds := round(count * _SECONDS_PER_UNIT.get(unit, 0), 6))
            <= _MAX_FREQUENCY_SIZES["second"]
        ):
            return Frequency(size=seconds, unit="second")
    raise InputError(
        f"--resample {time_format!r} is not a step. Pass one such as 500ms, 10s, 1min, 2h, 1d, 1w "
        "or 1mo, or a plain number if the times are plain numbers."
    )


def suggest_frequency(spans: NDArray[np.float64], numeric: bool) -> str:
    """A round step, written for `--resample`, at which few intervals would be empty."""
    long_span = float(np.quantile(spans, 0.9, method="lower")) if len(spans) else 1.0
    if numeric:
        decade = 10 ** np.floor(np.log10(long_span))
        size = next(decade * n for n in (1, 2, 5, 10) if decade * n >= long_span * (1 - 1e-9))
        return np.format_float_positional(size, precision=9, trim="-")
    fitting = (
        step
        for step in _STANDARD_FREQUENCIES.split()
        if parse_frequency(step).size * SECOND_MICROSECONDS >= long_span
    )
    return next(fitting, f"{np.ceil(long_span / _MAX_MONTH_MICROSECONDS):.0f}mo")


def align_times_to_grid(times: NDArray[np.float64], step: Frequency) -> NDArray[np.float64]:
    """The end of each time's interval, or for whole days and months the period's start."""
    if step.unit == "unit":
        return np.ceil(np.round(times / step.size, 9)) * step.size + 0.0  # never -0.0
    exact = times.astype(np.int64)
    if step.unit == "month":
        months = exact.astype("M8[us]").astype("M8[M]").astype(np.int64)
        starts = (months - months % int(step.size)).astype("M8[M]").astype("M8[us]")
        return np.asarray(starts.astype(np.int64), np.float64)
    length = round(step.size * SECOND_MICROSECONDS)
    shift = (
        -exact % length
        if length % DAY_MICROSECONDS
        else -((exact - _FIRST_MONDAY_MICROSECONDS) % length)
    )
    return np.asarray(exact + shift, np.float64)


@dataclass(frozen=True)
class ResampleBins:
    """Which records make each row of the grid. The methods take one value for each record."""

    record_indices: NDArray[np.int64]  # in series and time order
    start_offsets: NDArray[np.int64]  # [rows] offsets into `records`

    def compute_means(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """NaN values are left out, and an interval that has no others gives NaN."""
        present = ~np.isnan(values)
        with np.errstate(invalid="ignore", over="ignore"):
            means = np.add.reduceat(
                np.where(present, values, 0), self.start_offsets
            ) / self.count_flags(present)
        # Rounding must not make a constant column vary.
        low, high = (extreme.reduceat(values, self.start_offsets) for extreme in (np.fmin, np.fmax))
        return np.asarray(np.clip(means, low, high))

    def get_last_values(self, values: pl.Series) -> pl.Series:
        """The last value that is not null, if the interval has one."""
        positions = np.where(values.is_null().to_numpy(), -1, np.arange(len(values)))
        return values.gather(
            np.maximum(np.maximum.reduceat(positions, self.start_offsets), self.start_offsets)
        )

    def count_flags(self, flags: NDArray[np.bool_]) -> NDArray[np.int64]:
        return np.add.reduceat(flags.astype(np.int64), self.start_offsets)
