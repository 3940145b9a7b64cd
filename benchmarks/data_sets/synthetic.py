"""Generated tables and images of any size, for the benchmarks that measure time."""

from pathlib import Path

import numpy as np
import polars as pl


def write_table(path: Path, row_count: int, column_count: int, series_count: int = 1) -> None:
    """Write a CSV file with `row_count` rows per series. Its target `y` depends on one input."""
    rng = np.random.default_rng(row_count + column_count)
    steps = np.tile(np.arange(row_count), series_count)
    inputs = rng.normal(size=(column_count, len(steps)))
    response = np.convolve(np.tanh(inputs[-1]), 0.9 ** np.arange(30))[: len(steps)]
    columns = {"time": np.datetime64("2020-01-01", "ms") + steps.astype("m8[m]")}
    columns["y"] = np.roll(response, 1) + np.sin(steps / 9.5) + 0.2 * rng.normal(size=len(steps))
    columns |= {f"x{index}": inputs[index] for index in range(1, column_count)}
    if series_count > 1:
        columns["unique_id"] = np.repeat(np.arange(series_count), row_count)
    _write_csv(path, columns)


def write_sine_table(path: Path, row_count: int, column_count: int) -> None:
    """Write a CSV file with a timestamp column and noisy sine waves named `x1`, `x2` and so on."""
    rng, steps = np.random.default_rng(0), np.arange(row_count)
    columns = {"time": np.datetime64("2024-01-01", "ms") + steps.astype("m8[m]")}
    for index in range(1, column_count):
        columns[f"x{index}"] = 50 + 20 * np.sin(steps / (5 + index)) + rng.normal(size=row_count)
    _write_csv(path, columns)


def write_images(path: Path, image_count: int) -> None:
    """Write an NPZ file of noisy 32 x 32 colour images, with a stripe frequency for each class."""
    rng = np.random.default_rng(image_count)
    labels = rng.integers(10, size=image_count)
    stripes = 40 * np.sin(np.arange(32) * (1 + labels[:, None]) / 5)
    noise = rng.integers(48, 208, (image_count, 32, 32, 3), np.uint8)
    images = noise + stripes[:, :, None, None].astype(np.int8).view(np.uint8)
    np.savez(path, images=images, labels=labels)


def _write_csv(path: Path, columns: dict[str, np.ndarray]) -> None:
    pl.DataFrame(columns).write_csv(path, float_precision=3, datetime_format="%F %T")
