"""The state needed to resume a search: one state file, and the stored objects it refers to."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from eciton.runs.directory import RunDirectory
from eciton.search.object_store import ObjectStore
from eciton.search.strategy import SerializableState
from eciton.utils.stored_models import store_as

CHECKPOINT_DIRECTORY = "progress"
STATE_FILE = f"{CHECKPOINT_DIRECTORY}/state.json"


class Checkpoint(SerializableState):
    # Journal entries beyond this count are evaluated again on resume.
    journal_entry_count: Annotated[int, store_as("entries")] = 0
    elapsed_seconds: Annotated[float, store_as("elapsed")] = 0
    evaluations: int = 0
    # The run's `budget` and `evaluations` options and its extension count, when this was saved.
    limit: tuple[float | None, int | None] = None, None
    extension_count: Annotated[int, store_as("extensions")] = 0
    object_ids: Annotated[list[int], store_as("shelved")] = []  # noqa: RUF012 (Pydantic copies it)
    content: Any = None  # the pipeline's state


class CheckpointStore:
    """Keeps checkpoints in a run directory, or in `files` if there is none."""

    def __init__(self, directory: RunDirectory | None) -> None:
        self._directory, self.files = directory, dict[str, bytes]()
        self.latest = Checkpoint()
        if directory and directory.has_file(STATE_FILE):
            self.latest = Checkpoint.model_validate_json(directory.read_file(STATE_FILE))
        read: Callable[[str], bytes] = directory.read_file if directory else self.files.__getitem__
        self.object_store = ObjectStore(
            lambda object_id: read(_get_object_path(object_id)), self.latest.object_ids
        )

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Store `checkpoint`, whose content must have been built with `object_store`.

        The previous checkpoint stays valid until this one is complete.
        """
        checkpoint.object_ids, new_objects = self.object_store.collect_new_objects()
        files = {_get_object_path(object_id): data for object_id, data in new_objects.items()}
        files[STATE_FILE] = checkpoint.model_dump_json().encode()
        if self._directory is None:
            self.files |= files
            return
        for name, content in files.items():
            self._directory.write_file(name, content)
        referenced_stems = set(map(str, checkpoint.object_ids))
        for path in (self._directory.path / CHECKPOINT_DIRECTORY).iterdir():
            if (stem := path.name.partition(".")[0]).isdigit() and stem not in referenced_stems:
                path.unlink()


def iterate_checkpoint_files(source: Mapping[str, bytes] | Path) -> Iterator[tuple[str, bytes]]:
    """Yield (name, content) from files in memory or from a run directory, the state file last."""
    if isinstance(source, Path):
        source = {
            f"{CHECKPOINT_DIRECTORY}/{path.name}": path.read_bytes()
            for path in (source / CHECKPOINT_DIRECTORY).glob("*.*")
            if path.suffix != ".partial"
        }
    return iter(sorted(source.items(), key=lambda file: file[0] == STATE_FILE))


def _get_object_path(object_id: int) -> str:
    return f"{CHECKPOINT_DIRECTORY}/{object_id}.json"
