"""The `predict`, `evaluate`, `models` and `export` commands, for forecasters and classifiers."""

import json
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eciton.cli import arguments as arg
from eciton.errors import DataWarning, InputError

Data = Annotated[
    list[Path],
    Argument(metavar="DATA", help="Tables or images, directories of them, or .npz files."),
]


def reject_unused_options(run_directory: Path, run_kind: str, **options: object) -> None:
    """Raise if any of `options` is set: they do not apply to `run_kind`, so would be ignored."""
    if names := [key for key, value in options.items() if value is not None and value is not False]:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in names)
        raise InputError(f"{run_directory} holds {run_kind}. Remove {flags}.")


def get_single_path(paths: list[Path] | None) -> Path | None:
    if paths and paths[1:]:
        raise InputError(f"Labelled images must be one directory or .npz file. Remove {paths[1]}.")
    return paths[0] if paths else None


def predict(
    context: typer.Context,
    run: arg.Run,
    data: Data,
    every_row: Annotated[
        bool, Option("--every-row", help="Forecast from every row, not only the last.")
    ] = False,
    future: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Future values of the --known columns; repeatable."),
    ] = None,
    model: arg.Model = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The output file. Default: standard output.")
    ] = None,
    missing: arg.Missing = None,
    time_format: arg.TimeFormat = None,
    decimal: arg.Decimal = None,
    sheet: arg.Sheet = None,
) -> None:
    """Write forecasts, or the classes of images, as CSV."""
    from eciton.api.loading import is_classifier, load
    from eciton.cli.csv_output import check_destination, write_csv

    estimator, read_overrides = load(run), arg.extract_read_overrides(context.params)
    check_destination(out, run, [*data, *(future or ())], not is_classifier(estimator))
    with warnings.catch_warnings(
        record=True, action="always", category=DataWarning
    ) as data_warnings:
        if is_classifier(estimator):
            reject_unused_options(
                run, "a classifier", every_row=every_row, future=future, **read_overrides
            )
            table = estimator.predict_table(data, model=model)
        else:
            table = estimator.predict(
                data, every_row=every_row, future=future, model=model, **read_overrides
            )
    for warning in data_warnings:
        typer.echo(f"eciton: {warning.message}", err=True)
    write_csv(table, out)


def evaluate(
    context: typer.Context,
    run: arg.Run,
    data: Data,
    model: arg.Model = None,
    missing: arg.Missing = None,
    time_format: arg.TimeFormat = None,
    decimal: arg.Decimal = None,
    sheet: arg.Sheet = None,
    as_json: Annotated[bool, Option("--json", help="Print all metrics as JSON.")] = False,
) -> None:
    """Score a run's model and the baselines on new data."""
    from eciton.api.loading import is_classifier, load

    read_overrides = arg.extract_read_overrides(context.params)
    if is_classifier(estimator := load(run)):
        from eciton.cli.image_summary import print_evaluation

        reject_unused_options(run, "a classifier", **read_overrides)
        scores = estimator.evaluate(get_single_path(data), model=model)
    else:
        from eciton.cli.forecast_summary import print_evaluation

        scores = estimator.evaluate(data, model=model, **read_overrides)
    if as_json:
        typer.echo(json.dumps(scores, indent=2))
    else:
        print_evaluation(scores)


def models(run: arg.Run) -> None:
    """List a run's models, from the smallest to the most accurate."""
    from eciton.api.loading import is_classifier, load

    if is_classifier(estimator := load(run)):
        from eciton.cli import image_summary

        image_summary.print_models(estimator.run_.summary)
    else:
        from eciton.cli import forecast_summary

        forecast_summary.print_models(estimator.run_.summary)


def export(
    run: arg.Run,
    format: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The export format. Forecasters: c, python, onnx, dot. "
            "Classifiers: torch, onnx, dot.",
        ),
    ],
    out: Annotated[
        Path, Option(metavar="DIRECTORY", help="The output directory; no file is overwritten.")
    ],
    model: arg.Model = None,
) -> None:
    """Export a model to run without Eciton, or as a diagram."""
    from eciton.api.loading import load

    for path in load(run).export(format, out, model=model):
        typer.echo(path)
