"""Summary output that is common to forecasters and image classifiers."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.table import Table

from eciton.cli.console import create_console, print_message
from eciton.runs.directory import format_resume_command

if TYPE_CHECKING:
    from eciton.classification.run import ImageSummary
    from eciton.forecasting.summary import ForecastSummary

ModelRow = tuple[int, int, list[str]]  # model ID, weight count, one cell per heading


def print_model_table(
    headings: Sequence[str], rows: Iterable[ModelRow], selected_id: int, label: str = "selected"
) -> None:
    """Print the table of `eciton models`, with `label` beside the model `selected_id`."""
    table = Table("model", "weights", *headings, "", box=None)
    for model_id, weight_count, cells in rows:
        marker = label if model_id == selected_id else ""
        table.add_row(str(model_id), f"{weight_count:,}", *cells, marker)
    create_console().print(table)


def print_summary_footer(
    summary: ForecastSummary | ImageSummary, run_directory: Path, is_in_sample: bool = False
) -> None:
    if not summary.test and not is_in_sample:
        print_message(
            "There is no test data. The model was selected on the validation data, "
            "so these scores are optimistic."
        )
    if smaller_count := sum(member.weights < summary.weights for member in summary.front):
        print_message(
            f"`eciton models` lists {smaller_count} smaller, down to {summary.front[0].weights:,}."
        )
    print_message(f"\nThe run is in {run_directory}; open report.html there.")
    if summary.interrupted:
        print_message(f"To resume it: {format_resume_command(run_directory)}")


def format_candidate_counts(evaluation_count: int, failure_count: int, seconds: float) -> str:
    failures = f", {failure_count:,} of them failed" if failure_count else ""
    return f"Candidates evaluated: {evaluation_count:,} in {seconds:.1f} s{failures}."
