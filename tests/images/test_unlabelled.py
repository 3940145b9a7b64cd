import numpy as np
import pytest
from PIL import Image

from eciton.errors import InputError
from eciton.images.pixels import PixelFormat, prepare_image
from eciton.images.unlabelled import read_batches

FORMAT = PixelFormat(5, 6, 1)


def test_read_batches_mixed_sources_preserve_order(write_images, make_dataset, tmp_path):
    files = write_images("photos/day 2", 11) + write_images("photos/day 10", 1)
    images, labels = make_dataset(2, 1)
    np.savez(tmp_path / "a.npz", images=images, labels=labels)
    sources = [tmp_path / "photos", tmp_path / "a.npz", str(files[3]), images]
    batches = list(read_batches([*sources, images[0], Image.fromarray(images[1])], FORMAT, 5))
    assert [name for batch in batches for name in batch.names] == [
        *map(str, files),
        *(f"{tmp_path / 'a.npz'}[{row}]" for row in range(3)),
        str(files[3]),
        *map(str, range(16, 21)),
    ]
    expected = [
        prepare_image(item, FORMAT) for item in (*files, *images, files[3], *images, *images[:2])
    ]
    assert (np.concatenate([batch.pixels for batch in batches]) == expected).all()
    assert max(len(batch.names) for batch in batches) == 5


def test_read_batches_unreadable_image_keeps_its_row(write_images, tmp_path):
    files = write_images("photos")
    files[2].write_bytes(b"")
    _, batch = read_batches(tmp_path, FORMAT, 2)
    assert list(batch.errors_by_row) == [0]
    assert not batch.pixels[0].any()
    assert (batch.pixels[1] == prepare_image(files[3], FORMAT)).all()


@pytest.mark.parametrize(
    ("shape", "channels", "count"),
    [
        ((5, 6), 1, 1),
        ((5, 6, 1), 1, 1),
        ((40, 50, 3), 1, 1),
        ((3, 5, 6), 1, 3),
        ((3, 5, 6), 3, 1),
        ((7, 40, 50), 3, 7),
        ((7, 3, 40, 50), 3, 7),
    ],
)
def test_read_batches_distinguishes_image_from_stack(shape, channels, count):
    (batch,) = read_batches(np.ones(shape), FORMAT._replace(channels=channels))
    assert batch.names == [str(row) for row in range(count)]
    assert (batch.pixels.shape, batch.pixels.min()) == ((count, 5, 6, channels), 255)


def test_read_batches_invalid_sources_are_rejected(tmp_path):
    for sources, message in [
        ([np.zeros((5, 6)), tmp_path / "absent.png"], "absent.png does not exist"),
        (tmp_path, "has no images"),
        ([], "no images"),
        (np.zeros((0, 5, 6)), "no images"),
        (np.zeros((9, 30)), r"Reshape it to \(9, 5, 6, 1\)"),
        (np.full((2, 5, 6), -1.0), "range from 0 to 255"),
        (None, "shape"),
    ]:
        with pytest.raises(InputError, match=message):
            next(read_batches(sources, FORMAT))
