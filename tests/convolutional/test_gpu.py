"""Tests that need a GPU. `test_cuda_graph` covers the same logic without one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from eciton import decode
from eciton.convolutional.design import After, Cell, Design
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.training import ImageTrainer
from tests.convolutional.reference_design import REFERENCE_DESIGN, build_node
from tests.convolutional.test_cuda_graph import AUGMENTED_RECIPE
from tests.convolutional.test_optimization import assert_optimized_module_matches
from tests.shapes import make_stripe_images

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def compute_losses(recipe, seed=0):
    images, labels = make_stripe_images()
    dataset = ImageDataset(images[..., None], labels, 3)
    context = DeviceContext(torch.device("cuda"))
    with context.acquire_stream():
        trainer = ImageTrainer(
            REFERENCE_DESIGN, dataset, recipe, context, np.random.default_rng(seed)
        )
        return torch.stack([trainer.run_step(0.0002 * step) for step in range(12)]).tolist()


@pytest.fixture
def full_precision(monkeypatch):
    monkeypatch.setattr(DeviceContext, "precision", torch.float32)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def test_cuda_graphs_in_threads_match_eager_steps(full_precision):
    expected = [
        compute_losses(AUGMENTED_RECIPE.with_changes(gpu_steps="eager"), seed) for seed in range(6)
    ]
    with ThreadPoolExecutor(3) as pool:
        actual = list(pool.map(compute_losses, [AUGMENTED_RECIPE] * 6, range(6)))
    assert np.array(actual) == pytest.approx(np.array(expected), rel=0.02)


@pytest.mark.filterwarnings("ignore")  # raised inside torch.compile
def test_compiled_steps_match_eager_steps(full_precision):
    expected = compute_losses(AUGMENTED_RECIPE.with_changes(gpu_steps="eager"))
    assert compute_losses(AUGMENTED_RECIPE.with_changes(gpu_steps="compiled")) == pytest.approx(
        expected, rel=0.02
    )


@pytest.mark.parametrize(("seed", "filters", "batch"), [(0, 1, 7), (1, 4, 16), (2, 20, 10)])
def test_optimized_module_float32_matches_reference(full_precision, seed, filters, batch):
    design = decode(np.random.default_rng(seed).uniform(-1, 1, 243))
    with torch.device("cuda"):
        assert_optimized_module_matches(design, seed, filters, batch, 9, 12, torch.float32, 2e-3)


@pytest.mark.parametrize("operation", range(12))
def test_optimized_module_bfloat16_operation_matches_reference(operation):
    cell = Cell(
        (build_node((0, operation), (1, 8), "elu", "before", False),), After("elu", "none", False)
    )
    with torch.device("cuda"):
        assert_optimized_module_matches(
            Design(cell, cell, cell.after), 0, 4, 16, 9, 12, torch.bfloat16, 0.4
        )
