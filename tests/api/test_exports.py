import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from eciton import ImageClassifier, InputError
from eciton.convolutional.design import OPERATIONS, After, Cell, Design
from tests.convolutional.reference_design import build_node
from tests.shapes import make_stripe_images

CLASSES = ['"""); import os #', "猫 {0}", "a\\b\n"]
ACTIVATION_BLOCKS = [
    ("relu", "before", True),
    ("leaky_relu", "after", False),
    ("selu", "none", True),
]
# Together the two cells contain every operation, and each once with a stride.
CELL = Cell(
    tuple(build_node((0, 2 * n), (1, 2 * n + 1), *ACTIVATION_BLOCKS[n % 3]) for n in range(6)),
    After("elu", "after", True),
)
STANDALONE_SCRIPT = """
import importlib, json, sys
sys.modules.update(dict.fromkeys(sys.argv[2].split()))  # None makes an import fail
model = importlib.import_module(sys.argv[1])
image_paths = sys.argv[3:]
print(json.dumps([model.probabilities(image_paths).tolist(), model.classify(image_paths[:1])]))
"""


@pytest.fixture(scope="module")
def classifier():
    images, labels = make_stripe_images(90, 9, 14)
    rgb = np.stack([images, images // 2, 255 - images], axis=-1)
    design = Design(Cell(CELL.nodes[2:3], CELL.after), CELL, After("elu", "before", True))
    options = {"design": design, "epochs": 4, "settings": {"filters": 2, "batch": 16}}
    return ImageClassifier(**options).fit(rgb, np.array(CLASSES)[labels])


@pytest.fixture
def image_paths(tmp_path):
    variants = [("RGB", 9, 14, "png"), ("RGBA", 30, 17, "png"), ("CMYK", 99, 140, "jpg")]
    variants += [("P", 9, 14, "gif"), ("L", 5, 5, "bmp")]
    for mode, height, width, suffix in variants:
        image = make_stripe_images(1, height, width, seed=height)[0][0]
        rgb = Image.fromarray(np.stack([image, image // 2, 255 - image], axis=-1))
        rgb.convert(mode).save(tmp_path / f"{mode}.{suffix}")
    return sorted(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "module", "blocked_modules"),
    [("torch", "model", "eciton onnxruntime"), ("onnx", "model_onnx", "eciton torch")],
)
def test_export_matches_model_outputs_without_eciton(
    format, module, blocked_modules, classifier, image_paths, tmp_path
):
    paths = classifier.export(format, tmp_path / "out")
    command = [sys.executable, "-c", STANDALONE_SCRIPT, module, blocked_modules, *image_paths]
    probabilities, ((label, _),) = json.loads(
        subprocess.check_output(command, cwd=tmp_path / "out")
    )
    expected = classifier.predict_proba(image_paths)
    assert np.ptp(expected, axis=0).min() > 0.01  # otherwise a constant output would pass
    assert np.abs(probabilities - expected).max() < 1e-4
    assert label == classifier.predict(image_paths)[0]
    assert not any(b"site-packages" in path.read_bytes() for path in paths)


@pytest.mark.slow
def test_dot_export_shows_every_edge(classifier, tmp_path):
    (path,) = classifier.export("dot", tmp_path)
    text = path.read_text()
    assert all(f'[label=" {name.replace("_", " ")} "]' in text for name in OPERATIONS)
    assert text.count("-> reduction") == 12 + 6
    if dot := shutil.which("dot"):
        assert b"<svg" in subprocess.check_output([dot, "-Tsvg", path])


def test_export_never_overwrites_files(classifier, tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        classifier.export("torch", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_export_accepts_single_image_and_names_corrupt_file(classifier, image_paths, tmp_path):
    classifier.export("torch", tmp_path / "out")
    script = runpy.run_path(tmp_path / "out" / "model.py")
    with Image.open(image_paths[-2]) as image:
        array = np.asarray(image)
        for single_image in (
            image_paths[-2],
            str(image_paths[-2]),
            image,
            array,
            array[None],
            array[..., 0],
        ):
            actual = script["probabilities"](single_image)
            assert actual == pytest.approx(classifier.predict_proba(single_image), abs=1e-4)
            assert len(script["classify"](single_image)) == 1
    (tmp_path / "corrupt.png").write_bytes(b"corrupt")
    with pytest.raises(ValueError, match=r"corrupt\.png is corrupt"):
        script["classify"]([image_paths[0], tmp_path / "corrupt.png"])
    with pytest.raises(ValueError, match="Image 1 contains NaN"):
        script["classify"]([array, array * np.nan])
