"""Print a forecaster's scores beside those of the baselines."""

from collections.abc import Sequence
from itertools import starmap

from rich.table import Column, Table

from eciton.cli.console import create_console, print_message
from eciton.forecasting.scores.scorecard import ForecastEvaluation
from eciton.forecasting.scores.tables import (
    ScoreRow,
    build_error_rows,
    build_series_rows,
    describe_low_coverage,
    describe_metrics,
    describe_quantile_frequencies,
    describe_series_rows,
)
from eciton.timeseries.metrics import ErrorMetrics

_MAX_SERIES_ROWS = 5


def print_scores(
    evaluation: ForecastEvaluation, role: str = "", errors_before: ErrorMetrics | None = None
) -> None:
    """Print each target's errors, verdict and worst series, and then the coverage.

    `role` names the scored rows, such as "test". `errors_before` adds a row to each error table.
    """
    for target, verdict in evaluation.verdicts.items():
        print_message(f"\n{target}")
        print_score_table(build_error_rows(evaluation, target, errors_before), "", role)
        print_message(verdict)
        if frequencies := describe_quantile_frequencies(evaluation, target):
            print_message(frequencies)
        if rows := build_series_rows(evaluation, target, _MAX_SERIES_ROWS):
            print_message(f"\n{describe_series_rows(evaluation, target, len(rows))}:")
            print_score_table(rows, "series")
    print_message("")
    if definitions := describe_metrics(evaluation):
        print_message(definitions)
    if evaluation.coverage is not None:
        suffix = f" on the {role} data" if role else ""
        print_message(
            f"The {evaluation.level:g}% intervals have {evaluation.coverage:.0f}% coverage{suffix}."
        )
    for target in evaluation.verdicts:
        if warning := describe_low_coverage(evaluation, target):
            print_message(warning)


def print_score_table(rows: Sequence[ScoreRow], label_heading: str, role: str = "") -> None:
    first, *others = rows[0].values
    columns = (Column(heading, no_wrap=True) for heading in (f"{role} {first}".strip(), *others))
    label_column = Column(label_heading, overflow="fold")
    table = Table(label_column, *columns, box=None, collapse_padding=True)
    for row in rows:
        table.add_row(row.label, *starmap(_format_cell, row.values.items()))
    create_console().print(table)


def _format_cell(heading: str, value: float | None) -> str:
    digit_count = 5 if heading in ("MSE", "MAE", "best baseline's") else 4
    return "" if value is None else f"{value:.{digit_count}g}"
