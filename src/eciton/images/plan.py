"""Assigns images to splits before any image is decoded."""

from typing import NamedTuple

import numpy as np

from eciton.errors import InputError
from eciton.images.profiling import find_first_occurrences
from eciton.images.sources import ImageCollection
from eciton.images.splits import (
    IndexArray,
    SplitRole,
    assign_stratified_splits,
    compute_stratified_order,
)
from eciton.utils.formatting import format_class_labels, format_count, format_list


class ImageSubset(NamedTuple):
    """Selected rows of a collection, in output order."""

    collection: ImageCollection
    rows: IndexArray

    @property
    def labels(self) -> IndexArray:
        return self.collection.labels[self.rows]


def plan_splits(
    supplied: dict[SplitRole, ImageCollection],
    first_rows: IndexArray,
    skipped: dict[str, str],
    seed: int,
    warnings: list[str],
) -> dict[SplitRole, ImageSubset]:
    """Return each split's rows, and append to `warnings`.

    `first_rows` has, for each image of the training source, the first row with identical content.
    """
    plan = {role: select_readable_images(source, skipped) for role, source in supplied.items()}
    data = plan[SplitRole.TRAINING]
    _check_classes(data, skipped)
    if SplitRole.VALIDATION not in supplied:
        roles = [role for role in (SplitRole.VALIDATION, SplitRole.TEST) if role not in supplied]
        first_indices = find_first_occurrences(first_rows[data.rows].tolist())
        assignments = _assign_splits(data, first_indices, roles, seed, warnings)
        for role in (SplitRole.TRAINING, *roles):
            plan[role] = data._replace(rows=data.rows[assignments == role])
    for role in (SplitRole.TRAINING, SplitRole.VALIDATION):
        order = compute_stratified_order(plan[role].labels, np.random.default_rng([seed, role]))
        plan[role] = plan[role]._replace(rows=plan[role].rows[order])
    return dict(sorted(plan.items()))


def select_readable_images(collection: ImageCollection, skipped: dict[str, str]) -> ImageSubset:
    images, rows = collection.images, np.arange(len(collection.images))
    if skipped:
        rows = rows[[images.format_image_name(row) not in skipped for row in range(len(rows))]]
    if not len(rows):
        name = images.format_image_name(0)
        raise InputError(f"{images.source_name} has no readable images. {name} {skipped[name]}.")
    return ImageSubset(collection, rows)


def _check_classes(data: ImageSubset, skipped: dict[str, str]) -> None:
    images, classes = data.collection.images, data.collection.classes
    empty_classes = np.flatnonzero(np.bincount(data.labels, minlength=len(classes)) == 0)
    if len(empty_classes):
        skipped_rows = np.flatnonzero(np.isin(data.collection.labels, empty_classes))
        skipped_names = map(images.format_image_name, skipped_rows[:1])
        cause = "".join(f" ({name} {skipped[name]})" for name in skipped_names)
        raise InputError(
            f"{images.source_name} has an empty class: no readable images of "
            f"{format_list([repr(classes[index]) for index in empty_classes])}{cause}. "
            "Add images, or remove the class."
        )
    if len(classes) < 2:
        raise InputError(
            f"{images.source_name} has only one class, {classes[0]!r}. "
            "Pass images of at least two classes, such as one directory per class."
        )


def _assign_splits(
    data: ImageSubset,
    first_rows: IndexArray,
    roles: list[SplitRole],
    seed: int,
    warnings: list[str],
) -> IndexArray:
    rng, labels, all_rows = np.random.default_rng(seed), data.labels, np.arange(len(first_rows))
    assignments = assign_stratified_splits(labels, first_rows, roles, rng)
    duplicates = format_count(int(np.sum(first_rows != all_rows)), "exact duplicate")
    if SplitRole.VALIDATION not in assignments:
        assignments = assign_stratified_splits(labels, all_rows, roles, rng)
        warnings.append(
            f"With {duplicates}, too few distinct images remain to hold any out. Held-out images "
            "repeat training images, so their scores are too high."
        )
    elif (first_rows != all_rows).any():
        warnings.append(f"Found {duplicates}; each is in the same split as its original.")
    if SplitRole.VALIDATION not in assignments:
        raise InputError(
            f"{data.collection.images.source_name} has one image of each class, which leaves none "
            "for validation. Add images, or pass --validation."
        )
    if conflicts := np.flatnonzero(labels != labels[first_rows]).tolist():
        names = [data.collection.images.format_image_name(data.rows[row]) for row in conflicts]
        warnings.append(f"The same image is also in another class: {format_list(names, 3)}.")
    if len(missing := np.setdiff1d(labels, labels[assignments == SplitRole.VALIDATION])):
        class_list = format_class_labels([data.collection.classes[index] for index in missing])
        warnings.append(f"There are too few distinct images to validate {class_list}.")
    return assignments
