"""The append-only record of a search: one line of JSON per candidate or island task."""

import json
from pathlib import Path
from typing import NamedTuple, Protocol

from eciton.errors import InputError


class JournalEntry(NamedTuple):
    """The field names are the keys in the journal file."""

    number: int  # the candidate ID
    score: float | None  # None for a failure
    size: int
    seconds: float  # the evaluation time
    elapsed: float  # seconds since the run began
    failure: str | None = None
    duplicate_of: int | None = None  # the ID of the candidate whose outcome it reused
    stage: int = 0
    choices: list[int] | None = None  # only in a discrete search
    evaluations: int | None = None  # of an island task, whose best gives `score` and `size`

    def to_json_line(self) -> bytes:
        return json.dumps(self._asdict(), allow_nan=False).encode() + b"\n"


class JournalRecorder(Protocol):
    def __call__(self, entry: JournalEntry, /) -> None: ...


def read_journal(path: Path) -> list[JournalEntry]:
    """Return the entries in `path`, ignoring a last line that a crash truncated."""
    lines = path.read_bytes().split(b"\n")[:-1]
    try:
        return [JournalEntry(**fields) for fields in json.loads(b"[" + b",".join(lines) + b"]")]
    except ValueError, TypeError:
        raise InputError(f"{path} is corrupt. Delete its unreadable lines.") from None


def truncate_journal(path: Path, max_entries: int) -> int:
    """Truncate `path` to at most `max_entries` complete lines, and return their number.

    A partial last line is removed too, since it would corrupt the next entry appended.
    """
    line_count = end = 0
    with path.open("a+b") as file:
        file.seek(0)
        while line_count < max_entries and (line := file.readline()).endswith(b"\n"):
            line_count, end = line_count + 1, end + len(line)
        file.truncate(end)
    return line_count
