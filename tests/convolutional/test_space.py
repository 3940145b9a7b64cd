import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import eciton
from eciton.convolutional.chromosome import build_cell_space, compute_chromosome_length
from eciton.convolutional.design import OPERATIONS, After, Cell, Design, Edge, NetworkScale
from eciton.convolutional.network import CellNetwork, NetworkSpec, count_weights
from tests.convolutional.reference_design import REFERENCE_DESIGN, build_node

FINITE_FLOATS = st.floats(allow_nan=False, allow_infinity=False)
RANDOM_CHROMOSOMES = st.integers(0, 2**32).map(
    lambda seed: np.random.default_rng(seed).uniform(-1, 1, 243)
)
SIDE_LENGTHS = st.integers(1, 13)


def is_trainable(design, height, width, cells=1, channels=3):
    network = CellNetwork(
        NetworkSpec(design, NetworkScale(cells, 2), channels, 5, (0.1, 0.2, 0.3, 0.4))
    )
    logits = network(torch.randint(256, (3, height, width, channels), dtype=torch.uint8))
    torch.nn.functional.cross_entropy(logits, torch.tensor([0, 1, 4])).backward()
    # A weight without a gradient would be counted, but have no effect.
    gradients = [weight.grad for weight in network.parameters()]
    return logits.shape == (3, 5) and all(g is not None and g.isfinite().all() for g in gradients)


@pytest.mark.slow
@pytest.mark.parametrize(
    "genes", [arrays(np.float64, 243, elements=FINITE_FLOATS), RANDOM_CHROMOSOMES]
)
@given(st.data(), SIDE_LENGTHS, SIDE_LENGTHS, st.integers(1, 3), st.sampled_from([1, 3]))
def test_decode_any_finite_chromosome_is_trainable(genes, data, height, width, cells, channels):
    assert is_trainable(eciton.decode(data.draw(genes)), height, width, cells, channels)


@pytest.mark.slow
@pytest.mark.parametrize("nodes", [1, 2, 5, 7])
def test_decode_supports_any_node_count(nodes):
    design = eciton.decode(
        np.random.default_rng(nodes).uniform(-1, 1, compute_chromosome_length(nodes))
    )
    assert len(design.normal.nodes) == len(design.reduction.nodes) == nodes
    assert is_trainable(design, 7, 10)


@pytest.mark.slow
@pytest.mark.parametrize("operation", range(len(OPERATIONS)))
def test_network_each_operation_trains_at_odd_sizes(operation):
    cell = Cell((build_node((0, operation), (1, 8), "relu", "none", False),), REFERENCE_DESIGN.head)
    assert is_trainable(Design(cell, cell, REFERENCE_DESIGN.head), 11, 6)


@pytest.mark.parametrize(
    ("scale", "weights"),
    [((2, 4), 47_770), ((2, 16), 725_386), ((4, 16), 1_301_962), ((6, 32), 7_461_386)],
)
def test_reference_design_has_expected_weight_count(scale, weights):
    assert count_weights(NetworkSpec(REFERENCE_DESIGN, NetworkScale(*scale), 3, 10)) == weights


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "filters", "millions"),
    [
        *[(2, 4, 0.0477), (2, 8, 0.1845), (2, 16, 0.7247), (2, 32, 2.8728), (2, 64, 11.4391)],
        *[(4, 8, 0.3314), (4, 16, 1.3035), (4, 32, 5.1702), (6, 16, 1.8823), (6, 32, 7.4675)],
    ],
)
def test_reference_design_approximates_all_thesis_weight_counts(cells, filters, millions):
    weights = count_weights(NetworkSpec(REFERENCE_DESIGN, NetworkScale(cells, filters), 3, 10))
    assert weights == pytest.approx(millions * 1e6, rel=0.003)


def test_cell_space_size_matches_thesis():
    space = build_cell_space()
    assert (space.gene_count, len(space.similarity_positions)) == (243, 24)
    # Each of the nine activation blocks has 32 encodings of 24 distinct configurations.
    assert math.prod(space.option_counts) * (24 / 32) ** 9 == pytest.approx(7.8e30, rel=0.01)


def test_decode_reads_genes_in_published_order():
    genes = np.zeros(243)
    genes[[1, 2, 4 + 7, 16 + 2]] = 1  # the first node: skip by max 7x7, previous by 1x5 5x1
    genes[28:35] = 1, 0, 0, 1, 0, 1, 1
    genes[35 + 2] = 1  # the second node reads the first
    genes[111:118] = 1, 0, 1, 0, 0, -1, 1  # the normal cell's block: no norm, so no order
    genes[118 + 4 + 11] = 1
    genes[236:] = -1, 0, 0, 0, 1, 1, 0
    design = eciton.decode(genes)
    first, second, third = design.normal.nodes
    assert first == build_node((0, 2), (1, 7), "selu", "after", True)
    assert second == build_node((0, 0), (2, 0), "relu", "none", False)
    assert third == build_node((0, 0), (0, 0), "relu", "none", False)  # ties go to the first option
    assert design.normal.output_states == [3, 4]
    assert design.normal.after == After("leaky_relu", "none", True)
    assert Edge(0, "separable_5x5") in design.reduction.nodes[0].edges
    assert design.head == After("elu", "before", False)


@pytest.mark.parametrize("genes", [np.zeros(242), [math.nan] * 243, np.zeros((3, 81)), []])
def test_decode_invalid_chromosome_is_rejected(genes):
    with pytest.raises(eciton.InputError, match="chromosome"):
        eciton.decode(genes)


def test_activation_block_has_layer_order_and_stage_dropout():
    network = CellNetwork(
        NetworkSpec(REFERENCE_DESIGN, NetworkScale(1, 2), 3, 10, (0.1, 0.2, 0.3, 0.4))
    )
    layer_types = [[type(layer).__name__ for layer in block] for block in network.cells["1"].afters]
    assert layer_types[:2] == [
        ["BatchNorm2d", "ReLU", "Dropout"],
        ["LeakyReLU", "BatchNorm2d", "Dropout"],
    ]
    rates = [cell.afters[0].dropout.p for cell in network.cells.values()]
    assert [*rates, network.head.dropout.p] == [0.1, 0.2, 0.2, 0.3, 0.3, 0.4]


def test_network_omits_disconnected_cells():
    skip_only_cell = Cell(
        (build_node((1, 9), (1, 8), "relu", "none", False),), REFERENCE_DESIGN.head
    )
    design = Design(skip_only_cell, skip_only_cell, REFERENCE_DESIGN.head)
    network = CellNetwork(NetworkSpec(design, NetworkScale(1, 2), 3, 10))
    assert list(network.cells) == ["1", "3", "5"]
    assert is_trainable(design, 9, 9, cells=2)
