"""Outliers change neither the fitted value range nor the other images."""

import numpy as np
import pytest

from eciton.images.labelled import read_labelled_images
from eciton.images.pixels import prepare_image

LABELS = np.arange(40) % 2


def make_noise(low, high, dtype):
    return np.random.default_rng(0).uniform(low, high, (40, 8, 8)).astype(dtype)


@pytest.mark.parametrize("rows", [[3], [8], [21], [5, 30], range(40)])
@pytest.mark.parametrize(
    ("high", "dtype", "outlier", "white", "clipped"),
    [
        (0.5, "f8", 200, 1, 255),
        (1023, "u2", 65535, 1023, 255),
        (4095, "u2", 65535, 4095, 255),
        (1, "f4", -9999, 1, 0),
        (255, "i2", -9999, 255, 0),
        (1, "f4", 3e38, 1, 255),
    ],
)
def test_range_outlier_value_is_clipped_and_reported(rows, high, dtype, outlier, white, clipped):
    images = make_noise(0, high, dtype)
    expected = np.rint(images.astype(float) * (255 / white))
    images[rows, 2, 2], expected[rows, 2, 2] = outlier, clipped
    data = read_labelled_images((images, LABELS))
    assert (data.pixel_format.low, data.pixel_format.high) == (0, white)
    assert sorted(data.pixels[..., 0].tolist()) == sorted(expected.tolist())
    assert (prepare_image(images[rows[0]], data.pixel_format)[..., 0] == expected[rows[0]]).all()
    assert f"images[{rows[0]}] (" in data.warnings[-1]


def test_range_ignores_no_data_sentinel_in_every_image():
    images = make_noise(-2, 2, "f4")
    images[:, :5] = -9999
    data = read_labelled_images((images, LABELS))
    assert (data.pixel_format.low, data.pixel_format.high) == pytest.approx((-2, 2), abs=0.05)
    assert (data.pixels[:, :5].max(), data.pixels[:, 5:].std() > 60) == (0, True)


@pytest.mark.parametrize("rows", [[3], [8], [21], range(9), range(35)])
def test_range_mixed_scales_are_read_separately(rows):
    uint8_images = make_noise(0, 256, "u1")
    images = uint8_images / 255
    images[rows] = uint8_images[rows]
    data = read_labelled_images((images, LABELS))
    assert (data.pixels == read_labelled_images((uint8_images, LABELS)).pixels).all()
    assert "own scale" in data.warnings[-1]


@pytest.mark.parametrize("row", range(6))
def test_range_outlier_image_is_clipped_in_any_split(row):
    images = make_noise(-2, 2, "f4")
    images[row] = 1000 + 100 * images[row]
    data = read_labelled_images((images, LABELS))
    assert (data.pixel_format.high < 2.01, len(data.labels)) == (True, 40)
    assert f"images[{row}] (" in data.warnings[-1]


@pytest.mark.parametrize(("white", "dtype"), [(1, "f4"), (255, "f4"), (255, "u1")])
def test_range_white_shape_on_faint_noise_is_inlier(white, dtype):
    images = make_noise(0, white / 30, dtype)
    images[::2, 3, 3] = white
    data = read_labelled_images((images, LABELS))
    assert (data.pixel_format.high, data.warnings) == (white, [])
