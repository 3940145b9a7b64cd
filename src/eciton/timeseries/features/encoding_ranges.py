"""Fits the value ranges of an encoding to other rows, while its scaling stays the same."""

from collections.abc import Sequence

import numpy as np

from eciton.timeseries.features.columns import NumericFeature
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import BoolArray


def fit_encoding_ranges(
    encoding: Encoding, splits: Sequence[Split], input_mask: BoolArray | None
) -> Encoding:
    """Return `encoding` with the ranges of the features in `input_mask` taken from `splits`.

    The ranges limit level inputs, and decide the floor at zero and the checks of later data.
    """
    names = {*encoding.targets, *(f.name for f, _ in encoding.iterate_features(input_mask))}
    columns = tuple(
        _fit_feature_ranges(feature, splits)
        if isinstance(feature, NumericFeature) and feature.name in names
        else feature
        for feature in encoding.columns
    )
    updated = encoding.model_copy(update={"columns": columns})
    features = {target: updated.get_target_feature(target) for target in encoding.targets}
    limits = {name: features[name].constant_run_limit for name in encoding.constant_run_limits}
    floored = tuple(name for name in encoding.floored_targets if features[name].is_non_negative)
    return updated.model_copy(update={"constant_run_limits": limits, "floored_targets": floored})


def _fit_feature_ranges(feature: NumericFeature, splits: Sequence[Split]) -> NumericFeature:
    observed, levels, max_constant_run = [], [], 0
    for split in splits:
        timeline, rows = split.timeline, np.flatnonzero(split.row_mask)
        values = timeline.expand_to_grid(feature.read_values(timeline.panel))
        offset, series_scale = feature.compute_offset_and_scale(timeline, values)
        observed.append(values[rows])
        levels.append(((values - offset) / series_scale)[rows])
        run_lengths = timeline.count_constant_rows(values, rows)
        max_constant_run = int(run_lengths.max(initial=max_constant_run))
    all_values, all_levels = np.concatenate(observed), np.concatenate(levels)
    if np.isnan(all_levels).all():
        return feature
    training_range = float(np.nanmin(all_values)), float(np.nanmax(all_values))
    update = {"training_range": training_range, "max_constant_run": max_constant_run}
    return feature.model_copy(update=update).with_level_range(all_levels)
