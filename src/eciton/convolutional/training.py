"""Trains one network from scratch."""

import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Annotated, NamedTuple

import numpy as np
import safetensors.torch
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from eciton.convolutional.augmentation import augment_batch
from eciton.convolutional.backends.cuda_graph import CudaGraphRunner
from eciton.convolutional.backends.optimization import build_optimized_module
from eciton.convolutional.design import Design
from eciton.convolutional.devices import DeviceContext, copy_to_device
from eciton.convolutional.dropout import DropoutMaskSampler
from eciton.convolutional.examples import BatchSampler, ImageDataset
from eciton.convolutional.network import (
    CellNetwork,
    NetworkSpec,
    create_empty_network,
    read_tensors,
)
from eciton.convolutional.recipes import TrainingRecipe
from eciton.utils.arrays import Int64Array
from eciton.utils.stored_models import StoredModel, store_as

_RECALIBRATION_IMAGE_COUNT = 1024
_SCALING_SAMPLE_VALUE_COUNT = 1 << 20  # pixel values sampled to fit the input scaling
# Peak memory relative to the layers' outputs: it adds gradients, pool indices and float32 copies.
_MEMORY_FACTOR = 2.5
_DIVERGENCE_CHECK_INTERVAL = 16  # in steps; reading the loss synchronises with the GPU


class DivergedError(ArithmeticError):
    pass


class TrainedCellNetwork(NamedTuple):
    network: CellNetwork
    recipe: TrainingRecipe
    step_count: int
    image_count: int  # size of the dataset that batches were sampled from


class SavedImageTrainer(StoredModel, ser_json_bytes="base64", val_json_bytes="base64"):
    tensors: bytes  # network and optimiser state, in safetensors format
    step_count: Annotated[int, store_as("steps")]
    pending_rows: Annotated[Int64Array, store_as("waiting")]  # the rest of the epoch
    rng_state: Annotated[str, store_as("generator")]


def create_design_rng(design_key: object, seed: int) -> Generator:
    """Seed from `repr(design_key)`, so a design trains identically in any strategy or order."""
    return np.random.default_rng([seed, *hashlib.sha256(repr(design_key).encode()).digest()])


class ImageTrainer:
    """Trains one network. All randomness comes from `rng`, so it is reproducible across threads."""

    def __init__(
        self,
        design: Design,
        dataset: ImageDataset,
        recipe: TrainingRecipe,
        device_context: DeviceContext,
        rng: Generator,
    ) -> None:
        self.device_context, self.step_count = device_context, 0
        self.latest_loss = torch.zeros(())
        self._rng = rng
        uses_cuda_graph = device_context.is_gpu and recipe.gpu_steps != "eager"
        self.set_dataset_and_recipe(dataset, recipe)
        channels = dataset.pixels.shape[-1]
        spec = NetworkSpec(design, recipe.scale, channels, dataset.class_count, recipe.dropout)
        network = self._initialize_network(create_empty_network(spec))
        self.network = network.to(device_context.device)
        self._check_memory()
        self._mask_sampler = DropoutMaskSampler(rng, has_static_masks=uses_cuda_graph)
        self._optimized_module = build_optimized_module(
            self.network, device_context.precision, self._mask_sampler
        ).train()
        # A CUDA graph would capture a Python float as a constant, so the rate is a tensor.
        self._learning_rate = torch.zeros((), device=device_context.device)
        optimizer_class = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
        self._optimizer = optimizer_class(
            self.network.parameters(),
            self._learning_rate,
            weight_decay=recipe.weight_decay,
            fused=True,
            capturable=uses_cuda_graph and device_context.device.type == "cuda",
        )
        use_compile = device_context.is_gpu and recipe.gpu_steps == "compiled"
        update = _WeightUpdate(self._optimized_module, self._optimizer, recipe.clip, use_compile)
        self._update_weights: Callable[..., Tensor] = (
            CudaGraphRunner(update) if uses_cuda_graph else update
        )

    def set_dataset_and_recipe(self, dataset: ImageDataset, recipe: TrainingRecipe) -> None:
        """Use `dataset` and `recipe` from the next step on."""
        self.dataset, self.recipe = dataset.take_first_rows(recipe.images), recipe
        self._batch_sampler = BatchSampler(
            self.dataset.labels, recipe.batch, recipe.balance, self._rng
        )
        pixels, self._device_pixels = self.dataset.pixels, None
        if self.device_context.has_gpu_memory_for(pixels.nbytes):
            self._device_pixels = torch.tensor(pixels, device=self.device_context.device)

    def run_cycle(
        self, step_count: int, seconds: float = math.inf, initial_progress: float = 0
    ) -> Iterator[float]:
        """Train until `step_count` or `seconds` is reached, yielding the progress from 0 to 1.

        When resuming at `initial_progress`, `seconds` applies to the rest of the cycle.
        """
        start, progress = time.monotonic(), initial_progress or 0.5 / step_count
        while progress < 1:
            self.latest_loss = loss = self.run_step(self.recipe.compute_learning_rate(progress))
            if self.step_count % _DIVERGENCE_CHECK_INTERVAL == 1 and not loss.isfinite():
                raise DivergedError(f"its loss was {loss.item()} at step {self.step_count}")
            elapsed = time.monotonic() - start
            time_progress = initial_progress + (1 - initial_progress) * elapsed / max(seconds, 1e-9)
            progress = max((self.step_count + 0.5) / step_count, time_progress)
            yield min(progress, 1)

    def run_step(self, learning_rate: float) -> Tensor:
        if not self._optimized_module.training:
            self._optimized_module.train()
        rows, recipe = self._batch_sampler.sample_batch(), self.recipe
        labels = copy_to_device(self.dataset.labels[rows], self.device_context.device)
        pixels, fractions = augment_batch(self._load_batch_pixels(rows), recipe, self._rng)
        inputs = [pixels.float(), labels]
        if recipe.mixup or recipe.cutmix:  # a CUDA graph needs the same inputs in every step
            inputs.append(inputs[0].new_zeros(len(rows)) if fractions is None else fractions)
        self._mask_sampler.resample_static_masks()
        self._learning_rate.fill_(learning_rate)
        loss = self._update_weights(*inputs)
        self.step_count += 1
        return loss

    @torch.no_grad()
    def finalize_network(self) -> TrainedCellNetwork:
        """Return the network in evaluation mode. The next step returns it to training mode."""
        self._optimizer.zero_grad()
        self._optimized_module.eval()
        if self.recipe.recalibrate:
            self._recalibrate_batch_norm()
        if not all(values.isfinite().all() for values in self.network.state_dict().values()):
            raise DivergedError("its weights are not finite")
        recipe = self.recipe.with_changes(flips=bool(self.recipe.flips))
        return TrainedCellNetwork(
            self.network.eval(), recipe, self.step_count, self.dataset.image_count
        )

    def save_state(self) -> SavedImageTrainer:
        tensors = dict(self.network.state_dict())
        for name, weight in self.network.named_parameters():
            state = self._optimizer.state[weight]
            tensors |= {f"{name}/{key}": tensor for key, tensor in state.items()}
        contiguous = {key: tensor.contiguous() for key, tensor in tensors.items()}
        return SavedImageTrainer(
            tensors=safetensors.torch.save(contiguous),
            step_count=self.step_count,
            pending_rows=self._batch_sampler.pending_rows,
            rng_state=json.dumps(self._rng.bit_generator.state),
        )

    def load_state(self, saved: SavedImageTrainer) -> None:
        """Call this before the first step, and after any `set_dataset_and_recipe`."""
        tensors, weights = read_tensors(saved.tensors), dict(self.network.named_parameters())
        self.network.load_state_dict({key: tensors[key] for key in self.network.state_dict()})
        for key, values in tensors.items():
            name, _, state_key = key.partition("/")
            if state_key:  # `Optimizer.load_state_dict` would replace the `_learning_rate` tensor
                state = self._optimizer.state[weights[name]]
                state[state_key] = values.to(self._learning_rate.device, copy=True)
        self.step_count, self._batch_sampler.pending_rows = saved.step_count, saved.pending_rows
        self._rng.bit_generator.state = json.loads(saved.rng_state)

    def _recalibrate_batch_norm(self) -> None:
        """Recompute the running statistics, which lag the weights and include dropout noise."""
        norm_types = nn.BatchNorm1d, nn.BatchNorm2d
        norms = [layer.train() for layer in self.network.modules() if isinstance(layer, norm_types)]
        momenta = [norm.momentum for norm in norms]
        image_count = self.dataset.compute_equivalent_count(_RECALIBRATION_IMAGE_COUNT)
        batch_count = min(image_count // self.recipe.batch, self.step_count // 8)
        for index in range(max(batch_count, 1)):
            for norm in norms:
                norm.momentum = 1 / (index + 1)  # a cumulative average
            self._optimized_module(self._load_batch_pixels(self._batch_sampler.sample_batch()))
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum

    def _check_memory(self) -> None:
        """Raise `MemoryError` before the operating system kills the process. CUDA raises itself."""
        sizes: list[int] = []
        layers = [layer for layer in self.network.modules() if not any(layer.children())]
        with ExitStack() as hooks, torch.no_grad():
            for layer in layers:
                hook = layer.register_forward_hook(lambda _, __, out: sizes.append(out.numel()))
                hooks.enter_context(hook)
            self.network.eval()(self._load_batch_pixels(np.zeros(1, np.int64)))
        available = self.device_context.memory_limit_bytes
        item_size = self.device_context.precision.itemsize
        required = _MEMORY_FACTOR * sum(sizes) * self.recipe.batch * item_size
        if self.device_context.device.type == "cpu" and required > available:
            raise MemoryError(
                f"a batch needs about {required / 1e9:.1f} GB, but only {available / 1e9:.1f} GB "
                "are available; use a smaller batch, size or scale, or fewer workers"
            )

    def _load_batch_pixels(self, rows: Int64Array) -> Tensor:
        if self._device_pixels is None:
            return copy_to_device(self.dataset.pixels[rows], self.device_context.device)
        return self._device_pixels[copy_to_device(rows, self.device_context.device)]

    def _initialize_network(self, network: CellNetwork) -> CellNetwork:
        generator = torch.Generator().manual_seed(int(self._rng.integers(2**63)))
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight, generator=generator)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
            elif isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.reset_parameters()
        count = max(_SCALING_SAMPLE_VALUE_COUNT // self.dataset.pixels[0].size, 8)
        sample = torch.tensor(self.dataset.pixels[:count]).flatten(0, 2).float()
        std, mean = torch.std_mean(sample, 0, correction=0)
        if not self.recipe.standardise:
            std, mean = torch.tensor([255, 0])
        network.scaling.centre.copy_(mean)
        network.scaling.spread.copy_(std.clamp(min=1))
        return network


class _WeightUpdate:
    """The part of a training step that runs entirely on the device."""

    def __init__(
        self,
        module: nn.Module,
        optimizer: torch.optim.Optimizer,
        clip_norm: float,
        use_compile: bool,
    ) -> None:
        self._forward: Callable[[Tensor], Tensor] = module
        self._optimizer, self._max_gradient_norm = optimizer, clip_norm
        self._needs_compilation = use_compile

    def __call__(self, pixels: Tensor, labels: Tensor, fractions: Tensor | None = None) -> Tensor:
        with torch.enable_grad():
            loss = compute_mixed_loss(self._forward(pixels), labels, fractions)
            self._optimizer.zero_grad()
            torch.autograd.backward(loss)
        if self._max_gradient_norm:
            weights = self._optimizer.param_groups[0]["params"]
            nn.utils.clip_grad_norm_(weights, self._max_gradient_norm, foreach=True)
        self._optimizer.step()
        if self._needs_compilation:  # after the first step has allocated the dropout masks
            self._forward, self._needs_compilation = _compile_forward(self._forward), False
        return loss.detach()


def _compile_forward(forward: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return torch.compile(forward, fullgraph=True, dynamic=False)


def compute_mixed_loss(logits: Tensor, labels: Tensor, fractions: Tensor | None) -> Tensor:
    """Return the cross-entropy, weighting the previous image's label by `fractions`."""
    if fractions is None:
        return functional.cross_entropy(logits, labels)
    primary_loss, secondary_loss = (
        functional.cross_entropy(logits, targets, reduction="none")
        for targets in (labels, labels.roll(1))
    )
    return primary_loss.lerp(secondary_loss, fractions).mean()
