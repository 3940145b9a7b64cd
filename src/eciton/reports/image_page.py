"""Render an image classifier's report."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from eciton.classification.run import ImageDiagnostics, ImageRun
from eciton.convolutional.final_training import LearningCurvePoint
from eciton.reports.cell_drawing import draw_cell, format_activation_block
from eciton.reports.chart import Chart, Mark, build_chart
from eciton.reports.page import render_template
from eciton.reports.progress import build_progress_chart, build_size_chart, select_scored_entries

_MAX_CONFUSION_PAIRS = 10


def render_image_page(run: ImageRun) -> str:
    summary, design = run.summary, run.model.network.spec.design
    diagnostics = ImageDiagnostics.model_validate_json(run.diagnostics or "{}")
    confusion = {(actual, predicted): count for actual, predicted, count in diagnostics.confusion}
    class_counts = [0] * len(summary.classes)
    for actual, _, count in diagnostics.confusion:
        class_counts[actual] += count
    errors = [entry for entry in diagnostics.confusion if entry[0] != entry[1]]
    scores = summary.test or summary.validation
    assert scores
    sort_keys = [math.inf if accuracy is None else accuracy for accuracy in scores.by_class]
    return render_template(
        "images.html",
        manifest=run.manifest,
        summary=summary,
        role="test" if summary.test else "validation",
        scores=scores,
        class_order=sorted(range(len(sort_keys)), key=sort_keys.__getitem__),
        cells=[
            draw_cell(design.normal, "Normal cell"),
            draw_cell(design.reduction, "Reduction cell: stride 2 from its inputs"),
        ],
        head=format_activation_block(design.head),
        learning_curves=list(_build_learning_curve_charts(diagnostics.learning_curve)),
        confusion=confusion,
        class_counts=class_counts,
        errors=sorted(errors, key=lambda entry: -entry[2])[:_MAX_CONFUSION_PAIRS],
        search_charts=list(_build_search_charts(run, summary.candidate_recipes)),
        iterations=run.iterations,
    )


def _build_learning_curve_charts(curve: Sequence[LearningCurvePoint]) -> Iterator[Chart]:
    if curve:
        loss = Mark("line", "network", "", [p.step for p in curve], [p.loss for p in curve])
        yield build_chart([loss], "training step", "training loss", y_includes=[0])
    if points := [(p.step, 100 * p.accuracy) for p in curve if p.accuracy is not None]:
        steps, accuracies = zip(*points, strict=True)
        marks = [
            Mark("line", "seasonal", "", steps, accuracies),
            Mark("dots", "seasonal", "", steps, accuracies),
        ]
        yield build_chart(marks, "training step", "validation accuracy, %")


def _build_search_charts(run: ImageRun, recipes: Sequence[dict[str, Any]]) -> Iterator[Chart]:
    journal = run.journal
    for stage, recipe in enumerate(recipes):
        metric_name = "validation loss" if recipe["fitness"] == "loss" else "validation error rate"
        if len(recipes) > 1:
            metric_name += f" after {recipe['epochs']:.3g} epochs"
        if candidates := select_scored_entries(journal, stage):
            yield build_progress_chart(candidates, metric_name)
            yield build_size_chart(candidates, metric_name)
