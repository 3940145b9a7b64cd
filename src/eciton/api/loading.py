"""`load`. Each kind of run imports only the libraries that it needs."""

from __future__ import annotations  # `inspect.signature` would evaluate what is not imported

from pathlib import Path
from typing import TYPE_CHECKING, TypeIs

from eciton.runs.directory import RunDirectory
from eciton.runs.manifest import RunKind
from eciton.runs.run import PathArgument

if TYPE_CHECKING:
    from eciton.api.classifier import ImageClassifier
    from eciton.api.forecaster import Forecaster


def load(run: PathArgument) -> Forecaster | ImageClassifier:
    """Return the fitted forecaster or image classifier in a run directory.

    Args:
        run: The directory that a search or `save` wrote.
    """
    return get_estimator_class(run)._from_directory(run)


def is_classifier(estimator: Forecaster | ImageClassifier) -> TypeIs[ImageClassifier]:
    return estimator.run_.kind is RunKind.CLASSIFIER


def get_estimator_class(run: PathArgument) -> type[Forecaster] | type[ImageClassifier]:
    if RunDirectory(Path(run)).read_manifest().kind is RunKind.FORECAST:
        from eciton.api.forecaster import Forecaster

        return Forecaster
    from eciton.api.classifier import ImageClassifier

    return ImageClassifier
