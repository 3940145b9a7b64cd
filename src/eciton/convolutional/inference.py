"""Inference with a trained network, and classification metrics."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np
import torch
from pydantic import BaseModel

from eciton.convolutional.backends.optimization import build_optimized_module
from eciton.convolutional.devices import limit_torch_threads
from eciton.convolutional.examples import ImageDataset, Pixels
from eciton.convolutional.network import CellNetwork
from eciton.utils.arrays import BoolArray, Float32Array, Int64Array

# Values in the first layer's output, few enough to stay in a core's cache.
_ACTIVATIONS_PER_BATCH = 1 << 18
_GPU_BATCH_FACTOR = 32


class ClassificationScores(BaseModel, frozen=True):
    images: int
    accuracy: float
    balanced_accuracy: float  # mean of the per-class accuracies
    loss: float
    by_class: list[float | None]  # None for a class without images


class ImagePredictor:
    def __init__(self, network: CellNetwork, precision: torch.dtype = torch.float32) -> None:
        self._optimized_module = build_optimized_module(network, precision).eval()
        self._device, self._filter_count = network.dense.weight.device, network.spec.scale.filters
        self._precision_context: Callable[[], AbstractContextManager[None]] = nullcontext
        if self._device.type == "cuda" and precision == torch.float32:
            # cuDNN's default, TF32, has a 10-bit mantissa and would disagree with the exports.
            self._precision_context = partial(
                torch.backends.cudnn.flags, enabled=True, allow_tf32=False
            )

    def predict_log_probabilities(self, pixels: Pixels) -> Float32Array:
        """Return log probabilities with shape [images, classes]."""
        count, height, width, _ = pixels.shape
        is_gpu, thread_count = self._device.type == "cuda", torch.get_num_threads()
        activation_count = _ACTIVATIONS_PER_BATCH * (_GPU_BATCH_FACTOR if is_gpu else 1)
        max_batch_size = max(activation_count // (height * width * self._filter_count), 1)
        batch_size = 1 << max_batch_size.bit_length() - 1  # a power of two folds well
        batches = [pixels[start : start + batch_size] for start in range(0, count, batch_size)]
        if is_gpu or thread_count == 1 or len(batches) < thread_count:
            logits = [*map(self._compute_logits, batches)]
        else:  # one batch per core is faster than parallelising each small layer
            with limit_torch_threads(1), ThreadPoolExecutor(thread_count) as pool:
                logits = [*pool.map(self._compute_logits, batches)]
        return torch.cat(logits).log_softmax(1).cpu().numpy()

    @torch.no_grad()
    def _compute_logits(self, pixels: Pixels) -> torch.Tensor:
        inputs = torch.from_numpy(np.array(pixels)).to(self._device)
        with self._precision_context():
            logits: torch.Tensor = self._optimized_module(inputs)
        return logits

    def compute_correct_mask(self, dataset: ImageDataset) -> BoolArray:
        predictions = self.predict_log_probabilities(dataset.pixels).argmax(1)
        is_correct: BoolArray = predictions == dataset.labels
        return is_correct

    def compute_scores(self, dataset: ImageDataset) -> ClassificationScores:
        return self.evaluate_dataset(dataset)[0]

    def evaluate_dataset(self, dataset: ImageDataset) -> tuple[ClassificationScores, Int64Array]:
        """Return the scores, and the predicted class index of each image."""
        log_probs, labels = self.predict_log_probabilities(dataset.pixels), dataset.labels
        correct = np.bincount(labels, log_probs.argmax(1) == labels, dataset.class_count)
        counts = np.bincount(labels, minlength=dataset.class_count)
        scores = ClassificationScores(
            images=dataset.image_count,
            accuracy=correct.sum() / dataset.image_count,
            balanced_accuracy=(correct[counts > 0] / counts[counts > 0]).mean(),
            loss=-log_probs[np.arange(dataset.image_count), labels].mean(dtype=np.float64),
            by_class=[k / n if n else None for k, n in zip(correct, counts, strict=True)],
        )
        return scores, log_probs.argmax(1)


def is_significantly_worse(correct: BoolArray, reference: BoolArray) -> bool:
    """Compare two per-image correctness masks by McNemar's test, at two standard errors."""
    lost, gained = (int((reference & ~correct).sum()), int((correct & ~reference).sum()))
    return lost > gained and lost - gained >= 2 * math.sqrt(lost + gained)
