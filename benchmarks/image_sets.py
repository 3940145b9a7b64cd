"""Write the image benchmarks' data to OUTPUT_DIRECTORY."""

import argparse
import gzip
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits


def write_digits(output_directory: Path) -> None:
    digits = load_digits()
    for index, (values, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        (output_directory / str(label)).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(np.rint(values * 255 / 16).astype(np.uint8))
        image = image.resize((20, 20), Image.Resampling.BILINEAR)
        image.save(output_directory / f"{label}/{index}.png")


def write_fashion(source: Path, output_directory: Path) -> None:
    def read_idx(name: str, header_size: int) -> np.ndarray:
        content = gzip.decompress((source / name).read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_size)

    for split, prefix in {"train": "train", "test": "t10k"}.items():
        images = read_idx(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        labels = read_idx(f"{prefix}-labels-idx1-ubyte.gz", 8)
        np.savez(output_directory / f"fashion-{split}.npz", images=images, labels=labels)


def write_vehicles(sources: list[Path], output_directory: Path) -> None:
    """Write CIFAR-10's first two classes. The grey recipe drops their colour."""
    for split, source in zip(("train", "test"), sources, strict=True):
        with np.load(source) as cifar:
            is_vehicle = cifar["labels"] < 2
            arrays = {key: cifar[key][is_vehicle] for key in ("images", "labels")}
        path = output_directory / f"vehicles-{split}.npz"
        np.savez(path, **arrays, classes=["airplane", "automobile"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, metavar="OUTPUT_DIRECTORY")
    parser.add_argument("--fashion", type=Path, help="the directory of Fashion-MNIST's IDX files")
    parser.add_argument("--cifar10", type=Path, nargs=2, metavar=("TRAIN.npz", "TEST.npz"))
    arguments = parser.parse_args()
    write_digits(arguments.output_directory / "digits")
    if arguments.fashion:
        write_fashion(arguments.fashion, arguments.output_directory)
    if arguments.cifar10:
        write_vehicles(arguments.cifar10, arguments.output_directory)
