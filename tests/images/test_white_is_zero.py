"""A WhiteIsZero TIFF gives the pixels of the same image stored as BlackIsZero."""

import json
import runpy
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from PIL import Image

import eciton
from eciton.images.labelled import read_labelled_images
from eciton.images.pixels import ImageError, PixelFormat, load_image, prepare_image

RAMP = np.arange(0, 256, 17, dtype=np.uint8).reshape(2, 8)


def write_tiff(path, samples, photometric=0, bit_count=None, compressed=False):
    """Writes `samples` as they are, in their byte order; Pillow's writer would invert some."""
    order = ">" if samples.dtype.byteorder == ">" else "<"
    strip = samples.tobytes()
    if bit_count:
        strip = np.packbits(np.unpackbits(samples[..., None], axis=2)[..., -bit_count:]).tobytes()
    strip = zlib.compress(strip) if compressed else strip
    tags = {
        256: samples.shape[1],
        257: samples.shape[0],
        258: bit_count or 8 * samples.itemsize,
        259: 8 if compressed else 1,
        262: photometric,
        273: 8,  # the strip's offset
        279: len(strip),
        339: " uif".index(samples.dtype.kind),
    }
    strip += bytes(len(strip) % 2)
    header = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HI", 42, 8 + len(strip))
    entries = [struct.pack(f"{order}HHIHxx", tag, 3, 1, value) for tag, value in tags.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    directory = struct.pack(f"{order}H", len(entries)) + b"".join(entries) + bytes(4)
    path.write_bytes(header + strip + directory)
    return path


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("dtype", "black"), [("u1", 255), ("<u2", 65535), (">u2", 65535), ("<f4", 1), (">f4", 1)]
)
def test_prepare_white_is_zero_tiff_has_zero_for_black(tmp_path, dtype, black, compressed):
    samples = ((255 - RAMP) * float(black) / 255).astype(dtype)
    path = write_tiff(tmp_path / "a.tif", samples, compressed=compressed)
    pixel_format = PixelFormat(2, 8, 1, 0, black)
    assert prepare_image(path, pixel_format)[..., 0].tolist() == RAMP.tolist()
    with Image.open(path) as image:
        assert prepare_image(image, pixel_format)[..., 0].tolist() == RAMP.tolist()


@pytest.mark.parametrize("bit_count", [1, 2, 4])
def test_load_packed_white_is_zero_tiff_is_inverted_once(tmp_path, bit_count):
    samples = np.array([[0, 2**bit_count - 1] * 4], np.uint8)
    path = write_tiff(tmp_path / "a.tif", samples, bit_count=bit_count)
    assert load_image(path).ravel().tolist() == [255, 0] * 4


@given(arrays(np.uint16, (3, 5)))
def test_load_both_photometric_interpretations_give_equal_values(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("tiff") / "a.tif"
    for photometric, samples in enumerate((65535 - values, values)):
        assert (
            load_image(write_tiff(path, samples, photometric))[..., 0].tolist() == values.tolist()
        )


@pytest.mark.parametrize("dtype", ["i1", "<i2", "<u4", "<i4", "<f8"])
def test_load_unsupported_white_is_zero_sample_format_is_rejected(tmp_path, dtype):
    with pytest.raises(ImageError, match="unsupported format"):
        load_image(write_tiff(tmp_path / "a.tif", RAMP.astype(dtype)))


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """The classes dark and light, as 16-bit WhiteIsZero files."""
    root, rng = tmp_path_factory.mktemp("scans"), np.random.default_rng(0)
    for name, minimum in (("dark", 0), ("light", 45_000)):
        for index in range(12):
            values = rng.integers(minimum, minimum + 20_000, (8, 8), dtype=np.uint16)
            write_tiff(root / name / f"{index}.tif", 65535 - values)
    return root


@pytest.fixture(scope="module")
def classifier(data_directory):
    design = eciton.decode(np.random.default_rng(0).uniform(-1, 1, 243))
    return eciton.ImageClassifier(design=design, epochs=40, device="cpu").fit(data_directory)


def test_read_labelled_white_is_zero_files_keep_their_brightness(data_directory):
    data = read_labelled_images(data_directory)
    assert data.pixels[data.labels == 0].max() <= 78
    assert data.pixels[data.labels == 1].min() >= 175


@pytest.mark.slow
def test_predict_and_export_photometric_interpretations_agree(classifier, tmp_path):
    values = np.random.default_rng(1).integers(0, 20_000, (8, 8), dtype=np.uint16)
    paths = [
        write_tiff(tmp_path / "0.tif", 65535 - values),
        write_tiff(tmp_path / "1.tif", values, 1),
    ]
    classifier.save(tmp_path / "run")
    loaded = eciton.load(tmp_path / "run")
    assert list(loaded.predict(paths)) == ["dark", "dark"]
    loaded.export("torch", tmp_path / "export")
    exported = runpy.run_path(str(tmp_path / "export" / "model.py"))["probabilities"](paths)
    assert exported == pytest.approx(loaded.predict_proba(paths[1:] * 2), abs=1e-5)


@pytest.mark.slow
def test_predict_model_without_inversion_field_reads_raw_samples(
    classifier, data_directory, tmp_path
):
    classifier.save(tmp_path / "run")
    for path in (tmp_path / "run" / "models").glob("*.json"):
        description = json.loads(path.read_text())
        del description["pixels"]["invert_white_is_zero"]
        path.write_text(json.dumps(description))
    dark_file = data_directory / "dark" / "0.tif"
    assert list(eciton.load(tmp_path / "run").predict([dark_file])) == ["light"]
