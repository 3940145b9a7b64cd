"""The output of `eciton strategies`."""

from collections.abc import Sequence
from typing import Any

from rich.table import Table

from eciton.api.strategy_catalog import (
    STRATEGY_FAMILIES,
    StrategyInfo,
    describe_image_settings,
    strategies,
)
from eciton.cli.console import create_console
from eciton.search.strategy import get_strategy_by_name

_HEADINGS = {
    "forecast": "Strategies for eciton forecast",
    "choice": "Strategies for eciton classify and eciton.maximize",
}


def print_strategies(names: Sequence[str] | None) -> None:
    """Print the strategies in `names`, or all strategies, grouped by family."""
    valid_names = dict.fromkeys(
        name for registry in STRATEGY_FAMILIES.values() for name in registry
    )
    for name in names or ():
        get_strategy_by_name(name, valid_names)
    for family, registry in STRATEGY_FAMILIES.items():
        if matching_names := [name for name in names or registry if name in registry]:
            heading = _HEADINGS[family]
            create_console().print(f"{heading}\n{'=' * len(heading)}\n")
            _print_strategy_settings(strategies(*matching_names, family=family))
            if family == "choice":
                _print_strategy_settings({"classify": describe_image_settings()})


def _print_strategy_settings(infos: dict[str, StrategyInfo]) -> None:
    console = create_console()
    for name, info in infos.items():
        console.print(f"{name}: {info.description}")
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
        table.add_column(no_wrap=True)
        for key, (default, description, choices) in info.settings.items():
            suffix = f" Choices: {', '.join(choices)}." if choices else ""
            table.add_row(f"{key}={_format_default_value(default, choices)}", description + suffix)
        console.print(table, "")


def _format_default_value(default: Any, choices: tuple[str, ...]) -> str:
    if isinstance(default, tuple):
        return "(all)" if default == choices else ",".join(map(str, default))
    return "(unset)" if default is None else str(default).lower()
