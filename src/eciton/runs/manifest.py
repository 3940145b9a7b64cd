"""The content of `run.json`."""

from enum import StrEnum
from importlib.metadata import version
from typing import Annotated, Any, Self

from pydantic import BaseModel

from eciton.utils.stored_models import StoredModel, store_as

FORMAT_VERSION = 4


class RunKind(StrEnum):
    FORECAST = "forecast"
    CLASSIFIER = "classifier"
    COMPARISON = "comparison"


class ClusterUsage(BaseModel):
    """The address is not stored: a run directory must not control where data is sent."""

    workers: int | None  # None: the cluster's thread count


class Manifest(StoredModel, extra="allow"):
    """The manifest of a forecast or classifier run. Only fields that were set are stored."""

    format: int
    kind: RunKind
    eciton_version: Annotated[str, store_as("eciton")]
    options: dict[str, Any]  # each pipeline validates them with its own options class
    sources: dict[str, list[str]] | None = None  # paths by role; None for data in memory
    split_seed: int = 0  # classifiers only
    fingerprint: str | None = None  # of the training and validation data
    test_fingerprint: str | None = None
    has_profiles: bool = False  # whether a forecast's search may read seasonal profiles
    # The next three are for classifiers only.
    source_fingerprint: str | None = None
    training_image_count: Annotated[int | None, store_as("training_part")] = None
    has_numbered_classes: Annotated[bool, store_as("classes_numbered")] = False
    is_resumable: Annotated[bool, store_as("searched")] = True
    cluster: ClusterUsage | None = None
    extension_count: Annotated[int, store_as("extensions")] = 0  # resumptions after finishing
    is_finished: Annotated[bool, store_as("finished")]

    @classmethod
    def for_new_run(cls, kind: RunKind, options: dict[str, Any], **fields: Any) -> Self:
        return cls(
            format=FORMAT_VERSION,
            kind=kind,
            eciton_version=version("eciton"),
            options=options,
            extension_count=0,
            is_finished=False,
            **fields,
        )


class ComparisonManifest(StoredModel):
    format: int
    kind: RunKind
    # The options and the data digest that all runs of the comparison have in common.
    shared_options: Annotated[dict[str, Any], store_as("terms")]
