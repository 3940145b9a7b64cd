"""Formats paths, lists and counts for messages."""

import os
from collections.abc import Collection
from itertools import islice


def format_path(path: str | os.PathLike[str]) -> str:
    """Return `path` as valid Unicode, replacing bytes that are not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def format_list(items: Collection[object], max_count: int = 5, separator: str = ", ") -> str:
    """Join the first `max_count` of `items`, and append the count of the others."""
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return separator.join(map(str, islice(items, max_count))) + suffix


def format_class_labels(labels: Collection[object]) -> str:
    noun = "class" if len(labels) == 1 else "classes"
    return f"the {noun} {format_list([repr(label) for label in labels])}"


def format_count(count: int, noun: str = "image") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
