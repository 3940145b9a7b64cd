"""A run on disk: JSON files with a format version. Opening one executes no code."""

import json
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from eciton.errors import InputError, StorageError
from eciton.runs.manifest import FORMAT_VERSION, ComparisonManifest, Manifest, RunKind
from eciton.runs.migrations import migrate_manifest
from eciton.utils.atomic_files import write_atomically

SUMMARY_FILE = "summary.json"
_MANIFEST_FILE, _LOCK_FILE = "run.json", "run.lock"
_STAGING_DIRECTORY, _PARTIAL_SUFFIX = "staged", ".partial"


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @classmethod
    @contextmanager
    def create_directory(
        cls, location: str | PathLike[str], manifest: Manifest | ComparisonManifest
    ) -> Iterator[Self]:
        """Create a directory with `manifest` at `location`, and yield it under its lock."""
        directory = cls(Path(location))
        directory.check_path_unused()
        try:
            directory.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(
                f"Cannot create {directory.path}: {error.strerror}. Choose another directory."
            ) from None
        with directory.acquire_lock():
            directory.check_path_unused()  # another process may have held the lock first
            directory.write_manifest(manifest)
            yield directory

    @property
    def has_manifest(self) -> bool:
        return (self.path / _MANIFEST_FILE).exists()

    @property
    def journal_path(self) -> Path:
        return self.path.absolute() / "journal.jsonl"

    def check_path_unused(self) -> None:
        path, ignored = self.path, {_LOCK_FILE, _MANIFEST_FILE + _PARTIAL_SUFFIX}
        if path.exists() and (not path.is_dir() or {p.name for p in path.iterdir()} - ignored):
            ending = f", or resume it: {format_resume_command(path)}" if self.has_manifest else "."
            raise InputError(
                f"{path} already exists and is never overwritten. "
                f"Choose a new run directory{ending}"
            )

    def read_manifest(self, kind: RunKind | None = None) -> Manifest:
        """Return the manifest of a run of `kind`. Default: a forecast or a classifier."""
        kinds = [kind] if kind else [RunKind.FORECAST, RunKind.CLASSIFIER]
        values = self._parse_manifest_file(*kinds)
        with self.translate_read_errors():
            return Manifest.model_validate(migrate_manifest(values, self.has_file(SUMMARY_FILE)))

    def read_comparison_manifest(self) -> ComparisonManifest:
        with self.translate_read_errors():
            return ComparisonManifest.model_validate(self._parse_manifest_file(RunKind.COMPARISON))

    def write_manifest(self, manifest: Manifest | ComparisonManifest) -> None:
        values = manifest.model_dump(exclude_unset=True)
        self.write_file(_MANIFEST_FILE, json.dumps(values, indent=2))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other writers. The operating system releases the lock if the process dies."""
        import filelock

        try:
            lock = filelock.FileLock(self.path.absolute() / _LOCK_FILE).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another process is working on {self.path}. Wait for it, or stop it first."
            ) from None
        with lock:
            self._move_staged_files()
            yield

    def delete_run_files(self, subdirectory: str) -> None:
        """Delete `subdirectory` and the files of a run without results, to free the path."""
        shutil.rmtree(self.path / subdirectory, ignore_errors=True)
        for path in (self.journal_path, self.path / _MANIFEST_FILE, self.path / _LOCK_FILE):
            with suppress(OSError):
                path.unlink()

    def write_file(self, name: str, content: str | bytes) -> None:
        """Write atomically, even if the process is killed or the disk is full."""
        _write_content(self.path / name, content)

    def commit_results(self, files: Mapping[str, str | bytes], outdated: tuple[str, ...]) -> None:
        """Replace the summary and the models atomically, and delete the `outdated` files.

        Renaming the staging directory is the commit point. Until a file has been moved to its
        final path, `read_file` reads it from the staging directory.
        """
        draft = self.path / (_STAGING_DIRECTORY + _PARTIAL_SUFFIX)
        shutil.rmtree(draft, ignore_errors=True)
        try:
            for name, content in files.items():
                _write_content(draft / name, content)
            for name in outdated:
                (self.path / name).unlink(missing_ok=True)
            draft.rename(self.path / _STAGING_DIRECTORY)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self._move_staged_files()
        for path in self.path.glob("models/[0-9]*.*"):
            if f"models/{path.name}" not in files and path.stem.isdigit():
                path.unlink()

    def has_file(self, name: str) -> bool:
        return (self.path / _STAGING_DIRECTORY / name).exists() or (self.path / name).exists()

    def read_file(self, name: str) -> bytes:
        with suppress(FileNotFoundError):
            return (self.path / _STAGING_DIRECTORY / name).read_bytes()
        return (self.path / name).read_bytes()

    def read_committed_results[Results](self, read_results: Callable[[bytes], Results]) -> Results:
        """Return `read_results(summary_json)`, retrying if a search commits in the meantime."""
        if not self.has_file(SUMMARY_FILE):
            raise InputError(
                f"{self.path} has no model yet: its search has just started, or stopped before "
                f"storing one. Wait for it, or resume it: {format_resume_command(self.path)}"
            )
        while True:
            summary_json = self.read_file(SUMMARY_FILE)
            try:
                results = read_results(summary_json)
                if self.read_file(SUMMARY_FILE) == summary_json:
                    return results
            except OSError, ValueError:
                if self.read_file(SUMMARY_FILE) == summary_json:
                    raise

    @contextmanager
    def translate_read_errors(self) -> Iterator[None]:
        """Report a failure to read or parse a file in the block as a corrupt run."""
        try:
            yield
        except InputError:
            raise
        except OSError, ValueError, LookupError, TypeError:
            raise InputError(
                f"{self.path} is corrupt: not all of its files can be read. "
                "Restore it from a copy, or search again."
            ) from None

    def _parse_manifest_file(self, *kinds: RunKind) -> dict[str, Any]:
        try:
            values: dict[str, Any] = json.loads((self.path / _MANIFEST_FILE).read_bytes())
            is_newer = values["format"] > FORMAT_VERSION
        except OSError, ValueError, KeyError, TypeError:
            raise InputError(
                f"{self.path} is not a run directory: it has no readable {_MANIFEST_FILE}. "
                "Pass the directory that a search wrote."
            ) from None
        if is_newer:
            raise InputError(
                f"{self.path} has format {values['format']}, and this Eciton reads up to "
                f"{FORMAT_VERSION}. Upgrade Eciton."
            )
        if values.get("kind") not in kinds:
            raise InputError(
                f"{self.path} holds a {values.get('kind')}, not a {' or '.join(kinds)}. "
                "Pass another directory."
            )
        return values

    def _move_staged_files(self) -> None:
        staging_path = self.path / _STAGING_DIRECTORY
        for path in [path for path in staging_path.rglob("*") if path.is_file()]:
            destination = self.path / path.relative_to(staging_path)
            destination.parent.mkdir(exist_ok=True)
            path.replace(destination)
        shutil.rmtree(staging_path, ignore_errors=True)


def format_resume_command(path: Path) -> str:
    """Return the shell command that resumes the run at `path`."""
    return shlex.join(["eciton", "resume", str(path.absolute() if str(path)[0] == "-" else path)])


def _write_content(path: Path, content: str | bytes) -> None:
    data = content if isinstance(content, bytes) else f"{content}\n".encode()
    # The lock admits one writer, so a fixed temporary name is safe. The next write then replaces
    # the temporary file of a killed process.
    write_atomically(path, data, path.name + _PARTIAL_SUFFIX)
