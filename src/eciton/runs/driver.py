"""The lifecycle of a run, which is the same for every pipeline.

The driver connects to the cluster, has the data read, creates or reopens the run directory,
executes the pipeline, and stores the results and the report.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

from eciton.errors import InputError
from eciton.runs.checkpoint import CHECKPOINT_DIRECTORY
from eciton.runs.clusters import ClusterConnection, open_cluster
from eciton.runs.directory import RunDirectory, format_resume_command
from eciton.runs.manifest import FORMAT_VERSION, ClusterUsage, Manifest
from eciton.runs.migrations import get_fingerprint_mismatch_hint
from eciton.runs.run import PathArgument, ReportRenderer, Run, warn_on_report_failure
from eciton.runs.sources import SOURCE_ROLES, locate_sources
from eciton.runs.writer import ProgressCallback, RunWriter
from eciton.search.options import SearchOptions, count_available_cores


class Pipeline[Result: Run[Any]](Protocol):
    def execute_run(self, cluster: ClusterConnection | None) -> Result:
        """Search and select a model, continuing from the writer's checkpoint if it has one."""

    def compute_diagnostics(self, run: Result) -> BaseModel:
        """Return the data that only the report needs."""


class PreparedRun[Result: Run[Any]](NamedTuple):
    """Options that have been validated, and data that has been read."""

    manifest: Manifest  # as for a new run
    create_pipeline: Callable[[RunWriter], Pipeline[Result]]


# Called with the writer of a reopened run, its new options, and a source for each of SOURCE_ROLES.
type ResumePreparer[Result: Run[Any]] = Callable[
    [RunWriter, dict[str, Any], list[Any]], PreparedRun[Result]
]


@dataclass(frozen=True)
class RunDriver:
    start_time: float  # the `time.monotonic` value from which the budget counts
    render_report: ReportRenderer | None = None  # None: no diagnostics and no report
    on_progress: ProgressCallback | None = None
    cluster: Any = None
    worker_count: int | None = None  # only if the user chose one

    def start_run[Result: Run[Any]](
        self, prepare_run: Callable[[], PreparedRun[Result]], location: PathArgument | None = None
    ) -> Result:
        """Execute a new run in a directory at `location`, or in memory if that is None."""
        with open_cluster(self.cluster, self.worker_count) as cluster:
            manifest, create_pipeline = prepare_run()
            if manifest.is_resumable:
                manifest.cluster = _get_cluster_usage(cluster)
            if location is None:
                return self._execute_pipeline(create_pipeline, RunWriter(manifest, None), cluster)
            with RunDirectory.create_directory(location, manifest) as directory:
                writer = RunWriter(manifest, directory)
                try:
                    return self._execute_pipeline(create_pipeline, writer, cluster)
                except BaseException:
                    # A run without any result would only block the next attempt at this path.
                    state = writer.search_state
                    if not (state.best or state.cluster_error or writer.has_model):
                        directory.delete_run_files(CHECKPOINT_DIRECTORY)
                    raise

    def resume_run[Result: Run[Any]](
        self,
        location: PathArgument,
        prepare_run: ResumePreparer[Result],
        sources: Mapping[str, Any],
        additional: SearchOptions,
        option_overrides: dict[str, Any],
    ) -> Result | None:
        """Continue the run at `location`. Return None if it is finished and not being extended.

        `sources` maps each role to its data, or to None for the stored paths. `additional` has the
        budget or evaluations to add. The manifest changes only once the data is known to match.
        """
        directory = RunDirectory(Path(location))
        with directory.acquire_lock():
            manifest = directory.read_manifest()
            with directory.translate_read_errors():
                writer = RunWriter(manifest, directory)
                if manifest.is_finished and not (additional.budget or additional.evaluations):
                    return None
                _check_resumable(writer, directory)
                options = self._amend_options(writer, additional) | option_overrides
            omitted_roles = [role for role in SOURCE_ROLES if sources[role] is None]
            sources = {**sources, **locate_sources(manifest, "resume", omitted_roles)}
            stored_worker_count = manifest.cluster.workers if manifest.cluster else None
            with open_cluster(self.cluster, self.worker_count or stored_worker_count) as cluster:
                prepared = prepare_run(writer, options, [sources[role] for role in SOURCE_ROLES])
                with directory.translate_read_errors():
                    _check_fingerprints(manifest, prepared.manifest)
                writer.update_manifest(
                    format=FORMAT_VERSION,  # of every file written from here on
                    options=options,
                    sources=prepared.manifest.sources or manifest.sources,
                    cluster=_get_cluster_usage(cluster),
                    extension_count=manifest.extension_count + manifest.is_finished,
                    is_finished=False,
                )
                return self._execute_pipeline(prepared.create_pipeline, writer, cluster)

    def _amend_options(self, writer: RunWriter, additional: SearchOptions) -> dict[str, Any]:
        options, spent = dict(writer.manifest.options), writer.previous_checkpoint
        budget, evaluations = additional.budget, additional.evaluations
        if budget or evaluations:
            options["budget"] = budget and spent.elapsed_seconds + budget
            options["evaluations"] = evaluations and spent.evaluations + evaluations
        if self.worker_count:
            options["workers"] = self.worker_count
        elif writer.manifest.cluster:  # its size may exceed this machine's core count
            options["workers"] = min(options["workers"], count_available_cores())
        return options

    def _execute_pipeline[Result: Run[Any]](
        self,
        create_pipeline: Callable[[RunWriter], Pipeline[Result]],
        writer: RunWriter,
        cluster: ClusterConnection | None,
    ) -> Result:
        pipeline, directory = create_pipeline(writer), writer.directory
        start_time = self.start_time - writer.previous_checkpoint.elapsed_seconds
        with writer.track_search(start_time, self.on_progress):
            run = pipeline.execute_run(cluster)
            writer.store_run(run)
            run = replace(run, checkpoint_contents=writer.checkpoints.files)
            if self.render_report:
                with warn_on_report_failure():
                    diagnostics = pipeline.compute_diagnostics(run)
                    run = replace(run, diagnostics=diagnostics.model_dump_json().encode())
                if directory:
                    run.store_report(directory, self.render_report)
            writer.update_manifest(is_finished=not run.summary.interrupted)
            if directory and writer.manifest.is_finished:
                (directory.path / writer.training_checkpoint_file).unlink(missing_ok=True)
        if reason := writer.search_state.cluster_error:
            remedy = f" Resume with: {format_resume_command(directory.path)}" if directory else ""
            return replace(run, cluster_error=f"{reason} The best model so far is kept.{remedy}")
        return run


def _get_cluster_usage(cluster: ClusterConnection | None) -> ClusterUsage | None:
    return ClusterUsage(workers=cluster.worker_count) if cluster else None


def _check_resumable(writer: RunWriter, directory: RunDirectory) -> None:
    # A model is stored only after a checkpoint. Restarting without one would overwrite the model.
    is_checkpoint_lost = writer.has_model and writer.previous_checkpoint.content is None
    if is_checkpoint_lost or not writer.manifest.is_resumable:
        raise InputError(
            f"{directory.path} has no checkpoint to resume from in {CHECKPOINT_DIRECTORY}/. "
            "Use eciton train on it, or start a new search."
        )


def _check_fingerprints(stored: Manifest, current: Manifest) -> None:
    for splits, expected, actual in (
        ("training or validation", stored.fingerprint, current.fingerprint),
        ("test", stored.test_fingerprint, current.test_fingerprint),
    ):
        if expected is None:
            raise LookupError(f"the manifest has no fingerprint of the {splits} data")
        if actual != expected:
            raise InputError(
                f"The {splits} data is not that of the run: it has changed, or a split is missing. "
                "Pass the same DATA, --validation and --test. To train on other data, use "
                f"eciton train.{get_fingerprint_mismatch_hint(stored)}"
            )
