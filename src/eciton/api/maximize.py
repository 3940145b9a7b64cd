"""Maximise any function of discrete choices with the choice strategies."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, SupportsFloat

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from eciton.discrete.space import ChoiceCandidate, Choices, ChoiceSpace
from eciton.discrete.strategies import get_choice_strategy_class
from eciton.errors import InputError, SearchFailedError
from eciton.search.executors import InlineExecutor
from eciton.search.journal import JournalEntry
from eciton.search.loop import Search
from eciton.search.options import SearchOptions
from eciton.search.settings import partition_settings
from eciton.search.strategy import Outcome

Objective = Callable[[Choices], SupportsFloat]

# Failures allowed before the first success. An objective may reject most of its search space.
_MAX_INITIAL_FAILURES = 1000


class ObjectiveTrial(NamedTuple):
    """One call of the objective.

    Attributes:
        choices: The option index at each position.
        value: The objective's value, or None if the call failed.
        failure: The reason for the failure, or None.
        stage: The stage of the strategy that proposed `choices`, from 0.
    """

    choices: Choices
    value: float | None
    failure: str | None
    stage: int


@dataclass(frozen=True)
class MaximizeResult:
    """The result of `maximize`.

    Attributes:
        best: The choices with the highest value.
        value: The objective's value for `best`.
        evaluations: The number of evaluations, including failures.
        interrupted: Whether Ctrl-C stopped the search.
        history: The trials, in the order in which they were recorded.
        iterations: The strategy's statistics, one dictionary per iteration.
    """

    best: Choices
    value: float
    evaluations: int
    interrupted: bool
    history: list[ObjectiveTrial] = field(repr=False)
    iterations: list[dict[str, Any]] = field(repr=False)


class _MaximizeOptions(SearchOptions):
    choices: tuple[Annotated[int, Field(ge=1, le=10**9)], ...] = Field(min_length=1)
    evaluations: int = Field(ge=1)

    @field_validator("choices", mode="wrap")
    @classmethod
    def _validate_option_counts(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                "list the number of options at each position, from 1 to a billion, as in [5, 5, 3]"
            ) from None


@dataclass
class _ObjectiveProblem:
    objective: Objective
    last_error: Exception | None = None  # kept for its traceback

    def get_design_key(self, design: ChoiceCandidate) -> ChoiceCandidate:
        return design

    def evaluate_design(self, design: ChoiceCandidate) -> Outcome[ChoiceCandidate]:
        try:
            value = float(self.objective(design.choices))
        except Exception as error:
            self.last_error = error
            raise
        return Outcome(design, -value, stage=design.stage)

    def request_stop(self) -> None:
        """Do nothing: a running objective cannot be stopped early."""


def maximize(
    objective: Objective,
    choices: Sequence[int],
    evaluations: int = 100,
    strategy: str = "auto",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    workers: int = 1,
) -> MaximizeResult:
    """Search for the tuple of option indices that maximises `objective`.

    Args:
        objective: Takes a tuple with one zero-based option index per position, and returns a
            number. A call that raises, or returns a non-finite value, is recorded as failed.
        choices: The number of options at each position, such as `[5, 5, 3]`.
        evaluations: The number of calls of `objective`, unless the space is exhausted first.
        strategy: A name from `eciton.strategies(family="choice")`.
        seed: The random seed.
        settings: The strategy's settings, by key.
        workers: The number of threads that call `objective`. With 1, the calling thread does.

    Returns:
        The best choices, their value and the history of the search.

    Raises:
        InputError: If an argument is invalid.
        SearchFailedError: If every call of `objective` fails.
    """
    if not callable(objective):
        raise InputError(
            f"objective={objective!r} is not callable. "
            "Pass a function that takes a tuple of option indices and returns a number."
        )
    options = _MaximizeOptions.parse_values(
        {
            "choices": choices,
            "evaluations": evaluations,
            "strategy": strategy,
            "seed": seed,
            "settings": {} if settings is None else settings,
            "workers": workers,
        }
    )
    strategy_class = get_choice_strategy_class(options.strategy)
    (strategy_settings,) = partition_settings(options.settings, strategy_class.settings_type)
    search_strategy = strategy_class(
        ChoiceSpace.from_option_counts(options.choices), strategy_settings, options.evaluations
    )
    problem = _ObjectiveProblem(objective)
    executor = InlineExecutor(problem) if options.workers == 1 else None
    search = Search(
        search_strategy, problem, options, max_failures=_MAX_INITIAL_FAILURES, executor=executor
    )
    state, history = search.search_state, list[ObjectiveTrial]()

    def record_trial(entry: JournalEntry) -> None:
        assert state.latest_outcome
        value = None if entry.score is None else -entry.score
        design = state.latest_outcome.design
        history.append(ObjectiveTrial(design.choices, value, entry.failure, entry.stage))

    try:
        best = search.run_search(record_trial, time.monotonic())
    except SearchFailedError:
        raise SearchFailedError(
            f"All {state.failures} calls of the objective failed, the last because "
            f"{state.last_failure}. It must take one tuple of option indices, such as "
            f"{history[-1].choices}, and return a finite number."
        ) from problem.last_error
    return MaximizeResult(
        best.design.choices,
        -best.score,
        state.evaluations,
        state.interrupted,
        history,
        search_strategy.serialize_iterations(),
    )
