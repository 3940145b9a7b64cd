"""The ask/tell interface between the search loop and a strategy."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from numpy.random import Generator
from pydantic import ConfigDict
from pydantic.fields import FieldInfo

from eciton.errors import InputError, find_closest_match
from eciton.search.settings import Settings
from eciton.utils.arrays import Float32Array
from eciton.utils.stored_models import StoredModel

# The stage of a truncated evaluation, whose score is not comparable with any other.
TRUNCATED_STAGE = -1


@dataclass(frozen=True)
class Outcome[Design]:
    """The result of evaluating one candidate."""

    design: Design  # as evaluated: with its trained weights, where it has any
    score: float  # lower is better; the loop gives every failure infinity
    size: int = 0
    failure: str | None = None
    # For strategies that fit the weights themselves, and so must not learn from held-out rows.
    training_score: float = math.inf
    # Scores compare only within a stage. Any success of a later stage outranks the earlier ones.
    stage: int = 0
    fitness: float | None = None  # in the user's terms, where higher is better; default: -score
    duplicate: bool = False  # set by the loop: an earlier candidate's outcome was reused
    pruned: Design | None = None  # what was scored and measured, if `design` was too large
    sketch: Float32Array | None = None  # of its errors; similar errors give nearby sketches

    @property
    def scored_design(self) -> Design:
        return self.design if self.pruned is None else self.pruned

    @property
    def sort_key(self) -> tuple[int, float, int]:
        """Lower is better."""
        return -self.stage, self.score, self.size

    def to_cache_entry(self) -> Self:
        """Return this outcome with only the data that a strategy needs for a later duplicate."""
        return self


class SerializableState(StoredModel):
    """State that a checkpoint stores as JSON, such as all that a strategy has learned."""

    model_config = ConfigDict(ser_json_inf_nan="constants")


class Strategy[Design](ABC):
    """Proposes designs and learns from their outcomes. Several may be pending at once.

    The loop passes each call its own generator, so a strategy has no random state to save.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    state: SerializableState = SerializableState()

    @classmethod
    def get_setting_groups(cls) -> list[type[Settings]]:
        return [cls.settings_type]

    @classmethod
    def get_setting_fields(cls) -> dict[str, FieldInfo]:
        groups = cls.get_setting_groups()
        return {key: field for group in groups for key, field in group.model_fields.items()}

    @abstractmethod
    def ask(self, candidate_id: int, rng: Generator) -> Design | None:
        """Return the design of `candidate_id`, drawing random numbers from `rng`.

        Return None to wait for a pending outcome. With none pending, that ends the search.
        """

    @abstractmethod
    def tell(self, candidate_id: int, outcome: Outcome[Design], rng: Generator) -> None:
        """Update the state with the `outcome` of `candidate_id`, drawing from `rng`."""

    def withdraw_candidate(self, candidate_id: int, design: Design, rng: Generator) -> None:
        """Record that `candidate_id`, proposed as `design`, will not be evaluated."""
        self.tell(candidate_id, Outcome(design, math.inf, failure="it was withdrawn"), rng)

    def get_stage(self, design: Design) -> int:
        """Return the stage to record for `design` if its evaluation fails."""
        return 0

    def save_state(self) -> str:
        return self.state.model_dump_json()

    def load_state(self, saved: str) -> None:
        self.state = self.state.model_validate_json(saved)


def get_strategy_by_name[Item](name: str, strategies: Mapping[str, Item]) -> Item:
    if name not in strategies:
        suggestion = find_closest_match(name, strategies)
        raise InputError(
            f"There is no strategy {name!r}. Did you mean {suggestion!r}? "
            f"The strategies are: {', '.join(strategies)}."
        )
    return strategies[name]


def sample_item[Item](items: Sequence[Item], rng: Generator) -> Item:
    return items[int(rng.random() * len(items))]
