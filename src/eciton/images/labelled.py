"""Labelled images at working size, split into training, validation and test."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, combinations, pairwise

import numpy as np

from eciton.errors import InputError
from eciton.images.decoding import build_skipped_warnings, decode_splits, record_skipped_image
from eciton.images.labels import Label
from eciton.images.pixels import PixelFormat, Pixels, prepare_stack
from eciton.images.plan import ImageSubset, plan_splits, select_readable_images
from eciton.images.profiling import hash_images, infer_pixel_format, profile_images
from eciton.images.ranges import build_range_warnings
from eciton.images.sources import ImageCollection, ImageSource, read_sources
from eciton.images.splits import IndexArray, SplitRole
from eciton.images.storage import allocate_array, iterate_chunk_slices
from eciton.utils.formatting import format_class_labels, format_count

__all__ = ["ImageSource", "LabelledImages", "read_labelled_images"]

MAX_SIDE_LENGTH = 4096


@dataclass(frozen=True, eq=False)
class LabelledImages:
    """Rows in the order training, validation, test.

    Any prefix of the training rows or of the validation rows is approximately stratified.

    Attributes:
        pixels: [images, height, width, channels] In memory, or mapped from a temporary file.
        labels: [images] Indices into `classes`.
        has_supplied_validation: Whether the user supplied the validation images.
        has_numbered_classes: Whether the source listed the classes, so that label 0 is the first.
        source_fingerprint: SHA-256 of the source's images and labels, for any split and size.
        warnings: Messages that describe what was done to the data.
        skipped_images: Maps each unreadable image's name to a reason that completes the sentence.
    """

    pixels: Pixels
    labels: IndexArray
    training_rows: slice
    validation_rows: slice
    test_rows: slice
    has_supplied_validation: bool
    classes: tuple[Label, ...]
    has_numbered_classes: bool
    source_fingerprint: str
    pixel_format: PixelFormat
    warnings: list[str]
    skipped_images: dict[str, str]

    def compute_fingerprint(self) -> str:
        """SHA-256 of the training and validation pixels and labels."""
        end = self.validation_rows.stop
        return self._hash_rows(slice(end), (self.training_rows.stop, end, self.pixels.shape[1:]))

    def compute_test_fingerprint(self) -> str:
        return self._hash_rows(self.test_rows, ())

    def _hash_rows(self, rows: slice, layout: object) -> str:
        digest = hashlib.sha256(repr(layout).encode())
        digest.update(np.ascontiguousarray(self.pixels[rows]).reshape(-1).data)
        digest.update(self.labels[rows].astype("<i8").data)
        return digest.hexdigest()


def read_labelled_images(
    data: ImageSource,
    validation: ImageSource | None = None,
    test: ImageSource | None = None,
    *,
    size: tuple[int, int] | None = None,
    grey: bool = False,
    seed: int = 0,
    fixed_format: PixelFormat | None = None,
    ignored: Iterable[object] = (),
) -> LabelledImages:
    """Read and split images from directories, `.npz` files or (images, labels) pairs.

    Args:
        data: The training source. It may contain validation and test splits.
        validation: The validation source. Default: split from `data`.
        test: The test source. Default: from `data`.
        size: The working (height, width) in pixels. Default: inferred from the training images.
        grey: Whether to convert to one channel.
        seed: Seeds the splits and the row order.
        fixed_format: A pixel format to use instead of inferring one. Overrides `size` and `grey`.
        ignored: Directories that are not classes. Values other than paths have no effect.

    Raises:
        InputError: If a source is missing or unusable.
    """
    if size is not None and not (len(size) == 2 and 1 <= min(size) <= max(size) <= MAX_SIDE_LENGTH):
        raise InputError(f"--size is {size}. Pass a height and width from 1 to {MAX_SIDE_LENGTH}.")
    warnings: list[str] = []
    held_out = {SplitRole.VALIDATION: validation, SplitRole.TEST: test}
    sources = {role: source for role, source in held_out.items() if source is not None}
    supplied = read_sources(data, sources, warnings, ignored)
    collection = supplied[SplitRole.TRAINING]
    images, skipped = collection.images, dict[str, str]()
    profile = profile_images(images)
    for row, error in profile.errors_by_row.items():
        record_skipped_image(images, row, error, skipped)

    while True:  # repeats only if a corrupt image invalidates the stratified plan
        plan_warnings: list[str] = []
        plan = plan_splits(supplied, profile.first_occurrence_rows, skipped, seed, plan_warnings)
        planned_rows = plan[SplitRole.TRAINING].rows
        pixel_format = fixed_format or infer_pixel_format(profile, planned_rows, size, grey)
        pixels, decoded = decode_splits(plan, pixel_format, skipped)
        if all(
            _has_all_classes_in_prefix(plan[role], decoded[role])
            for role in plan
            if role is not SplitRole.TEST
        ):
            break
    if SplitRole.TEST in supplied:
        select_readable_images(supplied[SplitRole.TEST], skipped)

    counts = [len(decoded[role].rows) if role in decoded else 0 for role in SplitRole]
    training_rows, validation_rows, test_rows = (
        slice(*ends) for ends in pairwise([0, *accumulate(counts)])
    )
    if fixed_format is None and pixel_format.channels == 3 and _is_grayscale(pixels[training_rows]):
        pixels, pixel_format = _convert_to_grayscale(pixels), pixel_format._replace(channels=1)

    training_shapes = profile.shapes[decoded[SplitRole.TRAINING].rows]
    warnings += plan_warnings + _build_resize_warnings(pixel_format, training_shapes)
    warnings += build_range_warnings(images, profile.extrema, pixel_format)
    split_rows = dict(zip(SplitRole, (training_rows, validation_rows, test_rows), strict=True))
    warnings += _build_leakage_warnings(pixels, split_rows, set(supplied) - {SplitRole.TRAINING})
    if SplitRole.TEST in decoded:
        warnings += _build_untested_class_warnings(decoded[SplitRole.TEST])
    warnings += build_skipped_warnings(skipped)
    return LabelledImages(
        pixels=pixels,
        labels=np.concatenate([subset.labels for subset in decoded.values()]),
        training_rows=training_rows,
        validation_rows=validation_rows,
        test_rows=test_rows,
        has_supplied_validation=SplitRole.VALIDATION in supplied,
        classes=collection.classes,
        has_numbered_classes=collection.has_numbered_classes,
        source_fingerprint=_compute_source_fingerprint(collection, profile.digest),
        pixel_format=pixel_format,
        warnings=warnings,
        skipped_images=skipped,
    )


def _compute_source_fingerprint(source: ImageCollection, images_digest: bytes) -> str:
    return hashlib.sha256(images_digest + source.labels.astype("<i8").tobytes()).hexdigest()


def _has_all_classes_in_prefix(plan: ImageSubset, decoded: ImageSubset) -> bool:
    class_count = len(np.unique(plan.labels))
    return len(np.unique(decoded.labels[:class_count])) == class_count


def _is_grayscale(pixels: Pixels) -> bool:
    chunks = iterate_chunk_slices(len(pixels), pixels[0].size)
    return all((pixels[chunk] == pixels[chunk, :, :, :1]).all() for chunk in chunks)


def _convert_to_grayscale(pixels: Pixels) -> Pixels:
    count, height, width, _ = pixels.shape
    grayscale = allocate_array((count, height, width, 1))
    for chunk in iterate_chunk_slices(count, pixels[0].size):
        grayscale[chunk] = prepare_stack(pixels[chunk], PixelFormat(height, width, 1))
    return grayscale


def _build_resize_warnings(pixel_format: PixelFormat, shapes: IndexArray) -> list[str]:
    height, width = pixel_format[:2]
    if not (resized_count := int((shapes != (height, width)).any(axis=1).sum())):
        return []
    return [
        f"Resized {format_count(resized_count, 'training image')} to {width} x {height} pixels "
        "(width x height). Pass --size for another size."
    ]


def _build_leakage_warnings(
    pixels: Pixels, split_rows: dict[SplitRole, slice], supplied_roles: set[SplitRole]
) -> list[str]:
    """Warn about images in a user-supplied split that also occur in an earlier split."""
    if not supplied_roles:
        return []
    warnings, digests = [], {role: hash_images(pixels[rows]) for role, rows in split_rows.items()}
    for earlier, later in combinations(SplitRole, 2):
        seen = set(digests[earlier])
        if later in supplied_roles and (count := sum(digest in seen for digest in digests[later])):
            warnings.append(
                f"The {earlier} images include {format_count(count, f'{later} image')}, "
                f"which biases the {later} score optimistically."
            )
    return warnings


def _build_untested_class_warnings(test: ImageSubset) -> list[str]:
    tested = set(test.labels.tolist())
    untested = [label for index, label in enumerate(test.collection.classes) if index not in tested]
    return [f"The test split has no images of {format_class_labels(untested)}."] if untested else []
