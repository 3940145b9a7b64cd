"""Allocates arrays that may not fit in memory."""

import contextlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from eciton.errors import InputError

_CGROUP_MEMORY_LIMIT_PATHS = (
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
)
_DEFAULT_MEMORY_BYTES = 8 << 30
_VALUES_PER_CHUNK = 1 << 21


def get_usable_memory() -> int:
    """Return the physical memory or the container's limit, whichever is lower, in bytes."""
    limits = [_DEFAULT_MEMORY_BYTES]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_MEMORY_LIMIT_PATHS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def get_max_array_bytes() -> int:
    """Return the size limit for one in-memory array."""
    return get_usable_memory() // 4


def allocate_array(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """Return zeros, in memory or mapped from an anonymous file that is freed with the array."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= get_max_array_bytes():
        return np.zeros(shape, dtype)
    directory = _get_cache_directory()
    # Writing to a mapped file on a full disk kills the process, so check first.
    if size > shutil.disk_usage(directory).free:
        raise InputError(
            f"The images need {size / 1e9:,.1f} GB, more than {directory} has free. "
            "Use a smaller --size, or set TMPDIR to a directory on a larger disk."
        )
    with tempfile.TemporaryFile(dir=directory) as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def iterate_chunk_slices(count: int, values_per_image: int) -> Iterator[slice]:
    """Return slices over `count` images, each small enough to process at once."""
    step = max(1, _VALUES_PER_CHUNK // values_per_image)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _get_cache_directory() -> str:
    # /tmp is often held in memory; /var/tmp must persist across reboots, so it is on disk.
    if not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK):
        return "/var/tmp"
    return tempfile.gettempdir()
