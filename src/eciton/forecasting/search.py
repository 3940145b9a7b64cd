"""The forecasting pipeline: from a prepared dataset to scored models."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, Field

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.diagnostics import compute_diagnostics
from eciton.forecasting.finalists import FinalistTracker, build_baseline_finalists
from eciton.forecasting.folds import Fold, iterate_earlier_folds
from eciton.forecasting.island_tasks import IslandTaskProblem
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.designs import ModelDesign
from eciton.forecasting.refits.final_refit import refit_run
from eciton.forecasting.refits.refitter import RefitInterruptedError
from eciton.forecasting.run import ForecastRun, serialize_designs
from eciton.forecasting.search_setup import build_search_components
from eciton.forecasting.selection import select_model
from eciton.forecasting.summary_builder import build_forecast_summary
from eciton.forecasting.time_estimates import TimeReserve, estimate_scoring_seconds
from eciton.recurrent.ensembles import EnsemblePool
from eciton.recurrent.kernel.warm_up import warm_up_kernel
from eciton.recurrent.problem import CODECS
from eciton.runs.clusters import ClusterConnection
from eciton.runs.driver import PreparedRun
from eciton.runs.manifest import Manifest, RunKind
from eciton.runs.throttle import Throttle
from eciton.runs.writer import RunWriter
from eciton.search.islands import (
    ISLAND_TASK_CODECS,
    RESULT_TIMEOUT_SECONDS,
    Island,
    IslandPoolState,
    IslandSearch,
)
from eciton.search.journal import JournalEntry
from eciton.search.loop import SavedSearch, Search
from eciton.search.state import SavedSearchState
from eciton.search.strategy import SerializableState
from eciton.utils.stored_models import store_as

# Delays the first interim model, so that scoring does not dominate a short search on large data.
_INTERIM_DELAY_SCORING_PASSES = 30
_RESERVE_UPDATE_LIMITS = 0.1, 0.005  # the minimum interval in seconds, and the fraction of the time


class SavedForecastSearch(SerializableState):
    search_state: Annotated[SavedSearchState, store_as("standing")]
    ensemble_pool: Annotated[EnsemblePool[int], store_as("shortlist")]
    search: SavedSearch
    uses_island_tasks: Annotated[bool, store_as("is_sliced")]
    incumbent: list[int] = Field(default_factory=list)  # the object IDs of its members
    is_search_finished: bool = False  # only selection and the refit are left


def prepare_forecast_run(
    dataset: PreparedDataset,
    options: ForecastOptions,
    with_report: bool = True,
    later_refit_count: int = 0,
) -> PreparedRun[ForecastRun]:
    """Return a search for `RunDriver`.

    Its budget reserves time for the report if `with_report`, and for the caller to refit the
    selected design `later_refit_count` times.
    """
    time_reserve = TimeReserve(dataset, options, with_report, later_refit_count)
    create_pipeline = partial(ForecastPipeline, dataset, options, time_reserve)
    return PreparedRun(build_forecast_manifest(dataset, options), create_pipeline)


def build_forecast_manifest(dataset: PreparedDataset, options: ForecastOptions) -> Manifest:
    values = options.model_dump(mode="json", exclude={"settings", "epochs"})
    values["settings"] = options.dump_settings()
    return Manifest.for_new_run(
        RunKind.FORECAST,
        values,
        sources=dataset.source_paths,
        has_profiles=True,
        **dataset.compute_fingerprints(),
    )


class ForecastPipeline:
    def __init__(
        self,
        dataset: PreparedDataset,
        options: ForecastOptions,
        time_reserve: TimeReserve,
        writer: RunWriter,
    ) -> None:
        self._dataset, self._options, self._writer = dataset, options, writer
        self._time_reserve, self._is_search_finished = time_reserve, False
        settings, weight_limit = options.resolve_settings().pipeline, options.weight_limit
        self._strategy, self._problem, linear_skips = build_search_components(dataset, options)
        dataset.baseline_scores  # noqa: B018  # fitted now, so that the time counts in the budget
        self._baselines = build_baseline_finalists(dataset, weight_limit) if settings.plain else []
        self._finalist_tracker = FinalistTracker(
            writer.search_state,
            linear_skips,
            settings.members,
            weight_limit,
            self._strategy.fitting_method,
            dataset.training_data,
        )
        # Without backpropagation, a network's weights cannot be learnt again for an earlier fold.
        has_folds = self._strategy.fitting_method == "backpropagation"
        self._earlier_folds = [*iterate_earlier_folds(dataset)] if has_folds else []
        warm_up_kernel()

    def execute_run(self, cluster: ClusterConnection | None) -> ForecastRun:
        state = self._writer.search_state
        with self._open_search(cluster) as search:
            if not self._is_search_finished:
                self._run_search(search, RESULT_TIMEOUT_SECONDS if cluster else 0)
        self._is_search_finished = not state.interrupted
        if search.is_consistent:
            self._save_checkpoint(search)
        if not state.interrupted:
            with suppress(RefitInterruptedError):
                return self._finish_run()
        return self._build_interim_run()

    def compute_diagnostics(self, run: ForecastRun) -> BaseModel:
        return compute_diagnostics(self._dataset, self._scored_model)

    def _run_search(self, search: Search[Any], shutdown_seconds: float) -> None:
        writer = self._writer

        def update_reserve() -> None:
            networks, _ = self._finalist_tracker.build_finalists(())
            seconds = self._time_reserve.estimate_seconds(
                [model.design for model in networks], len(self._earlier_folds), self._problem.epochs
            )
            search.reserved_seconds = shutdown_seconds + seconds

        def on_safe_point() -> None:
            if self._options.budget_seconds:
                update_reserve_if_due()
            save_if_due()

        update_reserve_if_due = Throttle(update_reserve, *_RESERVE_UPDATE_LIMITS)
        save_if_due = writer.create_periodic_saver(
            lambda: self._save_checkpoint(search),
            lambda: writer.store_run(self._build_interim_run()),
            _INTERIM_DELAY_SCORING_PASSES * sum(estimate_scoring_seconds(self._dataset).values()),
        )
        update_reserve()
        search.run_search(self._record_entry, writer.start_time, on_safe_point)

    @contextmanager
    def _open_search(self, cluster: ClusterConnection | None) -> Iterator[Search[Any]]:
        """Yield a local search, or an island search on `cluster`. Either can resume the other."""
        writer, strategy, options = self._writer, self._strategy, self._options
        state, object_store = writer.search_state, writer.object_store
        local_search = Search(
            strategy,
            self._problem,
            options,
            cache_size=strategy.cache_size,
            pending_per_worker=strategy.pending_per_worker,
            search_state=state,
        )
        with writer.restore_checkpoint(SavedForecastSearch) as saved:
            if saved:
                state.load_state(saved.search_state, object_store, CODECS)
                self._restore_finalists(saved)
            if saved and saved.uses_island_tasks:
                best_island = IslandPoolState.model_validate_json(saved.search.strategy).best
                if best_island.state:
                    strategy.load_state(best_island.state)
                local_search.set_next_candidate_id(state.next_candidate_id)
            elif saved:
                local_search.load_state(saved.search, object_store, CODECS)
        if cluster is None:
            yield local_search
            return
        local_search.withdraw_pending()
        island = Island(strategy.save_state(), state.next_candidate_id) if saved else Island()
        input_priors = strategy.input_priors if strategy.uses_input_priors else None
        problem = IslandTaskProblem(self._problem, strategy.shape, input_priors, options)
        with cluster.open_executor(writer, problem.initialize_worker) as executor:
            island_search = IslandSearch(island, problem, executor, options, state)
            island_search.set_next_candidate_id(state.next_candidate_id)
            with writer.restore_checkpoint(SavedForecastSearch) as saved:
                if saved and saved.uses_island_tasks:
                    island_search.load_state(saved.search, object_store, ISLAND_TASK_CODECS)
            if writer.has_new_limit:
                island_search.withdraw_pending()
            yield island_search

    def _restore_finalists(self, saved: SavedForecastSearch) -> None:
        writer, tracker = self._writer, self._finalist_tracker
        tracker.load_state(saved.ensemble_pool, writer.object_store)
        tracker.incumbent_members = [
            writer.object_store.get_object(object_id, CODECS.design)
            for object_id in saved.incumbent
        ]
        # The stored model has been refitted on the validation rows, so it cannot compete on them.
        if writer.is_newly_extended and (finished := writer.load_stored_run(ForecastRun)):
            tracker.keep_incumbent(finished.summary.model, self._baselines)
        is_extended = writer.has_new_limit or writer.is_newly_extended
        self._is_search_finished = saved.is_search_finished and not is_extended

    def _record_entry(self, entry: JournalEntry) -> None:
        self._finalist_tracker.add_new_outcomes()
        self._writer.append_entry(entry)

    def _save_checkpoint(self, search: Search[Any]) -> None:
        object_store, uses_islands = self._writer.object_store, isinstance(search, IslandSearch)
        content = SavedForecastSearch(
            search_state=self._writer.search_state.save_state(object_store, CODECS),
            ensemble_pool=self._finalist_tracker.save_state(object_store),
            search=search.save_state(object_store, ISLAND_TASK_CODECS if uses_islands else CODECS),
            uses_island_tasks=uses_islands,
            incumbent=[
                object_store.put_object(member, CODECS.design)
                for member in self._finalist_tracker.incumbent_members
            ],
            is_search_finished=self._is_search_finished,
        )
        self._writer.save_checkpoint(content)

    def _finish_run(self) -> ForecastRun:
        """Select on all folds, score the selected model, and then refit the models on all rows."""
        options, state = self._options, self._writer.search_state

        def on_progress(fraction: float) -> bool:
            state.final_training_progress = fraction
            return state.interrupted

        # If the budget did not cover one training, it cannot cover more.
        folds = [] if state.is_truncated else self._earlier_folds
        run, designs = self._build_run(folds, on_progress)
        if options.refit and not state.is_truncated:
            run = refit_run(run, designs, self._dataset, options, on_progress)
        return run

    def _build_interim_run(self) -> ForecastRun:
        run, _ = self._build_run([], lambda fraction: False)
        return replace(run, summary=run.summary.model_copy(update={"interrupted": True}))

    def _build_run(
        self, earlier_folds: Sequence[Fold], on_progress: Callable[[float], bool]
    ) -> tuple[ForecastRun, dict[int, ModelDesign]]:
        dataset, options, writer = self._dataset, self._options, self._writer
        finalists = self._finalist_tracker.build_finalists(self._baselines)
        front, selected, fold_count = select_model(
            dataset, *finalists, options, earlier_folds, on_progress
        )
        self._scored_model = selected.model
        summary = build_forecast_summary(
            dataset,
            options,
            writer.search_state,
            [kept.front_member for kept in front],
            selected.front_member,
            selected.model,
            self._problem.epochs,
            writer.start_time,
        )
        designs = {kept.front_member.model: kept.design for kept in front}
        run = ForecastRun(
            writer.manifest,
            writer.journal_source,
            {kept.front_member.model: kept.model for kept in front},
            summary.model_copy(update={"fold_count": fold_count}),
            dataset.linear_baseline,
            serialize_designs(designs),
        )
        return run, designs
