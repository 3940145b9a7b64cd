"""The search loop's interface to an image task: train a design and score it on validation data."""

import hashlib
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import safetensors.torch
from pydantic import ConfigDict, Field

from eciton.convolutional.chromosome import decode_design
from eciton.convolutional.design import Design, NetworkScale, Operation
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.inference import ClassificationScores, ImagePredictor
from eciton.convolutional.network import NetworkSpec, restore_network, uses_reduction_cell
from eciton.convolutional.recipes import TrainingRecipe
from eciton.convolutional.sizing import (
    TooManyWeightsError,
    count_design_weights,
    fit_to_weight_limit,
)
from eciton.convolutional.symmetry import canonicalize_design
from eciton.convolutional.training import (
    DivergedError,
    ImageTrainer,
    TrainedCellNetwork,
    create_design_rng,
)
from eciton.discrete.space import ChoiceCandidate, Choices
from eciton.search.object_store import Codec, Codecs
from eciton.search.strategy import TRUNCATED_STAGE, Outcome
from eciton.utils.stored_models import StoredModel, store_as


class TrainedCandidate(StoredModel):
    """A trained candidate, as plain data."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    network_spec: Annotated[NetworkSpec, store_as("blueprint")]
    weights: bytes
    recipe: TrainingRecipe
    steps: int
    images: int
    scores: ClassificationScores

    def to_trained_network(self) -> TrainedCellNetwork:
        network = restore_network(self.network_spec, self.weights)
        return TrainedCellNetwork(network, self.recipe, self.steps, self.images)


@dataclass(frozen=True)
class ImageOutcome(Outcome[ChoiceCandidate]):
    design: ChoiceCandidate  # redeclared: Pydantic does not resolve a base's type variable
    trained_candidate: Annotated[TrainedCandidate | None, store_as("learnt")] = None

    def to_cache_entry(self) -> Self:
        return replace(self, trained_candidate=None)


_LEFT_TO_RIGHT_UNION = Field(union_mode="left_to_right")
CODECS = Codecs(
    Codec(ChoiceCandidate),
    Codec(Annotated[ImageOutcome | Outcome[ChoiceCandidate], _LEFT_TO_RIGHT_UNION]),
)


def get_trained_candidate(outcome: Outcome[ChoiceCandidate]) -> TrainedCandidate:
    assert isinstance(outcome, ImageOutcome)
    assert outcome.trained_candidate
    return outcome.trained_candidate


@dataclass
class ImageProblem:
    training: ImageDataset
    validation: ImageDataset
    recipes: Sequence[TrainingRecipe]  # by stage
    operations: Sequence[Operation]
    max_weights: float
    device_context: DeviceContext
    seed: int

    def __post_init__(self) -> None:
        self._stop_event = threading.Event()

    def get_design_key(self, design: ChoiceCandidate) -> str:
        return hashlib.sha256(self._format_design_key(design).encode()).hexdigest()[:32]

    def _format_design_key(self, candidate: ChoiceCandidate) -> str:
        design = self._decode_canonical_design(candidate)
        max_depth = self.recipes[candidate.stage].cells
        depths = [max_depth] if self.max_weights == math.inf else range(1, max_depth + 1)
        if not any(uses_reduction_cell(design, depth) for depth in depths):
            design = replace(design, reduction=design.normal)
        return repr((design, candidate.stage))

    def count_excess_weights(self, choices: Choices) -> float:
        """Return the weight count at the smallest scale, minus `max_weights`."""
        if self.max_weights == math.inf:
            return 0
        design = self._decode_canonical_design(ChoiceCandidate(choices))
        return count_design_weights(design, NetworkScale(1, 1), self.training) - self.max_weights

    def evaluate_design(self, design: ChoiceCandidate) -> Outcome[ChoiceCandidate]:
        try:
            with self.device_context.acquire_stream():
                return self._train_and_score_candidate(design)
        except (DivergedError, MemoryError, TooManyWeightsError) as error:
            failure = str(error) or "out of memory"
            return Outcome(design, math.inf, failure=failure, stage=design.stage)

    def request_stop(self) -> None:
        self._stop_event.set()

    def _decode_canonical_design(self, candidate: ChoiceCandidate) -> Design:
        has_dropout = any(self.recipes[candidate.stage].dropout)
        return canonicalize_design(decode_design(candidate.choices, self.operations), has_dropout)

    def _train_and_score_candidate(self, candidate: ChoiceCandidate) -> ImageOutcome:
        design = self._decode_canonical_design(candidate)
        rng = create_design_rng(self._format_design_key(candidate), self.seed)
        recipe = self.recipes[candidate.stage].without_compilation()
        recipe = fit_to_weight_limit(design, recipe, self.training, self.max_weights)
        trainer = ImageTrainer(design, self.training, recipe, self.device_context, rng)
        for _ in trainer.run_cycle(recipe.count_steps(self.training.image_count)):
            if self._stop_event.is_set():
                break
        network, recipe, steps, images = trainer.finalize_network()
        # After a stop request, scoring is truncated too.
        stage = TRUNCATED_STAGE if self._stop_event.is_set() else candidate.stage
        validation = self.validation.take_first_rows(recipe.validation_images)
        validation = validation.take_subset(256) if stage == TRUNCATED_STAGE else validation
        scores = ImagePredictor(network, self.device_context.precision).compute_scores(validation)
        if not math.isfinite(scores.loss):
            raise DivergedError("its outputs are not finite")
        if recipe.fitness == "loss":
            error, fitness = scores.loss, 1 / max(scores.loss, 1e-12)
        else:
            error, fitness = 1 - scores.accuracy, scores.accuracy
        trained_candidate = TrainedCandidate(
            network_spec=network.spec,
            weights=safetensors.torch.save(network.state_dict()),
            recipe=recipe,
            steps=steps,
            images=images,
            scores=scores,
        )
        return ImageOutcome(
            candidate,
            error,
            network.weight_count,
            stage=stage,
            fitness=fitness,
            trained_candidate=trained_candidate,
        )
