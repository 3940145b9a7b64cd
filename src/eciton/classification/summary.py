"""Score an image run's selected model and build the run's summary."""

import time
from collections import Counter

import numpy as np

from eciton.classification.job import ImageJob
from eciton.classification.run import ImageFrontMember, ImageSummary
from eciton.classification.search import DesignSearchResult
from eciton.convolutional.inference import ImagePredictor
from eciton.convolutional.training import TrainedCellNetwork

_UNFINISHED_WARNING = "The run is unfinished, and these weights are only partly trained."


def build_image_summary(
    job: ImageJob,
    search_result: DesignSearchResult | None,
    model_id: int,
    selected: TrainedCellNetwork,
    is_final: bool,
) -> tuple[ImageSummary, Counter[tuple[int, int]]]:
    """Return the summary, and the confusion counts by (true class, predicted class).

    Unless `is_final`, only a subset of the validation images is scored, to save time.
    """
    validation = job.validation if is_final else job.validation.take_subset(256)
    test = job.test if is_final else job.test.take_first_rows(0)
    warnings = [] if is_final else [_UNFINISHED_WARNING]
    network, recipe, step_count, image_count = selected
    predictor, state = ImagePredictor(network), job.search_state
    scored_split = test if test.image_count else validation
    scores, predicted = predictor.evaluate_dataset(scored_split)
    confusion = Counter(zip(scored_split.labels.tolist(), predicted.tolist(), strict=True))
    test_scores, validation_scores = (scores, None) if test.image_count else (None, scores)
    # Validation scores are valid only if those images were held out of the training.
    if test.image_count and image_count <= job.training.image_count:
        validation_scores = predictor.compute_scores(validation)
    seconds = time.monotonic() - job.run_writer.start_time
    warnings += job.options.get_overrun_warnings(seconds)
    pareto_front = [
        ImageFrontMember(
            model=candidate_id,
            weights=state.pareto_front.outcomes[candidate_id].size,
            **candidate.recipe.scale._asdict(),
            accuracy=candidate.scores.accuracy,
            loss=candidate.scores.loss,
        )
        for candidate_id, candidate in (search_result.pareto_front if search_result else {}).items()
    ]
    candidate_recipes = search_result.recipes if search_result else ()
    return ImageSummary(
        strategy=None if job.options.design else job.options.strategy,
        evaluations=state.evaluations,
        failures=state.failures,
        model=model_id,
        winner=search_result.best_candidate_id if search_result else None,
        front=pareto_front,
        weights=network.weight_count,
        **recipe.scale._asdict(),
        classes=job.images.classes,
        validation=validation_scores,
        test=test_scores,
        majority=(scored_split.labels == np.bincount(job.training.labels).argmax()).mean(),
        training_images=image_count,
        steps=step_count,
        epochs=round(step_count * recipe.batch / image_count, 3),
        recipe=recipe.model_dump(),
        candidate_recipes=[stage_recipe.model_dump() for stage_recipe in candidate_recipes],
        skipped=job.images.skipped_images,
        notes=[*job.warnings, *warnings],
        device=job.device_context.device.type,
        seconds=round(seconds, 3),
        search_seconds=round(search_result.elapsed_seconds, 3) if search_result else 0,
        search_steps=search_result.step_count if search_result else 0,
        interrupted=state.interrupted or not is_final,
    ), confusion
