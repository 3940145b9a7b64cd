"""Small synthetic images whose classes a network learns in a few dozen steps."""

import numpy as np
from PIL import Image

CLASS_NAMES = ["across", "down", "plain"]


def make_stripe_images(count=90, height=8, width=10, seed=0):
    """Return noisy grey images with a horizontal, a vertical or no stripe, and their labels."""
    rng = np.random.default_rng(seed)
    images, labels = rng.integers(0, 70, (count, height, width), np.uint8), np.arange(count) % 3
    for image, label in zip(images, labels, strict=True):
        if label == 0:
            image[rng.integers(height)] = 255
        elif label == 1:
            image[:, rng.integers(width)] = 255
    return images, labels


def make_diagonal_images(count=240, side=8, seed=0):
    """Return images of rising or falling diagonals, and their labels. A flip swaps the classes."""
    rng = np.random.default_rng(seed)
    images, labels = rng.integers(0, 70, (count, side, side), np.uint8), np.arange(count) % 2
    images[:, np.arange(side), np.arange(side)] = 255
    images[labels == 1] = images[labels == 1, :, ::-1]
    return images, labels


def save_class_directories(root, images, labels, names=CLASS_NAMES):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / names[label] / f"{index}.png")
    return root
