"""Detection and segmentation data sets are rejected, and classes with similar names are not."""

import numpy as np
import pytest
from PIL import Image

from eciton.errors import InputError
from eciton.images.labelled import read_labelled_images


def write_files(root, *patterns):
    """Writes six files for each pattern: noise for .jpg and .bmp, masks for .png, or else text."""
    rng = np.random.default_rng(0)
    for pattern in patterns:
        for index in range(6):
            path = root / pattern.format(index)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix in (".jpg", ".bmp"):
                Image.fromarray(rng.integers(0, 256, (16, 16, 3), dtype=np.uint8)).save(path)
            elif path.suffix == ".png":
                Image.fromarray(rng.integers(0, 3, (16, 16), dtype=np.uint8)).save(path)
            else:
                path.write_text("0 0.5 0.5 0.2 0.2\n")


def expand_patterns(prefixes, *patterns):
    return [pattern.replace("*", prefix) for prefix in prefixes for pattern in patterns]


SPLIT_NAMES = "train", "valid", "test"


@pytest.mark.parametrize(
    ("patterns", "annotations", "images"),
    [
        (["images/{}.jpg", "labels/{}.txt"], "labels", "images"),
        (["unzipped/set/images/{}.jpg", "unzipped/set/labels/{}.txt"], "labels", "images"),
        (expand_patterns(SPLIT_NAMES, "images/*/{}.jpg", "labels/*/{}.txt"), "labels", "images"),
        (expand_patterns(SPLIT_NAMES, "*/images/{}.jpg", "*/labels/{}.txt"), "labels", "images"),
        (expand_patterns(SPLIT_NAMES, "*/images/{}.jpg", "*/masks/{}.png"), "masks", "images"),
        (
            expand_patterns("ab", "*/JPEGImages/{}.jpg", "*/Annotations/{}.xml"),
            "Annotations",
            "JPEGImages",
        ),
        (
            ["JPEGImages/{}.jpg", "Annotations/{}.xml", "ImageSets/Main/{}.txt"],
            "Annotations",
            "JPEGImages",
        ),
        (["JPEGImages/{}.jpg", "SegmentationClass/{}.png"], "SegmentationClass", "JPEGImages"),
        (["train2017/{}.jpg", "val2017/{}.jpg", "annotations/{}.json"], "annotations", "train2017"),
        (
            ["images/{}.jpg", "annotations/trimaps/{}.png", "annotations/{}.xml"],
            "annotations",
            "images",
        ),
        (["images/{}.jpg", "masks/{}.png"], "masks", "images"),
        (["imgs/img{}.jpg", "GT/mask{}.png"], "GT", "imgs"),
        (["train/car_{}.jpg", "train_masks/car_{}_mask.png"], "train_masks", "train"),
        (
            ["leftImg8bit/a_{}_leftImg8bit.jpg", "gtFine/a_{}_gtFine_color.png"],
            "gtFine",
            "leftImg8bit",
        ),
    ],
)
def test_read_labelled_annotated_layout_is_rejected(tmp_path, patterns, annotations, images):
    write_files(tmp_path, *patterns)
    expected = f"detection or segmentation data set: {annotations}/ holds annotations for {images}/"
    with pytest.raises(InputError, match=expected):
        read_labelled_images(tmp_path)


def test_read_labelled_masks_with_jpeg_artefacts_are_rejected(tmp_path):
    write_files(tmp_path, "images/{}.jpg")
    (tmp_path / "masks").mkdir()
    rows, columns = np.ogrid[-150:150, -150:150]
    for index in range(6):
        disc = Image.fromarray(np.hypot(rows, columns) < 40 + 15 * index)
        disc.convert("RGB").save(tmp_path / "masks" / f"{index}.jpg")
    with pytest.raises(InputError, match="masks/ holds annotations for images/"):
        read_labelled_images(tmp_path)


def test_read_labelled_annotated_test_source_is_rejected(tmp_path):
    write_files(tmp_path, "pets/cats/{}.jpg", "pets/dogs/{}.jpg")
    write_files(tmp_path, "boxes/images/{}.jpg", "boxes/labels/{}.txt")
    with pytest.raises(InputError, match="boxes looks like a detection"):
        read_labelled_images(tmp_path / "pets", test=tmp_path / "boxes")


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["images/{}.jpg", "labels/{}.bmp"], ("images", "labels")),
        (["images/{}.jpg", "labels/{}.bmp", "labels/{}.txt"], ("images", "labels")),
        (["images/photo_a{}.jpg", "masks/carnival_{}.png"], ("images", "masks")),
        (["bottles/{}.png", "labels/{}.png"], ("bottles", "labels")),
        (["mask_images/{}.png", "no_mask_images/{}.png"], ("mask_images", "no_mask_images")),
        (["train/{}.png", "segway/{}.png"], ("segway", "train")),
        (expand_patterns("ab", "*/images/{}.jpg", "*/boxes.txt"), ("a", "b")),
        (expand_patterns("ab", "train/*/{}.jpg", "val/*/{}.jpg", "annotations/*.json"), ("a", "b")),
    ],
)
def test_read_labelled_classes_with_similar_names_are_read(tmp_path, patterns, expected):
    write_files(tmp_path, *patterns)
    assert read_labelled_images(tmp_path).classes == expected


def test_read_labelled_class_tree_beside_annotations_is_read(tmp_path):
    write_files(tmp_path, *expand_patterns("ab", "Images/*/{}.jpg", "Annotation/*/{}.xml"))
    assert read_labelled_images(tmp_path / "Images").classes == ("a", "b")
