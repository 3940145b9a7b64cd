"""The `forecast`, `backtest` and `compare` commands."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from eciton.cli import arguments as arg

if TYPE_CHECKING:
    from eciton.api.forecaster import Forecaster
    from eciton.search.state import SearchState


def _declare_shared_options(
    *,
    horizon: arg.Horizon = 1,
    time: arg.Time = None,
    series: arg.Series = None,
    inputs: arg.Inputs = None,
    known: arg.Known = None,
    resample: arg.Resample = None,
    sheet: arg.Sheet = None,
    calendar: arg.Calendar = True,
    season: arg.Season = "auto",
    bounds: arg.Bounds = None,
    metric: arg.Metric = "mse",
    missing: arg.Missing = None,
    time_format: arg.TimeFormat = None,
    decimal: arg.Decimal = None,
    epochs: arg.Epochs = None,
    settings: arg.Settings = None,
    budget: arg.Budget = None,
    evaluations: arg.Evaluations = None,
    workers: arg.Workers = None,
    max_weights: arg.MaxWeights = None,
) -> None:
    """Declare the `Forecaster` options that all these commands take. Only the signature is used."""


def _add_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put the shared options in place of the final `**` parameter, for Typer to read."""
    *parameters, _ = inspect.signature(command).parameters.values()
    parameters += inspect.signature(_declare_shared_options).parameters.values()
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def _display_progress(
    forecaster: Forecaster, start_time: float
) -> AbstractContextManager[Callable[[SearchState[Any]], None] | None]:
    from eciton.cli.progress import display_search_progress

    options = forecaster.parse_options()
    return display_search_progress(options, start_time, "Reading the data and starting.")


@_add_shared_options
def forecast(
    context: typer.Context,
    data: arg.Data,
    target: arg.Targets,
    out: arg.NewRun,
    validation: arg.Validation = None,
    test: arg.Test = None,
    level: arg.Level = 90,
    quantiles: arg.Quantiles = None,
    refit: arg.Refit = True,
    strategy: arg.Strategy = "auto",
    seed: arg.Seed = 0,
    cluster: arg.Cluster = None,
    **_: Any,
) -> None:
    """Search for a recurrent network that forecasts columns of DATA."""
    start_time = monotonic()
    from eciton.cli.forecast_summary import print_summary

    forecaster = arg.create_forecaster(context.params)
    with _display_progress(forecaster, start_time) as on_progress:
        forecaster.fit(
            data, validation=validation, test=test, watch=on_progress, started=start_time
        )
    print_summary(forecaster.run_.summary, out)


@_add_shared_options
def backtest(
    context: typer.Context,
    data: arg.Data,
    target: arg.Targets,
    windows: Annotated[int, Option(metavar="N", help="The number of cutoffs to forecast from.")],
    out: Annotated[
        Path, Option(metavar="DIRECTORY", help="A new directory for the forecasts and the report.")
    ],
    stride: Annotated[
        int | None, Option(metavar="ROWS", help="The rows between cutoffs. Default: the horizon.")
    ] = None,
    level: arg.Level = 90,
    quantiles: arg.Quantiles = None,
    refit: Annotated[
        bool, Option(help="Train the model again at each cutoff, on all rows up to it.")
    ] = True,
    strategy: arg.Strategy = "auto",
    seed: arg.Seed = 0,
    cluster: arg.Cluster = None,
    **_: Any,
) -> None:
    """Search on the early rows of DATA, then forecast and score its last windows."""
    start_time = monotonic()
    from eciton.cli.backtest_summary import print_backtest_summary

    forecaster = arg.create_forecaster(context.params)
    with _display_progress(forecaster, start_time) as on_progress:
        forecaster.backtest(data, windows, stride, out, watch=on_progress, started=start_time)
    print_backtest_summary(forecaster.backtest_summary_, out)


@_add_shared_options
def compare(
    context: typer.Context,
    data: arg.Data,
    target: arg.Targets,
    variants: Annotated[
        list[str],
        Option(
            "--strategy", metavar="NAME[:KEY=VALUE,...]", help="A strategy variant; repeatable."
        ),
    ],
    out: Annotated[
        Path, Option(metavar="DIRECTORY", help="A new directory, or a comparison to resume.")
    ],
    seeds: Annotated[int, Option(help="The number of runs of each strategy variant.")] = 5,
    against: Annotated[
        str, Option(metavar="NAME", help="The reference strategy of the rank test.")
    ] = "random",
    validation: arg.Validation = None,
    test: arg.Test = None,
    seed: Annotated[int, Option(help="The random seed of each variant's first run.")] = 0,
    **_: Any,
) -> None:
    """Run strategies over several seeds, each run at the same budget, and rank them."""
    from eciton.api import comparison
    from eciton.cli.progress import print_run_start
    from eciton.reports.comparison import format_markdown_table

    table = comparison.compare(
        arg.create_forecaster(context.params),
        data,
        variants,
        out,
        seeds=seeds,
        against=against,
        validation=validation,
        test=test,
        announce=print_run_start,
    )
    typer.echo(format_markdown_table(table))
    typer.echo(
        "\nErrors are MSE relative to the last-value baseline. Spread is their standard deviation"
        f"\nover seeds, and p is from a two-sided Mann-Whitney test against {against}."
        f"\nThe runs and progress.png are in {out}."
    )
