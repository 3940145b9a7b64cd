"""The column names that the options mention, which identify the header row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from eciton.tables.read_options import NO_TIME_INDEX, ReadOptions
from eciton.tables.table import normalize_name


@dataclass(frozen=True)
class NameHints:
    """Column names, normalized by `normalize_name`."""

    targets: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()  # the targets, and the time and series columns
    time_name: str | None = None

    @property
    def is_time_disabled(self) -> bool:
        return self.time_name == NO_TIME_INDEX

    def count_matches(self, cells: Iterable[str]) -> int:
        return len(self.names.intersection(map(normalize_name, cells))) if self.names else 0

    def has_target(self, cells: Iterable[str]) -> bool:
        return bool(self.targets) and not self.targets.isdisjoint(map(normalize_name, cells))


def collect_hints(read_options: ReadOptions, targets: Sequence[str]) -> NameHints:
    time_name = None if read_options.time is None else normalize_name(read_options.time)
    time_columns = [] if time_name is None or time_name == NO_TIME_INDEX else [time_name]
    names = [*targets, *time_columns, *read_options.timestamp_columns, *read_options.series_columns]
    return NameHints(
        frozenset(map(normalize_name, targets)), frozenset(map(normalize_name, names)), time_name
    )
