"""The results of an image classification run, and their files."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field

from eciton.classification.options import ImageOptions
from eciton.convolutional.final_training import LearningCurvePoint
from eciton.convolutional.inference import ClassificationScores
from eciton.convolutional.model import ImageModel
from eciton.images.labels import Label
from eciton.runs.directory import RunDirectory
from eciton.runs.manifest import Manifest, RunKind
from eciton.runs.run import Run
from eciton.utils.stored_models import StoredModel, store_as

_ITERATIONS_FILE = "iterations.json"


class ImageFrontMember(BaseModel, frozen=True):
    """A candidate on the Pareto front, with its size and validation scores in the search."""

    model: int
    weights: int
    cells: int
    filters: int
    accuracy: float
    loss: float


class ImageSummary(BaseModel, frozen=True):
    """The content of `summary.json`."""

    strategy: str | None  # None if the user passed a design
    evaluations: int
    failures: int
    model: int  # the selected model's ID; after a final training, the first ID after the journal's
    winner: int | None = None  # the ID of the candidate with the selected model's design
    front: list[ImageFrontMember] = []
    weights: int
    cells: int
    filters: int
    classes: tuple[Label, ...]
    validation: ClassificationScores | None  # None if the final training used those images
    test: ClassificationScores | None
    majority: float  # the accuracy of always predicting the most frequent training class
    training_images: int
    steps: int
    epochs: float
    recipe: dict[str, Any]  # of the selected model
    candidate_recipes: list[dict[str, Any]]  # by stage
    skipped: dict[str, str]
    notes: list[str]
    device: str
    seconds: float
    search_seconds: float
    search_steps: int | None = None  # summed over all candidates
    interrupted: bool


class ImageDiagnostics(StoredModel, frozen=True):
    """The content of `evidence.json`. The learning curve is that of the final training."""

    # Each item is (true class, predicted class, count).
    confusion: list[tuple[int, int, int]] = Field(default_factory=list)
    learning_curve: Annotated[list[LearningCurvePoint], store_as("curve")] = Field(
        default_factory=list
    )


@dataclass(frozen=True)
class ImageRun(Run[ImageModel]):
    kind = RunKind.CLASSIFIER

    summary: ImageSummary
    iterations: list[dict[str, Any]]

    @classmethod
    def read_results(cls, directory: RunDirectory, manifest: Manifest, summary_json: bytes) -> Self:
        ImageOptions.model_validate(manifest.options)
        summary = ImageSummary.model_validate_json(summary_json)
        models = {
            model_id: ImageModel.from_serialized(
                directory.read_file(f"models/{model_id}.json"),
                directory.read_file(f"models/{model_id}.safetensors"),
            )
            for model_id in {*(member.model for member in summary.front), summary.model}
        }
        iterations = json.loads(directory.read_file(_ITERATIONS_FILE))
        return cls(manifest, directory.journal_path, models, summary, iterations)

    def render_files(self) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {_ITERATIONS_FILE: json.dumps(self.iterations, indent=2)}
        for model_id, model in self.models.items():
            files[f"models/{model_id}.safetensors"] = model.serialize_weights()
            files[f"models/{model_id}.json"] = model.serialize_metadata()
        return files
