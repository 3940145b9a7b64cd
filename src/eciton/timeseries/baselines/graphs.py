"""The baseline models as genomes, so that they can be selected, exported and extended."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.priors import LinearGraph
from eciton.recurrent.problem import ForecastProblem, TrainingSchedule
from eciton.timeseries.baselines.linear import LinearModel
from eciton.timeseries.baselines.ridge import fit_linear_graph
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.features.season import SeasonalFeature

UNFITTED_BASELINES = _LAST_VALUE, _LAST_SEASON = "last value", "last season"
TREND_BASELINE = "linear, smoothed trend"
_AUTOREGRESSION_ORDERS = (3, 32)
_PENALTY_COUNT = 6  # the ridge penalties among which validation selects
# Pruning a larger model, or on more windows, would be too slow.
_MAX_SIZE_RATIO, _MAX_WINDOW_COUNT = 4, 30


class BaselineModel(NamedTuple):
    name: str  # stored as the model's `origin`
    genome: Genome
    comparison_count: int = 1  # the approximate number of fits that validation selected it from


def fit_autoregressions(
    encoding: Encoding, training: EncodedSplit, validation: EncodedSplit
) -> dict[str, LinearGraph]:
    """Return autoregressions by name; none if the inputs lack the targets' first differences."""
    orders = _AUTOREGRESSION_ORDERS if encoding.has_moving_average_features else ()
    return {
        f"linear, {order} lags": fit_linear_graph(encoding, training, validation, order)
        for order in orders
    }


def build_baseline_models(
    encoding: Encoding,
    linear_graphs: dict[str, LinearGraph],
    linear_baseline: LinearModel,
    mean_reversion: LinearGraph | None = None,
    trend: Genome | None = None,
) -> list[BaselineModel]:
    """Return the baselines that `encoding` supports, simplest first."""
    models = [BaselineModel(_LAST_VALUE, Genome.from_linear_model(encoding.shape))]
    if encoding.season_feature_periods:
        models.append(BaselineModel(_LAST_SEASON, _build_seasonal_naive_genome(encoding)))
    if trend:
        models.append(BaselineModel(TREND_BASELINE, trend))
    if mean_reversion:
        models.append(BaselineModel("linear, own level", mean_reversion.genome, _PENALTY_COUNT))
    models += [BaselineModel(name, graph.genome) for name, graph in linear_graphs.items()]
    if encoding.has_moving_average_features:
        genome = linear_baseline.to_genome(encoding)
        models.append(BaselineModel("linear, all inputs", genome, _PENALTY_COUNT))
    return models


def enforce_weight_limit(
    models: Sequence[BaselineModel], max_weights: float, training: EncodedSplit
) -> Iterator[BaselineModel]:
    """Yield the `models` within `max_weights`, pruning and refitting those moderately above it."""
    problem = None
    for model in models:
        if model.genome.weight_count <= max_weights:
            yield model
        elif model.genome.weight_count <= _MAX_SIZE_RATIO * max_weights:
            problem = problem or _create_pruning_problem(training, max_weights)
            pruned = problem.evaluate_design(model.genome).scored_design
            yield model._replace(name=f"{model.name}, pruned", genome=pruned)


def _create_pruning_problem(training: EncodedSplit, limit: float) -> ForecastProblem:
    lanes = training.to_lanes(TrainingSchedule().window).take_first_windows(_MAX_WINDOW_COUNT)
    return ForecastProblem(lanes, lanes, TrainingSchedule(), "least-squares", max_weights=limit)


def _build_seasonal_naive_genome(encoding: Encoding) -> Genome:
    """Forecast last season's change to each step, minus the seasonal difference since then."""
    edges = []
    for feature, input_slice in encoding.iterate_features(None):
        for output, (target, step) in enumerate(encoding.iterate_outputs()):
            if isinstance(feature, SeasonalFeature) and feature.name == target:
                offsets = np.array(feature.get_linear_skip_inputs(target, step))
                difference_input, change_input = input_slice.start + offsets
                weight = feature.scale / encoding.scales[output]
                edges += [(change_input, output, 0, weight), (difference_input, output, 0, -weight)]
    return Genome.from_linear_model(encoding.shape, 0, *np.transpose(edges))
