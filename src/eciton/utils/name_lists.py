"""Parses the lists of column names that `--inputs`, `--known` and `--series` take."""

import csv


def parse_column_names(text: str) -> list[str]:
    """Split `text` at commas, except inside double quotes."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name for row in rows for name in row if name]
