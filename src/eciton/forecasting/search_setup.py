"""Builds the strategy and the optimization problem of a search from a prepared dataset."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.options import ForecastOptions
from eciton.recurrent.genome import Genome
from eciton.recurrent.priors import InputPriors, LinearGraph
from eciton.recurrent.problem import ForecastProblem, TrainingSchedule
from eciton.recurrent.strategies import get_recurrent_strategy
from eciton.recurrent.strategies.base import RecurrentStrategy
from eciton.timeseries.baselines.input_priors import compute_input_priors
from eciton.timeseries.baselines.skip_connections import LinearSkipConnections, select_search_inputs
from eciton.utils.arrays import BoolArray

_MAX_VALIDATION_WINDOWS = 200  # about 100,000 rows
# Under a weight limit, one network beats an ensemble whose members are smaller than this.
_MIN_WEIGHTS_PER_MEMBER, _MIN_WEIGHTS_PER_OUTPUT = 400, 4


class SearchComponents(NamedTuple):
    strategy: RecurrentStrategy
    problem: ForecastProblem
    linear_skip_connections: LinearSkipConnections  # merged into the strategy's networks


def build_search_components(dataset: PreparedDataset, options: ForecastOptions) -> SearchComponents:
    encoding, (_, pipeline, schedule) = dataset.encoding, options.resolve_settings()
    shape, empty_graph = encoding.shape, LinearGraph(Genome.from_linear_model(encoding.shape))
    input_mask = select_search_inputs(encoding, dataset.linear_skip_graph.genome)
    input_mask &= pipeline.trends | ~encoding.moving_average_mask
    if get_recurrent_strategy(options.strategy).uses_input_priors:
        skips = LinearSkipConnections(shape, np.arange(shape.input_count), empty_graph)
        strategy = options.create_strategy(shape)
        lag_count = strategy.longest_skip + 1
        strategy.input_priors = _build_input_priors(dataset, options, input_mask, lag_count)
    else:
        graph = dataset.fit_to_metric(dataset.linear_skip_graph)
        if not _is_within_half_weight_limit(graph, options.weight_limit):
            graph = empty_graph
        skips = LinearSkipConnections(shape, np.flatnonzero(input_mask), graph)
        strategy = options.create_strategy(skips.search_shape)

    schedule = schedule or TrainingSchedule()
    training, validation = (
        skips.create_residual_split(encoded).to_lanes(
            schedule.window, strategy.longest_skip, options.metric.is_absolute
        )
        for encoded in (dataset.training, dataset.validation)
    )
    problem = ForecastProblem(
        training,
        validation.take_first_windows(_MAX_VALIDATION_WINDOWS),
        schedule,
        strategy.fitting_method,
        target_scale=skips.linear_graph.residual_scale,
        count_weights=skips.count_merged_weights,
        max_weights=options.weight_limit,
    )
    return SearchComponents(strategy, problem, skips)


def _build_input_priors(
    dataset: PreparedDataset, options: ForecastOptions, input_mask: BoolArray, lag_count: int
) -> InputPriors:
    limit, min_member_weights = options.weight_limit, _MIN_WEIGHTS_PER_MEMBER
    min_member_weights += _MIN_WEIGHTS_PER_OUTPUT * dataset.encoding.shape.output_count
    max_ensemble_size = options.resolve_settings().pipeline.members
    ensemble_size = int(np.clip(limit / min_member_weights, 1, max_ensemble_size))
    encoding, linear_graphs = dataset.encoding, [*dataset.linear_graphs.values()]
    is_intermittent = any(encoding.get_target_feature(t).is_intermittent for t in encoding.targets)
    if is_intermittent and dataset.mean_reversion:  # only a linear edge can cancel the last value
        linear_graphs.insert(0, dataset.mean_reversion)
    graphs = [
        dataset.fit_to_metric(graph)
        for graph in linear_graphs
        if _is_within_half_weight_limit(graph, limit / ensemble_size)
    ]
    priors = compute_input_priors(dataset.encoding, dataset.training, input_mask, graphs, lag_count)
    return replace(priors, ensemble_size=ensemble_size, max_weights=limit / ensemble_size)


def _is_within_half_weight_limit(graph: LinearGraph, limit: float) -> bool:
    return 2 * graph.genome.weight_count <= limit
