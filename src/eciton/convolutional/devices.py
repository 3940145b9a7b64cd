"""Device selection, numeric precision, CUDA streams and thread limits."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from eciton.errors import InputError

_MAX_THREAD_COUNT = 8  # per network; its layers are too small to use more
_CANDIDATES_PER_GPU = 4
# PyTorch allocates 32 streams per GPU round-robin. Two threads must not share one during graph
# capture, so streams are pooled, and a new one is allocated only when all are in use.
_IDLE_STREAMS, _STREAM_COUNTER = deque[torch.cuda.Stream](), itertools.count()


def resolve_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "PyTorch finds no CUDA device. Use the device cpu, or install a CUDA build of PyTorch."
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class DeviceContext:
    device: torch.device
    memory_limit_bytes: float = math.inf  # host memory available to one trainer

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def precision(self) -> torch.dtype:
        """The training dtype of activations: bfloat16 if native. Weights are always float32."""
        if self.device.type == "cuda":
            has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
        return torch.bfloat16 if has_bfloat16 else torch.float32

    def get_max_concurrent_candidates(self, core_count: int) -> int:
        """Return the largest useful number of candidates to train concurrently."""
        limit = _CANDIDATES_PER_GPU * torch.cuda.device_count() if self.is_gpu else core_count
        return min(core_count, limit)

    def has_gpu_memory_for(self, byte_count: int) -> bool:
        """Whether every concurrent candidate can keep `byte_count` bytes of images on the GPU."""
        if self.device.type != "cuda":
            return False
        total_bytes: int = torch.cuda.get_device_properties(self.device).total_memory
        return byte_count < total_bytes / _CANDIDATES_PER_GPU / 4

    @contextmanager
    def acquire_stream(self) -> Iterator[None]:
        """Give this thread an exclusive CUDA stream. Streams are assigned to GPUs round-robin."""
        if self.device.type != "cuda":
            yield
            return
        try:
            stream = _IDLE_STREAMS.popleft()
        except IndexError:
            gpu_index = next(_STREAM_COUNTER) % torch.cuda.device_count()
            stream = torch.cuda.Stream(gpu_index)  # type: ignore[no-untyped-call]
        try:
            with torch.cuda.device(stream.device), torch.cuda.stream(stream):
                yield
            stream.synchronize()
        finally:
            _IDLE_STREAMS.append(stream)


def copy_to_device(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Copy through pinned memory: a pageable copy would block until the GPU's queue is empty."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@contextmanager
def limit_torch_threads(thread_count: int) -> Iterator[None]:
    """Limit PyTorch's thread count for this thread and any started within the context."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(max(min(thread_count, _MAX_THREAD_COUNT), 1))
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
