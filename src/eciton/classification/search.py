"""Searches for a design, within its fraction of the budget."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np

from eciton.classification.job import FINALIZATION_SECONDS, ImageJob
from eciton.classification.options import ImageOptions
from eciton.classification.workers import (
    ImageEvaluationContext,
    count_gpu_slots,
    evaluate_candidate_on_worker,
    plan_search_on_worker,
)
from eciton.convolutional.chromosome import build_cell_space, expand_choices, sample_seed_design
from eciton.convolutional.planning import SearchPlan
from eciton.convolutional.problem import CODECS, TrainedCandidate, get_trained_candidate
from eciton.convolutional.recipes import TrainingRecipe
from eciton.discrete.space import Choices
from eciton.discrete.strategies import get_choice_strategy_class
from eciton.discrete.strategies.base import ChoiceStrategy
from eciton.discrete.strategies.growing import ExpandingSpaceSearch
from eciton.discrete.strategies.halving import SuccessiveHalving
from eciton.runs.clusters import ClusterConnection
from eciton.search.journal import JournalEntry
from eciton.search.loop import SavedSearch, Search
from eciton.search.state import SavedSearchState
from eciton.search.strategy import SerializableState
from eciton.utils.stored_models import store_as

_MAX_PARETO_FRONT_SIZE, _DEFAULT_SEED_DESIGN_COUNT = 8, 12


class DesignSearchResult(NamedTuple):
    best_candidate_id: int
    pareto_front: dict[int, TrainedCandidate]  # by candidate ID, smallest first
    step_count: int
    recipes: list[TrainingRecipe]  # by stage
    iterations: list[dict[str, Any]]
    elapsed_seconds: float  # from the start of the run to the latest end of its search


class SearchSchedule(SerializableState):
    """The decisions that depend on timing, and the work done so far."""

    plan: SearchPlan
    # The number of evaluations planned for the rounds of an extension.
    extension_evaluation_count: Annotated[int | None, store_as("later_rounds")] = None
    reserved_seconds: Annotated[float, store_as("reserve")] = 0  # for the final training
    step_count: Annotated[int, store_as("steps")] = 0
    elapsed_seconds: Annotated[float, store_as("seconds")] = 0
    is_truncated: Annotated[bool, store_as("is_cut_short")] = False
    is_finished: Annotated[bool, store_as("is_over")] = False


class SavedDesignSearch(SerializableState):
    schedule: Annotated[SearchSchedule, store_as("course")]
    search_state: Annotated[SavedSearchState, store_as("standing")]
    search: SavedSearch


class DesignSearch:
    def __init__(self, job: ImageJob, cluster: ClusterConnection | None, stack: ExitStack) -> None:
        """Restore the checkpoint, if any. A cluster's executor stays open as long as `stack`."""
        self._job, self._cluster, self._exit_stack = job, cluster, stack
        self._executor: Any = None
        writer = job.run_writer
        with writer.restore_checkpoint(SavedDesignSearch) as saved:
            if saved:
                job.search_state.load_state(saved.search_state, writer.object_store, CODECS)
        self.schedule = schedule = saved.schedule if saved else self._create_initial_schedule()
        schedule.is_finished &= not writer.is_newly_extended
        if saved and writer.has_new_limit and not schedule.is_finished:
            schedule.reserved_seconds = self._compute_reserved_seconds()
            schedule.extension_evaluation_count = self._estimate_remaining_evaluations()
        recipes, executor = schedule.plan.recipes, None
        problem = self._evaluation_context.create_problem(recipes)
        self._strategy = _create_strategy(job.options, schedule, problem.count_excess_weights)
        if cluster and not schedule.is_finished:
            executor = self._get_or_open_executor()
            executor.evaluation_function = partial(evaluate_candidate_on_worker, recipes)
        self._search = Search(
            self._strategy,
            problem,
            job.options,
            cache_size=None,
            pending_per_worker=2,
            max_failures=8,
            executor=executor,
            search_state=job.search_state,
        )
        with writer.restore_checkpoint(SavedDesignSearch) as saved:
            if saved:
                self._search.load_state(saved.search, writer.object_store, CODECS)

    def run_search(self, store_interim_model: Callable[[], None]) -> None:
        writer, state, schedule = self._job.run_writer, self._job.search_state, self.schedule
        start_time = time.monotonic() - schedule.elapsed_seconds

        def record_entry(entry: JournalEntry) -> None:
            assert state.latest_outcome
            for outcome in state.new_outcomes.values():
                schedule.step_count += get_trained_candidate(outcome).steps
            schedule.elapsed_seconds = time.monotonic() - start_time
            writer.append_entry(entry._replace(choices=list(state.latest_outcome.design.choices)))

        save_if_due = writer.create_periodic_saver(self.save_checkpoint, store_interim_model)
        self._search.reserved_seconds = schedule.reserved_seconds
        self._search.run_search(record_entry, writer.start_time, save_if_due)
        schedule.elapsed_seconds = time.monotonic() - start_time
        schedule.is_truncated, schedule.is_finished = state.is_truncated, not state.interrupted
        self.save_checkpoint()

    def save_checkpoint(self) -> None:
        writer, search = self._job.run_writer, self._search
        if search.is_consistent:
            content = SavedDesignSearch(
                schedule=self.schedule,
                search_state=search.search_state.save_state(writer.object_store, CODECS),
                search=search.save_state(writer.object_store, CODECS),
            )
            writer.save_checkpoint(content)

    def build_result(self) -> DesignSearchResult:
        state, schedule = self._job.search_state, self.schedule
        front = {
            candidate_id: get_trained_candidate(state.pareto_front.outcomes[candidate_id])
            for candidate_id in state.pareto_front.select_by_crowding(_MAX_PARETO_FRONT_SIZE)
        }
        return DesignSearchResult(
            state.best_candidate_id,
            front,
            schedule.step_count,
            schedule.plan.recipes,
            self._strategy.serialize_iterations(),
            schedule.elapsed_seconds,
        )

    def collect_warnings(self) -> list[str]:
        best, schedule = self._job.search_state.best, self.schedule
        if schedule.is_truncated:
            return [
                "The budget was too short to train even one candidate in full, so there was no "
                "real search. Pass a larger budget, or a lighter recipe."
            ]
        if best and schedule.is_finished and best.stage + 1 < len(schedule.plan.recipes):
            return ["The search ended before its longest trainings. Pass a larger budget."]
        return []

    @property
    def _evaluation_context(self) -> ImageEvaluationContext:
        job = self._job
        bytes_per_worker = job.device_context.memory_limit_bytes / job.options.workers
        device_context = replace(job.device_context, memory_limit_bytes=bytes_per_worker)
        return ImageEvaluationContext(job.training, job.validation, job.options, device_context)

    def _get_or_open_executor(self) -> Any:
        assert self._cluster
        if self._executor is None:
            count_slots = None if self._job.options.device == "cpu" else count_gpu_slots
            executor_context = self._cluster.open_executor(
                self._job.run_writer, self._evaluation_context.initialize_worker, count_slots
            )
            self._executor = self._exit_stack.enter_context(executor_context)
        return self._executor

    def _create_initial_schedule(self) -> SearchSchedule:
        job = self._job
        executor = self._get_or_open_executor() if self._cluster else None
        reserved_seconds, seconds = self._compute_reserved_seconds(), self._compute_search_seconds()
        if executor:
            plan_search = partial(plan_search_on_worker, executor.worker_count, seconds)
            plan = executor.call_on_worker(plan_search)
        else:
            plan = self._evaluation_context.plan_search(job.options.workers, seconds)
        return SearchSchedule(
            plan=plan,
            reserved_seconds=reserved_seconds,
            elapsed_seconds=time.monotonic() - job.run_writer.start_time,
        )

    def _compute_search_seconds(self) -> float | None:
        if (remaining := self._job.get_remaining_seconds()) is None:
            return None
        return remaining * self._job.resolved_settings.run.search_share

    def _compute_reserved_seconds(self) -> float:
        if (remaining := self._job.get_remaining_seconds()) is None:
            return 0
        return remaining * (1 - self._job.resolved_settings.run.search_share) + FINALIZATION_SECONDS

    def _estimate_remaining_evaluations(self) -> int:
        """Underestimate under a time budget, so that a round reaches its last rung in time."""
        completed, limit = self._job.search_state.evaluations, self._job.options.evaluations
        if limit:
            return limit - completed
        seconds = max(self._compute_search_seconds() or 0, 0)
        return math.ceil(0.85 * completed * seconds / self.schedule.elapsed_seconds)


def _create_strategy(
    options: ImageOptions,
    schedule: SearchSchedule,
    count_excess_weights: Callable[[Choices], float],
) -> ChoiceStrategy | ExpandingSpaceSearch:
    name, plan, resolved = options.strategy, schedule.plan, options.resolve_settings()
    settings = resolved.run
    strategy_settings: Any = resolved.strategy

    def create_cell_strategy(node_count: int, evaluations: int) -> ChoiceStrategy:
        space = build_cell_space(node_count, len(settings.operations))
        strategy: ChoiceStrategy
        if name == "auto" and plan.recipes[1:]:
            rung_count, extension = len(plan.recipes), schedule.extension_evaluation_count
            strategy = SuccessiveHalving(
                space, strategy_settings, evaluations, rung_count, extension
            )
        else:
            strategy = get_choice_strategy_class(name)(space, strategy_settings, evaluations)
        strategy.compute_constraint_violation = count_excess_weights
        return strategy

    half = max(plan.evaluations // 2, 1)
    initial = create_cell_strategy(settings.nodes, half if settings.grow_to else plan.evaluations)
    if name == "auto":
        rng, design_count = np.random.default_rng(options.seed), settings.conventional
        if design_count is None:
            design_count = min(half, _DEFAULT_SEED_DESIGN_COUNT)
        initial.state.initial_points = [
            sample_seed_design(settings.nodes, settings.operations, rng)
            for _ in range(design_count)
        ]
    if not settings.grow_to:
        return initial
    expanded = create_cell_strategy(settings.grow_to, max(plan.evaluations - half, 1))
    return ExpandingSpaceSearch(initial, expanded, half, partial(expand_choices, expanded.space))
