"""Print an image classifier's summary, models and evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eciton.cli.console import print_message
from eciton.cli.run_summary import format_candidate_counts, print_model_table, print_summary_footer
from eciton.utils.formatting import format_count

if TYPE_CHECKING:
    from eciton.classification.run import ImageSummary

_MAX_LOW_ACCURACY_CLASSES = 3


def print_summary(summary: ImageSummary, run_directory: Path) -> None:
    for warning in summary.notes:
        print_message(warning)
    if summary.interrupted:
        print_message("Interrupted.")
    if summary.strategy:
        print_message(
            format_candidate_counts(summary.evaluations, summary.failures, summary.search_seconds)
        )
    print_message(
        f"The network, {summary.cells}@{summary.filters}, has {summary.weights:,} weights. "
        f"It trained for {summary.epochs:,.1f} epochs on {summary.training_images:,} images.\n"
    )
    role, scores = ("test", summary.test) if summary.test else ("validation", summary.validation)
    assert scores
    _print_scores(dict(scores), f"{role} image", summary.classes, summary.majority)
    print_summary_footer(summary, run_directory)


def print_models(summary: ImageSummary) -> None:
    rows = [
        (m.model, m.weights, [f"{m.cells}@{m.filters}", f"{m.accuracy:.2%}", f"{m.loss:.4g}"])
        for m in summary.front
    ]
    label = "selected"
    if all(member.model != summary.model for member in summary.front):
        scale = f"{summary.cells}@{summary.filters}"
        rows.append((summary.model, summary.weights, [scale, "", ""]))
        label += "" if summary.winner is None else f": {summary.winner}, fully trained"
    print_model_table(["scale", "validation accuracy", "loss"], rows, summary.model, label)
    if summary.front:
        print_message(
            "\nCandidates have only the search's short training. "
            "`eciton train --model` trains one fully."
        )


def print_evaluation(evaluation: dict[str, Any]) -> None:
    for warning in evaluation["notes"]:
        print_message(warning)
    _print_scores(evaluation, "image", evaluation["classes"], evaluation["majority"])


def _print_scores(
    scores: dict[str, Any], noun: str, classes: Sequence[object], baseline_accuracy: float
) -> None:
    overall_accuracy = scores["accuracy"]
    print_message(
        f"Accuracy is {overall_accuracy:.2%} on {format_count(scores['images'], noun)}; "
        f"the majority-class baseline gets {baseline_accuracy:.2%}."
    )
    by_class = zip(classes, scores["by_class"], strict=True)
    ranked = sorted((accuracy, str(name)) for name, accuracy in by_class if accuracy is not None)
    # With a single class in the data, no model can beat the baseline.
    if len(ranked) > 1 and overall_accuracy <= baseline_accuracy:
        print_message("The model is no better than the majority-class baseline.")
    if lowest := [f"{name} ({value:.0%})" for value, name in ranked if value < overall_accuracy]:
        print_message(
            f"Balanced accuracy is {scores['balanced_accuracy']:.2%}. "
            f"Lowest: {', '.join(lowest[:_MAX_LOW_ACCURACY_CLASSES])}."
        )
