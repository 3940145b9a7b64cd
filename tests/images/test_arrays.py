"""Labelled images from arrays and archives."""

import io
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from eciton.errors import InputError
from eciton.images import storage
from eciton.images.labelled import read_labelled_images
from eciton.images.pixels import PixelFormat, prepare_image


def count_split_rows(data):
    return [
        len(data.labels[split])
        for split in (data.training_rows, data.validation_rows, data.test_rows)
    ]


def test_read_labelled_split_sizes_follow_supplied_sources(make_dataset):
    pair, other = make_dataset(60, 40), make_dataset(3, 4, seed=1)
    for held_out_sources, expected in [
        ({}, [70, 15, 15]),
        ({"test": other}, [85, 15, 7]),
        ({"validation": other}, [100, 7, 0]),
        ({"validation": other, "test": make_dataset(3, 4, seed=2)}, [100, 7, 7]),
    ]:
        data = read_labelled_images(pair, **held_out_sources)
        assert count_split_rows(data) == expected
        assert data.has_supplied_validation == ("validation" in held_out_sources)
        assert (data.pixels[:, 0, 0, 0] == data.labels).all()
        assert {image.tobytes() for image in data.pixels} >= {image.tobytes() for image in pair[0]}
        assert data.warnings == []


def test_fingerprint_depends_on_seed_and_data(make_dataset):
    images, labels = make_dataset(20, 20)
    first = read_labelled_images((images, labels)).compute_fingerprint()
    assert read_labelled_images((images.copy(), labels)).compute_fingerprint() == first
    assert read_labelled_images((images, labels), seed=1).compute_fingerprint() != first
    assert read_labelled_images((~images, labels)).compute_fingerprint() != first


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 9), st.integers(5, 60), st.sampled_from([1, 3]), st.floats(0.1, 1.5))
def test_read_labelled_supplied_test_images_do_not_affect_training(
    make_dataset, count, side, channels, gain
):
    images, labels = make_dataset(12, 9)
    pair = (images.repeat(3).reshape(-1, 5, 6, 3) / 16, labels)
    test = np.random.default_rng(count).random((count, side, side, channels)) * 16 * gain
    one, other = (read_labelled_images(pair, test=source) for source in (pair, (test, [1] * count)))
    assert one.compute_fingerprint() == other.compute_fingerprint()
    assert one.pixel_format == other.pixel_format
    expected = [prepare_image(image, other.pixel_format) for image in test]
    assert (other.pixels[other.test_rows] == expected).all()


def test_read_labelled_test_split_does_not_affect_format(make_dataset):
    images, labels = make_dataset(20, 20)
    first = read_labelled_images((images, labels))
    changed = list(images)
    row = (images == first.pixels[-1, :, :, 0]).all(axis=(1, 2)).argmax()
    changed[row] = np.full((90, 90, 3), [60_000, 0, 0], np.uint16)
    second = read_labelled_images((changed, labels))
    assert second.compute_fingerprint() == first.compute_fingerprint()
    assert second.pixel_format == first.pixel_format


def test_read_labelled_all_containers_give_equal_pixels(make_dataset, tmp_path):
    images, labels = make_dataset(9, 9)
    np.save(tmp_path / "a.npy", images)
    expected = read_labelled_images((images, labels)).compute_fingerprint()
    for equivalent in (
        images[..., None],
        images[:, None],
        images[:, None].repeat(3, axis=1),
        images / 255,
        images.astype("f4"),
        images.astype("u2") * 257,
        images.tolist(),
        np.load(tmp_path / "a.npy", mmap_mode="r"),
        [Image.fromarray(image).convert("RGB") for image in images],
    ):
        assert read_labelled_images((equivalent, labels)).compute_fingerprint() == expected


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 16, "f8"), (0, 16, "u1"), (0, 4095, "u2"), (-2, 3, "f4"), (29e3, 31e3, "u2"), (0, 1, "?")],
)
def test_read_labelled_training_range_maps_to_full_scale(low, high, dtype):
    images = np.random.default_rng(0).integers(low, high + 1, (8, 9, 9)).astype(dtype)
    images[:, 0, :2] = low, high
    data = read_labelled_images((images, [0, 1] * 4), test=(images, [0, 1] * 4))
    assert (data.pixel_format.low, data.pixel_format.high) == (low, high)
    expected = (images.astype(float) - low) * 255 / (high - low)
    assert np.abs(data.pixels[data.test_rows, :, :, 0] - expected).max() < 0.501


def test_read_labelled_dim_float_image_stays_dim(make_dataset):
    images, labels = make_dataset(4, 4)
    images = images.astype(float)
    images[0] = 0.9
    data = read_labelled_images((images, labels), (images[:1], [0]))
    assert (data.pixels[data.validation_rows] == 1).all()


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((28, 28), {}, (28, 28, 1)),
        ((100, 400, 3), {}, (16, 64, 3)),
        ((480, 640, 3), {"grey": True}, (28, 36, 1)),
        ((1, 3000), {}, (1, 1024, 1)),
        ((8, 8), {"size": (20, 10)}, (20, 10, 1)),
        ((8, 8), {"fixed_format": PixelFormat(6, 7, 3)}, (6, 7, 3)),
    ],
)
def test_read_labelled_infers_working_size(shape, options, expected):
    images = np.random.default_rng(0).integers(0, 256, (4, *shape), dtype=np.uint8)
    data = read_labelled_images((images, [0, 0, 1, 1]), **options)
    assert data.pixel_format[:3] == data.pixels.shape[1:] == expected


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([10, 10, 9, 9], (9, 10)),
        (np.array([[True], [True], [False], [False]]), (False, True)),
        ([1.5, 1.5, 0.0, 0.0], (0.0, 1.5)),
        (np.array(["b", "b", "a", "a"], object), ("a", "b")),
        ([b"b", b"b", b"a", b"a"], ("a", "b")),
        (["\xe9", "e\u0301", "a", "a"], ("a", "\xe9")),
        (np.eye(2)[[1, 1, 0, 0]], (0, 1)),
    ],
)
def test_read_labelled_preserves_label_types(make_dataset, labels, classes):
    data = read_labelled_images((make_dataset(2, 2)[0], labels))
    assert repr(data.classes) == repr(classes)
    assert (data.pixels[:, 0, 0, 0] == 1 - data.labels).all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1, np.nan, 1], "label 2 is missing"),
        (np.array([0, np.inf, 1, 1]), "label 1 is missing"),
        (["a", "b", "a", np.nan], "label 3 is missing"),
        (None, "label 0 is missing"),
        (np.ones((4, 2)), "one-hot"),
        ([0, 1, 0], "4 images but 3 labels"),
        ([7] * 4, "only one class, 7"),
        (range(4), "leaves none for validation"),
    ],
)
def test_read_labelled_invalid_labels_are_rejected(make_dataset, labels, message):
    with pytest.raises(InputError, match=message):
        read_labelled_images((make_dataset(2, 2)[0], labels))


def test_read_labelled_invalid_images_are_rejected(make_dataset):
    images, labels = pair = make_dataset(4, 4)
    for arguments, message in [
        ([(images.reshape(8, -1), labels)], r"shape \(8, 30\). Reshape"),
        ([(images[:0], [])], "no images"),
        ([images], r"pair \(images, labels\)"),
        (
            [pair, (images, labels + 1)],
            "validation images has 2, but the training classes are 0, 1",
        ),
        ([pair, None, (images / 64 - 2, labels)], r"test images\[0\] has float64 values"),
        ([(images * np.nan, labels)], "NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            read_labelled_images(*arguments)


def test_read_labelled_image_with_nan_is_skipped(make_dataset):
    images, labels = make_dataset(9, 9)
    images = images / 255
    images[3, 1, 1] = np.nan
    data = read_labelled_images((images, labels))
    assert (list(data.skipped_images), sum(count_split_rows(data))) == (["images[3]"], 17)


def test_read_labelled_duplicates_warn_and_share_a_split(make_dataset):
    images, labels = make_dataset(10, 10)
    data = read_labelled_images((images.repeat(3, axis=0), labels.repeat(3)))
    splits = [
        data.pixels[split] for split in (data.training_rows, data.validation_rows, data.test_rows)
    ]
    assert [len(np.unique(split, axis=0)) for split in splits] == [16, 2, 2]
    assert "40 exact duplicates" in data.warnings[0]
    identical = read_labelled_images((images[[0, -1]].repeat(10, axis=0), labels))
    assert "too high" in identical.warnings[0]
    repeated = read_labelled_images(
        (images, labels), make_dataset(1, 1, seed=1), (images[:3], labels[:3])
    )
    assert "include 3 test images" in repeated.warnings[0]


def test_read_labelled_large_dataset_uses_anonymous_file(make_dataset, tmp_path, monkeypatch):
    images, labels = make_dataset(20, 20)
    np.savez_compressed(tmp_path / "a.npz", images=images, labels=labels)
    in_memory = read_labelled_images(tmp_path / "a.npz")
    monkeypatch.setattr(storage, "get_max_array_bytes", lambda: 100)
    monkeypatch.setattr(storage, "_get_cache_directory", lambda: str(tmp_path))
    mapped = read_labelled_images(tmp_path / "a.npz")
    assert (type(in_memory.pixels), type(mapped.pixels)) == (np.ndarray, np.memmap)
    assert (mapped.pixels == in_memory.pixels).all()
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]
    with pytest.raises(InputError, match="smaller --size"):
        storage.allocate_array((10**18,))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("images labels", [14, 3, 3]),
        ("X y", [14, 3, 3]),
        ("x_train y_train x_test y_test", [17, 3, 20]),
        ("x_train y_train x_test", [14, 3, 3]),
        ("train_images train_labels val_images val_labels test_images test_labels", [20, 20, 20]),
    ],
)
def test_read_labelled_recognizes_common_archive_keys(make_dataset, tmp_path, keys, expected):
    images, labels = make_dataset(13, 7)
    arrays = [np.asfortranarray(images), labels[:, None]] * 3
    np.savez(tmp_path / "a.npz", **dict(zip(keys.split(), arrays, strict=False)))
    data = read_labelled_images(tmp_path / "a.npz")
    assert count_split_rows(data) == expected
    assert (data.pixels[:, 0, 0, 0] == data.labels).all()


def test_read_labelled_archive_classes_match_by_name(make_dataset, tmp_path):
    images, labels = make_dataset(5, 5)
    np.savez(tmp_path / "a.npz", images=images, labels=labels, classes=["zebra", "ant"])
    np.savez(tmp_path / "b.npz", images=images[5:], labels=[0] * 5, classes=["ant", "bee"])
    data = read_labelled_images(tmp_path / "a.npz", test=tmp_path / "b.npz")
    assert data.classes == ("zebra", "ant")
    assert (data.pixels[:, 0, 0, 0] == data.labels).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.array([0, 1, 0, None])}, "pickled"),
        ({"classes": ["a"]}, "label 1 is not among"),
        ({"images": ["a.png"] * 4}, "Reshape"),
        ({"classes": ["a", "a"]}, "repeats a name"),
        ({"classes": ["a", "b", "c"]}, "empty class.*'c'"),
    ],
)
def test_read_labelled_invalid_archive_is_rejected(make_dataset, tmp_path, change, message):
    images, labels = make_dataset(2, 2)
    np.savez(tmp_path / "a.npz", **{"images": images, "labels": labels} | change)
    with pytest.raises(InputError, match=f"a.npz.*{message}"):
        read_labelled_images(tmp_path / "a.npz")


@pytest.mark.parametrize("shape", [(10**6, 10**4, 10**4), (10**12, 0, 0), (9, 99, 99)])
def test_read_labelled_oversized_archive_header_is_rejected(tmp_path, shape):
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("images.npy", header.getvalue())
    with pytest.raises(InputError, match="decompression bomb"):
        read_labelled_images(tmp_path / "a.npz")
    (tmp_path / "a.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match="cannot be read"):
        read_labelled_images(tmp_path / "a.npz")


def test_read_labelled_validation_and_test_overlap_warns(make_dataset):
    other = make_dataset(3, 4, seed=1)
    assert read_labelled_images(make_dataset(9, 9), other, other).warnings == [
        "The validation images include 7 test images, which biases the test score optimistically."
    ]


def test_read_labelled_class_without_held_out_images_warns(make_dataset):
    assert read_labelled_images(make_dataset(20, 1, 2)).warnings == [
        "There are too few distinct images to validate the class 1.",
        "The test split has no images of the classes 1, 2.",
    ]
