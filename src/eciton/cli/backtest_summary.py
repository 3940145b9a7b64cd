"""Print the summary of a backtest."""

from pathlib import Path
from typing import Any

from eciton.backtesting.summary import BacktestSummary
from eciton.cli.console import print_message
from eciton.cli.forecast_scores import print_score_table, print_scores

_MAX_WINDOW_ROWS = 12


def print_backtest_summary(values: dict[str, Any], output_directory: Path) -> None:
    summary = BacktestSummary(**values)
    for note in summary.notes:
        print_message(note)
    print_message(summary.describe_protocol())
    print_scores(summary, "backtest")
    for target in summary.verdicts:
        rows = summary.build_group_rows(summary.by_window, target)
        suffix = f", the last {_MAX_WINDOW_ROWS}" if len(rows) > _MAX_WINDOW_ROWS else ""
        print_message(f"\n{target} by window{suffix}, beside the best baseline of each:")
        for row in rows:
            del row.values["pinball"]  # the table must fit 80 columns
        print_score_table(rows[-_MAX_WINDOW_ROWS:], "cutoff")
    print_message(
        f"\nIt took {summary.seconds:.1f} s. forecasts.csv, summary.json and report.html are in "
        f"{output_directory}."
    )
