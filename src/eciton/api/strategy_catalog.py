"""Describe the search strategies and their settings."""

import inspect
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo

from eciton.convolutional.recipes import ImageRunSettings, TrainingRecipe
from eciton.discrete.strategies import STRATEGIES as CHOICE_STRATEGIES
from eciton.errors import InputError
from eciton.recurrent.strategies import STRATEGIES as FORECAST_STRATEGIES
from eciton.search.strategy import Strategy, get_strategy_by_name

StrategyFamily = Literal["forecast", "choice"]
STRATEGY_FAMILIES: dict[StrategyFamily, Mapping[str, type[Strategy[Any]]]] = {
    "forecast": FORECAST_STRATEGIES,
    "choice": CHOICE_STRATEGIES,
}


class SettingInfo(NamedTuple):
    """A setting's default value, description and, if it is an enumeration, valid choices."""

    default: Any
    description: str
    choices: tuple[str, ...]


class StrategyInfo(NamedTuple):
    """A strategy's one-line description, and its settings by key."""

    description: str
    settings: dict[str, SettingInfo]


def strategies(*names: str, family: StrategyFamily = "forecast") -> dict[str, StrategyInfo]:
    """Describe search strategies, with the keys that `--set` and `settings=` accept.

    Args:
        *names: The strategies to describe. Default: all strategies of `family`.
        family: "forecast" for forecasters, or "choice" for image classifiers and `maximize`.

    Returns:
        The description and settings of each strategy, by name.
    """
    if family not in STRATEGY_FAMILIES:
        raise InputError(f"There is no family {family!r}. Pass 'forecast' or 'choice'.")
    registry = STRATEGY_FAMILIES[family]
    classes = {name: get_strategy_by_name(name, registry) for name in names or registry}
    return {
        name: StrategyInfo(
            (inspect.getdoc(strategy_class) or "").partition("\n")[0],
            _describe_fields(strategy_class.get_setting_fields()),
        )
        for name, strategy_class in classes.items()
    }


def describe_image_settings() -> StrategyInfo:
    """Describe the settings that `classify` accepts in addition to those of its strategy."""
    return StrategyInfo(
        "settings for any strategy. Those from cells on form the recipe: --recipe replaces their "
        "defaults, and train accepts them.",
        _describe_fields(ImageRunSettings.model_fields | TrainingRecipe.model_fields),
    )


def _describe_fields(fields: Mapping[str, FieldInfo]) -> dict[str, SettingInfo]:
    return {
        key: SettingInfo(
            field.default, field.description or "", _collect_literal_values(field.annotation)
        )
        for key, field in fields.items()
    }


def _collect_literal_values(annotation: Any) -> tuple[str, ...]:
    if get_origin(annotation) is Literal:
        return tuple(map(str, get_args(annotation)))
    return tuple(
        value for inner in get_args(annotation) for value in _collect_literal_values(inner)
    )
