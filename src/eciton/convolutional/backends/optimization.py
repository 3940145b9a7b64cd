"""Builds an optimised module that shares a network's weights and computes the same function."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from eciton.convolutional.backends.cpu_folding import (
    FoldedBatchNorm,
    FoldedConvolution,
    FoldedGlobalAveragePool,
)
from eciton.convolutional.backends.cpu_kernels import (
    DepthwiseAveragePool,
    Exp2Elu,
    SeparableMaxPool,
)
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.dropout import BufferedDropout, DropoutMaskSampler
from eciton.convolutional.network import CellNetwork, PixelScaling

_MMAP_THRESHOLD_BYTES = 31 << 20  # glibc's limit is 32 MiB


def build_optimized_module(
    network: CellNetwork, precision: torch.dtype, mask_sampler: DropoutMaskSampler | None = None
) -> nn.Module:
    """Return a faster equivalent of `network` for its device.

    `precision` is the dtype of the activations up to the global pool. Without a `mask_sampler`,
    dropout is disabled.
    """
    is_gpu = DeviceContext(network.dense.weight.device).is_gpu
    # Once a block this large has been freed, glibc reuses the memory of smaller ones (see
    # mallopt(3)). Until then it unmaps each layer's output, and page-faults the next one in.
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)
    replacements: dict[int, nn.Module] = {
        id(network.pool): FoldedGlobalAveragePool(network.dense.in_features)
    }
    for layer in network.modules():
        match layer:
            case PixelScaling():
                replacements[id(layer)] = nn.Sequential(layer, _Cast(precision))
            case nn.Dropout() if layer.p and mask_sampler:
                replacements[id(layer)] = BufferedDropout(layer.p, mask_sampler)
            case nn.Dropout():
                replacements[id(layer)] = nn.Identity()
            case nn.Conv2d() if is_gpu:
                replacements[id(layer)] = _CastConvolution(layer)
            case _ if not any(layer.children()):
                replacements.setdefault(
                    id(layer), layer if is_gpu else _optimize_layer_for_cpu(layer, precision)
                )
    # As the memo, `replacements` makes deepcopy substitute those layers instead of copying them.
    return copy.deepcopy(network, replacements)


def _optimize_layer_for_cpu(layer: nn.Module, precision: torch.dtype) -> nn.Module:
    match layer:
        case nn.Conv2d():
            return FoldedConvolution(layer)
        case nn.BatchNorm2d():
            return FoldedBatchNorm(layer)
        case nn.AvgPool2d(kernel_size=3, stride=int(stride)):
            return DepthwiseAveragePool(stride)
        case nn.MaxPool2d(kernel_size=int(size), stride=int(stride)) if size > 2 * stride:
            return SeparableMaxPool(size, stride)
        case nn.ELU() | nn.SELU() if precision != torch.bfloat16:  # exp(x) - 1 would cancel
            return Exp2Elu(layer)
    return layer


class _Cast(nn.Module):
    def __init__(self, precision: torch.dtype) -> None:
        super().__init__()
        self.precision = precision

    def forward(self, images: Tensor) -> Tensor:
        return images.to(self.precision)


class _CastConvolution(nn.Module):
    """A convolution in its input's dtype and in channels-last layout, as tensor cores require."""

    def __init__(self, base_layer: nn.Conv2d) -> None:
        super().__init__()
        self.base_layer = base_layer

    def forward(self, images: Tensor) -> Tensor:
        layer = self.base_layer
        weight = layer.weight.to(images.dtype, memory_format=torch.channels_last)
        bias = None if layer.bias is None else layer.bias.to(images.dtype)
        return nn.functional.conv2d(
            images, weight, bias, layer.stride, layer.padding, layer.dilation, layer.groups
        )
