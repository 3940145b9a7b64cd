"""Exports a standalone PyTorch module, with its weights in safetensors format."""

import inspect
import re
import textwrap
from typing import Any

import safetensors.torch
from torch import Tensor, fx, nn

from eciton.convolutional.exports.script import render_script_files
from eciton.convolutional.model import ImageModel

_RUNTIME_TEMPLATE = '''import functools

import torch
from safetensors.torch import load_file
from torch import nn


class Network(nn.Module):
    """Maps pixels [batch, height, width, channels] in the range 0 to 255 to logits."""

    def __init__(self):
        super().__init__()
{members}

{forward}


def load_network():
    network = Network()
    network.load_state_dict(load_file(MODEL_DIRECTORY / "model.safetensors"))
    return network.eval()


_get_network = functools.cache(load_network)


@torch.no_grad()
def _predict_batch(pixels):
    return _get_network()(torch.from_numpy(pixels)).softmax(1).numpy()
'''


def render_files(model: ImageModel) -> dict[str, bytes]:
    network = model.network
    graph = fx.Tracer().trace(network)
    members: list[str] = []
    weights: dict[str, Tensor] = {}
    for node in graph.nodes:
        # Flat names let the module be written without the classes that nest its layers.
        path, name = node.target, node.name
        if node.op == "call_module":
            layer = network.get_submodule(path)
            members.append(f"self.{name} = {_render_layer_constructor(layer)}")
            weights |= layer.state_dict(prefix=f"{name}.")
            node.target = name
        elif node.op == "get_attr":
            weights[name] = network.get_buffer(path)
            members.append(f'self.register_buffer("{name}", torch.empty({len(weights[name])}))')
            node.target = name
        node.type = None
    forward = re.sub(r"(?m);  .* = None$", "", graph.python_code("self").src.strip())
    runtime_source = _RUNTIME_TEMPLATE.format(
        members=textwrap.indent("\n".join(members), " " * 8),
        forward=textwrap.indent(forward, " " * 4),
    )
    files = render_script_files(model, "model", "PyTorch with safetensors", runtime_source)
    return files | {"model.safetensors": safetensors.torch.save(weights)}


def _render_layer_constructor(layer: nn.Module) -> str:
    """Return the constructor call. `repr(layer)` omits arguments such as `count_include_pad`."""
    arguments: dict[str, Any] = {}
    for name, parameter in inspect.signature(type(layer)).parameters.items():
        value = getattr(layer, name, parameter.default)
        value = value is not None if name == "bias" else value
        if value != parameter.default:
            arguments[name] = value
    argument_list = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    return f"nn.{type(layer).__name__}({argument_list})"
