"""The options of a forecast, validated before any data is read."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from eciton.errors import InputError
from eciton.recurrent.genome import NetworkShape
from eciton.recurrent.problem import TrainingSchedule
from eciton.recurrent.strategies import get_recurrent_strategy
from eciton.recurrent.strategies.base import PipelineSettings, RecurrentStrategy
from eciton.search.options import SearchOptions
from eciton.search.settings import Settings, partition_settings
from eciton.tables.read_options import DecimalMark, ReadOptions
from eciton.timeseries.features.encoding import TargetBounds
from eciton.timeseries.features.season import MAX_SEASON_LENGTH
from eciton.timeseries.objective import DECILES, QUANTILE_DIGITS, Metric

MAX_HORIZON = 1000
MAX_QUANTILE_COUNT = 99


def _wrap_scalar_in_list(value: Any) -> Any:
    # Not split at commas: a column name may contain them.
    return [value] if isinstance(value, str | int | float) else value


StringTuple = Annotated[tuple[str, ...], BeforeValidator(_wrap_scalar_in_list)]


def _parse_bounds(value: Any) -> Any:
    ends = [end.strip() or None for end in value.split(",")] if isinstance(value, str) else value
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise ValueError("pass a lower and an upper bound, such as 0,100 or just 0,")
    return [None if end in (-math.inf, math.inf, "-inf", "inf") else end for end in ends]


def _check_bounds_order(pair: TargetBounds) -> TargetBounds:
    if pair[0] is not None and pair[1] is not None and pair[0] >= pair[1]:
        raise ValueError("the lower bound comes first")
    return pair


def _parse_bounds_by_target(value: Any) -> Any:
    """The key "" applies to every target. The command line passes a list of [COL=]LO,HI."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return {name.strip(): pair for name, _, pair in (item.rpartition("=") for item in value)}
    return value if isinstance(value, Mapping) else {"": value}


ValidatedBounds = Annotated[
    TargetBounds, BeforeValidator(_parse_bounds), AfterValidator(_check_bounds_order)
]
BoundsByTarget = Annotated[dict[str, ValidatedBounds], BeforeValidator(_parse_bounds_by_target)]


def _split_quantiles(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else np.ravel(value).tolist()


def _normalize_quantiles(values: tuple[float, ...]) -> tuple[float, ...]:
    quantiles = sorted({round(value, QUANTILE_DIGITS) for value in values})
    if invalid := [quantile for quantile in quantiles if not 0 < quantile < 1]:
        raise ValueError(f"{invalid[0]:g} is not between 0 and 1; write 90% as 0.9")
    if len(quantiles) > MAX_QUANTILE_COUNT:
        raise ValueError(f"pass at most {MAX_QUANTILE_COUNT} quantiles")
    return tuple(quantiles)


Quantiles = Annotated[
    tuple[float, ...], BeforeValidator(_split_quantiles), AfterValidator(_normalize_quantiles)
]


class ResolvedForecastSettings(NamedTuple):
    strategy: Settings
    pipeline: PipelineSettings
    training: TrainingSchedule | None  # for a strategy that backpropagates


class ForecastOptions(SearchOptions):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    target: StringTuple = Field(min_length=1)
    horizon: int = Field(1, ge=1, le=MAX_HORIZON)
    time: str | None = None
    series: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    inputs: StringTuple | None = None
    known: StringTuple = ()
    missing: StringTuple = ()
    time_format: str | None = None
    decimal: DecimalMark | None = None
    resample: str | None = None
    sheet: str | None = None
    calendar: bool = True
    season: Annotated[int, Field(ge=2, le=MAX_SEASON_LENGTH)] | Literal["auto", "none"] = "auto"
    bounds: BoundsByTarget = Field(default_factory=dict)
    level: float = Field(90, ge=50, lt=100)
    metric: Annotated[Metric, BeforeValidator(lambda name: str(name).lower())] = Metric.MSE
    quantiles: Quantiles = ()
    refit: bool = True
    epochs: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _check_weight_limit(self) -> Self:
        if self.weight_limit < (output_count := len(set(self.target)) * self.horizon):
            raise ValueError(
                f"A model has at least one weight for each target and step, which makes "
                f"{output_count:,}. Raise --max-weights, or shorten the horizon"
            )
        return self

    @property
    def forecast_quantiles(self) -> tuple[float, ...]:
        """`quantiles`, which default to the deciles if the metric is the pinball loss."""
        return self.quantiles or (DECILES if self.metric is Metric.PINBALL else ())

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(**self.model_dump(include=set(ReadOptions.model_fields)))

    def resolve_settings(self) -> ResolvedForecastSettings:
        epochs = {} if self.epochs is None else {"epochs": self.epochs}
        if epochs.keys() & self.settings.keys():
            raise InputError("epochs is given twice, as an option and a setting. Remove one.")
        strategy_type = get_recurrent_strategy(self.strategy)
        # A strategy without gradients ignores --epochs, which may be meant for others in a
        # comparison.
        settings = self.settings | epochs if strategy_type.training_type else self.settings
        groups = strategy_type.get_setting_groups()
        strategy, pipeline, *training = partition_settings(settings, *groups)
        return ResolvedForecastSettings(strategy, pipeline, training[0] if training else None)

    def dump_settings(self) -> dict[str, Any]:
        """Return all settings, including defaults, as JSON-compatible values."""
        groups = [group.model_dump(mode="json") for group in self.resolve_settings() if group]
        return {key: value for group in groups for key, value in group.items()}

    def create_strategy(self, shape: NetworkShape) -> RecurrentStrategy:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed).spawn(1)[0])
        return get_recurrent_strategy(self.strategy)(shape, self.resolve_settings().strategy, rng)
