"""The Pareto front of score against size."""

from collections.abc import Mapping

from eciton.search.strategy import Outcome


class ParetoFront[Design]:
    """The non-dominated candidates, keyed by candidate ID."""

    def __init__(self) -> None:
        self.outcomes: dict[int, Outcome[Design]] = {}

    def add_candidate(self, candidate_id: int, outcome: Outcome[Design]) -> None:
        members = self.outcomes
        if not any(_is_weakly_dominant(member, outcome) for member in members.values()):
            self.outcomes = {
                member_id: member
                for member_id, member in members.items()
                if not _is_weakly_dominant(outcome, member)
            }
            self.outcomes[candidate_id] = outcome

    def select_by_crowding(self, count: int) -> list[int]:
        sizes = {candidate_id: outcome.size for candidate_id, outcome in self.outcomes.items()}
        return select_by_crowding(sizes, count)


def select_by_crowding(sizes: Mapping[int, int], count: int) -> list[int]:
    """Return up to `count` keys by ascending size, dropping those with the closest neighbours."""
    keys = sorted(sizes, key=sizes.__getitem__)
    while len(keys) > count:
        pairs = zip(keys, keys[2:], strict=False)
        crowding = [sizes[after] / max(sizes[before], 1) for before, after in pairs]
        del keys[1 + crowding.index(min(crowding))]
    return keys


def _is_weakly_dominant[Design](first: Outcome[Design], second: Outcome[Design]) -> bool:
    if first.stage != second.stage:
        return first.stage > second.stage
    return first.score <= second.score and first.size <= second.size
