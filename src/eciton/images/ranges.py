"""Estimates the black and white levels of the training images, ignoring outliers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eciton.images import pixels
from eciton.images.pixels import MIN_EIGHT_BIT_PEAK, OVERSHOOT_FACTOR, ImageError, PixelFormat
from eciton.images.sequences import ImageSequence
from eciton.images.splits import IndexArray
from eciton.utils.formatting import format_count, format_list

_Float64Array = NDArray[np.float64]

_SENSOR_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
_SOLID_FILL_VALUES = (0, 1, 255)  # typical of backgrounds and drawn shapes; never outliers
_MIN_IMAGES_FOR_TRIMMING = 5
_TRIM_FRACTION = 0.05
# Outlier thresholds: the distance from the inliers' range, in multiples of its width.
_IMAGE_OUTLIER_DISTANCE, _VALUE_OUTLIER_DISTANCE = 3, 12


class PixelExtrema(NamedTuple):
    """Per-image statistics with shape [images]; NaN where not measured.

    The inner extrema are the second-smallest and second-largest distinct values.
    """

    minimum: _Float64Array
    inner_minimum: _Float64Array
    inner_maximum: _Float64Array
    maximum: _Float64Array
    is_float: _Float64Array
    is_single_byte: _Float64Array

    def select_rows(self, rows: NDArray[Any]) -> PixelExtrema:
        return PixelExtrema(*(column[rows] for column in self))


def measure_extrema(images: ImageSequence, rows: IndexArray) -> PixelExtrema:
    """Return the extrema of all `images`, measuring only those in `rows`."""
    table = np.full((len(images), len(PixelExtrema._fields)), np.nan)
    if isinstance(images.items, np.ndarray):
        for chunk_rows, stack in images.iterate_chunks(rows):
            table[chunk_rows] = _compute_stack_extrema(stack)
    else:
        results = images.map_rows(
            lambda item: _compute_stack_extrema(pixels.load_image(item)[None]), rows
        )
        for row, result in results:
            if not isinstance(result, ImageError):
                table[row] = result[0]
    table[~np.isfinite(table).all(axis=1)] = np.nan
    return PixelExtrema(*table.T)


def fit_value_range(
    pixel_format: PixelFormat, training: PixelExtrema, has_eight_bit: bool
) -> PixelFormat:
    """`has_eight_bit` is whether some training images are known to have a white level of 255."""
    inliers = training.select_rows(np.isfinite(training.maximum))
    if not len(inliers.maximum):
        return pixel_format
    if not inliers.is_single_byte.all():  # 8-bit values lose no precision on the full range
        inliers = _remove_outlier_images(_remove_outlier_values(inliers))
    is_integer = not inliers.is_float[inliers.maximum.argmax()]
    low, high = _choose_value_range(
        inliers.minimum.min(), inliers.maximum.max(), is_integer, has_eight_bit
    )
    peaks = inliers.maximum[(inliers.is_float > 0) & (inliers.maximum > 0)]
    dim, bright = peaks[peaks <= OVERSHOOT_FACTOR], peaks[peaks > OVERSHOOT_FACTOR]
    # Among brighter float images, those within 0 to 1 are dark images on the same scale, unless
    # there are several and a wide gap separates the two groups.
    unit_floats = (
        not len(dim) or not len(bright) or (len(dim) > 1 and bright.min() >= MIN_EIGHT_BIT_PEAK)
    )
    return pixel_format._replace(low=float(low), high=float(high), unit_floats=bool(unit_floats))


def build_range_warnings(
    images: ImageSequence, extrema: PixelExtrema, pixel_format: PixelFormat
) -> list[str]:
    warnings, low, high = [], pixel_format.low, pixel_format.high
    minima, maxima = extrema.minimum, extrema.maximum
    if (low, high) not in ((0, 1), (0, 255)):
        warnings.append(f"Values from {low:g} to {high:g} are read as black to white.")
    is_below = minima < low - (high - low) * (0.5 if low else 0.1)
    if outlier_rows := np.flatnonzero(is_below | (maxima > high + (high - low) / 2)).tolist():
        names = [
            f"{images.format_image_name(row)} ({minima[row]:g} to {maxima[row]:g})"
            for row in outlier_rows
        ]
        warnings.append(
            f"Values far outside {low:g} to {high:g} are clipped, or read on their own "
            f"scale, in {format_count(len(outlier_rows))}: {format_list(names, 3)}."
        )
    peaks = maxima[(extrema.is_float > 0) & (maxima > 0)]
    count = int(np.sum(peaks <= OVERSHOOT_FACTOR))
    rescales_floats = pixel_format.unit_floats and low == 0 and high >= MIN_EIGHT_BIT_PEAK
    if rescales_floats and 0 < count < len(peaks):
        warnings.append(f"Floats from 0 to 1 are read on their own scale in {format_count(count)}.")
    return warnings


def _remove_outlier_values(extrema: PixelExtrema) -> PixelExtrema:
    """Ignore a hot pixel or a no-data sentinel: one extreme value, possibly in every image."""
    low, high = _compute_outlier_bounds(
        extrema.inner_minimum, extrema.inner_maximum, _VALUE_OUTLIER_DISTANCE
    )
    is_below = (extrema.minimum < low) & ~np.isin(extrema.minimum, _SOLID_FILL_VALUES)
    is_above = (extrema.maximum > high) & ~np.isin(extrema.maximum, _SOLID_FILL_VALUES)
    return extrema._replace(
        minimum=np.where(is_below, extrema.inner_minimum, extrema.minimum),
        maximum=np.where(is_above, extrema.inner_maximum, extrema.maximum),
    )


def _remove_outlier_images(extrema: PixelExtrema) -> PixelExtrema:
    low, high = _compute_outlier_bounds(extrema.minimum, extrema.maximum, _IMAGE_OUTLIER_DISTANCE)
    return extrema.select_rows((extrema.minimum >= low) & (extrema.maximum <= high))


def _compute_outlier_bounds(
    minima: _Float64Array, maxima: _Float64Array, distance: float
) -> tuple[float, float]:
    """Return the trimmed range, extended on each side by `distance` times its width."""
    count = len(maxima)
    trim = max(1, int(_TRIM_FRACTION * count)) if count >= _MIN_IMAGES_FOR_TRIMMING else 0
    low, high = np.sort(minima)[trim], np.sort(maxima)[-1 - trim]
    margin = distance * (high - low) if high > low else np.inf
    return low - margin, high + margin


def _choose_value_range(
    minimum: float, maximum: float, is_integer: bool, has_eight_bit: bool
) -> tuple[float, float]:
    """Prefer a standard range if the values fit one, so that other files can use it too."""
    if not has_eight_bit:
        if minimum >= (1 - OVERSHOOT_FACTOR) * maximum:
            if MIN_EIGHT_BIT_PEAK / 255 <= maximum <= OVERSHOOT_FACTOR:
                return 0, 1
            if maximum == 0 or MIN_EIGHT_BIT_PEAK <= maximum <= 255 * OVERSHOOT_FACTOR:
                return 0, 255
        # Signed values, or a narrow band far from zero as from a thermal camera.
        if minimum < 0 or (maximum > 255 and maximum / 2 < minimum < maximum):
            return minimum, maximum if maximum > minimum else 0
        if maximum < MIN_EIGHT_BIT_PEAK:
            return 0, maximum
    if maximum <= 255 * OVERSHOOT_FACTOR:
        return 0, 255
    return 0, next(
        (white for white in _SENSOR_WHITE_LEVELS if is_integer and maximum <= white), maximum
    )


def _compute_stack_extrema(stack: NDArray[Any]) -> _Float64Array:
    """Return one row per image, and one column per field of `PixelExtrema`."""
    values = stack.reshape(len(stack), -1)
    inner = minimum, maximum = values.min(axis=1), values.max(axis=1)
    is_single_byte = stack.dtype.kind in "bu" and stack.dtype.itemsize == 1
    if not is_single_byte:
        second_min = np.where(values == minimum[:, None], maximum[:, None], values).min(axis=1)
        second_max = np.where(values == maximum[:, None], minimum[:, None], values).max(axis=1)
        is_varied = second_min < second_max
        inner = np.where(is_varied, second_min, minimum), np.where(is_varied, second_max, maximum)
    flags = [np.full(len(stack), flag) for flag in (stack.dtype.kind == "f", is_single_byte)]
    return np.stack([minimum, *inner, maximum, *flags], axis=1, dtype=np.float64)
