"""A training step as a CUDA graph, which launches about a thousand small kernels in one call."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_STEPS = 3  # eager steps in which the libraries and the optimiser allocate their buffers
# PyTorch captures one graph at a time, and every graph modifies the default generator's state.
_GRAPH_LOCK = threading.RLock()


class CudaGraphRunner:
    """Calls `function` eagerly during warm-up, then replays it as a CUDA graph.

    `function` must run the same kernels for all inputs of one shape, and must not synchronise with
    the device.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function, self._call_count = function, 0
        self._static_inputs: list[Tensor] = []
        self._replay_graph: Callable[[], Tensor] | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._static_inputs = self._static_inputs or [torch.empty_like(tensor) for tensor in inputs]
        for static_input, tensor in zip(self._static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        function, buffers = self._function, self._static_inputs
        self._call_count += 1
        if self._call_count <= WARM_UP_STEPS:
            return function(*buffers)
        with _GRAPH_LOCK:
            self._replay_graph = self._replay_graph or capture_cuda_graph(
                lambda: function(*buffers)
            )
            return self._replay_graph().clone()


def capture_cuda_graph(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Capture `function`, and return a callable that replays it.

    It uses this thread's stream, because graphs captured on one stream share a cuBLAS workspace.
    """
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.current_stream()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        result = function()

    def replay_graph() -> Tensor:
        graph.replay()
        return result

    return replay_graph
