"""Assigns each row to its series, by the key columns or else by its source."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from eciton.errors import InputError
from eciton.tables import value_parsing
from eciton.tables.read_options import NO_SERIES, ReadOptions
from eciton.tables.table import Table, deduplicate_names, normalize_name
from eciton.utils.arrays import Int64Array
from eciton.utils.name_lists import parse_column_names

_DEFAULT_KEY_COLUMN = "unique_id"
KEY_SEPARATOR = "/"  # between the keys in the name of a series


def find_key_columns(table: Table, read_options: ReadOptions) -> list[str]:
    """Return the names, as `table` writes them, of the columns that identify a series."""
    if read_options.series is None:
        return [name] if (name := table.find_column_name(_DEFAULT_KEY_COLUMN)) else []
    requested = read_options.series
    if isinstance(requested, str):
        if name := table.find_column_name(requested):  # its name may be "none", or contain a comma
            return [name]
        if normalize_name(requested) == NO_SERIES:
            return []
        is_list = "," in requested and not read_options.resolved
        requested = tuple(parse_column_names(requested)) if is_list else (requested,)
    if read_options.resolved and not any(map(table.find_column_name, requested)):
        table.warnings.append(
            f"{table.source_name} has no {' or '.join(map(repr, requested))}, so it is one series."
        )
        return []
    return list(dict.fromkeys(map(table.resolve_column_name, requested)))


@dataclass(frozen=True)
class SeriesIndex:
    """The series of several tables, in order of first appearance."""

    row_series: Int64Array  # [rows of the concatenated tables] an index into the other members
    names: pl.Series  # as text; repeated if several tables have the same key
    keys: pl.DataFrame | None  # the key columns in their own types, if all tables have them

    def select_ids(self, is_kept: pl.Series) -> tuple[list[str], pl.DataFrame]:
        """Return unique names of the series where `is_kept`, and their columns for results.

        The first column is `series`. It has the key's own type if a single key identifies the
        series. Several keys follow it as columns of their own.
        """
        names = deduplicate_names(self.names.filter(is_kept))
        ids = pl.DataFrame({"series": pl.Series(names, dtype=pl.String)})
        if self.keys is None:
            return names, ids
        keys = self.keys.filter(is_kept)
        if keys.width > 1:
            keys.columns = deduplicate_names(["series", "row", "step", "time", *keys.columns])[4:]
            return names, ids.hstack(keys)
        is_typed = keys.dtypes != [pl.String] and keys.is_unique().all()
        return names, keys.select(series=pl.first()) if is_typed else ids


def index_series(tables: list[Table], key_columns: list[list[str]]) -> SeriesIndex:
    names, row_series, keys, series_count = [], [], [], 0
    for table, columns in zip(tables, key_columns, strict=True):
        if columns:
            labels = _join_keys(table, columns)
            is_first = labels.is_first_distinct()
            names.append(labels.filter(is_first).alias(""))
            keys.append(table.frame.select(map(table.frame.get_column, columns)).filter(is_first))
            indices = labels.cast(pl.Enum(names[-1])).to_physical().to_numpy().astype(np.int64)
        else:
            names.append(pl.Series([table.default_series_name]))
            indices = np.zeros(table.frame.height, np.int64)
        row_series.append(indices + series_count)
        series_count += len(names[-1])
    are_alike = len(keys) == len(tables) and all(part.schema == keys[0].schema for part in keys)
    all_keys = pl.concat(keys) if are_alike else None
    return SeriesIndex(np.concatenate(row_series), pl.concat(names), all_keys)


def _join_keys(table: Table, columns: list[str]) -> pl.Series:
    labels = [value_parsing.strip_cells(table.get_cells(column)) for column in columns]
    for column, values in zip(columns, labels, strict=True):
        if values.has_nulls():
            raise InputError(
                f"{table.format_location(values.is_null().arg_true()[0])}: {column!r} is blank. "
                "Fill in the series key of every row."
            )
    if len(labels) == 1:
        return labels[0]
    escapes = {"\\": "\\\\", KEY_SEPARATOR: f"\\{KEY_SEPARATOR}"}  # or two keys could share a name
    escaped = [values.str.replace_many(escapes) for values in labels]
    return pl.select(pl.concat_str(escaped, separator=KEY_SEPARATOR)).to_series()
