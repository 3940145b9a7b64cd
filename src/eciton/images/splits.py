"""Stratified splitting and ordering."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

type IndexArray = NDArray[np.int64]

HELD_OUT_FRACTION = 0.15
MAX_HELD_OUT_COUNT = 10_000


class SplitRole(IntEnum):
    """The integer values seed the row order of each split."""

    TRAINING = 0
    VALIDATION = 1
    TEST = 2

    def __str__(self) -> str:
        return self.name.lower()


def compute_stratified_order(labels: IndexArray, rng: np.random.Generator) -> IndexArray:
    """Return a random order with one row of each class first, then all classes in proportion."""
    shuffled = rng.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    sizes = np.bincount(labels)
    rank = np.empty(len(labels))
    rank[by_class] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    quantiles = np.where(rank == 0, 0, (rank + 0.5) / sizes[labels])
    return shuffled[np.argsort(quantiles[shuffled], kind="stable")]


def assign_stratified_splits(
    labels: IndexArray, first_rows: IndexArray, roles: list[SplitRole], rng: np.random.Generator
) -> IndexArray:
    """Return each image's `SplitRole`: training, or one of `roles`, which are filled in order.

    `first_rows` has the first row that holds the same image. Duplicates get the role of that row,
    and an image with conflicting labels is assigned to training.
    """
    sizes = np.bincount(labels)
    copy_counts = np.bincount(first_rows, minlength=len(labels))
    is_available = copy_counts > 0
    is_available[first_rows[labels != labels[first_rows]]] = False
    order = rng.permutation(np.flatnonzero(is_available))
    # Each class keeps one image for training: the most duplicated, which would dominate a small
    # held-out split.
    by_copy_count = order[np.argsort(-copy_counts[order], kind="stable")]
    first_per_class = np.unique(labels[by_copy_count], return_index=True)[1]
    is_available[by_copy_count[first_per_class]] = False

    assignments = np.full(len(labels), SplitRole.TRAINING, dtype=np.int64)
    for split_count, role in enumerate(roles, 1):
        quotas = _compute_class_quotas(np.where(sizes > split_count, sizes, 0), rng)
        order = order[is_available[order]]
        selected = order[_fill_quotas(quotas, labels[order], copy_counts[order])]
        assignments[selected], is_available[selected] = role, False
    return assignments[first_rows]


def _compute_class_quotas(sizes: IndexArray, rng: np.random.Generator) -> IndexArray:
    quotas = np.ceil(np.maximum(sizes * HELD_OUT_FRACTION - 0.5, sizes > 0)).astype(np.int64)
    slot_labels = np.repeat(np.arange(len(sizes)), quotas)
    order = compute_stratified_order(slot_labels, rng)
    return np.bincount(slot_labels[order[:MAX_HELD_OUT_COUNT]], minlength=len(sizes))


def _fill_quotas(quotas: IndexArray, labels: IndexArray, copy_counts: IndexArray) -> list[int]:
    """Return the indices of the images that fit `quotas`. A class's first may exceed its quota."""
    limits, counts, capacity, selected = quotas.tolist(), [0] * len(quotas), MAX_HELD_OUT_COUNT, []
    for index, (label, size) in enumerate(zip(labels.tolist(), copy_counts.tolist(), strict=True)):
        fits_quota = counts[label] + size <= limits[label] or counts[label] == 0 < limits[label]
        if size <= capacity and fits_quota:
            counts[label] += size
            capacity -= size
            selected.append(index)
    return selected
