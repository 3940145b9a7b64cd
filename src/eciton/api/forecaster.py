"""`Forecaster`: validates its arguments and delegates to the forecasting pipeline."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eciton.api.backtests import execute_backtest
from eciton.api.estimator import Estimator, create_driver
from eciton.api.exporting import export_forecaster
from eciton.api.frames import TableData, convert_to_source_frame_type, to_source_list
from eciton.api.streaming import Stream
from eciton.errors import DataWarning, InputError
from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.evaluation import evaluate_forecaster
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.retraining import prepare_retraining
from eciton.forecasting.run import ForecastRun
from eciton.forecasting.search import prepare_forecast_run
from eciton.runs.directory import RunDirectory
from eciton.runs.driver import PreparedRun
from eciton.runs.run import PathArgument
from eciton.runs.sources import locate_sources
from eciton.runs.writer import ProgressCallback, RunWriter
from eciton.tables.panel import read_panel
from eciton.tables.read_options import DecimalMark, ReadOptions
from eciton.timeseries.baselines.graphs import UNFITTED_BASELINES
from eciton.timeseries.features.encoding import TargetBounds
from eciton.timeseries.future_covariates import FutureCovariates


class ReadOverrides(TypedDict, total=False):
    """Read options for later tables, where their format differs from the training data."""

    missing: Sequence[str | float]  # in addition to those of the training data
    time_format: str
    decimal: DecimalMark | None
    sheet: str


@dataclass(eq=False)
class Forecaster(Estimator[ForecastRun]):
    """Searches for a small recurrent network that forecasts `target`, 1 to `horizon` rows ahead.

    The arguments are the options of `eciton forecast`.

    Args:
        target: The column or columns to forecast.
        horizon: The number of rows ahead; every step from 1 to `horizon` is forecast.
        strategy: The search strategy; `eciton.strategies` lists them.
        settings: Settings of the strategy and the trainer, as for `--set`.
        budget: Wall time, in seconds or as text such as "5m". Default: 60 seconds.
        evaluations: The number of candidates to evaluate, in place of `budget`.
        workers: The number of candidates trained concurrently. Default: one per core.
        max_weights: The maximum number of trained weights in any stored model.
        seed: The random seed. The same `seed`, `workers` and `evaluations` reproduce a run.
        epochs: Training epochs per candidate. Default: derived from the size of the data.
        time: The timestamp column, or "none". Default: detected.
        series: The column or columns that identify each series, or "none". Default: detected.
        inputs: The columns to read in addition to the targets. Default: all.
        known: Columns whose future values are known in advance.
        missing: Additional cell values that denote a missing value.
        time_format: The format of the timestamps, such as "%d/%m/%Y %H:%M". Default: detected.
        decimal: The decimal mark, "." or ",". Default: detected.
        resample: A frequency such as "1min" or "1d", to put irregular rows on a regular grid.
        sheet: The sheet to read from a workbook.
        calendar: Whether to use the time of day, week and year as inputs.
        season: The season length in rows, "auto" to detect it, or "none".
        bounds: Limits (low, high) for the forecasts in the target's units, or such pairs by
            target. Either limit may be None. Default: zero as the lower limit of a target that is
            never negative in training.
        level: The nominal coverage of the prediction intervals, in percent.
        metric: What training and selection minimise: "mse" for a mean forecast, or "mae", "mase"
            or "pinball" for a median.
        quantiles: Probabilities between 0 and 1, each of which adds a column to the forecasts.
            Default: none, or the deciles for the "pinball" metric.
        refit: Whether to train the stored models again on all rows, after they are scored.
        cluster: A Dask scheduler address, a Dask client or "local". Default: no cluster.
        out: A new run directory, written during the search. Default: keep the run in memory;
            `save` can write it later.
    """

    target: str | Sequence[str]
    horizon: int = 1
    _: KW_ONLY
    strategy: str = "auto"
    settings: Mapping[str, Any] | None = None
    budget: float | str | None = None
    evaluations: int | None = None
    workers: int | None = None
    max_weights: int | None = None
    seed: int = 0
    epochs: int | None = None
    time: str | None = None
    series: str | Sequence[str] | None = None
    inputs: Sequence[str] | None = None
    known: Sequence[str] = ()
    missing: Sequence[str | float] = ()
    time_format: str | None = None
    decimal: DecimalMark | None = None
    resample: str | None = None
    sheet: str | None = None
    calendar: bool = True
    season: int | Literal["auto", "none"] = "auto"
    bounds: TargetBounds | Mapping[str, TargetBounds] | None = None
    level: float = 90
    metric: str = "mse"
    quantiles: Sequence[float] = ()
    refit: bool = True
    cluster: Any = None
    out: PathArgument | None = None

    def fit(
        self,
        data: TableData,
        y: None = None,
        *,
        validation: TableData | None = None,
        test: TableData | None = None,
        watch: ProgressCallback | None = None,
        started: float | None = None,
    ) -> Self:
        """Search for a model, and return this forecaster.

        Args:
            data: A file, a directory, a pandas or Polars frame, or a list of them, with one row
                per time step.
            y: Must be None. The targets are columns of `data`.
            validation: Data for model selection. Default: split off `data`.
            test: Data for the final score only. Default: split off `data`, unless `validation`
                is passed.
            watch: Called with the search state after every candidate.
            started: The `time.monotonic` value from which the budget counts. Default: now.
        """
        if y is not None:
            raise InputError("A Forecaster takes no y. Put it in the data, and name it as target.")
        options = self._validate_options()

        def prepare_run() -> PreparedRun[ForecastRun]:
            sources = map(to_source_list, (data, validation, test))
            return prepare_forecast_run(PreparedDataset.from_options(options, *sources), options)

        driver = create_driver(started, watch, self.cluster, self.workers and options.workers)
        return self._attach_run(driver.start_run(prepare_run, self.out))

    def backtest(
        self,
        data: TableData,
        windows: int,
        stride: int | None = None,
        out: PathArgument | None = None,
        *,
        watch: ProgressCallback | None = None,
        started: float | None = None,
    ) -> Any:
        """Return forecasts from rolling origins, in the table that `eciton backtest` writes.

        It searches on the rows up to the first cutoff, and refits at each cutoff. The result is a
        pandas frame if `data` is one, and otherwise a Polars frame. The scores are then in
        `backtest_summary_`. A fitted model is neither required, used nor replaced.

        Args:
            data: Data as for `fit`.
            windows: The number of cutoffs. The last window ends at the last row.
            stride: The number of rows between cutoffs. Default: `horizon`.
            out: A new directory for the forecasts, the summary and the report. Default: none.
            watch: Called with the state after every candidate, and during the refits.
            started: The `time.monotonic` value from which the budget counts. Default: now.
        """
        options, sources = replace(self, out=None)._validate_options(), to_source_list(data)
        driver = create_driver(started, watch, self.cluster, self.workers and options.workers)
        table, summary = execute_backtest(sources, options, windows, stride, out, driver)
        self.backtest_summary_: dict[str, Any] = summary.model_dump(mode="json")
        return convert_to_source_frame_type(sources[0], table)

    def train(
        self,
        data: TableData | None = None,
        *,
        validation: TableData | None = None,
        test: TableData | None = None,
        all_rows: bool = False,
        refit: bool = True,
        model: int | None = None,
        epochs: int | None = None,
        out: PathArgument | None = None,
        **read_options: Unpack[ReadOverrides],
    ) -> Self:
        """Return a new forecaster with this one's design refitted, as `eciton train` does.

        Args:
            data: Data as for `fit`. Default: all rows of the data and validation files that this
                forecaster was fitted on.
            validation: Data to calibrate the intervals on, as for `fit`.
            test: Data for the final score only, as for `fit`.
            all_rows: Whether to train on all rows of `data` instead of splitting it as `fit` does.
            refit: Whether to train again on the held-out rows of `data` and on `validation`, after
                the model is scored.
            model: A model ID from `front_`. Default: the selected model.
            epochs: Training epochs. Default: as many updates as each network had in the search.
            out: A new run directory. Default: keep the run in memory.
            **read_options: `missing`, `time_format`, `decimal` or `sheet`, if this data needs them.
        """
        run, driver = self.run_, create_driver()
        original = run.get_model(model)
        sources = [*map(to_source_list, (data, validation, test))]
        if data is None:
            stored_paths = locate_sources(run.manifest, "train", ("data", "validation")).values()
            sources[0], all_rows = [path for paths in stored_paths for path in paths], True
        if all_rows and any(sources[1:]):
            raise InputError(
                "Training on all rows leaves none to hold out. Pass no validation or test."
            )
        settings = {k: v for k, v in (self.settings or {}).items() if k != "epochs" or not epochs}
        successor = replace(self, epochs=epochs, settings=settings, refit=refit, out=out)
        options = successor._validate_options()
        dataset = PreparedDataset.from_model(
            original,
            self._resolve_read_options(read_options),
            *sources,
            metric=options.metric,
            all_rows=all_rows,
            may_rescale=run.summary.get_model_origin(model) not in UNFITTED_BASELINES,
        )
        prepare_run = partial(prepare_retraining, run, model, dataset, options)
        return successor._attach_run(driver.start_run(prepare_run, out))

    def predict(
        self,
        data: TableData,
        *,
        every_row: bool = False,
        future: TableData | None = None,
        model: int | None = None,
        **read_options: Unpack[ReadOverrides],
    ) -> Any:
        """Return forecasts in the targets' units, in the table that `eciton predict` writes.

        The result is a pandas frame if `data` is one, and otherwise a Polars frame.

        Args:
            data: The history, in any form that `fit` accepts.
            every_row: Whether to forecast from every row instead of each series' last row.
            future: The `known` columns for the steps after each series' last measurement.
                Default: the rows of `data` that follow it.
            model: A model ID from `front_`. Default: the selected model.
            **read_options: `missing`, `time_format`, `decimal` or `sheet`, if this data needs them.
        """
        forecast_model, sources = self.run_.get_model(model), to_source_list(data)
        encoding = forecast_model.encoding
        if future is not None and not encoding.has_future_covariates:
            raise InputError("This model was fitted without --known columns. Remove --future.")
        options = self._resolve_read_options(read_options)
        roles = encoding.column_roles._replace(requires_all_targets=not every_row)
        panel = read_panel(sources, options, roles, keeps_pending_rows=every_row)
        future_panel = panel.read_pending_rows() if encoding.has_future_covariates else None
        if future is not None:
            has_pending_rows = future_panel is not None
            future_panel = read_panel(to_source_list(future), options)
            # If `future` starts after the pending rows, they become history with missing targets.
            if (
                has_pending_rows
                and (FutureCovariates.from_panels(panel, future_panel, 1).row_indices < 0).any()
            ):
                panel = read_panel(sources, options, roles, keeps_pending_rows=True)
        forecasts, messages = forecast_model.compute_forecasts(panel, every_row, future_panel)
        for message in messages:
            warnings.warn(message, DataWarning, stacklevel=2)
        return convert_to_source_frame_type(sources[0], forecasts)

    def evaluate(
        self, data: TableData, *, model: int | None = None, **read_options: Unpack[ReadOverrides]
    ) -> dict[str, Any]:
        """Return the errors of the model and the baselines from every row of new data.

        Args:
            data: The data to score, in any form that `fit` accepts.
            model: A model ID from `front_`. Default: the selected model.
            **read_options: `missing`, `time_format`, `decimal` or `sheet`, if this data needs them.
        """
        forecast_model = self.run_.get_model(model)
        options = self._resolve_read_options(read_options)
        panel = read_panel(to_source_list(data), options, forecast_model.encoding.column_roles)
        return evaluate_forecaster(self.run_, forecast_model, panel).model_dump(mode="json")

    def export(self, format: str, folder: PathArgument, *, model: int | None = None) -> list[Path]:
        """Export a model, and return the paths of the files written.

        Args:
            format: "c", "python" or "onnx" for a predictor, or "dot" for a diagram.
            folder: The output directory.
            model: A model ID from `front_`. Default: the selected model.
        """
        return export_forecaster(self.run_.get_model(model), format, Path(folder))

    def stream(self, *, model: int | None = None, state: Mapping[str, Any] | None = None) -> Stream:
        """Return a predictor that takes one row at a time.

        Args:
            model: A model ID from `front_`. Default: the selected model.
            state: The saved state of an earlier stream of this model. Default: no history.
        """
        return Stream(self.run_.get_model(model), state)

    def parse_options(self) -> ForecastOptions:
        """Return the constructor's arguments, validated."""
        values = {name: getattr(self, name) for name in ForecastOptions.model_fields}
        return ForecastOptions.parse_values({k: v for k, v in values.items() if v is not None})

    @property
    def front_(self) -> pl.DataFrame:
        """The Pareto front of size and validation loss: one row per model, smallest first."""
        rows = [
            member.model_dump(include={"model", "weights", "origin", "loss"})
            | {f"mse {target}": mse for target, mse in member.validation.mse.items()}
            | {"delivered": member.model == self.run_.summary.model}
            for member in self.run_.summary.front
        ]
        return pl.DataFrame(rows)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns that the selected model reads, with shape (n_features_in_,)."""
        return np.array(self.run_.model.required_columns, object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the selected model reads."""
        return len(self.feature_names_in_)

    @classmethod
    def _from_run(cls, run: ForecastRun) -> Self:
        return cls(**run.manifest.options)._attach_run(run)

    @classmethod
    def _from_directory(cls, location: PathArgument) -> Self:
        return cls._from_run(ForecastRun.from_directory(location))

    @staticmethod
    def _prepare_resumed_run(
        writer: RunWriter, option_values: dict[str, Any], sources: list[Any]
    ) -> PreparedRun[ForecastRun]:
        if "device" in option_values:
            raise InputError("That run holds a forecaster. Remove --device.")
        options = ForecastOptions.parse_values(option_values)
        options.resolve_settings()
        # The checkpoint matches the data as the stored model reads it, whatever is detected now.
        stored = writer.load_stored_run(ForecastRun)
        read_options = stored.model.read_options if stored else None
        dataset = PreparedDataset.from_options(
            options,
            *map(to_source_list, sources),
            read_options=read_options,
            with_profiles=writer.manifest.has_profiles,
        )
        return prepare_forecast_run(dataset, options)

    def _validate_options(self) -> ForecastOptions:
        """Reject a misspelt setting or an existing run directory before the data is read."""
        options = self.parse_options()
        options.resolve_settings()
        if self.out is not None:
            RunDirectory(Path(self.out)).check_path_unused()
        return options

    def _resolve_read_options(self, overrides: ReadOverrides) -> ReadOptions:
        for key in overrides.keys() - ReadOverrides.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {key!r}")
        stored = self.run_.model.read_options
        parsed = ForecastOptions.parse_values({"target": "", **overrides})
        changes = {key: getattr(parsed, key) for key in overrides if getattr(parsed, key)}
        return stored.model_copy(update=changes | {"missing": stored.missing + parsed.missing})
