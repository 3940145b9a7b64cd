"""Runs a generated program on named columns. Exports copy this file: standard library only."""

import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from eciton.codegen.runtime.number_parser import NumberParser, read_number
from eciton.codegen.runtime.timestamp_parser import read_seconds

# The interface, the initial state, and the functions `advance_state` and `count_absent_rows`.
PredictorProgram = tuple[dict[str, Any], list[list[float]], Callable[..., Any], Any]


class Forecast(NamedTuple):
    """A forecast `value` and its prediction interval from `lo` to `hi`, in the target's units."""

    value: float
    lo: float
    hi: float


class QuantileForecast(Forecast):
    """A `Forecast` of a model with quantiles. `quantiles` maps each probability to its value."""

    quantiles: dict[float, float]

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, quantiles={getattr(self, 'quantiles', {})})"


class Predictor:
    """Forecasts one series, one row at a time.

    `program` is the generated `PROGRAM`. `state` is the `state` property of an earlier predictor
    of the same model, to resume from. Default: the state before the first row.
    """

    error_type: type[ValueError] = ValueError
    warning_type: type[Warning] = UserWarning

    def __init__(self, program: PredictorProgram, state: Mapping[str, Any] | None = None) -> None:
        self.interface, initial_state, self._advance_state, self._count_absent_rows = program
        self._state, self._last_time = [list(vector) for vector in initial_state], math.nan
        self._missing_markers = set(self.interface["missing"])
        self._sentinel_values = {read_number(marker) for marker in self._missing_markers}
        self._parsers = {
            name: NumberParser(name, self.interface) for name in self.interface["columns"]
        }
        self._time_index_parser = NumberParser("", self.interface)
        if state is not None:
            self._restore_state(state)

    def step(
        self, row: Mapping[str, Any], future: Mapping[str, Sequence[Any]] | None = None
    ) -> dict[str, list[Forecast]]:
        """Return each target's forecasts for steps 1 to horizon. A rejected row changes no state.

        `row` maps column names, including the timestamp's, to raw values in the training data's
        units. None, NaN and markers such as "Bad" are missing values.
        `future` maps each known column to its next `horizon` values, with None where unknown.
        """
        columns, targets = self.interface["columns"], self.interface["targets"]
        values = [self._parse_value(name, self.get_value(row, name)) for name in columns]
        future_values = []
        for name in self.interface["known"]:
            future_values += self._read_future_values(name, future or {})
        time, absent_count = self.read_row_time(row, self._last_time)
        restart = absent_count > self.interface["longest_bridge"]
        for _ in range(0 if restart else absent_count):
            missing_row = [math.nan] * len(values), [math.nan] * len(future_values), math.nan
            self._advance_state(self._state, *missing_row, 0)
        results = self._advance_state(self._state, values, future_values, time, restart)
        self._last_time = time
        if not all(map(math.isfinite, results[0])):
            raise self.error_type(
                "The network's state overflowed on data far outside the training range. "
                "Start again without a saved state."
            )
        forecasts = self._create_forecasts(results)
        return {target: forecasts[index :: len(targets)] for index, target in enumerate(targets)}

    @property
    def state(self) -> dict[str, Any]:
        """The predictor's complete state, as data that strict JSON can hold."""
        vectors = [
            [number if math.isfinite(number) else str(number) for number in vector]
            for vector in ([self._last_time], *self._state)
        ]
        return {"model": self.interface["fingerprint"], "kept": vectors}

    def read_row_time(self, row: Mapping[str, Any], last_time: float) -> tuple[float, int]:
        """Return the time of `row` as a number, and the count of rows absent since `last_time`."""
        if not (time_index := self.interface["clock"]):
            return math.nan, 0
        value = self._get_timestamp_value(row, time_index)
        if time_index["numeric"]:
            time, expected = self._time_index_parser.parse_value(value)[0], "a number"
        else:
            time = read_seconds(value, time_index, last_time)
            expected = "a datetime, ISO 8601 text or seconds since 1970"
        if not math.isfinite(time):
            raise self.error_type(
                f"Cannot read {value!r} in {time_index['name']!r} as a timestamp. Pass {expected}."
            )
        if (absent_count := self._count_absent_rows(last_time, time)[0]) < 0:
            raise self.error_type(
                f"The time {value} is not after the last one by a step. Pass rows in time order."
            )
        return time, int(min(absent_count, 1e15))

    def get_value(self, row: Mapping[str, Any], name: str, location: str = "The row") -> Any:
        """Return `row[name]`, ignoring case and padding. `location` names `row` in the error."""
        if name in row:
            return row[name]
        for key in row:
            if _normalize_name(str(key)) == _normalize_name(name):
                return row[key]
        raise self.error_type(
            f"{location} has no {name!r}, which the model reads. Add that column."
        )

    def get_series_name(self, row: Mapping[str, Any]) -> str:
        """Return the series name of `row`; "" if the row or the model has no series key."""
        keys = self.interface["series"] or ()
        keys = [keys] if isinstance(keys, str) else keys
        return "/".join(str(row[key]) for key in keys if key in row)

    def _create_forecasts(self, results: Sequence[list[float]]) -> list[Forecast]:
        if not (probabilities := self.interface["quantiles"]):
            return list(map(Forecast, *results))
        forecasts, values = list(map(QuantileForecast, *results[:3])), iter(results[3])
        for forecast in forecasts:
            forecast.quantiles = {probability: next(values) for probability in probabilities}
        return [*forecasts]

    def _restore_state(self, state: Any) -> None:
        if not isinstance(state, Mapping) or state.get("model") != self.interface["fingerprint"]:
            raise self.error_type("The state was not saved by this model. Start without it.")
        with suppress(KeyError, TypeError, ValueError):
            (last_time,), *vectors = (list(map(float, vector)) for vector in state["kept"])
            if list(map(len, vectors)) == list(map(len, self._state)):
                self._last_time, self._state = last_time, vectors
                return
        raise self.error_type("The state is corrupt. Start without it.")

    def _read_future_values(self, name: str, future: Mapping[str, Sequence[Any]]) -> list[float]:
        values, horizon = self.get_value(future, name, "`future`"), self.interface["horizon"]
        if isinstance(values, str) or not hasattr(values, "__len__") or len(values) < horizon:
            raise self.error_type(
                f"`future` needs a list of the next {horizon} value(s) of {name!r}."
            )
        return [self._parse_value(name, value) for value in list(values)[:horizon]]

    def _parse_value(self, name: str, value: Any) -> float:
        """Return the number or label code; NaN if `value` is missing, -1 for an unknown label."""
        if (labels := self.interface["labels"].get(name)) is None:
            number, warning = self._parsers[name].parse_value(value)
            if warning:
                warnings.warn(warning, self.warning_type, stacklevel=3)
            return number
        text = unicodedata.normalize("NFC", str(value)).strip(' \t\r\n\u00a0\u202f"')
        if text in labels:
            return float(labels.index(text))
        word = text.lower()
        if word in self._missing_markers or read_number(text) in self._sentinel_values - {math.nan}:
            return math.nan
        text = word if word in ("true", "false") else re.sub(r"^(-?\d+)[.,]0$", r"\1", text)
        text = text.replace("\u00a0", " ")
        return float(labels.index(text)) if text in labels else -1.0

    def _get_timestamp_value(self, row: Mapping[str, Any], time_index: Mapping[str, Any]) -> Any:
        """Return a dict of the timestamp's columns if `row` has them all; else the one value."""
        with suppress(self.error_type):
            if parts := {name: self.get_value(row, name) for name in time_index["parts"]}:
                return parts
        return self.get_value(row, time_index["name"])


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())
