"""Convert image predictions to the data frame library and index of the input."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from narwhals.dependencies import get_pandas, is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray

from eciton.api.frames import convert_to_source_frame_type


def convert_labels_to_input_type(images: Any, labels: NDArray[Any]) -> Any:
    """Return `labels` as a series if `images` is a series or a frame, otherwise unchanged."""
    if isinstance(images, pl.Series | pl.DataFrame):
        return pl.Series("label", labels.tolist())
    if is_pandas_series(images) or is_pandas_dataframe(images):
        return get_pandas().Series(labels, _get_pandas_index(images, len(labels)), name="label")
    return labels


def convert_table_to_input_type(images: Any, table: pl.DataFrame, readable: Sequence[bool]) -> Any:
    """Convert `table`, which has one row per image that is `readable`, with the input's index."""
    frame = convert_to_source_frame_type(images, table)
    index = _get_pandas_index(images, len(readable)) if is_pandas_dataframe(frame) else None
    return frame if index is None else frame.set_axis(index[list(readable)])


def _get_pandas_index(images: Any, image_count: int) -> Any:
    """Return None if a row of `images` expanded to several images, as a directory does."""
    return images.index if len(images) == image_count else None
