"""The options that every search takes."""

import math
import os
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from eciton.search.settings import Settings

DEFAULT_BUDGET_SECONDS = 60.0
_OVERRUN_MESSAGE = (
    "It took {:.0f} s: the budget is too short to read this data, train once and score."
)
_SECONDS_PER_UNIT = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION_PATTERN = r"(\d+\.?\d*|\.\d+)\s*(ms|min|[smhd]|$)\s*"


def _parse_duration(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    amounts = re.findall(_DURATION_PATTERN, text)
    if re.sub(_DURATION_PATTERN, "", text) or (amounts[1:] and not amounts[-1][1]):
        raise ValueError("write a time such as 30s, 5m or 1h30m")
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in amounts)


def count_available_cores() -> int:
    # A scheduler or container may grant fewer cores than the machine has.
    return os.process_cpu_count() or 1


class SearchOptions(Settings):
    strategy: str = "auto"
    settings: dict[str, Any] = Field(default_factory=dict)
    budget: Annotated[float, BeforeValidator(_parse_duration), Field(gt=0, le=1e8)] | None = None
    evaluations: Annotated[int, Field(ge=1)] | None = None
    workers: int = Field(default_factory=count_available_cores, ge=1, le=1024)
    seed: int = Field(0, ge=0)
    max_weights: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _validate_single_limit(self) -> Self:
        if self.budget is not None and self.evaluations is not None:
            raise ValueError("Pass either a budget or a number of evaluations, not both")
        return self

    @property
    def weight_limit(self) -> float:
        return self.max_weights or math.inf

    def get_overrun_warnings(self, elapsed_seconds: float) -> list[str]:
        """Warn if `elapsed_seconds` exceeds the budget; about a second of work is still to come."""
        if self.budget_seconds is None or elapsed_seconds <= 1.1 * self.budget_seconds + 1:
            return []
        return [_OVERRUN_MESSAGE.format(elapsed_seconds)]

    @property
    def budget_seconds(self) -> float | None:
        """The wall time allowed; None when evaluations are counted instead."""
        return None if self.evaluations else self.budget or DEFAULT_BUDGET_SECONDS
