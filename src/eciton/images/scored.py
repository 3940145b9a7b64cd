"""Reads labelled images to evaluate a model on: unsplit, in its pixel format and classes."""

from typing import NamedTuple

from eciton.images.decoding import build_skipped_warnings, decode_splits
from eciton.images.pixels import PixelFormat, Pixels
from eciton.images.plan import select_readable_images
from eciton.images.sources import ImageSource, TrainingClasses, read_test_split
from eciton.images.splits import IndexArray, SplitRole


class EvaluationImages(NamedTuple):
    pixels: Pixels
    labels: IndexArray  # indices into the model's classes
    warnings: list[str]
    skipped_images: dict[str, str]


def read_evaluation_images(
    source: ImageSource, classes: TrainingClasses, pixel_format: PixelFormat
) -> EvaluationImages:
    warnings, skipped = list[str](), dict[str, str]()
    collection = read_test_split(source, classes, warnings)
    plan = {SplitRole.TEST: select_readable_images(collection, skipped)}
    pixels, decoded = decode_splits(plan, pixel_format, skipped)
    select_readable_images(collection, skipped)  # raises if no image could be decoded
    warnings += build_skipped_warnings(skipped)
    return EvaluationImages(pixels, decoded[SplitRole.TEST].labels, warnings, skipped)
