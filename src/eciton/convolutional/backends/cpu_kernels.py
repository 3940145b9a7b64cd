"""Layers rearranged so that PyTorch selects a fast CPU kernel. Tensors are channels-last."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

IntPair = tuple[int, ...]
# oneDNN has no fast weight gradient for a depthwise kernel with more columns.
_MAX_DEPTHWISE_KERNEL_WIDTH = 3
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def get_full_precision_dtype(values: Tensor) -> torch.dtype:
    return torch.float32 if values.dtype == torch.bfloat16 else values.dtype


def convolve_images(
    images: Tensor, weight: Tensor, bias: Tensor | None, stride: IntPair, dilation: int = 1
) -> Tensor:
    """Apply `conv2d` with "same" padding, in the dtype of `images` where possible.

    In bfloat16, oneDNN 3.12 returns wrong gradients for a stride over a single column. Of its
    depthwise kernels only the unstrided 3x3 is fast; the others take up to 50 times as long.
    """
    if dilation > 1 and stride == (dilation, dilation):  # the other pixels are never read
        subsampled = _to_channels_last(images[:, :, ::dilation, ::dilation])
        return convolve_images(subsampled, weight, bias, (1, 1))
    groups = images.shape[1] // weight.shape[1]
    padding = tuple(side // 2 * dilation for side in weight.shape[2:])
    is_slow = groups > 1 and (weight.shape[-1], max(stride)) != (3, 1)
    dtype = get_full_precision_dtype(images) if is_slow or images.shape[-1] == 1 else images.dtype
    operands = [None if tensor is None else tensor.to(dtype) for tensor in (images, weight, bias)]
    arguments = _ConvolutionArguments(stride, padding, (dilation, dilation), groups)
    apply: Any = _ConvolutionFunction.apply
    result: Tensor = apply(*operands, arguments)
    return result.to(images.dtype)


def _to_channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


class _ConvolutionArguments(NamedTuple):
    """The arguments of `conv2d` that follow the bias."""

    stride: IntPair
    padding: IntPair
    dilation: IntPair
    groups: int

    def compute_gradients(
        self, gradient: Tensor, images: Tensor, weight: Tensor, *output_mask: bool
    ) -> Any:
        """Return the gradients of `images` and `weight`, for those that `output_mask` selects."""
        arguments = *self[:3], False, (0, 0), self.groups, (*output_mask, False)
        return torch.ops.aten.convolution_backward(gradient, images, weight, None, *arguments)[:2]

    def compute_weight_gradient(self, gradient: Tensor, images: Tensor, weight: Tensor) -> Tensor:
        """Avoid dilated and wide depthwise kernels, for which oneDNN is 4 to 10 times as slow."""
        dilation, width, max_width = self.dilation[0], weight.shape[-1], _MAX_DEPTHWISE_KERNEL_WIDTH
        if dilation > 1:
            dense = self._replace(
                padding=tuple(p // dilation for p in self.padding), dilation=(1, 1)
            )
            return dense.compute_weight_gradient(
                _move_space_to_batch(gradient, dilation),
                _move_space_to_batch(images, dilation),
                weight,
            )
        if self.groups > 1 and max_width < width <= 2 * max_width:
            narrow = self._replace(padding=(self.padding[0], 0))
            padded = functional.pad(images, (self.padding[1],) * 2)
            slice_width = images.shape[-1] + max_width - 1
            left, right = (
                narrow.compute_weight_gradient(
                    gradient, _to_channels_last(columns), weight[..., :max_width]
                )
                for columns in (padded[..., :slice_width], padded[..., -slice_width:])
            )
            return torch.cat((left, right[..., max_width - width :]), -1)
        weight_gradient: Tensor = self.compute_gradients(gradient, images, weight, False, True)[1]
        return weight_gradient


def _move_space_to_batch(images: Tensor, dilation: int) -> Tensor:
    """Move pixels `dilation` apart into separate images, on which the kernel is undilated."""
    count, channels, height, width = images.shape
    if height % dilation or width % dilation:
        padded = functional.pad(images, (0, -width % dilation, 0, -height % dilation))
        return _move_space_to_batch(padded, dilation)
    rows, columns = height // dilation, width // dilation
    grid = images.permute(0, 2, 3, 1).reshape(count, rows, dilation, columns, dilation, channels)
    return grid.permute(0, 2, 4, 1, 3, 5).reshape(-1, rows, columns, channels).permute(0, 3, 1, 2)


class _ConvolutionFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, images: Tensor, weight: Tensor, bias: Tensor, arguments: _ConvolutionArguments
    ) -> Tensor:
        ctx.save_for_backward(images, weight)
        ctx.arguments = arguments
        return functional.conv2d(images, weight, bias, *arguments)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        images, weight = ctx.saved_tensors
        gradient, arguments = _to_channels_last(gradient), ctx.arguments
        needs_input, needs_weight, needs_bias, _ = ctx.needs_input_grad
        input_gradient = weight_gradient = bias_gradient = None
        if needs_input:
            input_gradient = arguments.compute_gradients(gradient, images, weight, True, False)[0]
        if needs_weight:
            weight_gradient = arguments.compute_weight_gradient(gradient, images, weight)
        if needs_bias:  # oneDNN's bias gradient takes as long as a 1x1 convolution
            rows = gradient.permute(0, 2, 3, 1).flatten(2).sum((0, 1))
            bias_gradient = rows.view(-1, len(weight)).sum(0)
        return input_gradient, weight_gradient, bias_gradient, None


class DepthwiseAveragePool(nn.Module):
    """The 3x3 average pool as a depthwise convolution."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.inverse_window_sizes: dict[torch.Size, Tensor] = {}

    def forward(self, images: Tensor) -> Tensor:
        shape = images.shape[1:]
        if shape not in self.inverse_window_sizes:
            self.inverse_window_sizes[shape] = 1 / self._sum_windows(torch.ones_like(images[:1]))
        return self._sum_windows(images) * self.inverse_window_sizes[shape]

    def _sum_windows(self, images: Tensor) -> Tensor:
        ones = images.new_ones(images.shape[1], 1, 3, 3)
        return convolve_images(images, ones, None, (self.stride, self.stride))


class SeparableMaxPool(nn.Module):
    """A horizontal max pool, then a vertical one with rows as channels to fill the SIMD vectors."""

    def __init__(self, size: int, stride: int) -> None:
        super().__init__()
        self.size, self.stride = size, stride

    def forward(self, images: Tensor) -> Tensor:
        size, stride = self.size, self.stride
        horizontal = functional.max_pool2d(images, (1, size), (1, stride), (0, size // 2))
        count, channels, height, width = horizontal.shape
        rows = horizontal.permute(0, 2, 3, 1).reshape(count, height, 1, -1).permute(0, 3, 1, 2)
        vertical = functional.max_pool2d(rows, (size, 1), (stride, 1), (size // 2, 0))
        return vertical.permute(0, 2, 3, 1).reshape(count, -1, width, channels).permute(0, 3, 1, 2)


class Exp2Elu(nn.Module):
    """ELU or SELU through `exp2`, which takes a quarter of the time of `expm1`."""

    def __init__(self, base_layer: nn.ELU | nn.SELU) -> None:
        super().__init__()
        is_scaled = isinstance(base_layer, nn.SELU)
        self.constants = (_SELU_ALPHA, _SELU_SCALE) if is_scaled else (1.0, 1.0)

    def forward(self, values: Tensor) -> Tensor:
        apply: Any = _Exp2EluFunction.apply
        result: Tensor = apply(values, *self.constants)
        return result


class _Exp2EluFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, alpha: float, scale: float) -> Tensor:
        result = values.clamp(max=0).mul_(1 / math.log(2)).exp2_().sub_(1)
        if scale == 1:
            torch.maximum(result, values, out=result)
        else:
            result.mul_(alpha * scale).add_(values.relu(), alpha=scale)
        ctx.save_for_backward(result)
        ctx.constants = alpha, scale
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (result,) = ctx.saved_tensors
        return torch.ops.aten.elu_backward(gradient, *ctx.constants, 1, True, result), None, None
