"""The eager PyTorch training step that the image benchmarks compare Eciton's with."""

import copy
from collections.abc import Callable

import torch

from eciton.convolutional.training import ImageTrainer


def create_reference_step(trainer: ImageTrainer) -> Callable[[], None]:
    """Return a step for a copy of `trainer`'s network, with standard layers, NCHW and float32.

    Its batch of 32 x 32 images is already on the device, and is not augmented.
    """
    network = copy.deepcopy(trainer.network).train()
    network.scaling = torch.nn.Identity()
    optimizer = torch.optim.AdamW(network.parameters())
    batch_size, device = trainer.recipe.batch, trainer.device_context.device
    images = torch.rand(batch_size, network.stem.in_channels, 32, 32, device=device)
    labels = torch.arange(batch_size, device=device) % 10

    def run_step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), labels).backward()
        optimizer.step()

    return run_step
