"""Forecast row by row, by running the Python export in process and accepting data frames."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from eciton.codegen.runtime.predictor import Forecast, Predictor
from eciton.codegen.targets.python import render_definitions
from eciton.errors import DataWarning, InputError
from eciton.timeseries.model import ForecastModel


class Stream(Predictor):
    """A stateful predictor for one series, which forecasts after each row.

    Args:
        model: The forecasting model.
        state: The `state` of an earlier stream of the same model, to continue from. It is
            JSON-serialisable.
    """

    error_type, warning_type = InputError, DataWarning
    _series_name: str | None = None

    def __init__(self, model: ForecastModel, state: Mapping[str, Any] | None = None) -> None:
        namespace: dict[str, Any] = {}
        # Names from the data appear in this source only as string literals.
        exec(render_definitions(model), namespace)
        super().__init__(namespace["PROGRAM"], state)

    def step(self, row: Any, future: Any = None) -> dict[str, list[Forecast]]:
        """Consume the next row and return forecasts. A rejected row leaves the state unchanged.

        Args:
            row: Raw values by column name, including the timestamp column: a mapping, a pandas
                Series or a data frame of one row.
            future: The values of each known column at steps 1 to `horizon`: a mapping of
                sequences, or a data frame.

        Returns:
            For each target, the forecasts for steps 1 to `horizon`, in the target's units.
            Each unpacks as `value, lo, hi`. If the model has quantiles, its attribute
            `quantiles` maps each probability to a value.
        """
        if not isinstance(row, dict):
            row = _to_row_mapping(row)
        if future is not None and not isinstance(future, Mapping):
            future = _to_column_lists(future)
        if name := self.get_series_name(row):
            self._series_name = self._series_name or name
            if name != self._series_name:
                raise InputError(
                    f"This stream is of {self._series_name!r}, not {name!r}. "
                    "Create one stream per series."
                )
        return super().step(row, future)


def _to_row_mapping(row: Any) -> Mapping[str, Any]:
    if isinstance(row, Mapping):
        return row
    if is_pandas_series(row):
        return dict(row.items())
    columns = _to_column_lists(row)
    for row_count in set(map(len, columns.values())) - {1}:
        raise InputError(
            f"A step takes one row, and the frame has {row_count:,}. Call step once per row."
        )
    return {name: values[0] for name, values in columns.items()}


def _to_column_lists(frame: Any) -> dict[str, list[Any]]:
    if isinstance(frame, pl.DataFrame):
        return frame.to_dict(as_series=False)
    if is_pandas_dataframe(frame):
        # The index may hold the timestamps.
        flat = frame.reset_index(allow_duplicates=True)
        return {name: values.tolist() for name, values in flat.items()}
    raise InputError(f"Pass a mapping by column name or a frame, not a {type(frame).__name__}.")
