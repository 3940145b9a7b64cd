"""Renders the Python script that runs an exported classifier on images."""

import inspect
import json

from eciton.convolutional.model import ImageModel
from eciton.images import pixels

_HEADER_TEMPLATE = '''"""An image classifier exported by Eciton.

Requires NumPy, Pillow and {dependencies}.

From a shell:  python {module}.py IMAGE...
From Python:   from {module} import classify, probabilities, CLASSES
"""
'''
_CONSTANTS_SOURCE = """
import json
import sys
from pathlib import Path

MODEL_DIRECTORY = Path(__file__).parent
_METADATA = json.loads((MODEL_DIRECTORY / "model.json").read_bytes())
CLASSES = _METADATA["classes"]
FORMAT = PixelFormat(**_METADATA["pixels"])
"""
_ENTRY_POINTS_SOURCE = '''
def _list_images(images):
    if isinstance(images, str | os.PathLike | Image.Image):
        return [images]
    if not hasattr(images, "__array__"):
        return list(images)
    array = np.asarray(images)
    if array.dtype.kind in "OU":
        return array.ravel()
    return [array] if is_one_image(array, FORMAT) else array


def _prepare_input(image, index):
    try:
        return prepare_image(image, FORMAT)
    except ImageError as error:
        name = image if isinstance(image, str | os.PathLike) else f"Image {index}"
        raise type(error)(f"{name} {error}.") from None


def probabilities(pictures):
    """Return class probabilities with shape [images, classes], in the order of `CLASSES`.

    `pictures` is a path, a PIL image or an array, or a sequence of them.
    """
    images, results = _list_images(pictures), [np.empty((0, len(CLASSES)), np.float32)]
    for start in range(0, len(images), 64):
        batch = enumerate(images[start : start + 64], start)
        results.append(_predict_batch(np.stack([_prepare_input(image, i) for i, image in batch])))
    return np.concatenate(results)


def classify(pictures):
    """Return (class, probability) for each of `pictures`, given as for `probabilities`."""
    return [(CLASSES[row.argmax()], float(row.max())) for row in probabilities(pictures)]


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit("Pass the paths of the images to classify.")
    try:
        results = classify(sys.argv[1:])
    except ImageError as error:
        sys.exit(str(error))
    for path, (label, confidence) in zip(sys.argv[1:], results):
        print(path, label, f"{confidence:.6f}", sep="\\t")
'''


def build_model_metadata(model: ImageModel) -> dict[str, object]:
    return {"classes": model.classes, "pixels": model.pixel_format._asdict()}


def render_script_files(
    model: ImageModel, module: str, dependencies: str, runtime_source: str
) -> dict[str, bytes]:
    """Return the script `module`.py and its model.json.

    `runtime_source` must define `_predict_batch(pixels)`, using the packages in `dependencies`.
    Class names are stored in the JSON file, never in generated code.
    """
    header = _HEADER_TEMPLATE.format(module=module, dependencies=dependencies)
    preprocess = inspect.getsource(pixels).split('"""', 2)[2]  # without its docstring
    runtime = "\n".join(["", _CONSTANTS_SOURCE, runtime_source, _ENTRY_POINTS_SOURCE])
    metadata = json.dumps(build_model_metadata(model), indent=2, ensure_ascii=False)
    return {
        f"{module}.py": (header + preprocess + runtime).encode(),
        "model.json": metadata.encode(),
    }
