"""The proxy task on which image searches are compared: grey airplanes and automobiles, 16 x 16."""

from pathlib import Path

import numpy as np
import torch

from eciton.convolutional.design import Design
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.inference import ClassificationScores, ImagePredictor
from eciton.convolutional.recipes import TrainingRecipe
from eciton.convolutional.training import ImageTrainer
from eciton.images.labelled import read_labelled_images

IMAGE_SIZE, STEP_COUNT, BATCH_SIZE, TRAINING_IMAGE_COUNT = 16, 108, 32, 8500
SETTINGS = {
    "filters": 4,
    "batch": BATCH_SIZE,
    "epochs": STEP_COUNT * BATCH_SIZE / TRAINING_IMAGE_COUNT,
    "validation_images": 1500,
}
RECIPE = TrainingRecipe(**SETTINGS)


class ProxyTask:
    def __init__(self, directory: Path, seed: int) -> None:
        """Read what `image_sets.py --cifar10` wrote, and split it as a search with `seed` does."""
        torch.set_num_threads(1)
        self.training_path = directory / "vehicles-train.npz"
        self.test_path = directory / "vehicles-test.npz"
        paths, size = (self.training_path, None, self.test_path), (IMAGE_SIZE, IMAGE_SIZE)
        images = read_labelled_images(*paths, size=size, grey=True, seed=seed, ignored=[])
        dataset = ImageDataset(images.pixels, images.labels, len(images.classes))
        self.training = dataset.slice_rows(images.training_rows)
        self.validation = dataset.slice_rows(images.validation_rows)
        self.test = dataset.slice_rows(images.test_rows)

    def create_trainer(self, design: Design, seed: int) -> ImageTrainer:
        rng = np.random.default_rng(seed)
        return ImageTrainer(design, self.training, RECIPE, DeviceContext(torch.device("cpu")), rng)

    def score_design(
        self, design: Design, seed: int, split: ImageDataset, step_count: int = STEP_COUNT
    ) -> ClassificationScores:
        """Train `design` from the initial weights of `seed`, and score it on `split`."""
        trainer = self.create_trainer(design, seed)
        list(trainer.run_cycle(step_count))
        return ImagePredictor(trainer.finalize_network().network).compute_scores(split)
