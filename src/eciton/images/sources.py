"""Reads a directory, an `.npz` file or an (images, labels) pair as undecoded, labelled images."""

import os
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eciton.errors import InputError
from eciton.images import directories
from eciton.images.annotations import reject_annotated_layout
from eciton.images.archives import NpzArchive
from eciton.images.labels import Label, normalize_class_key, read_labels
from eciton.images.sequences import ImageSequence, convert_to_image_sequence, wrap_image_array
from eciton.images.splits import IndexArray, SplitRole
from eciton.utils.formatting import format_count, format_list, format_path

type ImageSource = str | os.PathLike[str] | tuple[Any, Any]


@dataclass(frozen=True)
class ImageCollection:
    """Undecoded images. `labels` has each image's index into `classes`."""

    images: ImageSequence
    labels: IndexArray
    classes: tuple[Label, ...]
    # Whether the source listed the classes, so that label 0 is the first.
    has_numbered_classes: bool = False


class TrainingClasses(NamedTuple):
    """The training classes, to which the classes of held-out images are matched."""

    classes: tuple[Label, ...]
    has_numbered_classes: bool

    @property
    def index_by_key(self) -> dict[str, int]:
        return {normalize_class_key(label): index for index, label in enumerate(self.classes)}


def require_existing_path(path: str | os.PathLike[str]) -> Path:
    if not os.path.exists(path):  # noqa: PTH110 (Path treats "" as the current directory)
        raise InputError(f"{format_path(path)} does not exist. Check the path.")
    return Path(path)


def read_sources(
    data: ImageSource,
    overrides: dict[SplitRole, ImageSource],
    warnings: list[str],
    ignored: Iterable[object] = (),
) -> dict[SplitRole, ImageCollection]:
    """Return the splits that the user supplied, all labelled with the training classes.

    A directory in `overrides` or `ignored` is never a class, even inside another source.
    Messages for the user are appended to `warnings`.
    """
    paths = (
        path for path in (*overrides.values(), *ignored) if isinstance(path, str | os.PathLike)
    )
    excluded = {os.path.realpath(path) for path in paths}
    main = _open_source(data, SplitRole.TRAINING, (), warnings, excluded)
    if SplitRole.TRAINING not in main.splits:
        raise InputError(f"{main.source_name} has no training images. Add 'images' and 'labels'.")
    training = main.read_split(SplitRole.TRAINING, ())
    training_classes = TrainingClasses(training.classes, training.has_numbered_classes)
    collections, keys = {SplitRole.TRAINING: training}, training_classes.index_by_key
    for role in (SplitRole.VALIDATION, SplitRole.TEST):
        if role in overrides:
            if role in main.splits:
                warnings.append(f"The supplied {role} images replace those in {main.source_name}.")
            source = _open_source(overrides[role], role, keys, warnings, excluded)
            held_out = _read_requested_split(source, role, keys)
        elif role not in main.splits:
            continue
        elif main.has_labels(role, keys):
            held_out = main.read_split(role, keys)
        else:
            warnings.append(
                f"The {role} split of {main.source_name} has no labels, so it is ignored."
            )
            continue
        collections[role] = _map_to_training_classes(held_out, training_classes)
    return collections


def read_test_split(
    source: ImageSource, classes: TrainingClasses, warnings: list[str]
) -> ImageCollection:
    """Return all the images of `source`, or its test split if it has splits."""
    opened = _open_source(source, SplitRole.TEST, classes.index_by_key, warnings, ())
    if len(opened.splits) > 1:
        warnings.append(f"Only the test split of {opened.source_name} is scored.")
    collection = _read_requested_split(opened, SplitRole.TEST, classes.index_by_key)
    return _map_to_training_classes(collection, classes)


def _read_requested_split(
    source: _InMemorySource | _NpzSource | _DirectorySource, role: SplitRole, keys: Container[str]
) -> ImageCollection:
    if role not in source.splits and len(source.splits) > 1:
        raise InputError(f"{source.source_name} has no {role} split. Pass only the split to use.")
    return source.read_split(role if role in source.splits else min(source.splits), keys)


def _map_to_training_classes(
    held_out: ImageCollection, training: TrainingClasses
) -> ImageCollection:
    keys = training.index_by_key
    indices = np.array(
        [keys.get(normalize_class_key(label), -1) for label in held_out.classes], np.int64
    )
    are_indices = set(held_out.classes) <= set(range(len(training.classes)))
    if (
        training.has_numbered_classes
        and not held_out.has_numbered_classes
        and are_indices
        and (indices < 0).any()
    ):
        indices = np.array(held_out.classes, np.int64)
    labels = indices[held_out.labels]
    if unknown := [repr(held_out.classes[i]) for i in np.unique(held_out.labels[labels < 0])]:
        raise InputError(
            f"{held_out.images.source_name} has {format_list(unknown)}, but the training classes "
            f"are {format_list([repr(label) for label in training.classes], 10)}. "
            "Rename or remove those images' classes, or add training images of them."
        )
    return ImageCollection(held_out.images, labels, training.classes)


def _build_collection(images: ImageSequence, labels: Any, names: Any = None) -> ImageCollection:
    source_name = images.source_name
    if not len(images):
        raise InputError(f"{source_name} has no images. Add some, or remove this source.")
    classes, indices = read_labels(labels, source_name, names)
    if len(images) != len(indices):
        raise InputError(
            f"{source_name} has {format_count(len(images))} but "
            f"{format_count(len(indices), 'label')}. Pass one label for each image."
        )
    return ImageCollection(images, indices, classes, has_numbered_classes=names is not None)


class _InMemorySource:
    def __init__(self, pair: Any, role: SplitRole) -> None:
        self.source_name = "images" if role is SplitRole.TRAINING else f"{role} images"
        self.splits = {SplitRole.TRAINING: pair}

    def has_labels(self, role: SplitRole, classes: Container[str]) -> bool:
        return True

    def read_split(self, role: SplitRole, classes: Container[str]) -> ImageCollection:
        images, labels = self.splits[role]
        return _build_collection(convert_to_image_sequence(images, self.source_name), labels)


class _NpzSource:
    def __init__(self, path: Path) -> None:
        self._archive = NpzArchive(path)
        self.source_name, self.splits = self._archive.source_name, self._archive.find_split_keys()

    def has_labels(self, role: SplitRole, classes: Container[str]) -> bool:
        return self.splits[role][1] in self._archive

    def read_split(self, role: SplitRole, classes: Container[str]) -> ImageCollection:
        archive, (image_key, label_key) = self._archive, self.splits[role]
        class_names = archive.read_array("classes") if "classes" in archive else None
        array = archive.read_array(image_key)
        images = wrap_image_array(array, archive.format_array_name(image_key))
        return _build_collection(images, archive.read_array(label_key), class_names)


class _DirectorySource:
    def __init__(
        self, path: str, classes: Container[str], warnings: list[str], excluded: Container[str]
    ) -> None:
        self.source_name, self._warnings = format_path(path), warnings
        self._excluded_directories = excluded
        self.splits, others = directories.find_split_directories(path, classes, excluded)
        if others:
            names = format_list([format_path(other) for other in others])
            warnings.append(f"Directories beside the training directory are ignored: {names}.")

    def has_labels(self, role: SplitRole, classes: Container[str]) -> bool:
        """Unlabelled images are at the top level, or in one subdirectory such as "unknown"."""
        directory = directories.skip_wrapper_directories(self.splits[role], classes)
        children = directories.list_directory(directory)[1]
        non_empty = [path for path in children if any(directories.iterate_image_paths(path))]
        return len(non_empty) > 1 or any(
            directories.get_directory_class(path) in classes for path in non_empty
        )

    def read_split(self, role: SplitRole, classes: Container[str]) -> ImageCollection:
        excluded = self._excluded_directories
        directory = directories.skip_wrapper_directories(self.splits[role], classes, excluded)
        top_level_files, children = directories.list_directory(directory, excluded)
        reject_annotated_layout(children, excluded)
        names = sorted({directories.get_directory_class(path) for path in children})
        index_by_name = {name: index for index, name in enumerate(names)}
        files: list[str] = []
        labels: list[int] = []
        for path in children:
            files += directories.iterate_image_paths(path, excluded)
            label = index_by_name[directories.get_directory_class(path)]
            labels += [label] * (len(files) - len(labels))
        if not files:
            location = " in class directories" if top_level_files else ""
            raise InputError(
                f"{format_path(directory)} has no images{location}. "
                "Put each class's images in a directory named after it, such as cats/1.png."
            )
        if top_level_files:
            self._warnings.append(
                f"Ignored {format_count(len(top_level_files))} outside the class directories: "
                f"{format_list([format_path(path) for path in top_level_files], 3)}."
            )
        images = ImageSequence(format_path(directory), files)
        return ImageCollection(images, np.array(labels, np.int64), tuple(names))


def _open_source(
    source: ImageSource,
    role: SplitRole,
    classes: Container[str],
    warnings: list[str],
    excluded: Container[str],
) -> _InMemorySource | _NpzSource | _DirectorySource:
    if isinstance(source, str | os.PathLike):
        path = require_existing_path(source)
        if path.is_dir():
            return _DirectorySource(os.fspath(source), classes, warnings, excluded)
        return _NpzSource(path)
    if isinstance(source, tuple | list) and len(source) == 2:
        return _InMemorySource(source, role)
    raise InputError(
        f"Cannot read a {type(source).__name__} as {role} data. "
        "Pass a directory, an .npz file or a pair (images, labels)."
    )
