"""A labelled image dataset at working size, and its batch sampler."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from eciton.utils.arrays import Int64Array

Pixels = NDArray[np.uint8]  # [image, height, width, channel]; may be a memory map


class ImageDataset(NamedTuple):
    pixels: Pixels
    labels: Int64Array
    class_count: int

    @property
    def image_count(self) -> int:
        return len(self.labels)

    def slice_rows(self, rows: slice) -> ImageDataset:
        return ImageDataset(self.pixels[rows], self.labels[rows], self.class_count)

    def take_first_rows(self, count: int | None) -> ImageDataset:
        return self.slice_rows(slice(count))

    def compute_equivalent_count(self, count: int, min_count: int = 32) -> int:
        """Return how many of these images have as many pixels as `count` images of 32 x 32.

        The result is at least `min_count`, but never above `count`.
        """
        _, height, width, _ = self.pixels.shape
        return min(max(count * 32 * 32 // (height * width), min_count), count)

    def take_subset(self, count: int) -> ImageDataset:
        """Return the first `count` images, or fewer if they are larger than 32 x 32."""
        return self.take_first_rows(self.compute_equivalent_count(count))


class BatchSampler:
    """Samples full batches of row indices from an endless sequence of shuffled epochs."""

    def __init__(self, labels: Int64Array, batch_size: int, balance: float, rng: Generator) -> None:
        weights = np.bincount(labels)[labels] ** -float(balance)
        self._sampling_weights = weights / weights.mean()
        self._batch_size, self._rng = batch_size, rng
        self.pending_rows: Int64Array = np.empty(0, np.int64)

    def sample_batch(self) -> Int64Array:
        size = len(self._sampling_weights)
        while len(self.pending_rows) < self._batch_size:
            repeats = (self._sampling_weights + self._rng.random(size)).astype(np.int64)
            epoch = self._rng.permutation(np.repeat(np.arange(size), repeats))
            self.pending_rows = np.append(self.pending_rows, epoch)
        rows, self.pending_rows = np.split(self.pending_rows, [self._batch_size])
        return rows
