"""Writes a run in progress: its journal, checkpoints and interim models."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from pydantic import BaseModel

from eciton.errors import StorageError
from eciton.runs.checkpoint import CHECKPOINT_DIRECTORY, Checkpoint, CheckpointStore
from eciton.runs.directory import SUMMARY_FILE, RunDirectory, format_resume_command
from eciton.runs.manifest import Manifest
from eciton.runs.run import Run
from eciton.runs.throttle import Throttle
from eciton.search.journal import JournalEntry, truncate_journal
from eciton.search.state import SearchState
from eciton.search.stopping import defer_stop_signals

if TYPE_CHECKING:
    from eciton.search.cluster.executor import DaskExecutor

ProgressCallback = Callable[[SearchState[Any]], None]
# The minimum interval between saves, and the maximum fraction of wall time that they may take.
_CHECKPOINT_SECONDS, _CHECKPOINT_TIME_FRACTION = 2.0, 0.04
_INTERIM_SECONDS, _INTERIM_TIME_FRACTION = 5.0, 0.015


class RunWriter:
    """Writes to `directory`, whose lock the caller holds, or to memory if it is None."""

    def __init__(self, manifest: Manifest, directory: RunDirectory | None) -> None:
        self.manifest, self.directory = manifest, directory
        self.checkpoints = CheckpointStore(directory)
        self.object_store = self.checkpoints.object_store
        self.previous_checkpoint = self.checkpoints.latest  # saved by an earlier process
        self.search_state: SearchState[Any] = SearchState()
        self.start_time = time.monotonic()
        self._in_memory_entries: list[JournalEntry] = []
        self._journal_file: BinaryIO | None = None
        self._entry_count = 0
        self._on_progress: ProgressCallback | None = None

    @property
    def journal_source(self) -> list[JournalEntry] | Path:
        return self.directory.journal_path if self.directory else self._in_memory_entries

    @property
    def has_new_limit(self) -> bool:
        return self.previous_checkpoint.limit != self._search_limit

    @property
    def is_newly_extended(self) -> bool:
        """Whether the run had finished when `previous_checkpoint` was saved."""
        return self.previous_checkpoint.extension_count != self.manifest.extension_count

    @property
    def stores_interim_models(self) -> bool:
        """False during an extension, which keeps the finished run's model until it ends."""
        return self.directory is not None and not self.manifest.extension_count

    @property
    def has_model(self) -> bool:
        return self.directory is not None and self.directory.has_file(SUMMARY_FILE)

    @property
    def training_checkpoint_file(self) -> str:
        """The relative path for the state of a final training, which follows the search."""
        return f"{CHECKPOINT_DIRECTORY}/training-{self.manifest.extension_count}.json"

    def load_stored_run[Result: Run[Any]](self, run_type: type[Result]) -> Result | None:
        if self.directory and self.has_model:
            return run_type.from_directory(self.directory.path)
        return None

    @contextmanager
    def restore_checkpoint[Content: BaseModel](
        self, content_type: type[Content]
    ) -> Iterator[Content | None]:
        """Yield the content of `previous_checkpoint`. Errors in the block mean a corrupt run."""
        if self.directory is None or self.previous_checkpoint.content is None:
            yield None
            return
        with self.directory.translate_read_errors():
            yield content_type.model_validate(self.previous_checkpoint.content)

    def update_manifest(self, **changes: Any) -> None:
        for name, value in changes.items():
            setattr(self.manifest, name, value)
        if self.directory:
            with self._translate_write_errors():
                self.directory.write_manifest(self.manifest)

    @contextmanager
    def track_search(
        self, start_time: float, on_progress: ProgressCallback | None
    ) -> Iterator[None]:
        """Keep the journal open and defer stop signals, until the results are stored."""
        self.start_time, self._on_progress = start_time, on_progress
        with defer_stop_signals(self.search_state), ExitStack() as stack:
            if self.directory:
                with self._translate_write_errors():
                    self._entry_count = truncate_journal(
                        self.directory.journal_path, self.previous_checkpoint.journal_entry_count
                    )
                    self._journal_file = self.directory.journal_path.open("ab")
                stack.callback(self._close_journal)
            yield

    def wait_for_workers(self, executor: DaskExecutor[Any]) -> None:
        """Exclude the wait from the budget, because a job queue may delay workers for hours."""
        state, wait_start = self.search_state, time.monotonic()
        state.is_awaiting_workers = True
        self.report_progress()
        executor.wait_for_worker(lambda: state.interrupted)
        state.is_awaiting_workers = False
        self.start_time += time.monotonic() - wait_start

    def append_entry(self, entry: JournalEntry) -> None:
        if self._journal_file:
            with self._translate_write_errors():
                self._journal_file.write(entry.to_json_line())
                self._journal_file.flush()
        else:
            self._in_memory_entries.append(entry)
        self._entry_count += 1
        self.report_progress()

    def report_progress(self) -> None:
        try:
            if self._on_progress:
                self._on_progress(self.search_state)
        except KeyboardInterrupt:
            self.search_state.interrupted = True

    def save_checkpoint(self, content: BaseModel) -> None:
        """Save the pipeline's state, whose large values must be in `object_store`."""
        checkpoint = Checkpoint(
            journal_entry_count=self._entry_count,
            elapsed_seconds=round(time.monotonic() - self.start_time, 3),
            evaluations=self.search_state.evaluations,
            limit=self._search_limit,
            extension_count=self.manifest.extension_count,
            content=content,
        )
        with self._translate_write_errors():
            if self._journal_file:
                os.fsync(self._journal_file.fileno())
            self.checkpoints.write_checkpoint(checkpoint)

    def write_file(self, name: str, content: bytes) -> None:
        if self.directory:
            with self._translate_write_errors():
                self.directory.write_file(name, content)

    def create_periodic_saver(
        self,
        save_checkpoint: Callable[[], None],
        store_interim_model: Callable[[], None],
        interim_delay_seconds: float = 0,
    ) -> Callable[[], None]:
        """Return a function to call often, which calls the two callbacks when they are due.

        An interim model is stored only after a checkpoint, so it is never newer than that.
        """

        def save_progress() -> None:
            save_checkpoint()
            if self.stores_interim_models:
                store_interim_if_due()

        def save_if_ready() -> None:
            state = self.search_state
            if self.directory and (state.best or state.final_training_progress):
                save_if_due()

        store_interim_if_due = Throttle(
            store_interim_model, _INTERIM_SECONDS, _INTERIM_TIME_FRACTION, interim_delay_seconds
        )
        save_if_due = Throttle(save_progress, _CHECKPOINT_SECONDS, _CHECKPOINT_TIME_FRACTION)
        return save_if_ready

    def store_run(self, run: Run[Any]) -> None:
        if self.directory:
            with self._translate_write_errors():
                run.store_results(self.directory)

    @property
    def _search_limit(self) -> tuple[float | None, int | None]:
        return self.manifest.options["budget"], self.manifest.options["evaluations"]

    def _close_journal(self) -> None:
        assert self._journal_file
        with self._translate_write_errors():
            self._journal_file.close()

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            assert self.directory
            path = self.directory.path
            raise StorageError(
                f"Cannot write to {path}: {error.strerror}. Its files are intact. "
                f"Free some space or move the directory, then resume: {format_resume_command(path)}"
            ) from error
