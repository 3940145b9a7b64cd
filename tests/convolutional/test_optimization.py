"""Compares the optimised module with the reference network of standard layers."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eciton import decode
from eciton.convolutional.backends.optimization import build_optimized_module
from eciton.convolutional.design import After, Cell, Design, NetworkScale
from eciton.convolutional.dropout import DropoutMaskSampler
from eciton.convolutional.network import CellNetwork, NetworkSpec
from tests.convolutional.reference_design import REFERENCE_DESIGN, build_node


def flatten_tensors(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


def compute_results(network, module, pixels):
    """Return training outputs, gradients, running statistics and evaluation outputs."""
    logits = module.train()(pixels)
    loss = torch.nn.functional.cross_entropy(logits, torch.arange(len(pixels)) % 4)
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    statistics = [values for values in network.buffers() if values.is_floating_point()]
    with torch.no_grad():
        return (
            logits,
            flatten_tensors(gradients),
            flatten_tensors(statistics),
            module.eval()(pixels),
        )


def assert_optimized_module_matches(
    design, seed, filters, batch_size, height, width, precision, tolerance
):
    torch.manual_seed(seed)
    reference = CellNetwork(NetworkSpec(design, NetworkScale(1, filters), 3, 4))
    for layer in reference.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.data.uniform_(0.5, 1.5)
            layer.bias.data.uniform_(-0.5, 0.5)
    if precision == torch.float64:
        reference.double()
    network, pixels = copy.deepcopy(reference), 255 * torch.rand(batch_size, height, width, 3)
    optimized = build_optimized_module(network, precision)
    for expected, actual in zip(
        compute_results(reference, reference, pixels),
        compute_results(network, optimized, pixels),
        strict=True,
    ):
        assert (actual - expected).norm() <= tolerance * expected.norm()


@pytest.mark.slow
@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, 3, 8, 20]),
    st.sampled_from([7, 10, 16]),
    st.integers(5, 12),
    st.integers(5, 12),
)
def test_optimized_module_random_design_matches_reference(seed, filters, batch_size, height, width):
    design = decode(np.random.default_rng(seed).uniform(-1, 1, 243))
    assert_optimized_module_matches(
        design, seed, filters, batch_size, height, width, torch.float64, 1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("operation", "precision", "tolerance"),
    [(operation, torch.float32, 1e-4) for operation in range(12)]
    # Rounding creates ties, which route a max pool's gradient to a different input.
    + [(operation, torch.bfloat16, 0.3) for operation in range(12) if operation not in (5, 6, 7)],
)
def test_optimized_module_each_operation_matches_reference(operation, precision, tolerance):
    cell = Cell(
        (build_node((0, operation), (1, 8), "elu", "before", False),), After("elu", "none", False)
    )
    assert_optimized_module_matches(
        Design(cell, cell, cell.after), 0, 2, 8, 9, 12, precision, tolerance
    )


@pytest.mark.slow
@pytest.mark.parametrize("operation", [1, 2, 9])
def test_optimized_module_strided_single_column_matches_reference(operation):
    cell = Cell(
        (build_node((0, operation), (1, 8), "elu", "none", False),), After("elu", "none", False)
    )
    assert_optimized_module_matches(
        Design(cell, cell, cell.after), 0, 16, 8, 6, 1, torch.bfloat16, 0.1
    )


def test_dropout_resamples_masks_and_preserves_mean():
    network = CellNetwork(NetworkSpec(REFERENCE_DESIGN, NetworkScale(1, 2), 3, 4, (0.25,) * 4))
    mask_sampler = DropoutMaskSampler(np.random.default_rng(0))
    dropout = build_optimized_module(network, torch.float32, mask_sampler).cells["1"].after.dropout
    ones = torch.ones(20, 16, 10, 10)
    first, second = dropout(ones), dropout(ones)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.25**2, abs=0.01)
    assert torch.equal(dropout.eval()(ones), ones)
