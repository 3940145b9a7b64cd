"""Reads tables into training, validation and test splits, and rejects unusable splits."""

import filecmp
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from eciton.errors import InputError
from eciton.tables.column_roles import ColumnRoles
from eciton.tables.panel import TableSource, expand_directories, read_panel
from eciton.tables.read_options import ReadOptions
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.limits import check_value_count
from eciton.timeseries.split_boundaries import TimeRange, remove_date_overlap, split_in_time_order
from eciton.timeseries.timeline import MAX_FILLED_GAP_ROWS, Split, Timeline, TimeSplitRole

_MIN_WARNING_FRACTION = 0.1
_MAX_SCALED_TARGET = 1e15
_ROLES = TimeSplitRole.TRAINING, TimeSplitRole.VALIDATION, TimeSplitRole.TEST


def read_and_split_tables(
    read_options: ReadOptions,
    sources: Mapping[str, Sequence[TableSource]],
    column_roles: ColumnRoles,
    horizon: int,
    all_rows: bool = False,
) -> tuple[dict[TimeSplitRole, Split], list[str]]:
    """Return the splits by role, and warnings about the dates of held-out files.

    `sources` has the keys "data", "validation" and "test". With `all_rows`, no row of "data" is
    held out.
    """
    data, validation, test = (
        expand_directories(sources[key]) for key in ("data", "validation", "test")
    )
    sources_by_role = dict(zip(_ROLES, (data, validation, test), strict=True))
    _check_sources_disjoint(sources_by_role)
    targets = column_roles.targets
    ranges: list[TimeRange] = []
    for role, role_sources in sources_by_role.items():
        if role_sources or not ranges:
            panel = read_panel(role_sources, read_options, column_roles)
            read_options = read_options if ranges else panel.read_options
            for target in targets:
                panel.resolve_column_name(target)
            ranges.append(TimeRange(role, Timeline(panel)))
            check_value_count(ranges[-1].timeline, len(set(targets)), horizon)
    remove_date_overlap(ranges, targets, horizon)
    warnings = [warning for time_range in ranges for warning in time_range.warnings]

    roles = _ROLES[: 1 if all_rows or validation else 2 if test else 3]
    splits = split_in_time_order(ranges[0], roles, targets[0], horizon)
    for held_out in ranges[1:]:
        splits[held_out.role] = held_out.select_rows(held_out.start, held_out.stop)
    for role, split in splits.items():
        check_split_length(role, split, horizon, warnings)
    if short_roles := [role for role, split in splits.items() if split.early_origin_count]:
        warnings.append(
            f"The {' and '.join(short_roles)} rows span fewer steps than the horizon. They are "
            f"therefore also forecast from up to {horizon - 1:,} row(s) before them."
        )
    return splits, warnings


def _check_sources_disjoint(sources: Mapping[TimeSplitRole, Sequence[TableSource]]) -> None:
    # Files are grouped by size, and frames by identity.
    groups: dict[object, list[tuple[TimeSplitRole, Any]]] = {}
    for role, role_sources in sources.items():
        for source in role_sources:
            is_file = isinstance(source, str | PathLike) and Path(source).is_file()
            key = Path(str(source)).stat().st_size if is_file else ("frame", id(source))
            for other_role, other in groups.setdefault(key, []):
                if other_role != role and (not is_file or filecmp.cmp(other, str(source), False)):
                    raise InputError(
                        f"{source if is_file else 'A frame'} is both {other_role} and {role} "
                        "data, which would bias the score optimistically. Pass it once."
                    )
            groups[key].append((role, source))


def check_seasonal_history(role: TimeSplitRole, split: Split, encoding: Encoding) -> list[str]:
    """Warn if many origins of `split` have less than one season of history."""
    period = max(encoding.season_lengths.values(), default=0)
    fraction = (split.timeline.segment_offsets[split.origins] < period).mean()
    if fraction < _MIN_WARNING_FRACTION:
        return []
    hint = " A split that Eciton takes from one file keeps its history."
    return [
        f"{fraction:.0%} of the {role} forecasts have less than a season ({period:,} rows) of "
        "history, so neither the network nor the seasonal baseline can use the season there."
        + ("" if role is TimeSplitRole.GIVEN else hint)
    ]


def check_split_length(
    role: TimeSplitRole, split: Split, horizon: int, warnings: Sequence[str] = ()
) -> None:
    """Raise `InputError`, with `warnings` appended, if no origin has `horizon` rows after it."""
    timeline = split.timeline
    if (max_steps := int(split.max_forecast_steps.max())) < horizon:
        has_gaps = len(timeline.segment_starts) >= len(timeline.series_bounds)
        gap_hint = f" Nothing is scored across a gap of over {MAX_FILLED_GAP_ROWS} rows."
        raise InputError(
            f"{', '.join(timeline.panel.source_names)}: too few rows for a horizon of {horizon}. "
            f"The {role} split has {split.panel_row_mask.sum()} rows, in which forecasts can be "
            f"scored at most {max_steps} steps ahead.{gap_hint if has_gaps else ''} "
            "Add rows or reduce the horizon." + "".join(f" {warning}" for warning in warnings)
        )


def check_targets(role: TimeSplitRole, encoded: EncodedSplit, encoding: Encoding) -> None:
    """Raise `InputError` if an output has no target value, or one too large to use."""
    timeline = encoded.split.timeline
    is_fitted_on = role in (TimeSplitRole.TRAINING, TimeSplitRole.VALIDATION)
    targets = encoded.training_targets if is_fitted_on else encoded.targets
    for values, (target, step) in zip(targets, encoding.iterate_outputs(), strict=True):
        if np.isnan(values).all():
            condition = "" if targets is encoded.targets else " and a few changes"
            raise InputError(
                f"{', '.join(timeline.panel.source_names)}: no usable {role} rows, since "
                f"{target!r} never has a number {step} row{'s' if step > 1 else ''} after a known "
                f"value{condition}. Pass rows in which it was recorded."
            )
        if (is_extreme := np.abs(values) > _MAX_SCALED_TARGET).any():
            row = int(encoded.split.origins[is_extreme.argmax()]) + step
            raise InputError(
                f"{timeline.format_location(row)}: {target!r} is too far from its training "
                "values to use. If it marks a missing value, pass it as --missing."
            )
