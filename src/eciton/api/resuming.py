"""`resume`: finish an interrupted run, or extend a finished one."""

from __future__ import annotations  # `inspect.signature` would evaluate what is not imported

from pathlib import Path
from typing import TYPE_CHECKING, Any

from eciton.api.estimator import create_driver
from eciton.api.loading import get_estimator_class, load
from eciton.runs.directory import RunDirectory
from eciton.runs.run import PathArgument
from eciton.runs.writer import ProgressCallback
from eciton.search.options import SearchOptions

if TYPE_CHECKING:
    from eciton.api.classifier import ImageClassifier
    from eciton.api.forecaster import Forecaster


def resume(
    run: PathArgument,
    data: Any = None,
    labels: Any = None,
    *,
    validation: Any = None,
    test: Any = None,
    budget: float | str | None = None,
    evaluations: int | None = None,
    workers: int | None = None,
    cluster: Any = None,
    device: str | None = None,
    watch: ProgressCallback | None = None,
    started: float | None = None,
) -> Forecaster | ImageClassifier:
    """Resume a run in its own directory, and return the fitted estimator as `load` would.

    Without `budget` or `evaluations`, the run continues to its original limit.

    Args:
        run: The run directory.
        data: The same data as `fit` had, if it has moved or was in memory.
            Default: the paths stored in the run.
        labels: For a classifier, the class of each image in `data`, with shape (images,).
        validation: The same validation data as `fit` had. Default: the stored paths.
        test: The same test data as `fit` had. Default: the stored paths.
        budget: Wall time to add to what the run has used, in seconds or as text such as "5m".
        evaluations: The number of candidates to add to those that the run has evaluated.
        workers: The number of candidates trained concurrently. Default: as stored in the run.
        cluster: A Dask scheduler address, a Dask client or "local". Default: no cluster.
        device: For a classifier, "auto", "cpu" or "cuda". Default: as stored in the run.
        watch: Called with the search state, as in `fit`.
        started: The `time.monotonic` value from which the budget counts. Default: now.
    """
    limits = {"budget": budget, "evaluations": evaluations, "workers": workers}
    additional = SearchOptions.parse_values({k: v for k, v in limits.items() if v is not None})
    driver = create_driver(started, watch, cluster, workers and additional.workers)
    estimator_class: Any = get_estimator_class(run)
    data = data if labels is None else (data, labels)
    sources = {"data": data, "validation": validation, "test": test}
    overrides = {"device": device} if device else {}
    result = driver.resume_run(
        run, estimator_class._prepare_resumed_run, sources, additional, overrides
    )
    estimator: Forecaster | ImageClassifier = (
        estimator_class._from_run(result) if result else load(run)
    )
    return estimator


def is_finished(run: PathArgument) -> bool:
    return RunDirectory(Path(run)).read_manifest().is_finished
