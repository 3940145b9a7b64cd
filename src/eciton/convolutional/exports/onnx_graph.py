"""Exports an ONNX model from pixels to probabilities, with a dynamic batch size."""

import json
import logging
import warnings

import torch
from torch import nn

from eciton.convolutional.exports.script import build_model_metadata, render_script_files
from eciton.convolutional.model import ImageModel

_OPSET = 18  # the oldest that PyTorch's exporter writes; runtimes lag behind the newest
_RUNTIME_SOURCE = """import functools

import onnxruntime


@functools.cache
def _get_session():
    path = MODEL_DIRECTORY / "model.onnx"
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def _predict_batch(pixels):
    return _get_session().run(None, {"pixels": pixels})[0]
"""


def render_files(model: ImageModel) -> dict[str, bytes]:
    graph = _export_onnx_program(model).model_proto
    for item in (graph.graph, *graph.graph.node, *graph.graph.value_info):
        item.ClearField("metadata_props")  # stack traces, which contain local paths
    for key, value in build_model_metadata(model).items():
        graph.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))
    files = render_script_files(model, "model_onnx", "ONNX Runtime", _RUNTIME_SOURCE)
    return files | {"model.onnx": graph.SerializeToString()}


def _export_onnx_program(model: ImageModel) -> torch.onnx.ONNXProgram:
    # The exporter logs warnings about its internals and about optional libraries.
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                nn.Sequential(model.network, nn.Softmax(1)).eval(),
                (torch.zeros(2, *model.pixel_format[:3], dtype=torch.uint8),),
                input_names=["pixels"],
                output_names=["probabilities"],
                dynamic_shapes=({0: "batch"},),
                opset_version=_OPSET,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program
    return program
