"""Calendar features: the phase of each row within the day, the week and the year."""

from typing import Annotated, Literal, Self

import numpy as np

from eciton.errors import InputError
from eciton.tables.timestamps.frequency import Frequency, is_daily_or_longer
from eciton.timeseries.features.columns import Feature
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import Float32Array
from eciton.utils.stored_models import store_as

SECONDS_PER_DAY = 86_400.0
CYCLE_SECONDS = {
    "day": SECONDS_PER_DAY,
    "week": 7 * SECONDS_PER_DAY,
    "year": 365.2425 * SECONDS_PER_DAY,
}
_SECONDS_PER_UNIT = {
    "second": 1.0,
    "weekday": 7 / 5 * SECONDS_PER_DAY,
    "month": CYCLE_SECONDS["year"] / 12,
    "unit": 1.0,
}
_MIN_CYCLE_COUNTS = {"day": 3, "week": 4, "year": 2}  # in training; fewer would be memorized


def get_mean_step_seconds(step: Frequency) -> float:
    """Return the mean length of `step` in seconds."""
    if schedule := step.counting_schedule:
        return schedule.cycle.period / schedule.slot_count
    return step.size * _SECONDS_PER_UNIT[step.unit]


def get_row_spacing(step: Frequency) -> float:
    """Return the seconds between rows within opening hours, or else the step's mean length."""
    return get_mean_step_seconds(step) if is_daily_or_longer(step) else step.size


class CalendarFeature(Feature, frozen=True):
    """The sine and cosine of each harmonic's phase, counted from 1970."""

    kind: Literal["calendar"] = "calendar"
    name: str = "calendar"
    # Pairs of a cycle and a harmonic order: the number of periods per cycle.
    harmonics: Annotated[tuple[tuple[str, int], ...], store_as("waves")]

    @classmethod
    def from_training_split(cls, training: Split) -> Self | None:
        panel = training.timeline.panel
        seconds = panel.compute_seconds()
        if seconds is None or panel.time_index_kind == "numbers" or panel.read_options.step is None:
            return None
        spacing = get_row_spacing(panel.read_options.step)
        # A timestamp of concurrent series counts once.
        step_count = len(np.unique(seconds[training.panel_row_mask] // spacing))
        duration = step_count * get_mean_step_seconds(panel.read_options.step)
        # Three harmonics distinguish all seven days of a week.
        max_orders = {"day": 2, "week": 3 if spacing >= SECONDS_PER_DAY else 1, "year": 2}
        harmonics = [
            (cycle, order)
            for cycle, length in CYCLE_SECONDS.items()
            if duration >= 0.98 * _MIN_CYCLE_COUNTS[cycle] * length
            and (cycle == "day" or panel.time_index_kind == "dates")
            for order in range(1, 1 + max_orders[cycle])
            if length / order >= 1.999 * spacing
        ]
        return cls(harmonics=tuple(harmonics)) if harmonics else None

    @property
    def periods(self) -> list[float]:
        """The period of each harmonic, in seconds."""
        return [CYCLE_SECONDS[cycle] / order for cycle, order in self.harmonics]

    @property
    def input_descriptors(self) -> list[tuple[str, int]]:
        return [
            (f"{cycle}/{order} {function}" if order > 1 else f"{cycle} {function}", 0)
            for cycle, order in self.harmonics
            for function in ("sine", "cosine")
        ]

    def get_linear_skip_inputs(self, target: str, step: int) -> list[int]:
        return list(range(self.input_count))

    def encode_inputs(self, split: Split, out: Float32Array) -> None:
        timeline = split.timeline
        if (seconds := timeline.panel.compute_seconds()) is None:
            raise InputError(
                f"{timeline.panel.source_names[0]} has no timestamp column, and the model reads "
                "the calendar. Add the column that the training data had."
            )
        seconds, step = timeline.expand_to_grid(seconds), timeline.panel.read_options.step
        if step and timeline.row_count > len(timeline.observed_rows):
            # Each filler row is one step after the previous row.
            gap_offsets = timeline.count_rows_since(
                ~np.isnan(seconds), np.arange(timeline.row_count)
            )
            seconds = timeline.forward_fill(seconds) + get_row_spacing(step) * gap_offsets
        for index, period in enumerate(self.periods):
            cycles = seconds / period
            angles = (2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32)
            out[2 * index], out[2 * index + 1] = np.sin(angles), np.cos(angles)
