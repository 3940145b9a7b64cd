"""Replaces each directory among the sources with the tables in it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from eciton.errors import InputError
from eciton.tables.sources import TABLE_EXTENSIONS, TableSource
from eciton.utils.formatting import format_path

_HIDDEN_PREFIXES = (".", "~$")  # the second marks Excel's lock files
_DOCUMENTATION_FILE_PATTERN = re.compile(r"(?i)(read_?me|licen[cs]e|notes?|changelog)\.txt")


def expand_directories(sources: Sequence[TableSource]) -> list[TableSource]:
    """The sources as if each directory's tables had been named one by one."""
    expanded_sources: list[TableSource] = []
    for source in sources:
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112
            expanded_sources += _list_table_files(Path(source))
        else:
            expanded_sources.append(source)
    return expanded_sources


def _list_table_files(directory: Path) -> list[Path]:
    try:
        tables = [
            path for path in directory.iterdir() if _is_table_file(path.name) and not path.is_dir()
        ]
    except OSError as error:
        raise InputError(f"{format_path(directory)} cannot be listed ({error.strerror}).") from None
    if not tables:
        raise InputError(
            f"{format_path(directory)} holds no CSV, TSV, Parquet or xlsx file. Directories "
            "inside it are not searched, so name those, or the files themselves."
        )
    return sorted(tables, key=lambda path: (_get_natural_sort_key(path.name), path.name))


def _is_table_file(name: str) -> bool:
    is_ignored = name.startswith(_HIDDEN_PREFIXES) or _DOCUMENTATION_FILE_PATTERN.fullmatch(name)
    return not is_ignored and TABLE_EXTENSIONS.search(name) is not None


def _get_natural_sort_key(name: str) -> list[int | str]:
    """A key under which day2 comes before day10."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
