"""The GPU training path on a CPU, with a tape of operations substituting for a CUDA graph."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from eciton.convolutional.backends import cuda_graph
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.recipes import TrainingRecipe
from eciton.convolutional.training import ImageTrainer
from tests.convolutional.reference_design import REFERENCE_DESIGN
from tests.convolutional.test_optimization import assert_optimized_module_matches
from tests.shapes import make_stripe_images

pytestmark = pytest.mark.slow

AUGMENTED_RECIPE = TrainingRecipe(
    filters=2, batch=8, dropout=(0.2,) * 4, flips=True, shift=1, mixup=0.3, cutmix=0.3
)


class Tape(TorchDispatchMode):
    """Like a CUDA graph, a replay runs no Python, freezes scalar arguments and reuses memory."""

    def __init__(self):
        super().__init__()
        self.operations, self.replays = [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "synchronises"
        assert torch.Tag.nondeterministic_seeded not in operation.tags
        result = operation(*arguments, **keywords or {})
        if operation.namespace == "aten" and not operation.is_view:
            self.operations.append((operation, arguments, keywords or {}, tree_leaves(result)))
        return result

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        if self.replays == 1:  # unlike graph capture, recording a tape executes the operations
            return
        for operation, arguments, keywords, results in self.operations:
            new_results = tree_leaves(operation(*arguments, **keywords))
            for old, new in zip(results, new_results, strict=True):
                if old is not None and old is not new:
                    old.copy_(new)


@pytest.fixture
def tape(monkeypatch):
    def capture_tape(function):
        with tape:
            result = function()
        return lambda: tape.replay() or result

    tape = Tape()
    monkeypatch.setattr(cuda_graph, "capture_cuda_graph", capture_tape)
    monkeypatch.setattr(DeviceContext, "is_gpu", True)
    monkeypatch.setattr(DeviceContext, "precision", torch.float32)
    return tape


def train_and_flatten_state(recipe):
    images, labels = make_stripe_images()
    dataset, context = (
        ImageDataset(images[..., None], labels, 3),
        DeviceContext(torch.device("cpu")),
    )
    trainer = ImageTrainer(REFERENCE_DESIGN, dataset, recipe, context, np.random.default_rng(0))
    losses = []
    for _ in range(2):
        losses += [trainer.run_step(0.002 * step) for step in range(6)]
        network = trainer.finalize_network().network
    return torch.cat([torch.stack(losses), *(v.flatten() for v in network.state_dict().values())])


def test_cuda_graph_replay_matches_eager_steps(tape, monkeypatch):
    expected = train_and_flatten_state(AUGMENTED_RECIPE.with_changes(gpu_steps="eager"))
    monkeypatch.setattr(DeviceContext, "has_gpu_memory_for", lambda *_: True)
    assert torch.equal(train_and_flatten_state(AUGMENTED_RECIPE), expected)
    assert tape.replays == 12 - cuda_graph.WARM_UP_STEPS


def test_optimized_module_compiles_as_one_graph(tape, monkeypatch):
    expected, compile, graphs = (
        train_and_flatten_state(AUGMENTED_RECIPE.with_changes(gpu_steps="eager")),
        torch.compile,
        [],
    )

    def record_graph(graph, inputs):
        return graphs.append(graph) or graph

    monkeypatch.setattr(cuda_graph, "WARM_UP_STEPS", 99)  # torch.compile skips under a tape
    monkeypatch.setattr(
        torch, "compile", lambda module, **options: compile(module, backend=record_graph, **options)
    )
    assert torch.equal(
        train_and_flatten_state(AUGMENTED_RECIPE.with_changes(gpu_steps="compiled")), expected
    )
    assert len(graphs) == 1


def test_optimized_module_gpu_variant_matches_reference(tape):
    assert_optimized_module_matches(REFERENCE_DESIGN, 0, 3, 8, 9, 12, torch.float64, 1e-6)
