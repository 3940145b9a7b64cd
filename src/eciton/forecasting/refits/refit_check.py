"""Detects a refit that a few faulty rows have degraded, such as a spike or an input's outage."""

import math
from collections.abc import Sequence

import numpy as np

from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.model import ForecastModel
from eciton.utils.arrays import Float64Array

DISCARDED_REFIT_WARNING = (
    "The refit raised the typical error on the held-out rows, so it was discarded. Check those "
    "rows for outliers, an input's outage or a change of the system."
)
_MAX_MEDIAN_ERROR_RATIO = 1.1
_ERROR_TOLERANCE = 0.01  # of the mean error, for a median error of zero
_SIGNIFICANT_Z_SCORE = 2.5


def is_refit_worse(
    scored: ForecastModel,
    refitted: ForecastModel,
    added_rows: Sequence[tuple[EncodedSplit, EncodedSplit]],
) -> bool:
    """Return whether `refitted` errs more than `scored` on most of the rows that only it learnt.

    `added_rows` has each split of those rows twice, with the inputs of each model. A sound refit
    fits them better. One that is drawn to outliers has a lower mean error there, but not a median.
    """
    old, new = (
        np.hstack([_compute_origin_errors(model, pair[index]) for pair in added_rows])
        for index, model in enumerate((scored, refitted))
    )
    for old_errors, new_errors in zip(old, new, strict=True):
        is_scored = ~np.isnan(old_errors)
        old_errors, new_errors = old_errors[is_scored], new_errors[is_scored]
        if not len(old_errors):
            continue
        max_error = _MAX_MEDIAN_ERROR_RATIO * np.median(old_errors)
        max_error += _ERROR_TOLERANCE * old_errors.mean()
        z_score = np.sign(new_errors - old_errors).sum() / math.sqrt(len(old_errors))
        if np.median(new_errors) > max_error and z_score > _SIGNIFICANT_Z_SCORE:
            return True
    return False


def _compute_origin_errors(model: ForecastModel, encoded: EncodedSplit) -> Float64Array:
    """Return the [targets, origins] mean absolute error in scaled units; NaN without a target."""
    encoding, timeline, origins = model.encoding, encoded.split.timeline, encoded.split.origins
    results = []
    for forecast in model.forecast_split(encoded):
        target = forecast.target
        changes = forecast.points - encoding.get_last_values(timeline, target)[origins]
        errors = encoding.scale_changes(changes, timeline, target, origins)
        errors -= encoded.targets[encoding.get_output_slice(target)]
        counts = (~np.isnan(errors)).sum(axis=0)
        results.append(np.nansum(np.abs(errors), axis=0) / np.where(counts, counts, np.nan))
    return np.array(results)
