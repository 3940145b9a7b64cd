"""Charts of a search's journal, for forecasters and classifiers."""

import math
from collections.abc import Sequence

import numpy as np

from eciton.reports.chart import Chart, Mark, build_chart
from eciton.search.journal import JournalEntry

_MAX_SCATTER_POINTS = 1500


def select_scored_entries(journal: Sequence[JournalEntry], stage: int = 0) -> list[JournalEntry]:
    """Return the scored, non-duplicate entries of `stage`. Stages are not comparable."""
    return [
        e for e in journal if e.score is not None and e.duplicate_of is None and e.stage == stage
    ]


def build_progress_chart(entries: Sequence[JournalEntry], metric_name: str) -> Chart:
    candidate_ids = np.array([entry.number for entry in entries])
    running_best = np.minimum.accumulate(np.array([entry.score for entry in entries], np.float64))
    improvements = np.append(0, np.flatnonzero(np.diff(running_best)) + 1)
    step_x = np.append(np.repeat(candidate_ids[improvements], 2)[1:], candidate_ids[-1])
    step_y = np.repeat(running_best[improvements], 2)
    sample = _select_plotted_entries(entries)
    marks = [
        Mark("dots", "faint", "candidate", [e.number for e in sample], [e.score for e in sample]),
        Mark("line", "network", "best so far", step_x, step_y),
    ]
    return build_chart(marks, "candidate number", metric_name)


def build_size_chart(entries: Sequence[JournalEntry], metric_name: str) -> Chart:
    sample = _select_plotted_entries(entries)
    best = min(entries, key=lambda entry: entry.score or 0)
    marks = [
        Mark("dots", "faint", "candidate", [e.size for e in sample], [e.score for e in sample]),
        Mark("dots", "network", "best", [best.size], [best.score]),
    ]
    return build_chart(marks, "weights", metric_name, log_x=True)


def _select_plotted_entries(entries: Sequence[JournalEntry]) -> list[JournalEntry]:
    """Drop outlying scores, which would compress the y axis, and subsample the rest."""
    scores = np.array([entry.score for entry in entries], np.float64)
    best, upper_quartile = np.quantile(scores, [0, 0.75])
    inliers = np.flatnonzero(scores <= upper_quartile + 3 * (upper_quartile - best))
    stride = math.ceil(len(inliers) / _MAX_SCATTER_POINTS)
    return [entries[index] for index in inliers[::stride]]
