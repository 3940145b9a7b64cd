"""Writes a file completely or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomically(path: Path, temporary_name: str | None = None) -> Iterator[BinaryIO]:
    """Yield a binary file whose content replaces `path` once the block ends without an error.

    An existing file keeps its permissions, and a symbolic link keeps pointing to it. A device
    or pipe, such as /dev/stdout, cannot be replaced and is written directly. `temporary_name`
    names the sibling file that is written first; the default is hidden and unique.
    """
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    destination = path.resolve()
    if destination.exists() and not os.access(destination, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    destination.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = destination.with_name(temporary_name or f".{secrets.token_hex(8)}.partial")
    try:
        with temporary_path.open("wb") as file:
            if destination.exists():
                shutil.copymode(destination, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())  # else a power failure could persist only the rename
        temporary_path.replace(destination)
    except OSError as error:
        if error.errno is None:  # Polars sets only a message
            raise OSError(f"{error}: {str(path)!r}") from error
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, temporary_name: str | None = None) -> None:
    with open_atomically(path, temporary_name) as file:
        file.write(content)
