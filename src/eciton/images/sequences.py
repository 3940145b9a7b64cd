"""A sequence of images: one array, or a list of paths, PIL images and arrays."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eciton.errors import InputError
from eciton.images.pixels import (
    MAX_PIXELS,
    ImageError,
    PixelFormat,
    PixelRangeError,
    Pixels,
    load_image,
    prepare_image,
    prepare_stack,
    suppress_pillow_warnings,
    to_channels_last,
)
from eciton.images.splits import IndexArray
from eciton.images.storage import allocate_array, iterate_chunk_slices
from eciton.utils.formatting import format_path

_MAX_THREAD_COUNT = 8  # each may hold a whole decoded photograph
_ROWS_PER_TASK = 16


@dataclass(frozen=True)
class ImageSequence:
    """`items` is a list, or one array of [images, rows, columns, channels]."""

    source_name: str
    items: NDArray[Any] | Sequence[Any]

    def __len__(self) -> int:
        return len(self.items)

    def format_image_name(self, row: int) -> str:
        item = self.items[row]
        return format_path(item) if is_path(item) else f"{self.source_name}[{row}]"

    def map_rows[T](
        self, function: Callable[[Any], T], rows: IndexArray
    ) -> Iterator[tuple[int, T | ImageError]]:
        """Apply `function` on a thread pool, and yield (row, result or error) in order."""

        def process_row(row: int) -> tuple[int, T | ImageError]:
            item = self.items[row]
            try:
                return row, function(item)
            except ImageError as error:
                # A new error, as the old one's traceback keeps the decoded image alive.
                return row, type(error)(str(error))

        def process_task(task: IndexArray) -> list[tuple[int, T | ImageError]]:
            return [process_row(row) for row in task.tolist()]

        # Decoding mutates a PIL image, and the same object may be in the list twice.
        has_pil_images = any(isinstance(self.items[row], Image.Image) for row in rows)
        thread_count = 1 if has_pil_images else min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)
        step = 4 * thread_count * _ROWS_PER_TASK
        with ThreadPoolExecutor(thread_count) as pool:
            for start in range(0, len(rows), step):
                with suppress_pillow_warnings():
                    tasks = np.array_split(rows[start:][:step], 4 * thread_count)
                    results = list(pool.map(process_task, tasks))
                yield from (result for task in results for result in task)

    def iterate_chunks(
        self, rows: IndexArray, min_values_per_image: int = 1
    ) -> Iterator[tuple[IndexArray, NDArray[Any]]]:
        """Yield (row indices, images) in chunks of bounded size. `items` must be an array."""
        stack = np.asarray(self.items)
        values_per_image = max(math.prod(stack.shape[1:]), min_values_per_image)
        for chunk in iterate_chunk_slices(len(rows), values_per_image):
            yield rows[chunk], stack[rows[chunk]]

    def decode_rows(
        self, rows: IndexArray, pixel_format: PixelFormat, *, clip: bool = False
    ) -> Iterator[tuple[int, Pixels | ImageError]]:
        """Yield chunks in order, as (first row, the chunk's pixels) or (row, its error).

        With `clip`, an array on another scale is clipped to the range of `pixel_format` instead of
        being rejected.
        """
        if not isinstance(self.items, np.ndarray):
            yield from self._decode_rows_individually(rows, pixel_format, clip)
            return
        for chunk_rows, stack in self.iterate_chunks(rows, math.prod(pixel_format[:3])):
            try:
                with suppress_pillow_warnings():
                    pixels = prepare_stack(stack, pixel_format)
            except ImageError:
                yield from self._decode_rows_individually(chunk_rows, pixel_format, clip)
            else:
                yield int(chunk_rows[0]), pixels

    def _decode_rows_individually(
        self, rows: IndexArray, pixel_format: PixelFormat, clip: bool
    ) -> Iterator[tuple[int, Pixels | ImageError]]:
        convert = _prepare_or_clip_image if clip else prepare_image
        for row, result in self.map_rows(lambda item: convert(item, pixel_format)[None], rows):
            # A file on another scale is skipped, but an array's scale likely applies to them all.
            if isinstance(result, PixelRangeError) and not is_path(self.items[row]):
                raise InputError(f"{self.format_image_name(row)} {result}.")
            yield row, result


def _prepare_or_clip_image(item: Any, pixel_format: PixelFormat) -> Pixels:
    try:
        return prepare_image(item, pixel_format)
    except PixelRangeError:
        if is_path(item):
            raise
        values = load_image(item, invert_white_is_zero=pixel_format.invert_white_is_zero)
        clipped = values.astype(np.float64).clip(pixel_format.low, pixel_format.high)
        return prepare_image(clipped, pixel_format._replace(unit_floats=False))


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def convert_to_array(value: Any, source_name: str) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{source_name} is not an array ({error}). Pass a NumPy array.") from None


def extract_column_items(array: NDArray[Any]) -> list[Any] | None:
    """Return the paths or images in a series or a single-column frame, and otherwise None."""
    is_column = array.ndim > 0 and array.shape[1:] in ((), (1,)) and array.dtype.kind in "OU"
    return list(array.ravel().tolist()) if is_column else None


def convert_to_image_sequence(images: Any, source_name: str) -> ImageSequence:
    """Convert one array, or any iterable of arrays, PIL images and paths."""
    if isinstance(images, Iterable) and not (is_path(images) or hasattr(images, "__array__")):
        items = list(images)
    else:
        array = convert_to_array(images, source_name)
        if (column := extract_column_items(array)) is None:
            return wrap_image_array(array, source_name)
        items = column
    items = [
        item
        if is_path(item) or isinstance(item, Image.Image)
        else convert_to_array(item, f"{source_name}[{index}]")
        for index, item in enumerate(items)
    ]
    layouts = {(item.shape, item.dtype) if isinstance(item, np.ndarray) else None for item in items}
    if len(layouts) == 1 and None not in layouts and items[0].ndim in (2, 3):
        # Arrays of equal shape and dtype are processed many times faster as one stack.
        stack = allocate_array((len(items), *items[0].shape), items[0].dtype)
        return wrap_image_array(np.stack(items, out=stack), source_name)
    return ImageSequence(source_name, items)


def wrap_image_array(array: NDArray[Any], source_name: str) -> ImageSequence:
    """Wrap a numeric array. Strings are not read as paths, so an archive cannot refer to files."""
    if array.ndim not in (3, 4):
        raise InputError(
            f"{source_name} has the shape {array.shape}. Reshape it to images x height x width, "
            "with channels last if it has any."
        )
    try:
        stack = to_channels_last(array)
    except ImageError as error:
        raise InputError(f"Each image in {source_name} {error}.") from None
    if math.prod(stack.shape[1:3]) > MAX_PIXELS:
        raise InputError(f"Images in {source_name} have over {MAX_PIXELS:,} pixels. Shrink them.")
    return ImageSequence(source_name, stack)
