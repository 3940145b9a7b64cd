"""Accuracy suite: `auto` against `ga`, `random` and a ResNet, by the training steps they spend.

IMAGES is the directory that `image_sets.py --cifar10` wrote. OUTPUT_DIRECTORY keeps the runs and
the scores, so a second call resumes from there.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from data_sets.image_proxy import IMAGE_SIZE, RECIPE, SETTINGS, ProxyTask
from harness.arguments import create_parser, parse_arguments
from harness.results import log_row, report_result
from suites.accuracy import IMAGE_ACCURACY_MARGIN, IMAGE_SEARCH
from torch import Tensor, nn

import eciton
from eciton.convolutional import training
from eciton.convolutional.design import Design
from eciton.convolutional.network import NetworkSpec, PixelScaling

RETRAINING_COUNT = 6
# The strategy, its evaluations and its settings. "fifth" and "tenth" are of `ga`'s training steps.
SEARCHES = {
    "ga": ("ga", 150, {}),
    "auto-fifth": ("auto", 60, {}),
    "random-fifth": ("random", 30, {}),
    "auto-unseeded-fifth": ("auto", 60, {"conventional": 0}),
    "seed-designs-fifth": ("auto", 30, {"conventional": 30, "rungs": 1}),
    "auto-tenth": ("auto", 29, {}),
    "random-tenth": ("random", 15, {}),
}
PUBLISHED_ROWS = ["ga", "auto-fifth", "random-fifth", "resnet"]


class ResidualBlock(nn.Module):
    def __init__(self, input_width: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(input_width, width, 3, stride, 1),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.BatchNorm2d(width),
        )
        projection = (
            nn.AvgPool2d(1, stride),
            nn.Conv2d(input_width, width, 1),
            nn.BatchNorm2d(width),
        )
        self.shortcut = nn.Sequential(*projection) if stride > 1 else nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        return (self.body(images) + self.shortcut(images)).relu()


class ResNet(nn.Sequential):
    """ResNet-8: one basic block in each of three stages."""

    # With `scaling`, `pool` and `dense`, this is what the trainer reads of a `CellNetwork`.
    spec = NetworkSpec(None, RECIPE.scale, 1, 2)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scaling = PixelScaling(1)
        self.stem = nn.Sequential(nn.Conv2d(1, width, 3, 1, 1), nn.BatchNorm2d(width), nn.ReLU())
        self.blocks = nn.Sequential(
            ResidualBlock(width, width, 1),
            ResidualBlock(width, 2 * width, 2),
            ResidualBlock(2 * width, 4 * width, 2),
        )
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.dense = nn.Linear(4 * width, 2)

    @property
    def weight_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters())


def run_search(
    task: ProxyTask, name: str, seed: int, run_directory: Path
) -> eciton.ImageClassifier:
    if run_directory.exists():
        return eciton.resume(run_directory)
    strategy, evaluations, settings = SEARCHES[name]
    return eciton.ImageClassifier(
        strategy=strategy,
        evaluations=evaluations,
        # Only the design is scored, so its final training is skipped.
        settings=SETTINGS | settings | {"final_epochs": 0.001},
        size=IMAGE_SIZE,
        grey=True,
        workers=1,
        seed=seed,
        out=run_directory,
    ).fit(task.training_path, test=task.test_path)


def retrain_design(task: ProxyTask, design: Design) -> list[float]:
    """Return the test accuracies, in percent, of several trainings from new initial weights."""
    seeds = range(1000, 1000 + RETRAINING_COUNT)
    return [100 * task.score_design(design, seed, task.test).accuracy for seed in seeds]


def measure_seed(task: ProxyTask, name: str, seed: int, output_directory: Path) -> dict:
    search = "auto-fifth" if name == "resnet" else name
    classifier = run_search(task, search, seed, output_directory / f"{search}-{seed}")
    weights = classifier.summary_["front"][-1]["weights"]
    if name != "resnet":
        row = {"steps": classifier.summary_["search_steps"], "weights": weights}
        return row | {"accuracies": retrain_design(task, classifier.design_)}
    width = min(range(2, 17), key=lambda width: abs(ResNet(width).weight_count - weights))
    with patch.object(training, "create_empty_network", lambda _: ResNet(width)):
        accuracies = retrain_design(task, classifier.design_)
    return {"steps": 0, "weights": ResNet(width).weight_count, "accuracies": accuracies}


def measure_search(tasks: dict[int, ProxyTask], name: str, output_directory: Path) -> dict:
    results = []
    for seed, task in tasks.items():
        if not (path := output_directory / f"{name}-{seed}.json").exists():
            path.write_text(json.dumps(measure_seed(task, name, seed, output_directory)))
        results.append(json.loads(path.read_text()))
    seed_accuracies = np.mean([result["accuracies"] for result in results], axis=1)
    return {
        "steps": np.mean([result["steps"] for result in results]),
        "weights": np.mean([result["weights"] for result in results]),
        "seed_accuracies": ", ".join(f"{accuracy:.1f}" for accuracy in seed_accuracies),
        "accuracy": seed_accuracies.mean(),
    }


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("images", type=Path, metavar="IMAGES")
    parser.add_argument("output_directory", type=Path, metavar="OUTPUT_DIRECTORY")
    parser.add_argument("--rows", nargs="+", choices=[*SEARCHES, "resnet"], default=PUBLISHED_ROWS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parse_arguments(parser)
    tasks = {seed: ProxyTask(arguments.images, seed) for seed in arguments.seeds}
    rows = {
        name: log_row(name, measure_search(tasks, name, arguments.output_directory))
        for name in arguments.rows
    }
    if {"auto-fifth", "random-fifth"} <= rows.keys():
        lead = rows["auto-fifth"]["accuracy"] - rows["random-fifth"]["accuracy"]
        if lead <= IMAGE_ACCURACY_MARGIN:
            print(f"Inconclusive: auto leads random search by only {lead:.1f} points.")
    return report_result(IMAGE_SEARCH, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
