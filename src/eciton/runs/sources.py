"""Records the paths of a run's data, and locates those files again."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from eciton.errors import InputError
from eciton.runs.manifest import Manifest

SOURCE_ROLES = "data", "validation", "test"


def resolve_source_paths(sources: Mapping[str, Sequence[Any]]) -> dict[str, list[str]] | None:
    """Return the absolute paths of `sources` by role, or None if any source is in memory."""
    if not all(isinstance(item, str | PathLike) for items in sources.values() for item in items):
        return None
    return {
        role: [str(Path(path).absolute()) for path in paths]
        for role, paths in sources.items()
        if paths
    }


def locate_sources(
    manifest: Manifest, command: Literal["resume", "train"], roles: Collection[str] = SOURCE_ROLES
) -> dict[str, list[str]]:
    """Return the stored paths of `roles`, which must still exist. Errors suggest `command`."""
    if "data" in roles and not manifest.sources:
        raise InputError(
            "That run's data was in memory, and the run has no copy of it. "
            f"Pass the data again: eciton {command} RUN DATA"
        )
    sources = {role: paths for role, paths in (manifest.sources or {}).items() if role in roles}
    for role, paths in sources.items():
        for path in paths:
            if not Path(path).exists():
                argument = "DATA" if role == "data" or command == "train" else f"--{role} FILE"
                raise InputError(
                    f"That run read {path}, which has been moved or deleted. "
                    f"Pass its new location: eciton {command} RUN {argument}"
                )
    return sources
