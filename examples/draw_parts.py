"""Draw a small synthetic image set to classify: python examples/draw_parts.py DIRECTORY"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

IMAGE_SIZE, IMAGES_PER_CLASS = 64, 150
CORNER_COUNTS = {"washer": 32, "hex nut": 6, "square nut": 4}


def draw_part(corner_count: int, rng: np.random.Generator) -> Image.Image:
    background = rng.normal(70, 15, (IMAGE_SIZE, IMAGE_SIZE))
    image = Image.fromarray(background.clip(0, 255).astype(np.uint8))
    (x, y), radius = rng.uniform(26, 38, 2), rng.uniform(16, 24)
    rotation, brightness = rng.uniform(0, 360), int(rng.integers(150, 240))
    canvas = ImageDraw.Draw(image)
    canvas.regular_polygon((x, y, radius), corner_count, rotation, brightness)
    canvas.circle((x, y), radius / 3, 70)
    return image


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for class_name, corner_count in CORNER_COUNTS.items():
        class_directory = Path(sys.argv[1], class_name)
        class_directory.mkdir(parents=True, exist_ok=True)
        for index in range(IMAGES_PER_CLASS):
            draw_part(corner_count, rng).save(class_directory / f"{index}.png")
