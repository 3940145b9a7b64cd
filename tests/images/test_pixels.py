import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from eciton.images import pixels
from eciton.images.pixels import (
    ImageError,
    PixelFormat,
    PixelRangeError,
    prepare_image,
    prepare_stack,
)

COLOUR, GREY = PixelFormat(12, 16, 3), PixelFormat(12, 16, 1)


def make_image(seed=0, size=(40, 30)):
    """Return an asymmetric image that is smooth enough to survive lossy formats."""
    corners = np.random.default_rng(seed).integers(30, 226, (3, 3, 3), dtype=np.uint8)
    return Image.fromarray(corners).resize(size, Image.Resampling.BILINEAR)


def compute_max_error(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, np.uint8)
    return np.abs(actual.astype(int) - expected).max()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "suffix", "tolerance"),
    [
        *[("RGB", suffix, 0) for suffix in (".PNG", ".bmp", ".tif", ".ppm", ".tga", ".gif")],
        *[("RGB", suffix, 8) for suffix in (".jpg", ".webp")],
        ("RGBA", ".png", 0),
        ("CMYK", ".tif", 0),
        ("CMYK", ".jpg", 8),
        ("YCbCr", ".jpg", 8),
    ],
)
@given(seed=st.integers(0, 1000))
def test_prepare_all_file_formats_give_equal_pixels(
    tmp_path_factory, mode, suffix, tolerance, seed
):
    path = tmp_path_factory.getbasetemp() / f"saved{suffix}"
    image = make_image(seed)
    if suffix == ".gif":  # lossless for up to 256 colours
        image = image.quantize().convert("RGB")
    image.convert(mode).save(path, **{"quality": 98} if tolerance else {})
    expected = prepare_image(image, COLOUR)
    assert compute_max_error(prepare_image(path, COLOUR), expected) <= tolerance


@pytest.mark.parametrize(
    ("dtype", "gain", "suffix"),
    [("u2", 257, ".png"), (">u2", 257, ".tif"), ("u2", 257, ".pgm"), ("f4", 1 / 255, ".tif")],
)
def test_prepare_high_bit_depth_is_not_clipped(tmp_path, dtype, gain, suffix):
    grey = make_image().convert("L")
    Image.fromarray((np.asarray(grey, float) * gain).astype(dtype)).save(tmp_path / f"a{suffix}")
    actual = prepare_image(tmp_path / f"a{suffix}", COLOUR)
    assert compute_max_error(actual, prepare_image(grey, COLOUR)) == 0


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize(("orientation", "angle"), [(3, 180), (6, 90), (8, 270)])
def test_prepare_applies_exif_orientation(tmp_path, suffix, orientation, angle):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[274] = orientation
    make_image().rotate(angle, expand=True).save(
        path, exif=exif, **{"quality": 98} if suffix != ".tif" else {}
    )
    assert compute_max_error(prepare_image(path, COLOUR), prepare_image(make_image(), COLOUR)) <= 8
    with Image.open(path) as image:
        size = image.size
        assert compute_max_error(prepare_image(image, COLOUR), prepare_image(path, COLOUR)) == 0
        assert image.size == size


def test_prepare_corrupt_exif_is_ignored(tmp_path):
    make_image().save(tmp_path / "a.jpg", quality=98, exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12")
    actual = prepare_image(tmp_path / "a.jpg", COLOUR)
    assert compute_max_error(actual, prepare_image(make_image(), COLOUR)) <= 8


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("foreground", [0, 255])
def test_prepare_transparent_background_becomes_grey(tmp_path, mode, foreground):
    shape = np.eye(12, 16, dtype=bool)
    image = Image.new("L", (16, 12), foreground).convert("RGBA")
    image.putalpha(Image.fromarray(shape))
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / "a.png")
    assert (
        prepare_image(tmp_path / "a.png", GREY)[..., 0] == np.where(shape, foreground, 128)
    ).all()


def test_prepare_one_bit_image_is_antialiased():
    board = np.indices((48, 64)).sum(axis=0) % 2 == 0
    for image in (board, Image.fromarray(board)):
        assert compute_max_error(prepare_image(image, GREY), np.full((12, 16, 1), 128)) <= 1


def test_prepare_large_jpeg_draft_matches_full_decode(tmp_path):
    make_image(size=(1001, 803)).save(tmp_path / "a.jpg")
    assert pixels.load_image(tmp_path / "a.jpg", 16).shape == (101, 126, 3)
    with Image.open(tmp_path / "a.jpg") as full_image:
        actual = prepare_image(tmp_path / "a.jpg", COLOUR)
        assert compute_max_error(actual, prepare_image(full_image, COLOUR)) <= 4


def test_prepare_all_array_layouts_and_scales_agree():
    array = np.asarray(make_image())
    for equivalent in (array.transpose(2, 0, 1), array / 255, array.astype("f2"), array.tolist()):
        assert (
            compute_max_error(
                prepare_image(equivalent, COLOUR), prepare_image(make_image(), COLOUR)
            )
            == 0
        )
    for equivalent in (array, make_image(), array.astype(float), array.astype(int)):
        actual = prepare_image(equivalent, COLOUR._replace(high=1))
        assert compute_max_error(actual, prepare_image(array, COLOUR)) == 0


@given(st.integers(1, 4), st.sampled_from([COLOUR, GREY]), st.sampled_from([(12, 16), (31, 9)]))
def test_prepare_stack_matches_individual_images(channels, pixel_format, shape):
    gains = np.array([1, 255, 40])[:, None, None, None]
    stack = np.random.default_rng(0).random((3, *shape, channels)) * gains
    assert (
        prepare_stack(stack, pixel_format)
        == [prepare_image(image, pixel_format) for image in stack]
    ).all()


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [
        (np.linspace(-0.4, 2.8, 9), 0, 255),
        (np.linspace(-1, 1, 9), 0, 1),
        (np.linspace(0, 16, 9), 0, 1),
        (np.linspace(0, 255, 9), 0, 16),
        (np.linspace(0, 4095, 9, dtype="u2"), 0, 255),
        (np.linspace(0, 65535, 9, dtype="u2"), 0, 4095),
        (np.linspace(0, 255, 9, dtype="u1"), -2, 2),
        (np.linspace(0, 255, 9), -2, 2),
        (np.linspace(0, 255, 9, dtype="u1"), 0, 0.01),
    ],
)
def test_prepare_mismatched_scale_is_rejected(values, low, high):
    with pytest.raises(PixelRangeError, match=f"range from {low} to {high}"):
        prepare_image(values.reshape(3, 3), PixelFormat(3, 3, 1, low, high))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((5, 5), np.nan), "NaN"),
        (np.zeros(9), r"shape \(9,\)"),
        (np.zeros((5, 5, 5)), "up to 4 channels"),
        (np.zeros((5, 5), complex), "complex128"),
        ("absent.png", "No such file"),
    ],
)
def test_prepare_invalid_input_is_rejected(image, message):
    with pytest.raises(ImageError, match=message):
        prepare_image(image, GREY)


def test_prepare_postscript_with_png_suffix_is_rejected(tmp_path):
    make_image().save(tmp_path / "a.png", "EPS")
    with pytest.raises(ImageError, match="unsupported format"):
        prepare_image(tmp_path / "a.png", GREY)


@pytest.mark.parametrize("side", [10_000, 60_000])  # Pillow warns for one and raises for the other
def test_prepare_decompression_bomb_is_rejected_by_header(tmp_path, side):
    make_image().save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    checksum = zlib.crc32(header).to_bytes(4)
    (tmp_path / "a.png").write_bytes(data[:12] + header + checksum + data[33:])
    with pytest.raises(pixels.ImageTooLargeError, match="decompression bomb"):
        prepare_image(tmp_path / "a.png", GREY)


def test_pixels_module_copy_runs_without_eciton(tmp_path):
    (tmp_path / "copied.py").write_bytes(Path(pixels.__file__).read_bytes())
    make_image().save(tmp_path / "a.png")
    code = (
        "import json, sys; sys.modules['eciton'] = None; from copied import *;"
        "print(prepare_image('a.png', PixelFormat(**json.loads(sys.argv[1]))).tolist())"
    )
    command = [sys.executable, "-c", code, json.dumps(COLOUR._asdict())]
    output = subprocess.check_output(command, cwd=tmp_path)
    assert json.loads(output) == prepare_image(make_image(), COLOUR).tolist()
