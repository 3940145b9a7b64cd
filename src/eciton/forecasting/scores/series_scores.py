"""The table of scores by series."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from eciton.forecasting.scores.verdict import BaselineName
from eciton.timeseries.scores.distribution import DistributionScore
from eciton.timeseries.scores.observations import Observations
from eciton.timeseries.scores.points import PointScore
from eciton.utils.arrays import Float64Array

MAX_SUMMARY_SERIES = 50
OptionalFloats = list[float | None]


class SeriesErrors(BaseModel, frozen=True):
    """One model's errors, as columns that parallel `SeriesScores.series`."""

    mse: OptionalFloats
    mae: OptionalFloats
    mase: OptionalFloats
    bias: OptionalFloats


class SeriesScores(BaseModel, frozen=True):
    """One target's scores by series, highest MASE first. Lists may be truncated; counts are not."""

    series_count: int
    series: list[str]
    value_counts: list[int]
    errors: SeriesErrors
    baselines: dict[BaselineName, SeriesErrors]
    coverage: list[float]  # in percent
    low_coverage_count: int
    low_coverage: list[tuple[str, float]]  # the series' name and its coverage, lowest first


def build_series_scores(
    observations: Observations,
    score: PointScore,
    baselines: Mapping[BaselineName, PointScore],
    distribution: DistributionScore,
    max_series: int | None,
) -> SeriesScores:
    """Return the table of the `max_series` worst series, or of all if that is None."""
    names, coverage = observations.series_names, distribution.coverage_by_series
    scored = np.flatnonzero(observations.series_counts)
    # NaN sorts last. Series without a MASE are ordered by their MAE.
    order = np.lexsort((-score.mae_by_series[scored], -score.mase_by_series[scored]))
    listed = scored[order[:max_series]]
    low = np.flatnonzero(distribution.has_low_coverage)
    lowest = low[coverage[low].argsort(kind="stable")[:max_series]]

    def select_errors(item: PointScore) -> SeriesErrors:
        return SeriesErrors(
            mse=to_optional_floats(item.mse_by_series[listed]),
            mae=to_optional_floats(item.mae_by_series[listed]),
            mase=to_optional_floats(item.mase_by_series[listed]),
            bias=to_optional_floats(item.bias_by_series[listed]),
        )

    return SeriesScores(
        series_count=len(scored),
        series=[names[index] for index in listed.tolist()],
        value_counts=observations.series_counts[listed].tolist(),
        errors=select_errors(score),
        baselines={name: select_errors(baseline) for name, baseline in baselines.items()},
        coverage=coverage[listed].tolist(),
        low_coverage_count=len(low),
        low_coverage=[(names[index], float(coverage[index])) for index in lowest.tolist()],
    )


def to_optional_floats(values: Float64Array) -> OptionalFloats:
    """Return `values` as a list, with None for NaN."""
    objects = values.astype(object)
    objects[np.isnan(values)] = None
    return list(objects)
