"""The base class of a run's results: how they are stored and loaded."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from eciton.errors import InputError
from eciton.runs.checkpoint import iterate_checkpoint_files
from eciton.runs.directory import SUMMARY_FILE, RunDirectory
from eciton.runs.manifest import Manifest, RunKind
from eciton.search.journal import JournalEntry, read_journal

REPORT_FILE, _DIAGNOSTICS_FILE = "report.html", "evidence.json"
PathArgument = str | PathLike[str]
ReportRenderer = Callable[[Any], str]  # returns the HTML report of a `Run`


@dataclass(frozen=True)
class Run[Model](ABC):
    kind: ClassVar[RunKind]

    manifest: Manifest
    journal_source: list[JournalEntry] | Path  # a journal on disk is read on demand
    models: dict[int, Model]  # the selected model and the Pareto front, by ID
    summary: Any
    _: KW_ONLY
    # Unparsed JSON that only the report reads, so that corruption cannot prevent a prediction.
    diagnostics: bytes | None = None
    checkpoint_contents: Mapping[str, bytes] = field(default_factory=dict)  # of a run in memory
    cluster_error: str | None = None  # set if the cluster was lost; never stored

    @classmethod
    def from_directory(cls, location: PathArgument) -> Self:
        directory = RunDirectory(Path(location))
        manifest = directory.read_manifest(cls.kind)

        def read_run(summary_json: bytes) -> Any:
            run = cls.read_results(directory, manifest, summary_json)
            if directory.has_file(_DIAGNOSTICS_FILE):
                return replace(run, diagnostics=directory.read_file(_DIAGNOSTICS_FILE))
            return run

        with directory.translate_read_errors():
            run: Self = directory.read_committed_results(read_run)
        return run

    @classmethod
    @abstractmethod
    def read_results(cls, directory: RunDirectory, manifest: Manifest, summary_json: bytes) -> Self:
        """Parse `summary_json`, and read the files that `render_files` produced."""

    @abstractmethod
    def render_files(self) -> dict[str, str | bytes]:
        """Return the models and other files to commit with the summary, by relative path."""

    @property
    def model(self) -> Model:
        """The selected model."""
        return self.get_model(None)

    def get_model(self, model_id: int | None) -> Model:
        if model_id is not None and model_id not in self.models:
            raise InputError(
                f"This run has no model {model_id!r}. It has: {', '.join(map(str, self.models))}. "
                "`eciton models` lists their sizes and errors."
            )
        return self.models[self.summary.model if model_id is None else model_id]

    @property
    def journal(self) -> list[JournalEntry]:
        source = self.journal_source
        return read_journal(source) if isinstance(source, Path) else source

    @property
    def directory_path(self) -> Path | None:
        """The run directory, or None for a run in memory."""
        return self.journal_source.parent if isinstance(self.journal_source, Path) else None

    def store_results(self, directory: RunDirectory) -> None:
        files = self.render_files() | {SUMMARY_FILE: self.summary.model_dump_json(indent=2)}
        directory.commit_results(files, outdated=(_DIAGNOSTICS_FILE, REPORT_FILE))

    def store_report(self, directory: RunDirectory, render_report: ReportRenderer) -> None:
        with warn_on_report_failure():
            if self.diagnostics:
                directory.write_file(_DIAGNOSTICS_FILE, self.diagnostics)
            directory.write_file(REPORT_FILE, render_report(self))

    def save_to_directory(self, location: PathArgument, render_report: ReportRenderer) -> None:
        journal = b"".join(entry.to_json_line() for entry in self.journal)
        checkpoint_files = iterate_checkpoint_files(self.directory_path or self.checkpoint_contents)
        with RunDirectory.create_directory(location, self.manifest) as directory:
            for name, content in ((directory.journal_path.name, journal), *checkpoint_files):
                directory.write_file(name, content)
            self.store_results(directory)
            self.store_report(directory, render_report)


@contextmanager
def warn_on_report_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = f"The run is complete, but its report is not: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
