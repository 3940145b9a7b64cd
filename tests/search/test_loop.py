import math
import threading
import time

import pytest

from eciton.errors import InputError
from eciton.search.loop import Search
from eciton.search.options import SearchOptions
from eciton.search.strategy import Outcome, Strategy


class AdaptiveStrategy(Strategy):
    """Each proposal depends on every outcome so far, and so on their order."""

    def __init__(self):
        self.centre, self.history = 0.0, []

    def ask(self, candidate_id, rng):
        return self.centre + rng.normal()

    def tell(self, candidate_id, outcome, rng):
        self.history.append((candidate_id, outcome.score))
        self.centre = 0.9 * self.centre + 0.1 * outcome.design


class ScriptedStrategy(AdaptiveStrategy):
    def __init__(self, designs):
        super().__init__()
        self.designs = designs

    def ask(self, candidate_id, rng):
        return self.designs[candidate_id] if candidate_id < len(self.designs) else None


class FakeProblem:
    def __init__(self, score=abs):
        self.score, self.calls, self.stop_event = score, [], threading.Event()

    def get_design_key(self, design):
        return design

    def evaluate_design(self, design):
        self.calls.append(design)
        return Outcome(design, self.score(design))

    def request_stop(self):
        self.stop_event.set()


def run_search(strategy, problem, start_time=None, search_kwargs=None, **options):
    entries = []
    loop = Search(strategy, problem, SearchOptions(**options), **search_kwargs or {})
    loop.run_search(entries.append, start_time or time.monotonic())
    return loop.search_state, entries


def test_search_result_is_independent_of_worker_timing():
    def collect_history(seed, delay):
        strategy = AdaptiveStrategy()
        problem = FakeProblem(lambda x: time.sleep(delay(x) / 500) or abs(x - 1))
        run_search(strategy, problem, evaluations=40, workers=3, seed=seed)
        return strategy.history

    history = collect_history(1, lambda x: x % 1)
    assert [candidate_id for candidate_id, _ in history] == list(range(40))
    assert history == collect_history(1, lambda x: -x % 1)
    assert history != collect_history(2, lambda x: 0)


def test_workers_run_concurrently():
    barrier = threading.Barrier(3, timeout=20)
    state, _ = run_search(
        AdaptiveStrategy(), FakeProblem(lambda x: barrier.wait()), evaluations=9, workers=3
    )
    assert (state.evaluations, state.failures) == (9, 0)


def test_failures_are_recorded_with_reason():
    strategy, problem = (
        ScriptedStrategy([0, 1, 2, 4]),
        FakeProblem(lambda x: math.nan if x == 1 else 1 / x),
    )
    state, entries = run_search(strategy, problem, evaluations=4)
    assert [(entry.score, entry.failure) for entry in entries] == [
        (None, "ZeroDivisionError: division by zero"),
        (None, "its score is not finite"),
        (0.5, None),
        (0.25, None),
    ]
    assert strategy.history[:2] == [(0, math.inf), (1, math.inf)]
    assert (state.best_candidate_id, state.failures) == (3, 2)


def test_search_with_only_failures_stops_and_reports_reason():
    problem = FakeProblem(lambda x: 1 / 0)
    with pytest.raises(InputError, match=r"All 20 candidates failed.*division by zero"):
        run_search(AdaptiveStrategy(), problem, evaluations=10_000, workers=1)
    assert len(problem.calls) == 20


@pytest.mark.parametrize("workers", [1, 2])
def test_duplicates_are_told_but_not_evaluated_or_counted(workers):
    strategy, problem = ScriptedStrategy([5, 5, 3, 5, 2, 1]), FakeProblem()
    state, entries = run_search(strategy, problem, evaluations=3, workers=workers)
    assert sorted(problem.calls) == [2, 3, 5]
    assert state.evaluations == 3
    assert [entry.duplicate_of for entry in entries] == [None, 0, None, 0, None]
    assert [score for _, score in strategy.history] == [5, 5, 3, 5, 2]


def test_exhausted_strategy_ends_search():
    state, entries = run_search(ScriptedStrategy([1] * 5000), FakeProblem(), evaluations=10)
    assert (state.evaluations, len(entries)) == (1, 1001)


def test_expired_budget_still_gives_one_result():
    state, _ = run_search(
        AdaptiveStrategy(), FakeProblem(), time.monotonic() - 100, budget=1, workers=1
    )
    assert state.evaluations == 1


def test_first_candidate_exceeding_budget_is_truncated(monkeypatch):
    monkeypatch.setattr("eciton.search.loop._MIN_FIRST_RESULT_SECONDS", 0)
    problem = FakeProblem(lambda x: problem.stop_event.wait())
    state, _ = run_search(AdaptiveStrategy(), problem, budget=0.05, workers=2)
    assert (state.evaluations, state.is_truncated) == (1, True)


def test_deadline_stops_running_candidate():
    problem = FakeProblem(lambda x: x if x else problem.stop_event.wait() * 0)
    state, _ = run_search(ScriptedStrategy([3, 0]), problem, budget=0.2, workers=1)
    assert (state.evaluations, state.best.design) == (1, 3)


def test_evaluation_limit_ignores_elapsed_time():
    state, _ = run_search(AdaptiveStrategy(), FakeProblem(), time.monotonic() - 1e6, evaluations=7)
    assert state.evaluations == 7


def test_keyboard_interrupt_returns_best_outcome():
    def record_entry(entry):
        if entry.number == 2:
            raise KeyboardInterrupt

    loop = Search(
        ScriptedStrategy([3, 1, 2, 0]), FakeProblem(), SearchOptions(evaluations=4, workers=1)
    )
    assert loop.run_search(record_entry, time.monotonic()).design == 1
    assert loop.search_state.interrupted


def test_deadline_records_results_queued_behind_unfinished_candidate():
    problem = FakeProblem(lambda x: x if x else problem.stop_event.wait() * 0)
    state, entries = run_search(ScriptedStrategy([3, 0, 2, 5]), problem, budget=0.3, workers=2)
    assert ([entry.number for entry in entries], state.best.design) == ([0, 2, 3], 2)


def test_finished_result_prevents_truncation_of_first_candidate():
    problem = FakeProblem(lambda x: x if x else problem.stop_event.wait() * 0)
    state, _ = run_search(ScriptedStrategy([0, 2]), problem, budget=0.1, workers=2)
    assert (state.evaluations, state.best.design, state.is_truncated) == (1, 2, False)


@pytest.mark.parametrize(("cache_size", "call_count"), [(256, 301), (None, 300)])
def test_cache_size_bounds_duplicate_detection(cache_size, call_count):
    problem = FakeProblem()
    run_search(
        ScriptedStrategy([*range(300), 0]),
        problem,
        search_kwargs={"cache_size": cache_size},
        evaluations=999,
    )
    assert len(problem.calls) == call_count


@pytest.mark.parametrize(("workers", "expected_pending"), [(1, 1), (2, 3), (3, 5)])
def test_pending_count_is_per_worker_and_rounded_up(workers, expected_pending):
    class CountingStrategy(AdaptiveStrategy):
        def ask(self, candidate_id, rng):
            pending_counts.append(candidate_id + 1 - len(self.history))
            return candidate_id

    pending_counts = []
    run_search(
        CountingStrategy(),
        FakeProblem(),
        search_kwargs={"pending_per_worker": 1.5},
        evaluations=20,
        workers=workers,
    )
    assert max(pending_counts) == expected_pending


def test_max_failures_stops_search_earlier():
    with pytest.raises(InputError, match="All 8 candidates failed"):
        run_search(
            AdaptiveStrategy(),
            FakeProblem(lambda x: 1 / 0),
            search_kwargs={"max_failures": 8},
            workers=1,
        )


def test_failure_keeps_stage_and_duplicate_is_flagged():
    class StagedStrategy(ScriptedStrategy):
        def get_stage(self, design):
            return 1

        def tell(self, candidate_id, outcome, rng):
            self.history.append(outcome.duplicate)

    strategy = StagedStrategy([1, 0, 1])
    _, entries = run_search(strategy, FakeProblem(lambda x: 1 / x), evaluations=9)
    assert [entry.stage for entry in entries] == [0, 1, 0]
    assert strategy.history == [False, False, True]
