"""The `classify` command, and the options that `train` shares with it."""

from pathlib import Path
from time import monotonic
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from eciton.cli import arguments as arg

_DATA_HELP = "A directory with a subdirectory for each class, or an .npz file."
STARTUP_MESSAGE = "Reading the images and starting to train."
Validation = Annotated[Path | None, Option(metavar="DATA", help="Images to select the model on.")]
Test = Annotated[Path | None, Option(metavar="DATA", help="Images for the final score only.")]
Recipe = Annotated[
    Literal["auto", "grey", "global", "local", "final"],
    Option(help="The training recipe: derived from the data and budget, or from the thesis."),
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"],
    Option(help="The device to train on; auto uses CUDA if available."),
]
Size = Annotated[
    str | None,
    Option(metavar="WxH", help="Resize images to this. Default: up to 1,024 pixels in total."),
]
Grey = Annotated[bool, Option("--grey", help="Convert images to greyscale.")]


def classify(
    context: typer.Context,
    data: Annotated[Path, Argument(metavar="DATA", help=_DATA_HELP)],
    out: arg.NewRun,
    validation: Validation = None,
    test: Test = None,
    recipe: Recipe = "auto",
    device: Device = "auto",
    size: Size = None,
    grey: Grey = False,
    epochs: Annotated[
        float | None, Option(help="Training epochs per candidate. Default: the recipe's.")
    ] = None,
    strategy: arg.Strategy = "auto",
    settings: arg.Settings = None,
    budget: arg.Budget = None,
    evaluations: arg.Evaluations = None,
    workers: arg.Workers = None,
    max_weights: arg.MaxWeights = None,
    seed: arg.Seed = 0,
    cluster: arg.Cluster = None,
) -> None:
    """Search for a convolutional network that classifies the images in DATA, and train it."""
    start_time = monotonic()
    from eciton.api.classifier import ImageClassifier
    from eciton.cli.image_summary import print_summary
    from eciton.cli.progress import display_search_progress

    classifier = ImageClassifier(**arg.extract_estimator_arguments(ImageClassifier, context.params))
    options = classifier.parse_options()
    with display_search_progress(options, start_time, STARTUP_MESSAGE) as on_progress:
        classifier.fit(
            data, validation=validation, test=test, watch=on_progress, started=start_time
        )
    print_summary(classifier.run_.summary, out)
