"""Recognises detection and segmentation data sets, whose directories are not classes."""

import re
from collections.abc import Container, Sequence
from itertools import accumulate, product
from pathlib import Path

import numpy as np

from eciton.errors import InputError
from eciton.images import directories, pixels
from eciton.utils.formatting import format_path

_IMAGE_NAME_PATTERN = re.compile(r"(?i)image|img|photo|picture|frame")
_ANNOTATION_NAME_PATTERN = re.compile(
    r"(?i:label|annot|mask|segment|ground.?truth)|(?<![A-Za-z])(?i:anns?|gts?|segs?)(?![a-z])"
)
_MASK_SAMPLE_COUNT = 5  # files that are decoded
_MASK_SAMPLE_SIDE = 128  # a larger file is subsampled to about this many rows and columns
# In a mask, this many colours cover this fraction of the pixels. The rest can be JPEG artefacts.
_MASK_COLOUR_COUNT, _MASK_COVERAGE = 16, 0.8


def reject_annotated_layout(class_directories: Sequence[str], excluded: Container[str]) -> None:
    """Raises `InputError` if `class_directories`, or the subdirectories of one of them, include
    a directory of images and a directory of their annotations.

    `excluded` has the real paths of directories to ignore.
    """
    _reject_annotated_pair(class_directories, excluded)
    for directory in class_directories:
        _reject_annotated_pair(directories.list_directory(directory, excluded)[1], excluded)


def _reject_annotated_pair(siblings: Sequence[str], excluded: Container[str]) -> None:
    annotation_directories = [
        path for path in siblings if _ANNOTATION_NAME_PATTERN.search(Path(path).name)
    ]
    image_directories = [
        path
        for path in siblings
        if path not in annotation_directories and _is_image_directory_name(Path(path).name)
    ]
    for images, annotations in product(image_directories, annotation_directories):
        image_files = list(directories.iterate_image_paths(images, excluded))
        mask_files = list(directories.iterate_image_paths(annotations, excluded))
        if image_files and (not mask_files or _are_masks_of(mask_files, image_files)):
            annotation_name = format_path(Path(annotations).name)
            raise InputError(
                f"{format_path(Path(images).parent)} looks like a detection or segmentation "
                f"data set: {annotation_name}/ holds annotations for "
                f"{format_path(Path(images).name)}/. Classification needs one class per image. "
                "Put the images, or crops of their objects, in one directory for each class, "
                f"such as cats/1.png. If {annotation_name} is a class, rename it."
            )


def _is_image_directory_name(name: str) -> bool:
    return any(
        pattern.search(name)
        for pattern in (_IMAGE_NAME_PATTERN, *directories.SPLIT_NAME_PATTERNS.values())
    )


def _are_masks_of(mask_files: Sequence[str], image_files: Sequence[str]) -> bool:
    """Whether most of `mask_files` are named after one of `image_files`, and have few colours."""
    image_keys = {"".join(_split_stem(path)) for path in image_files}
    paired = [path for path in mask_files if image_keys.intersection(accumulate(_split_stem(path)))]
    if 2 * len(paired) <= len(mask_files):
        return False
    sample = paired[:: max(len(paired) // _MASK_SAMPLE_COUNT, 1)][:_MASK_SAMPLE_COUNT]
    return 2 * sum(map(_has_few_colours, sample)) > len(sample)


def _split_stem(path: str) -> list[str]:
    """The tokens of a file's stem, without role names: img_07, 07_mask and mask07 give "07/"."""
    tokens = []
    for token in re.split(r"[\W_]+", Path(path).stem):
        if _is_image_directory_name(token) or _ANNOTATION_NAME_PATTERN.search(token):
            token = re.sub(r".*\D", "", token)
        if token:
            tokens.append(f"{token}/")
    return tokens


def _has_few_colours(path: str) -> bool:
    try:
        values = pixels.load_image(path)
    except pixels.ImageError:
        return False
    row_step, column_step = (max(side // _MASK_SAMPLE_SIDE, 1) for side in values.shape[:2])
    colours = values[::row_step, ::column_step].reshape(-1, values.shape[2])
    counts = np.sort(np.unique(colours, axis=0, return_counts=True)[1])
    return bool(counts[-_MASK_COLOUR_COUNT:].sum() >= _MASK_COVERAGE * len(colours))
