"""Print a forecaster's summary, models and evaluation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.table import Table

from eciton.cli.console import create_console, print_message
from eciton.cli.forecast_scores import print_scores
from eciton.cli.run_summary import format_candidate_counts, print_model_table, print_summary_footer
from eciton.forecasting.scores.scorecard import ForecastEvaluation
from eciton.forecasting.summary import ColumnUse, ForecastSummary, format_model_origin
from eciton.utils.formatting import format_count, format_list

# Above this column count, columns with the same use share a table row.
_MAX_COLUMN_TABLE_ROWS = 16
_MAX_NAMES_PER_ROW = 12


def print_summary(summary: ForecastSummary, run_directory: Path, is_search: bool = True) -> None:
    table = Table("column", "use", "missing", box=None)
    for row in _format_column_rows(summary.columns):
        table.add_row(*row)
    create_console().print(table, "")
    for warning in summary.notes:
        print_message(warning)
    if summary.floored_targets:
        print_message(
            f"Forecasts and intervals of {format_list([*map(repr, summary.floored_targets)])} are "
            "floored at zero until a series has a negative value, since training had none. "
            "--bounds overrides this; pass --bounds , for no bound."
        )
    if is_search:
        prefix = "Interrupted. " if summary.interrupted else ""
        counts = format_candidate_counts(summary.evaluations, summary.failures, summary.seconds)
        print_message(f"{prefix}{counts} {summary.selection_message}")
        if summary.fold_count > 1:
            print_message(f"It was selected on {summary.fold_count} time-ordered folds.")
    else:
        kind, size = (
            format_model_origin(summary.model_origin),
            format_count(summary.weights, "weight"),
        )
        print_message(f"The model ({kind}, {size}) was refitted in {summary.seconds:.1f} s.")
    print_message(summary.describe_scored_model())
    print_message(_describe_training_end(summary))
    print_scores(summary.to_evaluation(), summary.scored_rows_label, summary.errors_before)
    print_summary_footer(summary, run_directory, summary.is_in_sample)


def print_evaluation(evaluation: dict[str, Any]) -> None:
    result = ForecastEvaluation(**evaluation)
    for warning in result.notes:
        print_message(warning)
    print_scores(result)


def print_models(summary: ForecastSummary) -> None:
    field = summary.metric.error_field
    headings = (f"validation {field.upper()} of {target}" for target in summary.validation.mse)
    rows = []
    for member in summary.front:
        loss = "" if member.loss is None else f"{member.loss:.5g}"
        errors = (f"{error:.5g}" for error in getattr(member.validation, field).values())
        cells = [format_model_origin(member.origin), loss, *errors]
        rows.append((member.model, member.weights, cells))
    print_model_table(["origin", "loss", *headings], rows, summary.model)
    if summary.refit:
        print_message("These scores were measured before the refit.")


def _format_column_rows(columns: list[ColumnUse]) -> Iterator[tuple[str, str, str]]:
    groups: dict[str, list[ColumnUse]] = {}
    for column in columns:
        key = column.use if len(columns) > _MAX_COLUMN_TABLE_ROWS else column.name
        groups.setdefault(key, []).append(column)
    for group in groups.values():
        names = format_list([column.name for column in group], _MAX_NAMES_PER_ROW)
        fraction = max(column.missing for column in group)
        prefix = "up to " if len(group) > 1 else ""
        yield names, group[0].use, f"{prefix}{max(fraction, 0.001):.1%}" if fraction else ""


def _describe_training_end(summary: ForecastSummary) -> str:
    first, *others = summary.trained_until
    timestamp = f" ({first.time})" if first.time else ""
    suffix = f"; summary.json lists the other {len(others):,}" if others else ""
    return f"It trained up to row {first.row:,}{timestamp} of the series {first.series}{suffix}."
