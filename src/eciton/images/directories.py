"""Finds images, classes and splits in a directory tree."""

import os
import re
from collections.abc import Container, Iterator
from pathlib import Path

from eciton.errors import InputError
from eciton.images.labels import normalize_class_key
from eciton.images.splits import SplitRole
from eciton.utils.formatting import format_path

_SUPPORTED_EXTENSIONS = "apng|avif|bmp|gif|j2k|jfif|jp2|jpe|jpe?g|mpo|p[bfgnp]m|png|tga|tiff?|webp"
# These are listed so that they are reported as unreadable instead of silently ignored.
_UNSUPPORTED_EXTENSIONS = "arw|cr[23]|dcm|dng|eps|exr|hei[cf]|jxl|nef|orf|psd|raf|rw2|svg"
_IMAGE_EXTENSION_PATTERN = re.compile(
    rf"(?i)\.({_SUPPORTED_EXTENSIONS}|{_UNSUPPORTED_EXTENSIONS})$"
)
_HIDDEN_PREFIXES = (".", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
_RUN_FILES = ("run.json", "journal.jsonl")
SPLIT_NAME_PATTERNS = {
    role: re.compile(rf"(?i)(?<![a-z])({aliases})(set|data)?(?![a-z])")
    for role, aliases in {
        SplitRole.TRAINING: "train|training",
        SplitRole.VALIDATION: "val|valid|validation|dev",
        SplitRole.TEST: "test|testing",
    }.items()
}


def list_directory(directory: str, excluded: Container[str] = ()) -> tuple[list[str], list[str]]:
    """Return the images and subdirectories directly in `directory`, in natural sort order.

    Run directories are skipped, and so are directories whose real path is in `excluded`.
    """
    try:
        with os.scandir(directory) as scan:
            entries = [entry for entry in scan if not entry.name.startswith(_HIDDEN_PREFIXES)]
        images, children = _partition_entries(sorted(entries, key=_get_natural_sort_key))
        return images, [path for path in children if not _is_excluded_directory(path, excluded)]
    except OSError as error:
        raise InputError(
            f"{format_path(error.filename or directory)} cannot be read ({error.strerror}). "
            "Check its permissions."
        ) from None


def _partition_entries(entries: list[os.DirEntry[str]]) -> tuple[list[str], list[str]]:
    images, children = [], []
    for entry in entries:
        # A symlink is treated as its target, and a dangling symlink as an unreadable file.
        target = Path(entry) if entry.is_symlink() else entry
        if target.is_dir():
            if target is entry or not _is_cyclic_link(Path(entry)):
                children.append(entry.path)
        elif _IMAGE_EXTENSION_PATTERN.search(entry.name) and (
            target.is_file() or not Path(entry).exists()
        ):
            images.append(entry.path)
    return images, children


def _is_excluded_directory(path: str, excluded: Container[str]) -> bool:
    """Also true if it contains only excluded directories, as `runs` does for `runs/first`."""
    if os.path.realpath(path) in excluded or all(Path(path, name).is_file() for name in _RUN_FILES):
        return True
    is_empty = True
    with os.scandir(path) as scan:
        for entry in (entry for entry in scan if not entry.name.startswith(_HIDDEN_PREFIXES)):
            is_directory = entry.is_dir(follow_symlinks=False)
            if not (is_directory and _is_excluded_directory(entry.path, excluded)):
                return False
            is_empty = False
    return not is_empty


def iterate_image_paths(directory: str, excluded: Container[str] = ()) -> Iterator[str]:
    """Yield image paths recursively, files before subdirectories, visiting each directory once."""
    pending, visited = [directory], set()
    while pending:
        directory = pending.pop()
        if (real_path := os.path.realpath(directory)) not in visited:
            visited.add(real_path)
            images, children = list_directory(directory, excluded)
            yield from images
            pending += reversed(children)


def get_directory_class(directory: str) -> str:
    return normalize_class_key(format_path(Path(directory).name))


def skip_wrapper_directories(
    root: str, classes: Container[str], excluded: Container[str] = ()
) -> str:
    """Descend through single subdirectories, as unzipping creates, stopping at `classes`."""
    while len(children := list_directory(root, excluded)[1]) == 1:
        child = children[0]
        if get_directory_class(child) in classes or not list_directory(child, excluded)[1]:
            break
        root = child
    return root


def find_split_directories(
    directory: str, classes: Container[str], excluded: Container[str] = ()
) -> tuple[dict[SplitRole, str], list[str]]:
    """Return each split's directory, and their other siblings. Without splits, all is training."""
    if excluded:  # an excluded directory may be what identifies its siblings as splits
        splits, others = find_split_directories(directory, classes)
        if len(splits) > 1:
            return splits, [path for path in others if not _is_excluded_directory(path, excluded)]
    directory = skip_wrapper_directories(directory, classes, excluded)
    children = list_directory(directory, excluded)[1]
    splits = {
        role: min(matches, key=len)
        for role, pattern in SPLIT_NAME_PATTERNS.items()
        if (matches := [path for path in children if pattern.search(Path(path).name)])
    }
    others = [path for path in children if path not in splits.values()]
    has_known_class = any(get_directory_class(path) in classes for path in children)
    if has_known_class or not _are_split_directories(splits, others):
        return {SplitRole.TRAINING: directory}, []
    return splits, others


def _are_split_directories(splits: dict[SplitRole, str], others: list[str]) -> bool:
    """Whether the names denote splits instead of classes: "train" is also a class of vehicle."""
    if SplitRole.TRAINING not in splits or len(set(splits.values())) < len(splits):
        return False
    if not others:
        return True
    images, children = list_directory(splits[SplitRole.TRAINING])
    if len(splits) > 1:
        return bool(children)
    return len(children) > 1 and not images and not any(list_directory(path)[1] for path in others)


def _is_cyclic_link(link: Path) -> bool:
    target = link.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in link.parents)


def _get_natural_sort_key(entry: os.DirEntry[str]) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(32), entry.name.casefold()), entry.name
