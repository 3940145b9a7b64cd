"""The forecasting task of a cluster worker: a short local search on one island."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

from eciton.errors import SearchFailedError
from eciton.forecasting.options import ForecastOptions
from eciton.recurrent.ensembles import EnsemblePool
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.kernel.warm_up import warm_up_kernel
from eciton.recurrent.priors import InputPriors
from eciton.recurrent.problem import ForecastProblem
from eciton.search.executors import InlineExecutor
from eciton.search.islands import Island, IslandResult, IslandTask
from eciton.search.journal import JournalEntry
from eciton.search.loop import Search
from eciton.search.strategy import Outcome


@dataclass
class IslandTaskProblem:
    problem: ForecastProblem
    shape: NetworkShape
    input_priors: InputPriors | None
    options: ForecastOptions
    is_stop_requested: bool = False

    def initialize_worker(self, thread_count: int) -> IslandTaskProblem:
        warm_up_kernel()
        return self

    def get_design_key(self, design: IslandTask) -> int:
        return design.seed

    def request_stop(self) -> None:
        self.is_stop_requested = True
        self.problem.request_stop()

    def evaluate_design(self, design: IslandTask) -> IslandResult:
        island = design.island
        if self.is_stop_requested and not design.is_required:
            return IslandResult(None, math.inf)
        limits = {"seed": design.seed, "evaluations": design.evaluations, "budget": design.seconds}
        options = self.options.model_copy(update=limits)
        strategy = options.create_strategy(self.shape)
        if self.input_priors:
            strategy.input_priors = self.input_priors
        if island.state:
            strategy.load_state(island.state)
        search = Search(strategy, self.problem, options, executor=InlineExecutor(self.problem))
        search.set_next_candidate_id(island.asked_count)
        state = search.search_state
        ensemble_size = options.resolve_settings().pipeline.members
        pool = EnsemblePool[Outcome[Genome]](ensemble_size=ensemble_size)

        def record_entry(entry: JournalEntry) -> None:
            state.interrupted = self.is_stop_requested and state.best is not None
            for candidate_id, outcome in state.new_outcomes.items():
                pool.add_candidate(candidate_id, outcome, outcome)

        # The coordinator decides whether the search has failed, from the counts of all islands.
        with suppress(SearchFailedError):
            search.run_search(record_entry, time.monotonic())
        ensemble = {member: pool.items[member] for member in pool.select_ensemble(ensemble_size)}
        best, asked_count = state.best, max(state.next_candidate_id, island.asked_count)
        score = best.score if best else math.inf
        island_score = min(score, island.score)
        return IslandResult(
            None,
            score,
            best.size if best else 0,
            None if best else state.last_failure,
            island=Island(strategy.save_state(), asked_count, island_score, island.age + 1),
            candidate_count=asked_count - island.asked_count,
            evaluation_count=state.evaluations,
            failure_count=state.failures,
            last_failure=state.last_failure,
            outcomes={
                candidate_id - island.asked_count: outcome
                for candidate_id, outcome in (state.pareto_front.outcomes | ensemble).items()
            },
        )
