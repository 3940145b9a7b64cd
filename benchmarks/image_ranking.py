"""Accuracy suite: how well short trainings and zero-cost proxies rank random designs.

IMAGES is the directory that `image_sets.py --cifar10` wrote.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from data_sets.image_proxy import STEP_COUNT, ProxyTask
from harness.arguments import create_parser, parse_arguments
from harness.results import report_result
from scipy.stats import spearmanr
from suites.accuracy import IMAGE_RANKING
from torch import nn

import eciton
from eciton.convolutional.network import CellNetwork

# The full training that each estimator is correlated with.
REFERENCE = "Reference"


def compute_zero_cost_scores(network: CellNetwork, task: ProxyTask) -> dict[str, float]:
    """Score the untrained network on one batch. A higher score predicts a better design."""
    batch, activation_signs = task.training.take_first_rows(64), []

    def record_signs(layer, inputs, output) -> None:
        activation_signs.append(inputs[0].flatten(1) > 0)

    for layer in network.modules():
        if isinstance(layer, nn.ReLU | nn.LeakyReLU | nn.ELU | nn.SELU):
            layer.register_forward_hook(record_signs)
    logits = network.train()(torch.tensor(batch.pixels))
    nn.functional.cross_entropy(logits, torch.tensor(batch.labels)).backward()
    codes, weights = torch.cat(activation_signs, 1).double(), list(network.parameters())
    agreements = codes @ codes.T + (1 - codes) @ (1 - codes).T
    return {
        "NASWOT": agreements.slogdet()[1].item(),
        "Weight count": network.weight_count,
        "Batch norm count": sum(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()),
        "SNIP": sum((weight.grad * weight).abs().sum().item() for weight in weights),
        "Gradient norm": sum(weight.grad.norm().item() for weight in weights),
    }


def score_random_design(task: ProxyTask, design_index: int) -> dict[str, float]:
    design = eciton.decode(np.random.default_rng([design_index, 7]).uniform(-1, 1, 243))
    step_counts = {REFERENCE: STEP_COUNT}
    step_counts |= {
        f"{STEP_COUNT // divisor} steps": STEP_COUNT // divisor for divisor in (1, 3, 9)
    }
    scores = {
        name: -task.score_design(design, seed, task.validation, step_count).loss
        for seed, (name, step_count) in enumerate(step_counts.items(), start=4 * design_index)
    }
    return scores | compute_zero_cost_scores(task.create_trainer(design, 0).network, task)


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("images", type=Path, metavar="IMAGES")
    parser.add_argument("--designs", type=int, default=60)
    parser.add_argument("--keep", type=Path, help="a JSON file for each design's scores")
    arguments = parse_arguments(parser)
    task = ProxyTask(arguments.images, seed=100)
    designs = [score_random_design(task, index) for index in range(arguments.designs)]
    if arguments.keep:
        arguments.keep.write_text(json.dumps(designs))
    scores = {name: [design[name] for design in designs] for name in designs[0]}
    reference = scores.pop(REFERENCE)
    rows = {
        name: {"correlation": spearmanr(values, reference).statistic}
        for name, values in scores.items()
    }
    return report_result(IMAGE_RANKING, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
