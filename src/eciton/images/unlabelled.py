"""Reads images for prediction, in batches and in input order."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eciton.errors import InputError
from eciton.images.archives import NpzArchive
from eciton.images.directories import iterate_image_paths
from eciton.images.pixels import ImageError, PixelFormat, Pixels, is_one_image
from eciton.images.sequences import (
    ImageSequence,
    convert_to_array,
    extract_column_items,
    is_path,
    wrap_image_array,
)
from eciton.images.sources import require_existing_path
from eciton.utils.formatting import format_path

__all__ = ["ImageBatch", "read_batches"]

_IN_MEMORY_SOURCE_NAME = "images"


@dataclass(frozen=True, eq=False)
class ImageBatch:
    """Consecutive images. An unreadable image keeps its row, filled with zeros.

    Attributes:
        names: [images] A path, `file.npz[3]`, or the index in the whole input.
        pixels: [images, height, width, channels]
        errors_by_row: Maps a row of this batch to a reason that completes a sentence after its
            name.
    """

    names: list[str]
    pixels: Pixels
    errors_by_row: dict[int, str]


def read_batches(
    sources: Any, pixel_format: PixelFormat, batch_size: int = 512
) -> Iterator[ImageBatch]:
    """Read `sources`: an image file, directory, `.npz` file, array or PIL image, or a list of them.

    Each batch has at most `batch_size` images, in `pixel_format`. A missing path raises
    `InputError` before any image is read.
    """
    sources = _list_sources(sources)
    items = [item for source in sources for item in _expand_source(source, pixel_format)]
    if not items:
        raise InputError("There are no images. Pass files, directories, .npz files or arrays.")
    return _iterate_batches(items, pixel_format, batch_size)


def _list_sources(sources: Any) -> list[Any]:
    if isinstance(sources, list | tuple | Iterator):
        return list(sources)
    if is_path(sources) or isinstance(sources, Image.Image):
        return [sources]
    array = convert_to_array(sources, _IN_MEMORY_SOURCE_NAME)
    return [array] if (column := extract_column_items(array)) is None else column


def _expand_source(source: Any, pixel_format: PixelFormat) -> list[Any]:
    """Return single images, stacks as `ImageSequence`, and archives, which are read lazily."""
    if isinstance(source, Image.Image):
        return [source]
    if not is_path(source):
        array = convert_to_array(source, _IN_MEMORY_SOURCE_NAME)
        if _is_one_image(array, pixel_format):
            return [array]
        return [wrap_image_array(array, _IN_MEMORY_SOURCE_NAME)] if array.size else []
    path = require_existing_path(source)
    if not path.is_dir():
        return [NpzArchive(path) if path.suffix.lower() == ".npz" else source]
    if files := list(iterate_image_paths(os.fspath(source))):
        return files
    raise InputError(f"{format_path(source)} has no images. Add PNG or JPEG files to it.")


def _is_one_image(array: NDArray[Any], pixel_format: PixelFormat) -> bool:
    if (
        array.ndim == 2
        and array.shape[1]
        == pixel_format.height * pixel_format.width * pixel_format.channels
        > pixel_format.width
    ):
        raise InputError(
            f"{_IN_MEMORY_SOURCE_NAME} has the shape {array.shape}, as if each row were an image. "
            f"Reshape it to {(len(array), *pixel_format[:3])}."
        )
    return is_one_image(array, pixel_format)


def _group_into_sequences(items: list[Any], pixel_format: PixelFormat) -> Iterator[ImageSequence]:
    for is_stack, run in groupby(items, lambda item: isinstance(item, ImageSequence | NpzArchive)):
        if not is_stack:
            yield ImageSequence(_IN_MEMORY_SOURCE_NAME, list(run))
            continue
        for item in run:
            is_archive = isinstance(item, NpzArchive)
            yield from _read_archive_images(item, pixel_format) if is_archive else [item]


def _read_archive_images(archive: NpzArchive, pixel_format: PixelFormat) -> Iterator[ImageSequence]:
    for key, _ in archive.find_split_keys().values():
        array = archive.read_array(key)
        if not array.size:
            raise InputError(f"{archive.source_name} has no images in {key!r}. Save some there.")
        stack = array[None] if _is_one_image(array, pixel_format) else array
        yield wrap_image_array(stack, archive.format_array_name(key))


def _iterate_batches(
    items: list[Any], pixel_format: PixelFormat, batch_size: int
) -> Iterator[ImageBatch]:
    offset = 0
    for images in _group_into_sequences(items, pixel_format):
        for start in range(0, len(images), batch_size):
            rows = np.arange(start, min(start + batch_size, len(images)))
            pixels, errors = np.zeros((len(rows), *pixel_format[:3]), np.uint8), {}
            for row, result in images.decode_rows(rows, pixel_format):
                if isinstance(result, ImageError):
                    errors[row - start] = str(result)
                else:
                    pixels[row - start :][: len(result)] = result
            names = [_format_image_name(images, row, offset) for row in rows.tolist()]
            yield ImageBatch(names, pixels, errors)
        offset += len(images)


def _format_image_name(images: ImageSequence, row: int, offset: int) -> str:
    is_unnamed = images.source_name == _IN_MEMORY_SOURCE_NAME and not is_path(images.items[row])
    return str(offset + row) if is_unnamed else images.format_image_name(row)
