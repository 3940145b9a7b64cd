"""Narrow layers that process several images at once, interleaved in the channel axis.

PyTorch's kernels process a SIMD vector of 8 or 16 channels at a time, so a 2-channel layer takes as
long as a full vector. A tensor with a fold of G has the shape [batch / G, channels * G, height,
width]: channel c of image n is at [n // G, c * G + n % G]. Pooling, activations, sums and
concatenation need no change.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from eciton.convolutional.backends.cpu_kernels import convolve_images, get_full_precision_dtype

_SIMD_WIDTH = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8  # channels


def change_fold(folded: Tensor, channels: int, fold: int) -> Tensor:
    """Return `folded`, which holds images of `channels` channels, with the given `fold`."""
    if folded.shape[1] == channels * fold:
        return folded
    apply: Any = _ChangeFoldFunction.apply
    result: Tensor = apply(folded, channels, fold)
    return result


class _ChangeFoldFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, folded: Tensor, channels: int, fold: int) -> Tensor:
        ctx.input_layout = channels, folded.shape[1] // channels
        return _copy_with_fold(folded, channels, fold)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _copy_with_fold(gradient, *ctx.input_layout), None, None


def _copy_with_fold(folded: Tensor, channels: int, fold: int) -> Tensor:
    """Copy slot by slot: a single permuted copy would have a very short inner loop."""
    count, _, height, width = folded.shape
    source = torch.unflatten(folded.permute(0, 2, 3, 1), 3, (channels, -1))
    input_fold = source.shape[-1]
    target = folded.new_empty(count * input_fold // fold, height, width, channels, fold)
    period = math.lcm(input_fold, fold)
    for image in range(period):
        (row, slot), (old_row, old_slot) = divmod(image, fold), divmod(image, input_fold)
        values = source[old_row :: period // input_fold, ..., old_slot]
        target[row :: period // fold, ..., slot] = values
    return target.flatten(3).permute(0, 3, 1, 2)


class FoldedConvolution(nn.Module):
    """A convolution whose output has the largest fold that fits in a SIMD vector."""

    def __init__(self, base_layer: nn.Conv2d) -> None:
        super().__init__()
        self.base_layer = base_layer

    def forward(self, folded: Tensor) -> Tensor:
        layer = self.base_layer
        input_fold = folded.shape[1] // layer.in_channels
        batch_size, max_fold = len(folded) * input_fold, max(_SIMD_WIDTH // layer.out_channels, 1)
        output_fold = next(fold for fold in range(max_fold, 0, -1) if batch_size % fold == 0)
        fold = max(input_fold, output_fold)
        weight, bias = layer.weight, layer.bias
        if fold > 1:
            bias = None if bias is None else _repeat_channels(bias, fold)
            weight = (
                _repeat_channels(weight, fold)
                if layer.groups > 1
                else _build_block_diagonal_weight(weight, fold)
            )
        images = change_fold(folded, layer.in_channels, fold)
        result = convolve_images(images, weight, bias, layer.stride, layer.dilation[0])
        return change_fold(result, layer.out_channels, output_fold)


class FoldedBatchNorm(nn.Module):
    """Batch normalisation with the statistics of the whole batch, for any fold."""

    def __init__(self, base_layer: nn.BatchNorm2d) -> None:
        super().__init__()
        self.base_layer = base_layer

    def forward(self, folded: Tensor) -> Tensor:
        layer, fold = self.base_layer, folded.shape[1] // self.base_layer.num_features
        assert layer.running_mean is not None
        assert layer.running_var is not None
        assert layer.momentum is not None
        if fold == 1:
            result: Tensor = layer(folded)
        elif layer.training:
            with torch.no_grad():
                mean, variance = _compute_pooled_statistics(folded, fold)
                count = folded.numel() // layer.num_features
                layer.running_mean.lerp_(mean, layer.momentum)
                layer.running_var.lerp_(variance * (count / (count - 1)), layer.momentum)
            apply: Any = _BatchNormFunction.apply
            result = apply(folded, mean, variance, layer.weight, layer.bias, layer.eps)
        else:
            statistics = layer.running_mean, layer.running_var
            result = _apply_batch_norm(folded, *statistics, layer.weight, layer.bias, layer.eps)
        return result


class FoldedGlobalAveragePool(nn.Module):
    """Global average pooling that returns one full-precision row per image."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels

    def forward(self, folded: Tensor) -> Tensor:
        means = functional.adaptive_avg_pool2d(folded, 1).to(get_full_precision_dtype(folded))
        return change_fold(means, self.channels, 1).flatten(1)


def _repeat_channels(values: Tensor, fold: int) -> Tensor:
    return values.repeat_interleave(fold, 0)


def _build_block_diagonal_weight(weight: Tensor, fold: int) -> Tensor:
    output_count, input_count, *kernel = weight.shape
    identity = torch.eye(fold, device=weight.device).view(fold, 1, fold, 1, 1)
    blocks = weight[:, None, :, None] * identity
    return blocks.reshape(output_count * fold, input_count * fold, *kernel)


def _compute_pooled_statistics(folded: Tensor, fold: int) -> tuple[Tensor, Tensor]:
    # Float32 running statistics make the kernel return float32 for a bfloat16 input.
    buffers = folded.new_zeros(2, folded.shape[1], dtype=get_full_precision_dtype(folded))
    means, variances = torch.batch_norm_update_stats(folded, buffers[0], buffers[1], 0.0)
    between_variance, mean = torch.var_mean(means.view(-1, fold), 1, correction=0)
    return mean, variances.view(-1, fold).mean(1) + between_variance


def _apply_batch_norm(
    folded: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> Tensor:
    fold = folded.shape[1] // len(mean)
    params = torch.stack((mean, variance, weight, bias)).detach().repeat_interleave(fold, 1)
    return functional.batch_norm(folded, params[0], params[1], params[2], params[3], eps=eps)


class _BatchNormFunction(torch.autograd.Function):
    """`_apply_batch_norm`, where the mean and variance are computed from the input."""

    @staticmethod
    def forward(ctx: Any, folded: Tensor, *arguments: Any) -> Tensor:
        mean, variance, weight, _, ctx.eps = arguments
        ctx.save_for_backward(folded, mean, variance, weight)
        return _apply_batch_norm(folded, *arguments)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        folded, mean, variance, weight = ctx.saved_tensors
        fold, count = folded.shape[1] // len(mean), folded.numel() // len(mean)
        inverse_std = (variance + ctx.eps).rsqrt()
        stacked = torch.stack((weight, mean, variance, mean, inverse_std))
        parameters = stacked.repeat_interleave(fold, 1)
        # The input gradient with the statistics held constant, and the sums that correct it. The
        # CPU kernel reads the first pair of statistics; the CUDA kernel requires the second.
        input_gradient, *sums = torch.ops.aten.native_batch_norm_backward(
            gradient, folded, *parameters, False, ctx.eps, [True] * 3
        )
        weight_gradient, bias_gradient = torch.stack(sums).view(2, -1, fold).sum(2)
        scale = weight * (-1 / count)
        gain, offset = scale * inverse_std * weight_gradient, scale * inverse_std * bias_gradient
        input_gradient += _apply_batch_norm(folded, mean, variance, gain, offset, ctx.eps)
        return input_gradient, None, None, weight_gradient, bias_gradient, None
