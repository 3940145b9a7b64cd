"""The image pipeline: search for a design, train the best one and score it."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from eciton.classification.final_training import FinalModelSelector
from eciton.classification.job import ImageJob
from eciton.classification.options import ImageOptions
from eciton.classification.provenance import ParentRun
from eciton.classification.run import ImageDiagnostics, ImageRun
from eciton.classification.search import DesignSearch, SavedDesignSearch
from eciton.classification.summary import build_image_summary
from eciton.convolutional.devices import limit_torch_threads, resolve_device
from eciton.convolutional.inference import ImagePredictor
from eciton.convolutional.model import ImageModel
from eciton.convolutional.recipes import TrainingRecipe
from eciton.convolutional.training import TrainedCellNetwork
from eciton.errors import InputError
from eciton.images.labelled import LabelledImages, read_labelled_images
from eciton.runs.clusters import ClusterConnection
from eciton.runs.driver import PreparedRun
from eciton.runs.manifest import Manifest, RunKind
from eciton.runs.run import PathArgument
from eciton.runs.sources import SOURCE_ROLES, resolve_source_paths
from eciton.runs.writer import RunWriter
from eciton.search.options import count_available_cores
from eciton.search.strategy import SerializableState

_INTERIM_VALIDATION_IMAGE_COUNT = 256


def prepare_image_run(
    sources: Sequence[Any],
    options: ImageOptions,
    split_seed: int,
    run_path: PathArgument | None,
    parent: ParentRun | None = None,
) -> PreparedRun[ImageRun]:
    """Read `sources`, one for each of `SOURCE_ROLES`, ignoring files under `run_path`."""
    size = options.size and (options.size[1], options.size[0])
    images = read_labelled_images(
        *sources, size=size, grey=options.is_grey, seed=split_seed, ignored=[run_path]
    )
    by_role = zip(SOURCE_ROLES, sources, strict=True)
    manifest = Manifest.for_new_run(
        RunKind.CLASSIFIER,
        options.model_dump(mode="json"),
        sources=resolve_source_paths({role: [item] for role, item in by_role if item is not None}),
        split_seed=split_seed,
        fingerprint=images.compute_fingerprint(),
        test_fingerprint=images.compute_test_fingerprint(),
        source_fingerprint=images.source_fingerprint,
        training_image_count=images.training_rows.stop,
        has_numbered_classes=images.has_numbered_classes,
    )
    if parent:
        images.warnings.extend(parent.check_images(images, manifest))
    return PreparedRun(manifest, partial(ImagePipeline, images, options))


def prepare_resumed_image_run(
    writer: RunWriter, options: ImageOptions, sources: Sequence[Any]
) -> PreparedRun[ImageRun]:
    resolve_device(options.device)  # rejects a missing GPU before the manifest changes
    if options.design is None:
        _check_new_limit(writer, options)
    sources = [*map(_unwrap_single_path, sources)]
    run_path = writer.directory.path if writer.directory else None
    return prepare_image_run(sources, options, writer.manifest.split_seed, run_path)


class ImagePipeline:
    def __init__(self, images: LabelledImages, options: ImageOptions, writer: RunWriter) -> None:
        self._job, self._writer = ImageJob(images, options, writer), writer
        self._search: DesignSearch | None = None
        self._diagnostics = ImageDiagnostics()

    def execute_run(self, cluster: ClusterConnection | None) -> ImageRun:
        job = self._job
        if job.options.design is None:
            self._run_search(cluster)
        with limit_torch_threads(count_available_cores()), job.device_context.acquire_stream():
            return self._train_final_model()

    def compute_diagnostics(self, run: ImageRun) -> ImageDiagnostics:
        return self._diagnostics

    def _run_search(self, cluster: ClusterConnection | None) -> None:
        job = self._job
        thread_count = count_available_cores() // job.options.workers
        with ExitStack() as stack, limit_torch_threads(thread_count):
            search = self._search = DesignSearch(job, cluster, stack)
            if not search.schedule.is_finished:
                search.run_search(self._store_best_candidate)
                # A process killed after this leaves the best candidate, not an earlier interim one.
                if self._writer.stores_interim_models and not job.search_state.interrupted:
                    self._store_best_candidate()
        job.warnings += search.collect_warnings()

    def _train_final_model(self) -> ImageRun:
        job, writer, candidate = self._job, self._writer, self._load_best_candidate()
        design = job.options.design or (candidate and candidate.network.spec.design)
        assert design
        previous = writer.load_stored_run(ImageRun) if writer.manifest.extension_count else None
        incumbent = _get_fully_trained_network(previous) if previous else None
        for trained in filter(None, (candidate, incumbent)):
            trained.network.to(job.device_context.device)
        selector = FinalModelSelector(job, self._save_checkpoint, self._store_model_if_better)
        selected = selector.train_and_select_model(design, candidate, incumbent)
        run, confusion = self._build_run(selected, selected is candidate, is_final=True)
        if previous and selected is incumbent:
            summary = run.summary.model_copy(update={"winner": previous.summary.winner})
            run = replace(run, summary=summary)
        self._diagnostics = ImageDiagnostics(
            confusion=sorted((*classes, count) for classes, count in confusion.items()),
            learning_curve=selector.learning_curve,
        )
        self._save_checkpoint()
        return run

    def _save_checkpoint(self) -> None:
        if self._search:
            self._search.save_checkpoint()
        else:
            self._writer.save_checkpoint(SerializableState())

    def _load_best_candidate(self) -> TrainedCellNetwork | None:
        if self._search is None:
            return None
        result = self._search.build_result()
        return result.pareto_front[result.best_candidate_id].to_trained_network()

    def _store_best_candidate(self) -> None:
        candidate = self._load_best_candidate()
        assert candidate
        with self._job.device_context.acquire_stream():
            candidate.network.to(self._job.device_context.device)
            self._writer.store_run(self._build_run(candidate, is_candidate=True)[0])

    def _store_model_if_better(self, interim: TrainedCellNetwork) -> None:
        validation = self._job.validation.take_subset(_INTERIM_VALIDATION_IMAGE_COUNT)
        stored, stored_loss = self._writer.load_stored_run(ImageRun), math.inf
        loss = ImagePredictor(interim.network).compute_scores(validation).loss
        if stored:
            stored_loss = ImagePredictor(stored.model.network).compute_scores(validation).loss
        if loss < stored_loss:
            self._writer.store_run(self._build_run(interim, is_candidate=False)[0])

    def _build_run(
        self, selected: TrainedCellNetwork, is_candidate: bool, is_final: bool = False
    ) -> tuple[ImageRun, Counter[tuple[int, int]]]:
        """Return the run and its confusion counts. `is_candidate`: `selected` is the search's."""
        job, writer, state = self._job, self._writer, self._job.search_state
        result = self._search.build_result() if self._search else None
        networks = {
            candidate_id: candidate.to_trained_network().network
            for candidate_id, candidate in (result.pareto_front if result else {}).items()
        }
        selected_id = state.best_candidate_id if is_candidate else state.next_candidate_id
        networks[selected_id] = copy.deepcopy(selected.network).cpu()
        summary, confusion = build_image_summary(job, result, selected_id, selected, is_final)
        models = {
            model_id: ImageModel(network, job.images.pixel_format, summary.classes)
            for model_id, network in networks.items()
        }
        iterations = result.iterations if result else []
        run = ImageRun(writer.manifest, writer.journal_source, models, summary, iterations)
        return run, confusion


def _check_new_limit(writer: RunWriter, options: ImageOptions) -> None:
    """Reject more candidates during a final training, which a new best design would discard."""
    with writer.restore_checkpoint(SavedDesignSearch) as saved:
        is_search_finished = saved is not None and saved.schedule.is_finished
    was_run_finished = writer.manifest.is_finished or writer.is_newly_extended
    is_limit_raised = options.evaluations not in (None, writer.manifest.options["evaluations"])
    if is_search_finished and is_limit_raised and not was_run_finished:
        raise InputError(
            "That run's search is finished, but its final training is not. Resume it without "
            "--evaluations first; it can then be extended."
        )


def _unwrap_single_path(source: Any) -> Any:
    """Return the only item of a list of paths, as the manifest and the command line provide."""
    if not isinstance(source, list) or not all(isinstance(item, str | Path) for item in source):
        return source
    if len(source) != 1:
        raise InputError("Labelled images must be one directory or .npz file.")
    return source[0]


def _get_fully_trained_network(run: ImageRun) -> TrainedCellNetwork | None:
    """Return the selected model of `run`, or None if it is a candidate of the search."""
    summary = run.summary
    if summary.model == summary.winner:
        return None
    return TrainedCellNetwork(
        run.model.network, TrainingRecipe(**summary.recipe), summary.steps, summary.training_images
    )
