"""Converts an image to the pixel array that a model takes as input.

Exports include a copy of this file, so it imports only NumPy, Pillow and the standard library.
"""

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

ImageInput: TypeAlias = str | os.PathLike[str] | Image.Image | ArrayLike
Pixels: TypeAlias = NDArray[np.uint8]

MAX_PIXELS = 80_000_000
OVERSHOOT_FACTOR = 1.05  # interpolation can produce values slightly above the white level
MIN_EIGHT_BIT_PEAK = 32  # an image with a lower maximum is unlikely to be on a 0 to 255 scale
_MAX_OUTLIER_FRACTION = 0.01
_BACKGROUND_VALUE = 128  # both black and white shapes are visible on mid-grey
# A JPEG decoded at this multiple of the working size resizes like the full-resolution image.
_DRAFT_MARGIN = 4
_WHITE_IS_ZERO = 0  # a value of the TIFF tag PhotometricInterpretation
_DECOMPRESSION_BOMB_MESSAGE = (
    "has too many pixels to decode safely and may be a decompression bomb; shrink or remove it"
)

Image.init()
# Raster formats only: Pillow would pass an EPS file to Ghostscript.
_RASTER_FORMATS = {
    "AVIF",
    "BMP",
    "GIF",
    "HEIF",
    "JPEG",
    "JPEG2000",
    "PNG",
    "PPM",
    "TGA",
    "TIFF",
    "WEBP",
}


class PixelFormat(NamedTuple):
    """The working size, and the mapping from input values to brightness.

    Attributes:
        channels: 1 for greyscale, 3 for colour.
        low, high: The black level and the white level of the training images.
        unit_floats: Whether a float image within 0 to 1 has a white level of 1 instead of `high`.
        invert_white_is_zero: Whether 16-bit and float WhiteIsZero TIFFs are inverted, so that 0 is
            black. False for a model that was trained on their raw samples.
    """

    height: int
    width: int
    channels: int
    low: float = 0.0
    high: float = 255.0
    unit_floats: bool = True
    invert_white_is_zero: bool = True


class ImageError(ValueError):
    """An image is unusable. The message completes a sentence that starts with the image's name."""


class ImageTooLargeError(ImageError):
    """Decoding the image could exhaust memory."""


class PixelRangeError(ImageError):
    """The image's values are on a different scale from the training images."""


def prepare_image(image: ImageInput, pixel_format: PixelFormat) -> Pixels:
    """Convert a path, PIL image or array to [height, width, channels]. Raises `ImageError`."""
    values = load_image(image, max(pixel_format[:2]), pixel_format.invert_white_is_zero)
    return prepare_stack(values[None], pixel_format).squeeze(0).copy()


def prepare_stack(stack: NDArray[Any], pixel_format: PixelFormat) -> Pixels:
    """Apply `prepare_image` to [images, rows, columns, 1 to 4 channels]. May return `stack`."""
    pixels = _scale_to_uint8(stack, pixel_format)
    if pixels.shape[1:] == pixel_format[:3]:
        return pixels
    count, rows, columns, channels = pixels.shape
    # Concatenating the images vertically lets Pillow convert them in one call.
    combined = _flatten_alpha(_to_pil_image(pixels.reshape(count * rows, columns, channels)))
    height, width = pixel_format[:2]
    if (rows, columns) != (height, width):
        original, combined = combined, Image.new(combined.mode, (width, count * height))
        for index in range(count):
            box = 0, index * rows, columns, (index + 1) * rows
            image = original.crop(box) if count > 1 else original
            image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=4)
            combined.paste(image, (0, index * height))
    mode = "L" if pixel_format.channels == 1 else "RGB"
    return np.array(combined.convert(mode)).reshape(count, *pixel_format[:3])


def load_image(
    image: ImageInput, max_side: int | None = None, invert_white_is_zero: bool = True
) -> NDArray[Any]:
    """Return unscaled values as [rows, columns, channels], with the EXIF orientation applied.

    `max_side` is the longer side of the working size, which lets a JPEG decode at lower resolution.
    """
    if isinstance(image, str | os.PathLike | Image.Image):
        with open_image(image) as source:
            if max_side and source is not image:
                source.draft(None, (_DRAFT_MARGIN * max_side, _DRAFT_MARGIN * max_side))
            if source.width * source.height > MAX_PIXELS:
                raise ImageTooLargeError(_DECOMPRESSION_BOMB_MESSAGE)
            source.load()
            upright = source.copy() if source is image else source
            with contextlib.suppress(Exception):  # the pixels are usable despite corrupt EXIF data
                ImageOps.exif_transpose(upright, in_place=True)
            samples = np.asarray(_convert_to_standard_mode(upright))
            needs_inversion = invert_white_is_zero and _has_white_is_zero_samples(source)
            image = _invert_samples(samples) if needs_inversion else samples
    return to_channels_last(np.asarray(image)[None]).squeeze(0)


@contextlib.contextmanager
def open_image(image: str | os.PathLike[str] | Image.Image) -> Iterator[Image.Image]:
    """Open `image` without decoding it. Errors within the context become `ImageError`."""
    try:
        with suppress_pillow_warnings():
            if isinstance(image, Image.Image):
                yield image
            else:
                formats = [name for name in Image.ID if name in _RASTER_FORMATS]
                with Image.open(image, formats=formats) as file:
                    yield file
    except (ImageError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise ImageTooLargeError(_DECOMPRESSION_BOMB_MESSAGE) from None
    except UnidentifiedImageError:
        raise ImageError("is corrupt or in an unsupported format; save it as PNG or JPEG") from None
    except Exception as error:  # Pillow's decoders raise errors of many types
        raise ImageError(f"cannot be read ({getattr(error, 'strerror', None) or error})") from None


@contextlib.contextmanager
def suppress_pillow_warnings() -> Iterator[None]:
    """Hide Pillow's warnings. Filters are global, so enter this before starting threads too."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def to_channels_last(stack: NDArray[Any]) -> NDArray[Any]:
    """Return a view as [images, rows, columns, channels]. Channels may be first, last or absent."""
    if stack.dtype.kind not in "buif":
        raise ImageError(f"has values of type {stack.dtype}; pass real numbers")
    shape = stack.shape[1:]
    if len(shape) not in (2, 3) or 0 in shape or (len(shape) == 3 and min(shape[::2]) > 4):
        raise ImageError(f"has the shape {shape}; pass height x width, with up to 4 channels")
    if len(shape) == 2:
        return stack[..., None]
    return stack if shape[2] <= 4 else np.moveaxis(stack, 1, 3)


def is_one_image(array: NDArray[Any], pixel_format: PixelFormat) -> bool:
    """Whether `array` is one image, not a stack. For three axes, `pixel_format` decides."""
    if array.ndim != 3:
        return array.ndim == 2
    if array.shape == pixel_format[:3] or len(array) == pixel_format.channels == 3:
        return True
    return array.shape[2] <= 4 and array.shape[1:] != pixel_format[:2]


def has_high_bit_depth(image: Image.Image) -> bool:
    """Whether `image` has more than 8 bits per sample, which Pillow's conversions would clip."""
    return image.mode.startswith(("I", "F"))


def is_grayscale(image: Image.Image) -> bool:
    return has_high_bit_depth(image) or image.mode in ("1", "L", "LA")


def _has_white_is_zero_samples(image: Image.Image) -> bool:
    """Pillow inverts a WhiteIsZero TIFF of up to 8 bits, but returns deeper samples as stored."""
    tags = getattr(image, "tag_v2", {})
    return (
        has_high_bit_depth(image)
        and tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    )


def _invert_samples(samples: NDArray[Any]) -> NDArray[Any]:
    """In TIFF 6.0, 2**BitsPerSample - 1 is black. It sets no such value for floats; 1 is used."""
    return 1 - samples.astype(np.float64) if samples.dtype.kind == "f" else np.invert(samples)


def _convert_to_standard_mode(image: Image.Image) -> Image.Image:
    mode = ("L" if is_grayscale(image) else "RGB") + ("A" if image.has_transparency_data else "")
    return image if has_high_bit_depth(image) or image.mode == mode else image.convert(mode)


def _to_pil_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _flatten_alpha(image: Image.Image) -> Image.Image:
    if not image.mode.endswith("A"):
        return image
    background = Image.new("L", image.size, _BACKGROUND_VALUE).convert(image.mode[:-1])
    background.paste(image, mask=image)
    return background


def _scale_to_uint8(stack: NDArray[Any], pixel_format: PixelFormat) -> Pixels:
    """Scale to 0 to 255. Each image's result depends only on that image and `pixel_format`."""
    if stack.dtype == np.bool_:
        return stack.astype(np.uint8) * np.uint8(255)
    if stack.dtype == np.uint8 and pixel_format.low == 0 and pixel_format.high >= 255:
        return stack
    if not np.isfinite(stack).all():
        raise ImageError("contains NaN or infinite values; replace them")
    values = stack.astype(np.float64)
    if stack.dtype != np.uint8:
        _clip_outliers(values, pixel_format)
    gain = 255 / (_infer_white_levels(values, stack.dtype, pixel_format) - pixel_format.low)
    values -= pixel_format.low
    values *= gain[:, None, None, None]
    return np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8)


def _clip_outliers(values: NDArray[np.float64], pixel_format: PixelFormat) -> None:
    """Clip in place, so that a hot pixel or a no-data sentinel does not set its image's scale."""
    low, high = pixel_format.low, pixel_format.high
    is_outlier = (values < low - (high - low)) | (values > high + (high - low))
    for row in np.flatnonzero(is_outlier.any(axis=(1, 2, 3))):
        outliers, inliers = values[row][is_outlier[row]], values[row][~is_outlier[row]]
        are_rare = len(outliers) <= _MAX_OUTLIER_FRACTION * is_outlier[row].size
        sign_masks = outliers < 0, outliers >= 0
        are_sentinels = all(len(np.unique(outliers[mask])) < 2 for mask in sign_masks)
        if (are_rare or are_sentinels) and len(inliers) and np.ptp(inliers) > 0:
            values[row][is_outlier[row]] = outliers.clip(low, high)


def _infer_white_levels(
    values: NDArray[np.float64], dtype: np.dtype[Any], pixel_format: PixelFormat
) -> NDArray[Any]:
    """Return each image's white level: `pixel_format.high`, unless another scale is evident."""
    minima, means, maxima = (reduce(values, axis=(1, 2, 3)) for reduce in (np.min, np.mean, np.max))
    low, high = pixel_format.low, pixel_format.high
    white = np.full(len(values), float(high))
    if low != 0 or high < 1:
        is_mismatch = np.full(len(values), dtype == np.uint8)
    else:
        if dtype == np.uint8:
            white[maxima > 2 * high] = 255
        elif high == 1:
            white[(maxima >= MIN_EIGHT_BIT_PEAK) & (maxima <= 255 * OVERSHOOT_FACTOR)] = 255
        if dtype.kind == "f" and pixel_format.unit_floats and high > OVERSHOOT_FACTOR:
            white[maxima <= OVERSHOOT_FACTOR] = 1
        if dtype.kind in "ui" and high in (1, 255):
            white[(maxima > 4095) & (maxima <= 65535)] = 65535  # a lower maximum is ambiguous
        is_mismatch = minima < -0.1 * np.minimum(white, np.maximum(maxima, 1))
        is_mismatch |= (maxima > 2 * white) & (high in (1, 255))
    is_mismatch |= np.abs(means - (white + low) / 2) > white - low
    if is_mismatch.any():
        index = is_mismatch.argmax()
        raise PixelRangeError(
            f"has {dtype.name} values from {minima[index]:g} to {maxima[index]:g}, but the "
            f"training images range from {low:g} to {high:g}; rescale it to that range"
        )
    return white
