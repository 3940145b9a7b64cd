"""Checks of the data that a forecast is made from. They return warnings or raise `InputError`.

`from_last_row` is true if only the last row of each series is a forecast origin, and false if
every row is.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from eciton.errors import InputError
from eciton.tables.panel import Panel
from eciton.timeseries.features.columns import (
    COMMON_SENTINEL_VALUES,
    CategoricalFeature,
    ColumnFeature,
    Feature,
    NumericFeature,
    select_future_covariates,
)
from eciton.timeseries.features.season import SeasonalFeature
from eciton.timeseries.timeline import Split, Timeline
from eciton.utils.arrays import Float64Array, Int64Array

_RECENT_ROW_COUNT = 16  # the rows that influence a forecast from the last row
_MIN_TRAILING_MISSING_ROWS = 3
_MAX_INPUT_WARNINGS = 8


def check_history(
    timeline: Timeline, features: Sequence[Feature], warm_up_rows: int, from_last_row: bool
) -> list[str]:
    """Check that each series ends with `warm_up_rows` consecutive rows, and a whole season."""
    if not from_last_row:
        return []
    periods = (feature.period for feature in features if isinstance(feature, SeasonalFeature))
    period, last_rows = max(periods, default=0), timeline.series_last_rows
    required_rows = max(period + 1, warm_up_rows)
    lengths = last_rows + 1 - timeline.get_segment_starts(last_rows)
    if not (short_count := (lengths < required_rows).sum()):
        return []
    problem = (
        f"{timeline.format_location(last_rows[lengths.argmin()])}: too little history. The series "
        f"that ends here has {lengths.min():,} row(s) since its start or its last long gap, and "
        f"the model needs {required_rows:,}"
    )
    if lengths.max() <= period:
        raise InputError(f"{problem} to cover a whole season. Pass more rows.")
    others = f" This applies to {short_count - 1:,} more series." if short_count > 1 else ""
    return [f"{problem}, so its interval understates the uncertainty.{others}"]


def reject_sentinel_values(split: Split, targets: Iterable[NumericFeature]) -> None:
    """Raise for a value such as -9999 in a target: only the user decides which rows are scored."""
    timeline = split.timeline
    for target in targets:
        values = timeline.get_observed_values(target.name)
        minimum = target.training_range[0] if target.training_range else -np.inf
        sentinels = [value for value in COMMON_SENTINEL_VALUES if value < 2 * minimum]
        for row in np.flatnonzero(np.isin(values, sentinels) & split.row_mask)[:1]:
            raise InputError(
                f"{timeline.format_location(row)}: {target.name!r} holds {values[row]:g}, far from "
                f"its training values. If it marks a missing value, pass --missing={values[row]:g}."
            )


def check_unparsed_cells(split: Split, features: Iterable[Feature]) -> list[str]:
    """Report text in the numeric `features` of `split`, and units that training did not have."""
    panel, warnings = split.timeline.panel, []
    names = (feature.name for feature in features if isinstance(feature, NumericFeature))
    for name in dict.fromkeys(names):
        if len(rows := np.flatnonzero(panel.find_unparsable_cells(name) & split.panel_row_mask)):
            others = f", as do {len(rows) - 1:,} earlier cell(s)" if len(rows) > 1 else ""
            warnings.append(
                f"{_describe_cell(panel, name, rows[-1])}, so it counts as missing{others}."
            )
        trained_units = panel.get_trained_units(name)
        if panel.read_options.number_formats is not None and not trained_units:
            source_name = panel.source_names[0]
            warnings += [
                f"{source_name}: {name!r} has the unit {unit!r}, and had none in training."
                for unit in panel.get_units(name)
            ]
    return warnings


def _describe_cell(panel: Panel, column: str, row: int) -> str:
    units = panel.get_trained_units(column)
    unit_suffix = f" in {' or '.join(units)}" if units else ""
    cell = panel.parse_labels(column)[int(row)]
    return f"{panel.format_location(row)}: {cell!r} in {column!r} is not a number{unit_suffix}"


def check_last_interval(timeline: Timeline) -> list[str]:
    return [
        f"{timeline.panel.format_location(row)}: the last interval has under half the typical "
        "record count. If it is incomplete, its mean may bias the forecast."
        for row in timeline.panel.find_incomplete_last_rows()[:1].tolist()
    ]


def check_target(timeline: Timeline, target: str, from_last_row: bool) -> list[str]:
    """Check that `target` has a value in the last row of each series."""
    recorded_rows = timeline.find_latest_rows(~np.isnan(timeline.get_observed_values(target)))
    last_rows = timeline.series_last_rows
    if not len(stale_rows := last_rows[recorded_rows[last_rows] < last_rows]):
        return []
    ages = np.where(recorded_rows[stale_rows] < 0, np.inf, stale_rows - recorded_rows[stale_rows])
    row = stale_rows[ages.argmax()]
    location = timeline.format_location(row)
    if recorded_rows[row] >= 0:
        problem = f"{target!r} was last recorded {row - recorded_rows[row]:,} row(s) earlier"
    else:
        problem = f"{target!r} has no number in the series that ends here"
        if from_last_row:
            text_rows = np.flatnonzero(timeline.panel.find_unparsable_cells(target))[-1:]
            raise InputError(
                f"{location}: {problem}, and a forecast starts from its last value. "
                "Pass rows in which it was recorded."
                + "".join(f" {_describe_cell(timeline.panel, target, n)}." for n in text_rows)
            )
    other_count = len(stale_rows) - 1
    others = f" It is missing at the end of {other_count:,} more series." if other_count else ""
    return [f"{location}: {problem}, so its forecast is less certain.{others}"]


def check_future_covariates(
    timeline: Timeline, features: Sequence[Feature], from_last_row: bool
) -> list[str]:
    """Check that the `--future` table has a plausible value for each covariate and step."""
    if not (covariates := select_future_covariates(features)):
        return []
    horizon = covariates[0].future_step_count
    if timeline.future_covariates is None:
        names = ", ".join(repr(covariate.name) for covariate in covariates)
        if from_last_row:
            raise InputError(
                f"The model reads {names} ahead. Pass their next {horizon} value(s) for each "
                "series as --future, or use --every-row."
            )
        return [f"Without --future, {names} count as unchanged past the end of each series."]
    panel, (future_panel, row_indices) = timeline.panel, timeline.future_covariates
    future = Timeline(future_panel)
    rows = future.observed_rows[row_indices[row_indices >= 0]]
    warnings = check_unparsed_cells(future.select_split(), covariates)
    for covariate in covariates:
        values = covariate.read_values(future_panel)
        if len(rows):
            warnings += _check_out_of_range(future, covariate, future.expand_to_grid(values), rows)
        if len(missing := np.argwhere(np.isnan(np.append(values, np.nan)[row_indices]))):
            series, step = missing[0].tolist()
            times = panel.compute_timestamps(panel.series_offsets[series + 1 :][:1] - 1, step + 1)
            problem = (
                f"{future_panel.source_names[0]} has no {covariate.name!r} for step {step + 1}"
                f"{'' if times is None else f' ({times[0]})'} of {panel.series_names[series]!r}"
            )
            if from_last_row and (row_indices < 0).any():
                raise InputError(f"{problem}. Pass a row for each of the {horizon} step(s).")
            warnings.append(f"{problem}, so the previous value is used.")
    return warnings


def check_inputs(
    timeline: Timeline, features: Sequence[Feature], targets: Sequence[str], from_last_row: bool
) -> list[str]:
    """Report the columns that are missing, constant, or far from their training values."""
    last_rows, rows = timeline.series_last_rows, timeline.observed_rows
    if from_last_row:
        rows = rows[timeline.repeat_per_series(last_rows)[rows] - rows < _RECENT_ROW_COUNT]
    origins, warnings = last_rows if from_last_row else rows, []
    for feature in features:
        if isinstance(feature, NumericFeature | CategoricalFeature):
            values = timeline.expand_to_grid(feature.read_values(timeline.panel))
            if feature.name not in targets:
                warnings += [
                    *_check_missing_values(timeline, feature, values, origins),
                    *_check_constant_run(timeline, feature, values, origins),
                ][:1]
            elif not np.isnan(values[last_rows]).any():  # `check_target` reports the other case
                warnings += _check_constant_run(timeline, feature, values, origins)
            warnings += _check_out_of_range(timeline, feature, values, rows)
    if omitted := warnings[_MAX_INPUT_WARNINGS:]:
        warnings[_MAX_INPUT_WARNINGS:] = [f"{len(omitted):,} more input warning(s) are omitted."]
    return warnings


def _check_missing_values(
    timeline: Timeline, feature: ColumnFeature, values: Float64Array, rows: Int64Array
) -> Iterator[str]:
    if (is_present := ~np.isnan(values)).all():
        return
    run_lengths = timeline.count_rows_since(is_present, np.arange(timeline.row_count))
    # A gap no longer than those in training is reported only at the end of a series.
    training_gap = (feature.max_constant_run or 0) if isinstance(feature, NumericFeature) else 0
    last_rows = timeline.series_last_rows
    ends_in_gap = run_lengths[last_rows] >= _MIN_TRAILING_MISSING_ROWS
    gap_rows = np.append(
        last_rows[ends_in_gap | np.isnan(timeline.forward_fill(values)[last_rows])],
        rows[run_lengths[rows] > max(training_gap, _RECENT_ROW_COUNT)],
    )
    if len(gap_rows):
        row = gap_rows[run_lengths[gap_rows].argmax()]
        yield (
            f"{timeline.format_location(row)}: {feature.name!r} has had no value for "
            f"{run_lengths[row]:,} row(s). Its last value, or else its training mean, is used."
        )


def _check_constant_run(
    timeline: Timeline, feature: ColumnFeature, values: Float64Array, rows: Int64Array
) -> Iterator[str]:
    if isinstance(feature, NumericFeature) and feature.max_constant_run is not None:
        run_lengths = timeline.count_constant_rows(values, rows)
        if run_lengths.max() > max(3 * feature.max_constant_run, 2 * _RECENT_ROW_COUNT):
            location = timeline.format_location(rows[run_lengths.argmax()])
            yield (
                f"{location}: {feature.name!r} has not changed for {run_lengths.max():,} rows, "
                "far longer than in training. The sensor may be stuck."
            )


def _check_out_of_range(
    timeline: Timeline, feature: ColumnFeature, values: Float64Array, rows: Int64Array
) -> Iterator[str]:
    if isinstance(feature, CategoricalFeature):
        for row in rows[values[rows] < 0][:1]:
            panel_row = int(np.searchsorted(timeline.observed_rows, row))
            label = timeline.panel.parse_labels(feature.name)[panel_row]
            yield (
                f"{timeline.format_location(row)}: {feature.name!r} is {label!r}, which does not "
                "occur in the training rows."
            )
    elif feature.training_range and feature.initial_scale is None:
        low, high = feature.training_range
        distances = np.nan_to_num(np.abs(values[rows] - (low + high) / 2))
        if distances.max() > 1.5 * (high - low):
            row = rows[distances.argmax()]
            yield (
                f"{timeline.format_location(row)}: {feature.name!r} is {values[row]:.6g}, far "
                f"outside its training range of {low:.6g} to {high:.6g}. Check its unit and sensor."
            )
