"""Data augmentation for a batch of images with shape [batch, height, width, channels]."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from eciton.convolutional.devices import copy_to_device
from eciton.convolutional.recipes import TrainingRecipe
from eciton.utils.arrays import Float64Array


class AugmentedBatch(NamedTuple):
    pixels: Tensor
    # The fraction of each image taken from the previous image in the batch; None if unmixed.
    mix_fractions: Tensor | None


def augment_batch(pixels: Tensor, recipe: TrainingRecipe, rng: Generator) -> AugmentedBatch:
    if recipe.flips or recipe.shift:
        pixels = _shift_and_flip_images(pixels, recipe, rng)
    if recipe.cutout:
        cutout_mask = _sample_box_masks(pixels, np.full(len(pixels), recipe.cutout), rng)
        pixels = torch.where(cutout_mask, pixels.float().mean((0, 1, 2)), pixels)
    # At most one of CutMix and mixup applies. Probabilities that sum to over 1 are normalised.
    draw = rng.random() * max(recipe.cutmix + recipe.mixup, 1)
    if draw < recipe.cutmix:
        # The square root makes the box area uniformly distributed.
        cutmix_mask = _sample_box_masks(pixels, np.sqrt(rng.random(len(pixels))), rng)
        mixed = torch.where(cutmix_mask, pixels.roll(1, 0), pixels)
        return AugmentedBatch(mixed, cutmix_mask.float().mean((1, 2, 3)))
    if draw < recipe.cutmix + recipe.mixup:
        weights = copy_to_device(rng.random(len(pixels), np.float32), pixels.device)
        pixels = pixels.float()
        return AugmentedBatch(pixels.lerp(pixels.roll(1, 0), weights.view(-1, 1, 1, 1)), weights)
    return AugmentedBatch(pixels, None)


def _shift_and_flip_images(pixels: Tensor, recipe: TrainingRecipe, rng: Generator) -> Tensor:
    """Shift and flip in one gather. Border pixels are replicated into the vacated area."""
    count, height, width, _ = pixels.shape
    row_shifts, column_shifts = rng.integers(-recipe.shift, recipe.shift + 1, (2, count, 1))
    rows = (np.arange(height) + row_shifts).clip(0, height - 1)
    columns = (np.arange(width) + column_shifts).clip(0, width - 1)
    if recipe.flips:
        columns = np.where(rng.random((count, 1)) < 0.5, columns[:, ::-1], columns)
    indices = np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]
    return pixels[tuple(copy_to_device(index, pixels.device) for index in indices)]


def _sample_box_masks(pixels: Tensor, side_fractions: Float64Array, rng: Generator) -> Tensor:
    """Return one randomly centred box per image, with sides of `side_fractions` of the image's."""
    axis_masks = []
    for size in pixels.shape[1:3]:
        distances = abs((np.arange(size) + 0.5) / size - rng.random((len(side_fractions), 1)))
        axis_masks.append(copy_to_device(distances < side_fractions[:, None] / 2, pixels.device))
    rows, columns = axis_masks
    return rows[:, :, None, None] & columns[:, None, :, None]
