"""Result files, and the report that ends every benchmark script."""

import json
from pathlib import Path

from harness.environment import record_environment
from harness.tables import Table, format_table
from harness.targets import Comparison, Rows, compare_with_target

RESULTS_DIRECTORY = Path(__file__).parents[1] / "results"


def read_result(table: Table) -> dict | None:
    """Return the stored `environment`, `rows` and optional `note`, or None if there is no file."""
    path = RESULTS_DIRECTORY / f"{table.name}.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None


def write_result(table: Table, result: dict) -> None:
    """Replace the stored result of `table`. NumPy scalars are stored as Python numbers."""
    text = json.dumps(result, indent=1, ensure_ascii=False, default=lambda scalar: scalar.item())
    (RESULTS_DIRECTORY / f"{table.name}.json").write_text(text + "\n", encoding="utf-8")


def compare_with_targets(table: Table, rows: Rows) -> list[Comparison]:
    """Compare `rows` with each target of `table` for which they have values."""
    stored = read_result(table)
    stored_rows = stored["rows"] if stored else {}
    comparisons = (compare_with_target(target, rows, stored_rows) for target in table.targets)
    return [comparison for comparison in comparisons if comparison]


def report_result(table: Table, rows: Rows, save: bool, **tools: str) -> int:
    """Print `rows` and their comparison with the targets, and store them if `save` is true.

    `tools` adds versions to the environment record. Return the exit status: 1 for a new miss or a
    regression, otherwise 0.
    """
    comparisons = compare_with_targets(table, rows)
    print(f"\n{format_table(table, rows)}\n", *comparisons, sep="\n", flush=True)
    if save:
        write_result(table, {"environment": record_environment(**tools), "rows": rows})
        print(f"Saved {table.name}.json. Run benchmarks/update_docs.py to update the docs.")
    return int(any(comparison.is_failure for comparison in comparisons))


def log_row(label: str, row: dict) -> dict:
    """Print a finished row, as the progress of a long script, and return it."""
    values = (f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in row.items())
    print(f"{label}: {', '.join(values)}", flush=True)
    return row
