"""Model selection: scores the finalists on one or more folds, and calibrates those it keeps."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.finalist_losses import ScoredFinalist
from eciton.forecasting.finalists import MAX_PARETO_FRONT_SIZE, Finalist
from eciton.forecasting.folds import Fold
from eciton.forecasting.intervals.calibration import FittedFold, calibrate_model
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.designs import ModelDesign
from eciton.forecasting.refits.refitter import Refitter
from eciton.forecasting.scores.scoring import score_model
from eciton.forecasting.summary import ForecastFrontMember
from eciton.search.options import count_available_cores
from eciton.search.pareto import ParetoFront, select_by_crowding
from eciton.search.strategy import Outcome
from eciton.timeseries.baselines.graphs import TREND_BASELINE
from eciton.timeseries.baselines.ridge_solver import MAX_SEPARATE_FEATURES
from eciton.timeseries.metrics import compute_standard_error
from eciton.timeseries.model import ForecastModel

# Bounds on the optimism factor, for a series that is known to be predictable and for one that may
# be a random walk. Its formula assumes that candidates are independent guesses. They are fitted to
# the same training rows, and on few validation rows it would reject one with a tenth of the loss.
_MAX_OPTIMISM, _MAX_OPTIMISM_IF_UNPREDICTABLE = 2.5, 4
# A smaller model is never preferred if its loss exceeds the best by more than this fraction.
_LOSS_RELATIVE_TOLERANCE = 0.002
# Earlier folds are fitted for this many networks. A large baseline is slow to fit, and must have
# a validation loss within this ratio of the best.
_CROSS_VALIDATED_NETWORK_COUNT, _MAX_CONTENDING_LOSS_RATIO = 3, 3
_MAX_THREAD_COUNT, _MAX_CONCURRENT_VALUES = 4, 10_000_000


class CalibratedFinalist(NamedTuple):
    """A finalist that the run keeps."""

    model: ForecastModel
    design: ModelDesign
    front_member: ForecastFrontMember


class Selection(NamedTuple):
    front: list[CalibratedFinalist]  # smallest first
    selected: CalibratedFinalist
    fold_count: int


def select_model(
    dataset: PreparedDataset,
    networks: Sequence[Finalist],
    baselines: Sequence[Finalist],
    options: ForecastOptions,
    earlier_folds: Sequence[Fold] = (),
    on_progress: Callable[[float], bool] = lambda fraction: False,
) -> Selection:
    """`baselines` starts with the last value, unless it is empty.

    The search scores on short windows, which can underestimate the loss of a network with a long
    memory, so all finalists are scored again here as `predict` runs them.
    """

    def map_in_threads[Item, Result](
        function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        with ThreadPoolExecutor(count_selection_threads(dataset, options)) as pool:
            return [*pool.map(function, items)]

    scored = map_in_threads(
        lambda finalist: score_on_validation(dataset, finalist, options), [*networks, *baselines]
    )
    scored_networks, scored_baselines = scored[: len(networks)], scored[len(networks) :]
    network_count, contenders = len(networks), scored
    if earlier_folds:
        best_networks = sorted(scored_networks, key=lambda model: model.loss)
        best_networks = best_networks[:_CROSS_VALIDATED_NETWORK_COUNT]
        max_loss = _MAX_CONTENDING_LOSS_RATIO * min(model.loss for model in scored)
        cheap_weight_count = MAX_SEPARATE_FEATURES * dataset.encoding.shape.output_count
        rivals = [
            model
            for model in scored_baselines[1:]
            if model.loss <= max_loss or model.weight_count <= cheap_weight_count
        ]
        network_count = len(best_networks)
        contenders = [*best_networks, *scored_baselines[:1], *rivals]
    for fold in earlier_folds:
        contenders = _add_fold(contenders, fold, options, on_progress)
    winner = _select_winner(dataset, contenders[:network_count], contenders[network_count:])

    # The front compares all models on the validation split, but intervals use every fold.
    pooled = {model.finalist.model_id: model for model in contenders}

    def calibrate(model: ScoredFinalist) -> CalibratedFinalist:
        folds = pooled.get(model.finalist.model_id, model).folds
        return calibrate_finalist(dataset, model, folds, options)

    front = map_in_threads(calibrate, _select_front(scored, winner.finalist.model_id))
    selected = next(kept for kept in front if kept.front_member.model == winner.finalist.model_id)
    return Selection(front, selected, 1 + len(earlier_folds))


def count_selection_threads(dataset: PreparedDataset, options: ForecastOptions) -> int:
    """Return the number of finalists to score at once. Each holds several copies of the targets."""
    max_count = max(_MAX_CONCURRENT_VALUES // dataset.validation.targets.size, 1)
    return min(options.workers, count_available_cores(), max_count, _MAX_THREAD_COUNT)


def score_on_validation(
    dataset: PreparedDataset, finalist: Finalist, options: ForecastOptions
) -> ScoredFinalist:
    fold = FittedFold(dataset.encoding, finalist.design.build_genome(), dataset.validation)
    return ScoredFinalist.from_fold(finalist, fold, options)


def calibrate_finalist(
    dataset: PreparedDataset,
    scored: ScoredFinalist,
    folds: Sequence[FittedFold],
    options: ForecastOptions,
) -> CalibratedFinalist:
    model_id, design, origin, comparison_count = scored.finalist
    model = calibrate_model(folds, options, comparison_count, dataset.training.warm_up_rows)
    member = ForecastFrontMember(
        model=model_id,
        weights=scored.weight_count,
        origin=origin,
        loss=scored.loss,
        validation=score_model(model, dataset.validation),
    )
    return CalibratedFinalist(model, design, member)


def _add_fold(
    contenders: Sequence[ScoredFinalist],
    fold: Fold,
    options: ForecastOptions,
    on_progress: Callable[[float], bool],
) -> list[ScoredFinalist]:
    """Train each contender from scratch before `fold`'s held-out rows, and score it on those."""
    refitter = Refitter(fold.training, options, 1, is_from_scratch=True, on_progress=on_progress)
    designs = refitter.refit_designs([model.finalist.design for model in contenders])
    results = []
    for model, design in zip(contenders, designs, strict=True):
        fitted = FittedFold(fold.training.encoding, design.build_genome(), fold.held_out)
        earlier = ScoredFinalist.from_fold(model.finalist, fitted, options)
        results.append(model.with_earlier_fold(earlier))
    return results


def _select_winner(
    dataset: PreparedDataset,
    networks: Sequence[ScoredFinalist],
    baselines: Sequence[ScoredFinalist],
) -> ScoredFinalist:
    selected = _select_smallest_within_tolerance(networks)
    if not baselines:
        return selected
    last_value, *challengers = *baselines, selected
    selected = last_value
    for challenger in challengers:
        # The test is stricter until the series is known not to be a random walk.
        is_predictable = dataset.is_predictable or selected is not last_value
        if challenger.finalist.origin == TREND_BASELINE and selected is last_value:
            # It has passed a test on more rows than were held out, so it needs no lead here.
            if not _is_significantly_better(last_value, challenger, is_predictable=False):
                selected = challenger
        elif _is_significantly_better(challenger, selected, is_predictable):
            selected = challenger
    return selected


def _select_front(models: Sequence[ScoredFinalist], selected_id: int) -> list[ScoredFinalist]:
    """Return the selected model and a spread of the Pareto front, smallest first."""
    by_id, front = {model.finalist.model_id: model for model in models}, ParetoFront[None]()
    for model_id, model in by_id.items():
        front.add_candidate(model_id, Outcome(None, model.loss, model.weight_count))
    sizes = {key: outcome.size for key, outcome in front.outcomes.items() if key != selected_id}
    kept_ids = selected_id, *select_by_crowding(sizes, MAX_PARETO_FRONT_SIZE - 1)
    return sorted((by_id[key] for key in kept_ids), key=lambda model: model.weight_count)


def _select_smallest_within_tolerance(models: Sequence[ScoredFinalist]) -> ScoredFinalist:
    best = min(models, key=lambda model: model.loss)

    def is_tied(model: ScoredFinalist) -> bool:
        standard_error = compute_standard_error(model.block_losses - best.block_losses)
        return model.loss - best.loss <= min(_LOSS_RELATIVE_TOLERANCE * best.loss, standard_error)

    return min(filter(is_tied, models), key=lambda model: (model.weight_count, model.loss))


def _is_significantly_better(
    challenger: ScoredFinalist, incumbent: ScoredFinalist, is_predictable: bool
) -> bool:
    """Return whether the gain exceeds the bias of selecting `challenger` on the same rows."""
    count_ratio = challenger.finalist.comparison_count / incumbent.finalist.comparison_count
    optimism = incumbent.estimate_optimism(max(count_ratio, 1))
    optimism = min(optimism, _MAX_OPTIMISM if is_predictable else _MAX_OPTIMISM_IF_UNPREDICTABLE)
    error = compute_standard_error(incumbent.block_losses - challenger.block_losses)
    error = min(error, _LOSS_RELATIVE_TOLERANCE * incumbent.loss) if is_predictable else 2 * error
    return bool(max(challenger.loss * optimism, challenger.loss + error) < incumbent.loss)
