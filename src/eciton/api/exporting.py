"""Export a model into a directory, without overwriting existing files."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from eciton.errors import InputError
from eciton.utils.atomic_files import write_atomically
from eciton.utils.extras import require_extra

if TYPE_CHECKING:
    from eciton.convolutional.model import ImageModel
    from eciton.timeseries.model import ForecastModel

# Each format's module is imported lazily, so that a model type loads only the libraries it needs.
_CLASSIFIER_FORMATS = {"onnx": "onnx_graph", "torch": "pytorch", "dot": "diagram"}
_FORECASTER_FORMATS = {"c": "c_files", "python": "python", "onnx": "onnx_graph", "dot": "dot"}


def export_classifier(model: ImageModel, format: str, output_directory: Path) -> list[Path]:
    module = _get_exporter_module_name(format, _CLASSIFIER_FORMATS, "An image classifier")
    if format == "onnx":
        require_extra("onnx")
    exporter = import_module(f"eciton.convolutional.exports.{module}")
    return _write_export_files(exporter.render_files(model), output_directory)


def export_forecaster(model: ForecastModel, format: str, output_directory: Path) -> list[Path]:
    module = _get_exporter_module_name(format, _FORECASTER_FORMATS, "A forecaster")
    if format == "onnx":
        require_extra("onnx", "onnx")
    exporter = import_module(f"eciton.codegen.targets.{module}")
    return _write_export_files(exporter.render_files(model), output_directory)


def _get_exporter_module_name(format: str, modules: Mapping[str, str], subject: str) -> str:
    if format not in modules:
        raise InputError(
            f"{subject} cannot be exported as {format!r}. Choose from: {', '.join(modules)}."
        )
    return modules[format]


def _write_export_files(contents: Mapping[str, bytes], output_directory: Path) -> list[Path]:
    for path in (output_directory, *output_directory.parents):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Pass a directory to export into.")
    files = {output_directory / name: data for name, data in contents.items()}
    for path, data in files.items():
        if path.exists() and (path.is_dir() or path.read_bytes() != data):
            raise InputError(
                f"{path} already exists and is never overwritten. Choose a new directory."
            )
    for path, data in files.items():
        if not path.exists():
            write_atomically(path, data)
    return list(files)
