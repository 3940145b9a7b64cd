"""The full-length training of the selected design."""

import copy
import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
import torch

from eciton.convolutional.design import Design
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.inference import ImagePredictor, is_significantly_worse
from eciton.convolutional.recipes import TrainingRecipe
from eciton.convolutional.training import (
    ImageTrainer,
    SavedImageTrainer,
    TrainedCellNetwork,
    create_design_rng,
)
from eciton.utils.stored_models import StoredModel, store_as

# At this fraction of training, the network is accurate enough to test but not yet overfitted.
_FLIP_TEST_PROGRESS = 0.3
_FLIP_TEST_IMAGE_COUNT = 2000
_MAX_CURVE_POINTS, _MAX_VALIDATION_COUNT = 60, 12
_VALIDATION_IMAGE_COUNT = 256
# These limit validation to a few percent of the training time.
_MIN_STEPS_PER_VALIDATION, _MIN_TRAINING_TO_VALIDATION_RATIO = 40, 8


class LearningCurvePoint(NamedTuple):
    step: int
    loss: float  # mean since the previous point
    accuracy: float | None  # on validation images; None if not measured at this step


class SavedFinalTraining(StoredModel, ser_json_inf_nan="constants"):
    trainer: Annotated[SavedImageTrainer, store_as("training")]
    progress: float
    flips: bool | None
    learning_curve: Annotated[list[LearningCurvePoint], store_as("curve")]
    losses: list[float]
    last_validation: Annotated[tuple[int, float], store_as("checked_at")]


class FinalTraining:
    def __init__(
        self,
        design: Design,
        training: ImageDataset,
        recipe: TrainingRecipe,
        device_context: DeviceContext,
        seed: int,
    ) -> None:
        rng = create_design_rng(design, seed)
        self._trainer = ImageTrainer(design, training, recipe, device_context, rng)
        self.is_interrupted, self._progress = False, 0.0
        self.learning_curve: list[LearningCurvePoint] = []
        self._training_split_size = training.image_count
        self._losses: list[torch.Tensor] = []
        self._last_validation = 0, 0.0  # step count and progress

    def train_network(
        self,
        validation: ImageDataset,
        full_dataset: ImageDataset,
        seconds: float,
        should_continue: Callable[[float], bool],
    ) -> TrainedCellNetwork:
        """Train until the recipe's steps are done or `seconds` have passed.

        Args:
            validation: Images for the learning curve and the flip-invariance test.
            full_dataset: The training data once `recipe.flips` is decided. It may include
                `validation`.
            seconds: The wall-time limit.
            should_continue: Called with the progress (0 to 1) after each step, when the state can
                be saved. Returning False interrupts the training.
        """
        trainer, recipe = self._trainer, self._trainer.recipe
        if recipe.flips is not None and not trainer.step_count:
            trainer.set_dataset_and_recipe(full_dataset, recipe)
        step_count = recipe.count_steps(full_dataset.image_count)
        try:
            for progress in trainer.run_cycle(step_count, seconds, self._progress):
                self._progress = progress
                self._update_learning_curve(progress, validation)
                if trainer.recipe.flips is None and progress >= _FLIP_TEST_PROGRESS:
                    network = trainer.finalize_network().network
                    predictor = ImagePredictor(network, trainer.device_context.precision)
                    subset = validation.take_subset(_FLIP_TEST_IMAGE_COUNT)
                    flips = is_flip_invariant(predictor, subset)
                    trainer.set_dataset_and_recipe(full_dataset, recipe.with_changes(flips=flips))
                if not should_continue(progress):
                    self.is_interrupted = True
                    break
        except KeyboardInterrupt:
            self.is_interrupted = True
        return trainer.finalize_network()

    def snapshot_network(self) -> TrainedCellNetwork:
        """Return a copy, leaving the trainer's modes, statistics and random state unchanged."""
        trainer = self._trainer
        network, recipe = copy.deepcopy(trainer.network).eval(), trainer.recipe
        recipe = recipe.with_changes(flips=bool(recipe.flips))
        return TrainedCellNetwork(network, recipe, trainer.step_count, trainer.dataset.image_count)

    def save_state(self) -> SavedFinalTraining:
        return SavedFinalTraining(
            trainer=self._trainer.save_state(),
            progress=self._progress,
            flips=self._trainer.recipe.flips,
            learning_curve=self.learning_curve,
            losses=[loss.item() for loss in self._losses],
            last_validation=self._last_validation,
        )

    def load_state(self, saved: SavedFinalTraining, dataset: ImageDataset) -> None:
        trainer = self._trainer
        if saved.flips is not None:
            trainer.set_dataset_and_recipe(dataset, trainer.recipe.with_changes(flips=saved.flips))
        trainer.load_state(saved.trainer)
        self._progress, self.learning_curve = saved.progress, saved.learning_curve
        self._last_validation = saved.last_validation
        self._losses = list(torch.tensor(saved.losses, device=trainer.device_context.device))

    def _update_learning_curve(self, progress: float, validation: ImageDataset) -> None:
        self._losses.append(self._trainer.latest_loss)
        if progress * _MAX_CURVE_POINTS >= len(self.learning_curve) + 1:
            loss, self._losses = torch.stack(self._losses).mean().item(), []
            subset = validation.take_subset(_VALIDATION_IMAGE_COUNT)
            accuracy = self._measure_accuracy_if_due(progress, subset)
            if math.isfinite(loss):
                point = LearningCurvePoint(self._trainer.step_count, round(loss, 5), accuracy)
                self.learning_curve.append(point)

    def _measure_accuracy_if_due(self, progress: float, subset: ImageDataset) -> float | None:
        """Return None if the last validation is too recent, or `subset` is no longer held out."""
        trainer, (last_step, last_progress) = self._trainer, self._last_validation
        steps = trainer.step_count - last_step
        if (
            not subset.image_count
            or trainer.dataset.image_count > self._training_split_size
            or (progress - last_progress) * _MAX_VALIDATION_COUNT < 1
            or steps < _MIN_STEPS_PER_VALIDATION
            or steps * trainer.recipe.batch < _MIN_TRAINING_TO_VALIDATION_RATIO * subset.image_count
        ):
            return None
        self._last_validation = trainer.step_count, progress
        network = self.snapshot_network().network
        predictor = ImagePredictor(network, trainer.device_context.precision)
        return float(predictor.compute_correct_mask(subset).mean())


def is_flip_invariant(predictor: ImagePredictor, dataset: ImageDataset) -> bool:
    """Whether a network trained without flips is as accurate on the flipped `dataset`.

    The network must also beat the majority-class baseline. This holds for most photographs. It
    fails for digits, letters and arrows, whose class a flip would change, and for objects that
    always face one way, where flips only waste capacity.
    """
    correct = predictor.compute_correct_mask(dataset)
    flipped = predictor.compute_correct_mask(dataset._replace(pixels=dataset.pixels[:, :, ::-1]))
    majority = dataset.labels == np.bincount(dataset.labels).argmax()
    return is_significantly_worse(majority, correct) and not is_significantly_worse(
        flipped, correct
    )
