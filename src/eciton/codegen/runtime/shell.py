"""Runs a `Predictor` over a CSV file. Exports copy this file: standard library only."""

import csv
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eciton.codegen.runtime.predictor import Predictor, PredictorProgram

Row = dict[str, Any]


def main(program: PredictorProgram) -> None:
    """Print forecasts from every row of a UTF-8 CSV file whose rows are in time order."""
    interface, writer = program[0], csv.writer(sys.stdout, lineterminator="\n")
    try:
        if len(sys.argv) != 2:
            raise ValueError(f"Usage: python {sys.argv[0]} DATA.csv")
        path, rows_by_series = Path(sys.argv[1]), dict[str, list[Row]]()
        with path.open(encoding="utf-8-sig", newline="") as file:
            get_series_name = Predictor(program).get_series_name
            for row in csv.DictReader(file):
                rows_by_series.setdefault(get_series_name(row) or path.stem, []).append(row)
        suffixes = ["", "_lo", "_hi"]
        suffixes += [f"_q{quantile:f}".rstrip("0") for quantile in interface["quantiles"]]
        header = [name + suffix for name in interface["targets"] for suffix in suffixes]
        writer.writerow(["series", "row", "step", *map(_escape_spreadsheet_formula, header)])
        for name, rows in rows_by_series.items():
            for output_row in _iterate_output_rows(Predictor(program), rows):
                writer.writerow([_escape_spreadsheet_formula(name), *output_row])
    except (OSError, ValueError, csv.Error) as error:
        print(error, file=sys.stderr)
        sys.exit(2)


def attach_future_values(predictor: Predictor, rows: list[Row]) -> Iterator[tuple[Row, Row]]:
    """Yield each row with its `future`, read from the later rows up to the next long gap."""
    interface, horizon, time = predictor.interface, predictor.interface["horizon"], math.nan
    grid: list[Row | None] = []  # None for an absent row
    for row in rows:
        time, absent_count = predictor.read_row_time(row, time)
        padding = absent_count if absent_count <= interface["longest_bridge"] else horizon
        grid += [None] * padding + [row]
    grid += [None] * horizon
    for index, current_row in enumerate(grid):
        if current_row is not None:
            future_rows = grid[index + 1 : index + 1 + horizon]
            future = {
                name: [row and predictor.get_value(row, name) for row in future_rows]
                for name in interface["known"]
            }
            yield current_row, future


def _iterate_output_rows(predictor: Predictor, rows: list[Row]) -> Iterator[list[float]]:
    for row_index, (row, future) in enumerate(attach_future_values(predictor, rows)):
        forecasts_by_step = zip(*predictor.step(row, future).values(), strict=True)
        for step, forecasts in enumerate(forecasts_by_step, 1):
            output_row: list[float] = [row_index, step]
            for forecast in forecasts:
                output_row += [*forecast, *getattr(forecast, "quantiles", {}).values()]
            yield output_row


def _escape_spreadsheet_formula(name: str) -> str:
    """Prefix `name` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return "'" + name if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
