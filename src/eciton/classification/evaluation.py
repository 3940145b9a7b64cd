"""Score a stored classifier on new labelled images."""

import numpy as np

from eciton.classification.run import ImageRun
from eciton.convolutional.devices import resolve_device
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.inference import ClassificationScores, ImagePredictor
from eciton.images.labels import Label
from eciton.images.scored import read_evaluation_images
from eciton.images.sources import ImageSource, TrainingClasses
from eciton.utils.formatting import format_class_labels


class ImageEvaluation(ClassificationScores, frozen=True):
    classes: tuple[Label, ...]
    majority: float  # the accuracy of always predicting the most frequent class of these images
    skipped: dict[str, str]
    notes: list[str]


def evaluate_classifier(
    run: ImageRun, model_id: int | None, source: ImageSource, device: str
) -> ImageEvaluation:
    """Score all images of `source`, or only its test split if it is already split."""
    model, classes = run.get_model(model_id), tuple(run.model.classes)
    predictor = ImagePredictor(model.get_network_on_device(resolve_device(device)))
    training_classes = TrainingClasses(classes, run.manifest.has_numbered_classes)
    pixels, labels, warnings, skipped = read_evaluation_images(
        source, training_classes, model.pixel_format
    )
    class_counts = np.bincount(labels, minlength=len(classes))
    if absent_classes := [classes[index] for index in np.flatnonzero(class_counts == 0)]:
        warnings.append(f"No image shows {format_class_labels(absent_classes)}.")
    return ImageEvaluation(
        **dict(predictor.compute_scores(ImageDataset(pixels, labels, len(classes)))),
        classes=classes,
        majority=class_counts.max() / len(labels),
        skipped=skipped,
        notes=warnings,
    )
