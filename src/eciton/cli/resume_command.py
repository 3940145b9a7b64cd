"""The `resume` command, for forecasters and classifiers."""

from pathlib import Path
from time import monotonic
from typing import Annotated, Literal

from typer import Argument, Option

from eciton.cli import arguments as arg


def resume(
    run: arg.Run,
    data: Annotated[
        list[Path] | None, Argument(metavar="DATA", help="The run's data, if it has moved.")
    ] = None,
    validation: arg.Validation = None,
    test: arg.Test = None,
    budget: Annotated[
        str | None,
        Option(metavar="TIME", help="Additional wall time. Default: up to the run's limit."),
    ] = None,
    evaluations: Annotated[
        int | None, Option(help="Evaluate this many more candidates, instead of using --budget.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="Candidates to train concurrently. Default: unchanged.")
    ] = None,
    cluster: arg.Cluster = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"] | None,
        Option(help="Classifiers: the device to train on. Default: unchanged."),
    ] = None,
) -> None:
    """Finish a run that was stopped or killed, or extend a finished one."""
    start_time = monotonic()
    from eciton.api import resuming
    from eciton.api.loading import is_classifier
    from eciton.cli.console import print_message
    from eciton.cli.progress import display_search_progress

    was_finished = resuming.is_finished(run) and budget is None and evaluations is None
    with display_search_progress(None, start_time, "Reading the data and resuming.") as on_progress:
        estimator = resuming.resume(
            run,
            data or None,
            validation=validation or None,
            test=test or None,
            budget=budget,
            evaluations=evaluations,
            workers=workers,
            cluster=cluster,
            device=device,
            watch=on_progress,
            started=start_time,
        )
    if was_finished:
        print_message(f"{run} is finished. To extend it, pass --budget or --evaluations.")
    elif is_classifier(estimator):
        from eciton.cli import image_summary

        image_summary.print_summary(estimator.run_.summary, run)
    else:
        from eciton.cli import forecast_summary

        forecast_summary.print_summary(estimator.run_.summary, run)
