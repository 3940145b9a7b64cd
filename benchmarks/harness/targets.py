"""Targets, and the comparison of a result with them and with the stored result."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

# The values of each row, by its label. A value is a number, a [low, high] range or text.
type Rows = dict[str, dict[str, Any]]


class Status(StrEnum):
    """The outcome of a comparison, from best to worst."""

    MET = "Met"
    KNOWN_MISS = "Known miss"
    MISSED = "Missed"
    REGRESSED = "Regressed"


@dataclass(frozen=True)
class Target:
    """A limit on one value in some rows of a table.

    Attributes:
        description: The quantity, as the docs name it.
        key: The quantity's key in a row.
        relation: Whether `limit` is an upper or a lower bound.
        limit: A number, or a function that computes it from all rows.
        row_pattern: A glob for the labels of the rows that the limit applies to.
        tolerance: The fraction by which a known miss may be worse than its stored value.
    """

    description: str
    key: str
    relation: Literal["at most", "at least"]
    limit: float | Callable[[Rows], float]
    row_pattern: str = "*"
    tolerance: float = 0.1


class Comparison(NamedTuple):
    """The outcome for the worst row of a target."""

    target: Target
    status: Status
    value: float
    limit: float

    @property
    def is_failure(self) -> bool:
        return self.status in (Status.MISSED, Status.REGRESSED)

    def __str__(self) -> str:
        target = self.target
        limit = f"{target.relation} {self.limit:,.4g}"
        return f"{self.status}: {target.description} is {self.value:,.4g} (target: {limit})."


def compare_with_target(target: Target, rows: Rows, stored_rows: Rows) -> Comparison | None:
    """Compare `rows` with `target`. Return None if they lack the values that it needs.

    A row that misses the limit is a known miss if its stored value misses too, and a regression
    if it is also worse than the stored value by more than the tolerance.
    """
    sign = 1 if target.relation == "at most" else -1
    limit, stored_limit = _compute_limit(target, rows), _compute_limit(target, stored_rows)
    if limit is None:
        return None
    stored_values = _select_values(target, stored_rows, sign)
    comparisons = []
    for label, value in _select_values(target, rows, sign).items():
        stored = stored_values.get(label)
        # NaN fails each of these inequalities, so it is never accepted.
        if sign * value <= sign * limit:
            status = Status.MET
        elif stored is None or stored_limit is None or sign * stored <= sign * stored_limit:
            status = Status.MISSED
        elif sign * (value - stored) <= target.tolerance * abs(stored):
            status = Status.KNOWN_MISS
        else:
            status = Status.REGRESSED
        comparisons.append(Comparison(target, status, value, limit))
    severity = list(Status).index
    return max(comparisons, key=lambda c: (severity(c.status), sign * c.value), default=None)


def _compute_limit(target: Target, rows: Rows) -> float | None:
    try:
        return target.limit(rows) if callable(target.limit) else target.limit
    except KeyError:  # a partial run lacks the row that the limit refers to
        return None


def _select_values(target: Target, rows: Rows, sign: int) -> dict[str, float]:
    """Return the value of each matching row; for a range, its worse bound."""
    values = {}
    for label, row in rows.items():
        if target.key in row and fnmatchcase(label, target.row_pattern):
            value = row[target.key]
            values[label] = value[1 if sign > 0 else 0] if isinstance(value, list) else value
    return values
