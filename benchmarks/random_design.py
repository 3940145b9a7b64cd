"""Accuracy suite: an image run against random designs with the same recipe, steps and images.

RUN is the run's directory. The table is printed only: it depends on the run, and one of its rows
belongs in results/image_classifiers.json.
"""

import sys
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from harness.results import log_row, report_result
from harness.tables import Table
from harness.targets import Target

import eciton
from eciton.convolutional.chromosome import compute_chromosome_length

MIN_DISTINCT_CANDIDATES = 20
SELECTED_ROW = "Selected design"


def define_table(min_accuracy: float) -> Table:
    columns = {
        "Test accuracy": "{accuracy:.2%}",
        "Weights": "{weights:,}",
        "Steps": "{steps:,}",
        "Distinct candidates": "{candidate_count}",
    }
    targets = (
        Target("the test accuracy", "accuracy", "at least", min_accuracy, SELECTED_ROW),
        Target("the candidate count", "candidate_count", "at least", MIN_DISTINCT_CANDIDATES),
    )
    return Table("random_design", "python benchmarks/random_design.py", "Design", columns, targets)


def summarize_classifier(classifier: eciton.ImageClassifier) -> dict:
    summary = classifier.summary_
    return {"accuracy": summary["test"]["accuracy"]} | {k: summary[k] for k in ("weights", "steps")}


def train_random_design(selected: eciton.ImageClassifier, seed: int) -> eciton.ImageClassifier:
    recipe = selected.summary_["recipe"] | {"epochs": selected.summary_["epochs"]}
    # With flips=None each design tests whether flips help, as the selected design did.
    recipe["flips"] = None if recipe["flips"] else False
    gene_count = compute_chromosome_length(len(selected.design_.normal.nodes))
    design = eciton.decode(np.random.default_rng([seed, 1]).uniform(-1, 1, gene_count))
    height, width, channels = selected.run_.model.pixel_format[:3]
    sources = {role: paths[0] for role, paths in selected.run_.manifest.sources.items()}
    return eciton.ImageClassifier(
        design=design, settings=recipe, size=(width, height), grey=channels == 1, seed=selected.seed
    ).fit(sources["data"], validation=sources.get("validation"), test=sources.get("test"))


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--at-least", type=float, required=True, help="the test accuracy to reach")
    parser.add_argument("--designs", type=int, default=1)
    arguments = parser.parse_args()
    selected = eciton.load(arguments.run)
    journal = selected.run_.journal
    candidates = {tuple(entry.choices) for entry in journal if entry.duplicate_of is None}
    rows = {SELECTED_ROW: summarize_classifier(selected) | {"candidate_count": len(candidates)}}
    for seed in range(arguments.designs):
        label = f"Random design {seed}"
        rows[label] = log_row(label, summarize_classifier(train_random_design(selected, seed)))
    return report_result(define_table(arguments.at_least), rows, save=False)


if __name__ == "__main__":
    sys.exit(main())
