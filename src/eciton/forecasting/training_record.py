"""The record of which rows a run's models were trained on, before and after a refit."""

import numpy as np
from pydantic import BaseModel

from eciton.tables.timestamps.iso_text import format_iso_timestamps
from eciton.timeseries.metrics import ErrorMetrics
from eciton.timeseries.timeline import Split


class LastRow(BaseModel, frozen=True):
    """The last training row of a series."""

    series: str
    row: int  # from 0
    time: str | None


class RefitRecord(BaseModel, frozen=True):
    """Present if the stored models were trained on more rows after they were scored."""

    rows: int  # that the stored models were trained on
    scored_model_rows: int  # that the models in the summary's scores were trained on
    seconds: float


class RetrainingRecord(BaseModel, frozen=True):
    """The errors of the model that `train` started from, on the rows of the summary's scores."""

    errors_before: ErrorMetrics
    is_in_sample: bool  # whether the new model was trained on those rows


def find_last_rows(*splits: Split) -> list[LastRow]:
    """Return the last row of each series in each of `splits`."""
    return [row for split in splits for row in _find_split_ends(split)]


def _find_split_ends(split: Split) -> list[LastRow]:
    panel, series_indices = split.timeline.panel, np.flatnonzero(split.stops > split.starts)
    rows = np.searchsorted(split.timeline.observed_rows, split.stops[series_indices] - 1)
    times = panel.compute_timestamps(rows)
    texts = [None] * len(rows) if times is None else format_iso_timestamps(times).to_list()
    rows -= panel.series_offsets[series_indices]
    return [
        LastRow(series=panel.series_names[series], row=row, time=text)
        for series, row, text in zip(series_indices.tolist(), rows.tolist(), texts, strict=True)
    ]
