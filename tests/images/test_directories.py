"""Labelled images from directories."""

import os

import numpy as np
import pytest
from PIL import Image

from eciton.errors import InputError
from eciton.images import pixels
from eciton.images.labelled import read_labelled_images
from eciton.images.pixels import prepare_image


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:70])


def get_markers(data, split):
    return sorted(data.pixels[split, 0, 0, 0].tolist())


def test_read_labelled_skips_hidden_and_corrupt_files(write_images, tmp_path):
    cats = write_images("unzipped/pets/猫", 6, marker=1, suffix=".PNG")
    write_images("unzipped/pets/cafe\u0301/deep/er", 14, suffix=".bmp")
    for hidden in ("__MACOSX/pets/猫", "unzipped/pets/.ipynb_checkpoints"):
        write_images(hidden)
    for name in ("Thumbs.db", ".DS_Store", "._0.png", "notes.txt", "../README", "phone.HEIC"):
        (cats[0].parent / name).write_text("no image")
    os.mkfifo(cats[0].parent / "pipe.png")
    for link, target in {"up": "..", "here": ".", "../loop": ".", "gone.png": "absent"}.items():
        (cats[0].parent / link).symlink_to(target)
    truncate_file(cats[2])
    data = read_labelled_images(tmp_path)
    assert data.classes == ("caf\xe9", "猫")
    assert np.bincount(data.labels).tolist() == [14, 5]
    assert (data.pixels[:, 0, 0, 0] == data.labels).all()
    unreadable = {str(cats[2].with_name(name)) for name in ("2.PNG", "phone.HEIC", "gone.png")}
    assert set(data.skipped_images) == unreadable
    assert all(name in data.warnings[-1] for name in unreadable)


def test_read_labelled_accepts_symlinks_and_undecodable_names(write_images, tmp_path):
    write_images("elsewhere")
    write_images(os.fsdecode(b"data/caf\xe9"))
    (tmp_path / "data/linked").symlink_to(tmp_path / "elsewhere")
    data = read_labelled_images(tmp_path / "data")
    assert (data.classes, len(data.labels)) == (("caf\ufffd", "linked"), 8)


@pytest.mark.parametrize(
    "names", ["train val test", "Training VALID Testing", "seg_train/seg_train validation test_set"]
)
def test_read_labelled_detects_split_directories(write_images, tmp_path, names):
    train, validation, test = names.split()
    write_images(f"{train}/a", 2, marker=1)
    write_images(f"{train}/b", 1, marker=2)
    write_images(f"{validation}/a", 2, marker=3)
    write_images(f"{test}/b/deeper", 1, marker=4)
    data = read_labelled_images(tmp_path)
    splits = (data.training_rows, data.validation_rows, data.test_rows)
    assert [get_markers(data, split) for split in splits] == [[1, 1, 2], [3, 3], [4]]
    assert (data.labels[-3:].tolist(), data.has_supplied_validation) == ([0, 0, 1], True)
    assert data.warnings == ["The test split has no images of the class 'a'."]


@pytest.mark.parametrize("names", ["car train", "control test", "invalid valid", "bus test train"])
def test_read_labelled_classes_may_have_split_names(write_images, tmp_path, names):
    for name in names.split():
        write_images(name)
    assert read_labelled_images(tmp_path).classes == tuple(names.split())


@pytest.mark.parametrize("directory", ["test", "test/unknown"])
def test_read_labelled_unlabelled_test_directory_is_ignored(write_images, tmp_path, directory):
    for name in ("train/a", "train/b", directory):
        write_images(name)
    data = read_labelled_images(tmp_path)
    assert (len(data.labels), len(data.labels[data.test_rows])) == (8, 2)
    assert "test split" in data.warnings[0]


def test_read_labelled_argument_replaces_split_directory(write_images, tmp_path):
    for marker, name in enumerate(["d/train/0", "d/train/1", "d/test/0", "other/1"]):
        write_images(name, 2, marker=marker)
    data = read_labelled_images(tmp_path / "d", test=tmp_path / "other")
    assert (get_markers(data, data.test_rows), data.labels[data.test_rows].tolist()) == (
        [3, 3],
        [1, 1],
    )
    assert "replace" in data.warnings[0]
    data = read_labelled_images(tmp_path / "d/train", (np.zeros((1, 8, 8)), [1.0]), tmp_path / "d")
    assert get_markers(data, data.test_rows) == [2, 2]
    assert data.labels[data.validation_rows].tolist() == [1]


@pytest.mark.parametrize("seed", range(6))
def test_read_labelled_only_readable_image_goes_to_training(write_images, tmp_path, seed):
    write_images("a", 9)
    for path in write_images("b", 14)[1:]:
        truncate_file(path)
    data = read_labelled_images(tmp_path, seed=seed)
    assert (sorted(data.labels[:2]), len(data.labels), len(data.skipped_images)) == ([0, 1], 10, 13)
    assert data.warnings[-1].endswith("and 3 more.")


def test_read_labelled_size_is_median_after_exif_rotation(write_images, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    write_images("data/a", 1, shape=(90, 90, 3))
    write_images("check/a", 9, shape=(70, 70))
    for suffix in (".jpg", ".png", ".tif"):
        paths = write_images(f"data/b{suffix}", 1, suffix=suffix)
        Image.new("L", (10, 20)).save(paths[0], exif=exif)
        data = read_labelled_images(
            ([tmp_path / "data/a/0.png", *paths], ["a", "b"]), tmp_path / "check"
        )
        assert data.pixel_format[:3] == (10, 20, 3)
        assert "Resized 1 training image to 20 x 10" in data.warnings[0]


@pytest.mark.parametrize(("white", "eight_bit_count"), [(4095, 0), (65535, 1)])
def test_read_labelled_sixteen_bit_files_keep_all_levels(
    write_images, tmp_path, white, eight_bit_count
):
    ramp = np.arange(256).reshape(16, 16)
    paths = write_images("a", shape=(16, 16)) + write_images("b", shape=(16, 16))
    for shift, path in enumerate(paths[eight_bit_count:]):
        Image.fromarray(np.roll(ramp * white // 255, shift).astype("u2")).save(path)
    data = read_labelled_images(tmp_path)
    assert sum(len(np.unique(image)) == 256 for image in data.pixels) == 8 - eight_bit_count
    expected = {prepare_image(path, data.pixel_format).tobytes() for path in paths}
    assert {image.tobytes() for image in data.pixels} == expected


def test_read_labelled_duplicate_files_share_a_split(write_images, tmp_path):
    for path in write_images("a", 7) + write_images("b", 7):
        path.with_stem(f"{path.stem} copy").write_bytes(path.read_bytes())
    data = read_labelled_images(tmp_path)
    splits = (data.training_rows, data.validation_rows, data.test_rows)
    assert [len(np.unique(data.pixels[split], axis=0)) for split in splits] == [10, 2, 2]


def test_read_labelled_unusable_directories_are_rejected(write_images, tmp_path, monkeypatch):
    def assert_rejected(message, directory="data", **options):
        with pytest.raises(InputError, match=message):
            read_labelled_images(tmp_path / directory, **options)

    assert_rejected("data does not exist")
    write_images("data", 0)
    assert_rejected("data has no images. Put")
    write_images("data/a")
    assert_rejected("only one class, 'a'")
    assert_rejected("no images in class directories", "data/a")
    write_images("data/b", 0)
    assert_rejected("empty class.*'b'. Add")
    truncate_file(write_images("data/b", 1)[0])
    assert_rejected("empty class.*'b'.*0.png cannot be read")
    write_images("data/b")
    truncate_file(write_images("broken/a", 1)[0])
    assert_rejected("broken has no readable images", test=tmp_path / "broken")
    assert_rejected("broken has no readable images", validation=tmp_path / "broken")
    write_images("other/c")
    assert_rejected("other has 'c'", test=tmp_path / "other")
    assert_rejected("--size", size=(0, 4))
    write_images("data/b", 1, shape=(9, 9))
    monkeypatch.setattr(pixels, "MAX_PIXELS", 80)
    assert_rejected("b.0.png .*decompression bomb")


@pytest.mark.parametrize("subdirectory", ["held", "test", "spare/held", "a/held"])
@pytest.mark.parametrize("split", ["validation", "test"])
def test_read_labelled_nested_held_out_directory_is_excluded(
    write_images, tmp_path, subdirectory, split
):
    for name in "ab":
        write_images(name, 10)
        write_images(f"{subdirectory}/{name}", 3, marker=9)
    data = read_labelled_images(tmp_path, **{split: tmp_path / subdirectory})
    assert (data.classes, len(data.labels)) == (("a", "b"), 26)
    assert get_markers(data, getattr(data, f"{split}_rows")) == [9] * 6


def test_read_labelled_excluded_split_still_identifies_sibling_splits(write_images, tmp_path):
    for directory in ("train/a", "train/b", "test/a", "test/b", "extra/c"):
        write_images(directory)
    assert read_labelled_images(tmp_path, test=tmp_path / "test").classes == ("a", "b")


def test_read_labelled_nested_run_directory_is_excluded(write_images, tmp_path):
    for name in "ab":
        write_images(name)
    (tmp_path / "a/run.json").touch()
    for run in ("run", "runs/first"):
        (tmp_path / run / "models").mkdir(parents=True)
        for name in ("run.json", "journal.jsonl"):
            (tmp_path / run / name).touch()
    (tmp_path / "next").mkdir()
    assert read_labelled_images(tmp_path, ignored=[tmp_path / "next"]).classes == ("a", "b")
