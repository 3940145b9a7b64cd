import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write_images(tmp_path):
    """Return a function that writes `count` distinct images whose top left pixel is `marker`."""
    rng = np.random.default_rng(0)

    def write_images(directory, count=4, *, marker=0, shape=(8, 8), suffix=".png"):
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
        paths = [tmp_path / directory / f"{index}{suffix}" for index in range(count)]
        for path in paths:
            pixels = rng.integers(0, 256, shape, dtype=np.uint8)
            pixels[0, 0] = marker
            Image.fromarray(pixels).save(path)
        return paths

    return write_images


@pytest.fixture
def make_dataset():
    """Return a factory of 5 x 6 images and labels, in which pixel [0, 0] is the label."""

    def make_dataset(*class_sizes, seed=0):
        labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
        images = np.random.default_rng(seed).integers(0, 256, (len(labels), 5, 6), dtype=np.uint8)
        images[:, 0, 0] = labels
        return images, labels

    return make_dataset
