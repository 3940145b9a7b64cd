"""Scores a stored forecast model on new data."""

from pathlib import Path

import numpy as np

from eciton.errors import InputError
from eciton.forecasting.run import ForecastRun
from eciton.forecasting.scores.scorecard import ForecastEvaluation
from eciton.forecasting.scores.scoring import compute_baseline_scores, evaluate_model
from eciton.tables.panel import Panel
from eciton.tables.timestamps.iso_text import format_iso_timestamps
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.limits import check_value_count
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.splits import check_seasonal_history, check_split_length, check_targets
from eciton.timeseries.timeline import Split, Timeline, TimeSplitRole


def evaluate_forecaster(run: ForecastRun, model: ForecastModel, panel: Panel) -> ForecastEvaluation:
    timeline, encoding, linear = Timeline(panel), model.encoding, run.linear_baseline
    check_value_count(timeline, len(encoding.targets), encoding.horizon)
    split, role = timeline.select_split(), TimeSplitRole.GIVEN
    warnings = model.check_input_data(timeline, from_last_row=False)
    check_split_length(role, split, encoding.horizon)
    warnings += check_training_overlap(run, split) + check_seasonal_history(role, split, encoding)
    try:
        inputs = encoding.encode_inputs(split, None if linear else model.genome.live_nodes)
    except InputError:
        inputs, linear = encoding.encode_inputs(split, model.genome.live_nodes), None
        warnings.append("The linear baseline is omitted: it reads columns that this data lacks.")
    encoded = EncodedSplit.from_split(encoding, split, inputs)
    check_targets(role, encoded, encoding)
    baselines = compute_baseline_scores(encoding, encoded, linear)
    evaluation = evaluate_model(model, encoded, baselines, run.summary.level, run.summary.metric)
    return evaluation.model_copy(update={"notes": warnings})


def check_training_overlap(run: ForecastRun, split: Split) -> list[str]:
    """Return a warning if `run` may have been trained on rows of `split`."""
    panel = split.timeline.panel
    ends = [end.time for end in run.summary.trained_until if end.time]
    if panel.time_index_kind == "dates" and ends:
        rows = np.flatnonzero(split.panel_row_mask)
        seconds, times = panel.compute_seconds(), panel.compute_timestamps(rows)
        assert seconds is not None
        assert times is not None
        first = format_iso_timestamps(times[int(seconds[rows].argmin()) :][:1])[0]
        if first <= max(ends):  # ISO 8601 sorts as text
            return [
                f"The scored rows start at {first}, and the run was trained up to {max(ends)}. "
                "Rows that it was trained on bias the score optimistically."
            ]
        return []
    roles = ("data", "validation") if run.summary.refit else ("data",)
    training_paths = [path for role in roles for path in (run.manifest.sources or {}).get(role, [])]
    overlapping = [
        name for name in panel.source_names if str(Path(name).absolute()) in training_paths
    ]
    return [
        f"The run was trained on {name}, which biases the score optimistically."
        for name in overlapping[:1]
    ]
