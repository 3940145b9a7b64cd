"""Dropout whose masks are slices, at random offsets, of buffers that are sampled once.

Sampling a new mask would take longer than the adjacent convolutions.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

_MIN_OFFSET_COUNT = 1 << 16


class DropoutMaskSampler:
    def __init__(self, rng: Generator, has_static_masks: bool = False) -> None:
        """With `has_static_masks`, masks have fixed addresses, as a CUDA graph requires.

        They then change only in `resample_static_masks`.
        """
        self.has_static_masks, self.static_masks = has_static_masks, list[tuple[float, Tensor]]()
        # The buffers have a separate seed, so that a checkpoint need not store them.
        self._rng, self._seed = rng, int(rng.integers(2**63))
        self._mask_buffers: dict[tuple[float, int, torch.dtype], Tensor] = {}

    def sample_mask(self, rate: float, template: Tensor) -> Tensor:
        size = template.numel()
        if (key := (rate, size, template.dtype)) not in self._mask_buffers:
            buffer_rng = np.random.default_rng([self._seed, size])
            keep_mask = buffer_rng.random(size + size // 2 + _MIN_OFFSET_COUNT, np.float32) >= rate
            self._mask_buffers[key] = torch.from_numpy(keep_mask).to(template) / (1 - rate)
        buffer = self._mask_buffers[key]
        mask = buffer.narrow(0, int(self._rng.integers(len(buffer) - size)), size)
        return mask.view(template.movedim(1, -1).shape).movedim(-1, 1)

    def resample_static_masks(self) -> None:
        for rate, mask in self.static_masks:
            mask.copy_(self.sample_mask(rate, mask))


class BufferedDropout(nn.Module):
    def __init__(self, rate: float, mask_sampler: DropoutMaskSampler) -> None:
        super().__init__()
        self.rate, self.mask_sampler = rate, mask_sampler
        self.static_mask: Tensor | None = None

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        if not self.mask_sampler.has_static_masks:
            return values * self.mask_sampler.sample_mask(self.rate, values)
        if self.static_mask is None:
            self.static_mask = self.mask_sampler.sample_mask(self.rate, values).clone()
            self.mask_sampler.static_masks.append((self.rate, self.static_mask))
        return values * self.static_mask
