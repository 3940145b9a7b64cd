"""Reads `.npz` files without unpickling them or trusting their headers."""

import contextlib
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from eciton.errors import InputError
from eciton.images.splits import SplitRole
from eciton.images.storage import allocate_array, iterate_chunk_slices
from eciton.utils.formatting import format_list, format_path

_SPLIT_KEY_ALIASES = {
    SplitRole.TRAINING: ("", "train", "training"),
    SplitRole.VALIDATION: ("val", "valid", "validation"),
    SplitRole.TEST: ("test", "testing"),
}
_IMAGE_LABEL_KEYS = (("images", "labels"), ("x", "y"))
_MAX_UNCHECKED_BYTES = 1 << 30
_MAX_COMPRESSION_RATIO = 200


class NpzArchive:
    """The arrays of one `.npz` file, by lower-case key."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.source_name = format_path(path)
        with self._open_zip_file() as archive:
            self._members = {
                member.filename.removesuffix(".npy").lower(): member
                for member in archive.infolist()
                if member.filename.endswith(".npy")
            }
        if not self._members:
            raise InputError(
                f"{self.source_name} contains no arrays. Extract it, and pass the directory."
            )

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def find_split_keys(self) -> dict[SplitRole, tuple[str, str]]:
        """Return each split's image key and label key. The label key may not exist in the file."""
        split_keys: dict[SplitRole, tuple[str, str]] = {}
        for role, aliases in _SPLIT_KEY_ALIASES.items():
            patterns = (form for alias in aliases for form in (f"{alias}_{{}}", f"{{}}_{alias}"))
            for pattern in patterns:
                for keys in _IMAGE_LABEL_KEYS:
                    images, labels = (pattern.format(key).strip("_") for key in keys)
                    if images in self:
                        split_keys.setdefault(role, (images, labels))
        if not split_keys and len(self._members) == 1:
            return {SplitRole.TRAINING: (next(iter(self._members)), "labels")}
        if not split_keys:
            raise self._build_missing_key_error("images")
        return split_keys

    def format_array_name(self, key: str) -> str:
        """Return the name of the array `key` for messages."""
        return self.source_name if len(self.find_split_keys()) == 1 else f"{self.source_name}:{key}"

    def read_array(self, key: str) -> NDArray[Any]:
        if key not in self:
            raise self._build_missing_key_error(key)
        member = self._members[key]
        with self._open_zip_file() as archive, archive.open(member) as file:
            is_version_1 = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(file)
            if dtype.hasobject:
                raise InputError(
                    f"{self.source_name}: {key!r} contains pickled Python objects, which are "
                    "unsafe to load. Save it as an array of numbers or of str."
                )
            size = math.prod(max(side, 1) for side in shape) * max(dtype.itemsize, 1)
            compressed_size = min(member.compress_size, self._path.stat().st_size)
            max_size = max(_MAX_UNCHECKED_BYTES, _MAX_COMPRESSION_RATIO * compressed_size)
            if size > max_size or math.prod(shape) * dtype.itemsize > member.file_size:
                raise InputError(
                    f"{self.source_name}: {key!r} declares {size:,} bytes but occupies "
                    f"{compressed_size:,}, so the file is corrupt or a decompression bomb. "
                    "Save it again with np.savez."
                )
            values = allocate_array((math.prod(shape),), dtype)
            for chunk in iterate_chunk_slices(len(values), 1):
                data = file.read((chunk.stop - chunk.start) * dtype.itemsize)
                values[chunk] = np.frombuffer(data, dtype, chunk.stop - chunk.start)
        return values.reshape(shape, order="F" if fortran_order else "C")

    def _build_missing_key_error(self, key: str) -> InputError:
        return InputError(
            f"{self.source_name} has no {key!r}, only {format_list(self._members)}. "
            "Save it with np.savez(file, images=..., labels=...)."
        )

    @contextlib.contextmanager
    def _open_zip_file(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except InputError, MemoryError:
            raise
        except Exception as error:  # the decompressors and the header parser raise many types
            raise InputError(
                f"{self.source_name} cannot be read as an .npz file ({error}). "
                "Pass a complete .npz file, or a directory of images."
            ) from None
