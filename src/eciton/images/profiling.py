"""Profiles images from their headers and value ranges, and infers the pixel format."""

import hashlib
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from eciton.images import pixels
from eciton.images.pixels import ImageError, PixelFormat
from eciton.images.ranges import PixelExtrema, fit_value_range, measure_extrema
from eciton.images.sequences import ImageSequence
from eciton.images.splits import IndexArray

MAX_WORKING_PIXELS = 1024
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # EXIF orientations


class ImageHeader(NamedTuple):
    """`is_eight_bit` is true only for files and PIL images whose white level is known to be 255."""

    height: int
    width: int
    is_grayscale: bool
    is_eight_bit: bool
    digest: bytes


class ImageProfile(NamedTuple):
    """All image headers as arrays. `first_occurrence_rows` has each image's first duplicate row."""

    shapes: IndexArray
    is_grayscale: NDArray[np.bool_]
    is_eight_bit: NDArray[np.bool_]
    first_occurrence_rows: IndexArray
    extrema: PixelExtrema
    digest: bytes  # of all the images, in order
    errors_by_row: dict[int, ImageError]


def profile_images(images: ImageSequence) -> ImageProfile:
    rows, errors = np.arange(len(images)), {}
    if isinstance(stack := images.items, np.ndarray):
        headers = np.tile([*stack.shape[1:3], stack.shape[3] < 3, False], (len(rows), 1))
        digests = [
            digest for _, chunk in images.iterate_chunks(rows) for digest in hash_images(chunk)
        ]
    else:
        headers, digests = np.zeros((len(rows), 4), np.int64), [b""] * len(rows)
        for row, header in images.map_rows(_read_header, rows):
            if isinstance(header, ImageError):
                errors[row] = header
            else:
                headers[row], digests[row] = header[:4], header.digest
    extrema = measure_extrema(images, np.setdiff1d(rows[headers[:, 3] == 0], list(errors)))
    digest = hashlib.sha256(b"".join(digests)).digest()
    shapes, is_grayscale, is_eight_bit = headers[:, :2], headers[:, 2] > 0, headers[:, 3] > 0
    first_rows = find_first_occurrences(digests)
    return ImageProfile(shapes, is_grayscale, is_eight_bit, first_rows, extrema, digest, errors)


def hash_images(stack: NDArray[Any]) -> list[bytes]:
    return [hashlib.sha256(image).digest() for image in np.ascontiguousarray(stack)]


def find_first_occurrences(keys: Iterable[object]) -> IndexArray:
    """Return, for each key, the index of its first occurrence."""
    first_indices: dict[object, int] = {}
    return np.array([first_indices.setdefault(key, row) for row, key in enumerate(keys)], np.int64)


def infer_pixel_format(
    profile: ImageProfile, rows: IndexArray, size: tuple[int, int] | None, grey: bool
) -> PixelFormat:
    """Return the pixel format for the training images in `rows`."""
    height, width = size or _compute_working_size(profile.shapes[rows])
    channels = 1 if grey or profile.is_grayscale[rows].all() else 3
    extrema = profile.extrema.select_rows(rows)
    has_eight_bit = bool(profile.is_eight_bit[rows].any())
    return fit_value_range(PixelFormat(height, width, channels), extrema, has_eight_bit)


def _compute_working_size(shapes: IndexArray) -> tuple[int, int]:
    height, width = np.quantile(shapes, 0.5, axis=0, method="lower").tolist()
    scale = min(1, math.sqrt(MAX_WORKING_PIXELS / (height * width)))
    short_side = max(1, round(min(height, width) * scale))
    long_side = min(round(max(height, width) * scale), MAX_WORKING_PIXELS // short_side)
    return (short_side, long_side) if height <= width else (long_side, short_side)


def _read_header(item: Any) -> ImageHeader:
    if isinstance(item, np.ndarray | Image.Image):
        array = pixels.load_image(item)
        is_eight_bit = isinstance(item, Image.Image) and not pixels.has_high_bit_depth(item)
        digest = hash_images(array[None])[0] + str(array.shape).encode()
        return ImageHeader(array.shape[0], array.shape[1], array.shape[2] < 3, is_eight_bit, digest)
    with pixels.open_image(item) as image, Path(item).open("rb") as file:
        width, height = image.size
        if _has_transposed_orientation(image):
            width, height = height, width
        digest = hashlib.file_digest(file, "sha256").digest()
        return ImageHeader(
            height, width, pixels.is_grayscale(image), not pixels.has_high_bit_depth(image), digest
        )


def _has_transposed_orientation(image: Image.Image) -> bool:
    # Pillow reports a TIFF's size upright, and decodes a whole PNG to look for late EXIF data.
    if image.format == "TIFF" or (image.format == "PNG" and "exif" not in image.info):
        return False
    try:
        return image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSED_ORIENTATIONS
    except Exception:  # corrupt EXIF data, which decoding ignores too
        return False
