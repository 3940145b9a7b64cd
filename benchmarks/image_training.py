"""Performance suite: the image training step against eager PyTorch, on one core.

Both train the same networks. The target is for float32; a CPU with bfloat16 is timed in that too.
"""

import copy
import sys
from unittest.mock import patch

import numpy as np
import torch
from harness.arguments import create_parser, parse_arguments
from harness.reference_training import create_reference_step
from harness.results import log_row, report_result
from harness.timing import measure_seconds
from suites.performance import IMAGE_TRAINING

import eciton
from eciton.convolutional.backends.optimization import build_optimized_module
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.recipes import THESIS_RECIPES, TrainingRecipe
from eciton.convolutional.training import ImageTrainer

# The recipe and the channel count.
CASES = {
    "2@2, grey, batch 100": (THESIS_RECIPES["grey"], 1),
    "2@4, colour, batch 100": (THESIS_RECIPES["global"].with_changes(batch=100), 3),
    "1@8, colour, batch 64": (TrainingRecipe(), 3),
}


def compute_output_difference(trainer: ImageTrainer) -> float:
    """Return the relative difference between the optimised module's outputs and the network's.

    It uses float64, since float32 alone changes the network's outputs by up to 6e-4.
    """
    network = copy.deepcopy(trainer.network).double()
    pixels = torch.tensor(trainer.dataset.pixels[:64])
    for layer in network.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    with torch.no_grad():
        optimized_module = build_optimized_module(network, torch.float64)
        actual, expected = optimized_module.train()(pixels), network.train()(pixels)
    return float((actual - expected).norm() / expected.norm())


def measure_design(recipe: TrainingRecipe, channels: int, seed: int, repeats: int) -> list[float]:
    """Return the seconds of PyTorch's and Eciton's fastest step, and their output difference."""
    rng = np.random.default_rng(seed)
    pixels = rng.integers(256, size=(500, 32, 32, channels), dtype=np.uint8)
    design = eciton.decode(rng.uniform(-1, 1, 243))
    dataset = ImageDataset(pixels, np.arange(500) % 10, 10)
    trainer = ImageTrainer(design, dataset, recipe, DeviceContext(torch.device("cpu")), rng)
    difference = compute_output_difference(trainer)
    steps = create_reference_step(trainer), lambda: trainer.run_step(0.001)
    seconds = [[measure_seconds(step) for step in steps] for _ in range(repeats)]
    return [*np.min(seconds, axis=0), difference]


def measure_case(recipe: TrainingRecipe, channels: int, design_count: int, repeats: int) -> dict:
    results = np.array([measure_design(recipe, channels, s, repeats) for s in range(design_count)])
    reference_rate, eciton_rate = recipe.batch / results[:, :2].mean(axis=0)
    return {
        "reference_rate": reference_rate,
        "eciton_rate": eciton_rate,
        "ratio": eciton_rate / reference_rate,
        "output_difference": results[:, 2].max(),
    }


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--designs", type=int, default=7)
    parser.add_argument("--repeats", type=int, default=6)
    arguments = parse_arguments(parser)
    torch.set_num_threads(1)
    rows = {}
    for precision in dict.fromkeys((torch.float32, DeviceContext(torch.device("cpu")).precision)):
        for name, (recipe, channels) in CASES.items():
            label = f"{name}, {str(precision).removeprefix('torch.')}"
            with patch.object(DeviceContext, "precision", precision):
                row = measure_case(recipe, channels, arguments.designs, arguments.repeats)
            rows[label] = log_row(label, row)
    return report_result(IMAGE_TRAINING, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
