"""The `report` command, for forecasters and classifiers."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from eciton.cli import arguments as arg


def report(
    run: arg.Run,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The output file. Default: report.html in the run directory."),
    ] = None,
) -> None:
    """Regenerate a run's report.html from the run directory alone."""
    from eciton.api.loading import load

    typer.echo(f"The report is {load(run).report(out)}.")
