"""The `train` command, for forecasters and classifiers."""

from pathlib import Path
from time import monotonic
from typing import Annotated

import typer
from typer import Argument, Option

from eciton.cli import arguments as arg
from eciton.cli import image_commands as image
from eciton.cli.run_commands import get_single_path, reject_unused_options
from eciton.errors import InputError


def train(
    context: typer.Context,
    run: arg.Run,
    out: arg.NewRun,
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA", help="The training data. Default: the run's data."),
    ] = None,
    validation: arg.Validation = None,
    test: arg.Test = None,
    epochs: Annotated[
        float | None, Option(help="Training epochs. Default: derived from the data or the budget.")
    ] = None,
    all_rows: Annotated[
        bool, Option("--all-rows", help="Forecasters: hold out no rows. Implied without DATA.")
    ] = False,
    refit: arg.Refit = True,
    model: arg.Model = None,
    missing: arg.Missing = None,
    time_format: arg.TimeFormat = None,
    decimal: arg.Decimal = None,
    sheet: arg.Sheet = None,
    cells: Annotated[int | None, Option(help="Classifiers: normal cells in each stage.")] = None,
    filters: Annotated[int | None, Option(help="Classifiers: filters in the first stage.")] = None,
    recipe: image.Recipe = "auto",
    device: image.Device = "auto",
    size: image.Size = None,
    grey: image.Grey = False,
    settings: arg.Settings = None,
    budget: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="Classifiers: wall time. Default: 60s, or no limit with --epochs or --recipe.",
        ),
    ] = None,
    max_weights: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Classifiers: the weight limit. "
            "Default: the run's, unless --cells or --filters is passed.",
        ),
    ] = None,
    seed: arg.Seed = 0,
) -> None:
    """Train the design that RUN found: on newer or other data, on all rows, or at another scale."""
    start_time = monotonic()
    from eciton.api.loading import is_classifier, load

    read_overrides = arg.extract_read_overrides(context.params)
    if is_classifier(estimator := load(run)):
        from eciton.cli import image_summary
        from eciton.cli.progress import display_search_progress

        reject_unused_options(
            run, "a classifier", all_rows=all_rows, no_refit=not refit, **read_overrides
        )
        options = arg.extract_estimator_arguments(type(estimator), context.params)
        options |= {
            "validation": get_single_path(validation),
            "test": get_single_path(test),
            "started": start_time,
        }
        with display_search_progress(None, start_time, image.STARTUP_MESSAGE) as on_progress:
            trained = estimator.train(
                get_single_path(data),
                cells=cells,
                filters=filters,
                model=model,
                watch=on_progress,
                **options,
            )
        image_summary.print_summary(trained.run_.summary, out)
        return
    from eciton.cli import forecast_summary

    image_options = {
        "cells": cells,
        "filters": filters,
        "size": size,
        "grey": grey,
        "budget": budget,
    }
    reject_unused_options(
        run,
        "a forecaster",
        **image_options,
        max_weights=max_weights,
        seed=seed or None,
        set=settings or None,
        recipe=recipe != "auto",
        device=device == "cuda",
    )
    if epochs is not None and epochs % 1:
        raise InputError(f"--epochs must be an integer for a forecaster, not {epochs:g}.")
    refitted = estimator.train(
        data or None,
        validation=validation,
        test=test,
        all_rows=all_rows,
        refit=refit,
        model=model,
        epochs=None if epochs is None else int(epochs),
        out=out,
        **read_overrides,
    )
    forecast_summary.print_summary(refitted.run_.summary, out, is_search=False)
