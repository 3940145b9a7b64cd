"""Arguments and options that several commands share, and their conversion to Python values."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from eciton.utils.name_lists import parse_column_names

if TYPE_CHECKING:
    from eciton.api.forecaster import Forecaster

Run = Annotated[Path, Argument(metavar="RUN", help="The run directory that a search wrote.")]
NewRun = Annotated[Path, Option(metavar="RUN", help="A new directory for the run.")]
Strategy = Annotated[
    str, Option(metavar="NAME", help="The search strategy; see `eciton strategies`.")
]
Data = Annotated[
    list[Path],
    Argument(
        metavar="DATA", help="CSV, Parquet or xlsx files, or directories; one series per file."
    ),
]
Targets = Annotated[list[str], Option(metavar="COL", help="A column to forecast; repeatable.")]
Horizon = Annotated[int, Option(help="Forecast every step from 1 to this many rows ahead.")]
Validation = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Data to select the model on; repeatable.")
]
Test = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Data for the final score only; repeatable.")
]
Time = Annotated[
    str | None,
    Option("--time", metavar="COL", help="The timestamp column, or 'none'. Default: detected."),
]
Series = Annotated[
    str | None, Option(metavar="A,B", help="The columns that identify each series, or 'none'.")
]
Inputs = Annotated[
    str | None, Option(metavar="A,B", help="Input columns besides the targets. Default: all.")
]
Known = Annotated[
    str | None, Option(metavar="A,B", help="Columns whose future values are known in advance.")
]
Resample = Annotated[
    str | None, Option(metavar="STEP", help="Resample to a regular frequency, such as 1min or 1d.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet to read in a workbook.")]
Calendar = Annotated[
    bool, Option(help="Derive time-of-day, week and year features from the timestamp column.")
]
Season = Annotated[str, Option(metavar="ROWS", help="The season length, 'none' or 'auto'.")]
Bounds = Annotated[
    list[str] | None,
    Option(
        metavar="[COL=]LO,HI",
        help="Clip forecasts to this range; either bound may be blank. "
        "Default: a floor of zero for a target that has never been negative.",
    ),
]
Level = Annotated[float, Option(help="Nominal coverage of the intervals, in percent.")]
Metric = Annotated[
    str,
    Option(
        metavar="NAME",
        help="What training and selection minimise: mse for a mean forecast, or mae, mase or "
        "pinball for a median.",
    ),
]
Quantiles = Annotated[
    str | None, Option(metavar="P,Q", help="Quantiles to forecast, such as 0.1,0.5,0.9.")
]
Refit = Annotated[
    bool, Option(help="After scoring, train the models again on all rows except --test files.")
]
Model = Annotated[
    int | None,
    Option(metavar="ID", help="A model ID from `eciton models`. Default: the selected model."),
]
Missing = Annotated[
    list[str] | None, Option(metavar="VALUE", help="A value that means missing; repeatable.")
]
TimeFormat = Annotated[
    str | None,
    Option(
        metavar="FORMAT", help="The timestamp format, such as '%d/%m/%Y %H:%M'. Default: detected."
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, for ambiguous numbers such as 1,234.")
]
Epochs = Annotated[
    int | None, Option(help="Training epochs per candidate. Default: derived from the data.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting of the strategy or trainer; repeatable."),
]
Budget = Annotated[
    str | None, Option(metavar="TIME", help="Wall time, such as 30s, 5m or 2h. Default: 60s.")
]
Evaluations = Annotated[
    int | None, Option(help="Stop after this many candidates, instead of after --budget.")
]
MaxWeights = Annotated[
    int | None, Option(metavar="N", help="A hard limit on the weight count of every stored model.")
]
Seed = Annotated[
    int, Option(help="The random seed. Equal seed, workers and evaluations reproduce a run.")
]
Workers = Annotated[
    int | None, Option(help="Candidates to train concurrently. Default: one per core.")
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, or 'local' to start one.")
]

_READ_OVERRIDE_NAMES = "missing", "time_format", "decimal", "sheet"


def extract_estimator_arguments(
    estimator_class: type[Any], parameters: dict[str, Any]
) -> dict[str, Any]:
    """Return the command `parameters` that are fields of `estimator_class`."""
    from eciton.search.settings import parse_setting_pairs

    names = [field.name for field in fields(estimator_class) if field.name in parameters]
    settings = parse_setting_pairs(parameters["settings"] or [])
    return {name: parameters[name] for name in names} | {"settings": settings}


def extract_read_overrides(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the command `parameters` that override a stored run's table parsing options."""
    return {name: parameters[name] for name in _READ_OVERRIDE_NAMES if parameters[name]}


def create_forecaster(parameters: dict[str, Any]) -> Forecaster:
    from eciton.api.forecaster import Forecaster

    texts = {name: parameters[name] for name in ("inputs", "known")}
    lists = {name: parse_column_names(text) for name, text in texts.items() if text is not None}
    lists["bounds"] = list(parameters["bounds"] or ())
    return Forecaster(**extract_estimator_arguments(Forecaster, parameters | lists))
