"""The base class of the estimators: scikit-learn's conventions, without that dependency."""

import time
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, ClassVar, Self

from eciton.errors import ClusterError, InputError, NotFittedError, find_closest_match
from eciton.runs.driver import RunDriver
from eciton.runs.manifest import RunKind
from eciton.runs.run import REPORT_FILE, PathArgument, Run
from eciton.runs.writer import ProgressCallback
from eciton.utils.atomic_files import write_atomically


def render_report(run: Any) -> str:
    """Return the HTML report of `run`. Report modules are imported on first use."""
    if run.kind is RunKind.FORECAST:
        from eciton.reports.forecast_page import render_forecast_page

        return render_forecast_page(run)
    from eciton.reports.image_page import render_image_page

    return render_image_page(run)


def create_driver(
    start_time: float | None = None,
    on_progress: ProgressCallback | None = None,
    cluster: Any = None,
    worker_count: int | None = None,
) -> RunDriver:
    """Return a driver that writes reports. Default `start_time`: now."""
    start_time = time.monotonic() if start_time is None else start_time
    return RunDriver(start_time, render_report, on_progress, cluster, worker_count)


@dataclass(eq=False)
class Estimator[Result: Run[Any]]:
    """The dataclass fields are the parameters. They are stored as passed; `fit` validates them."""

    _estimator_type: ClassVar[str | None] = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name.

        Args:
            deep: Ignored, because there are no nested estimators.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **changes: Any) -> Self:
        """Replace constructor arguments, and return this estimator.

        Args:
            **changes: The new values by parameter name.
        """
        parameters = self.get_params()
        for name in changes.keys() - parameters.keys():
            suggestion = find_closest_match(name, parameters)
            raise InputError(f"There is no parameter {name!r}. Did you mean {suggestion!r}?")
        vars(self).update(changes)
        return self

    def save(self, folder: PathArgument) -> None:
        """Write a run directory that `eciton.load` and the commands can open.

        Args:
            folder: The directory to create. It must be new or empty.
        """
        self.run_.save_to_directory(folder, render_report)

    def report(self, path: PathArgument | None = None) -> Path:
        """Write the HTML report, and return its path.

        Args:
            path: A file, or an existing directory to hold `report.html`. Default: the run
                directory, or a temporary directory for a run in memory.
        """
        run = self.run_
        try:
            page = render_report(run)
        except (ValueError, LookupError) as error:
            raise InputError(
                "The run's journal or evidence.json is corrupt, so the report cannot be rendered. "
                "Restore the run from a copy."
            ) from error
        if path is None:
            path = run.directory_path or mkdtemp(prefix="eciton-")
        file = Path(path, REPORT_FILE) if Path(path).is_dir() else Path(path)
        if file.exists() and file.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{file} exists and is not a report. Choose a name ending in .html.")
        write_atomically(file, f"{page}\n".encode())
        return file

    @property
    def summary_(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        summary: dict[str, Any] = self.run_.summary.model_dump(mode="json")
        return summary

    @property
    def run_(self) -> Result:
        """The fitted run: its manifest, journal, models and summary."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} has no model yet. Call fit, or use eciton.load."
            )
        return self._run

    def _attach_run(self, run: Result) -> Self:
        """Attach `run` before raising its error, so that the best model so far stays usable."""
        self._run: Result = run
        if run.cluster_error:
            raise ClusterError(run.cluster_error)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_run")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        is_classifier = self._estimator_type == "classifier"
        return Tags(
            self._estimator_type,
            TargetTags(required=is_classifier),
            classifier_tags=ClassifierTags() if is_classifier else None,
            non_deterministic=True,  # under a time budget
        )
