"""The entry point. Each command imports its dependencies lazily, so that `--help` is fast."""

import gc
import signal
import sys
from typing import Annotated

import typer
from typer import Argument, Option

from eciton.cli.forecast_commands import backtest, compare, forecast
from eciton.cli.image_commands import classify
from eciton.cli.report_command import report
from eciton.cli.resume_command import resume
from eciton.cli.run_commands import evaluate, export, models, predict
from eciton.cli.train_command import train
from eciton.errors import InputError

# Allocations between collections. Importing Numba creates many objects and little garbage.
_GC_THRESHOLD = 50_000

app = typer.Typer(
    help="Find small neural networks for your data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_SEARCH_COMMANDS = forecast, backtest, classify, resume
for command in (*_SEARCH_COMMANDS, predict, evaluate, models, train, export, report, compare):
    app.command()(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"eciton {version('eciton')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def strategies(
    names: Annotated[
        list[str] | None, Argument(metavar="NAME", help="The strategies to list. Default: all.")
    ] = None,
) -> None:
    """List the search strategies, with the settings that --set takes."""
    from eciton.cli.strategy_list import print_strategies

    print_strategies(names)


def main() -> None:
    # A column name must not crash a console whose encoding lacks its characters.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Job schedulers send SIGTERM; handle it like Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(_GC_THRESHOLD)
    try:
        app()
    except (InputError, OSError) as error:
        typer.echo(f"eciton: {error}", err=True)
        sys.exit(2)
    except MemoryError:
        typer.echo(
            "eciton: out of memory. Pass fewer rows or columns, use a shorter horizon or fewer "
            "workers, or raise the memory limit.",
            err=True,
        )
        sys.exit(2)
    finally:
        # Skip garbage collection at exit, which only traverses library objects. The exception is
        # Triton (imported by PyTorch's optimisers), which prints each of its uncollected objects.
        if "triton" not in sys.modules:
            gc.freeze()
